//! What one thread pays to append a record, and to read it back.
#![allow(missing_docs, reason = "criterion's macros define public functions")]

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use wal::{Durability, Log, LogOptions};

/// Trimming to this size makes a long run recycle its segments.
const LOG_BYTES_MAX: u64 = 64 << 20;

fn with_log(bench: impl FnOnce(&Log)) {
    let dir = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    bench(&LogOptions::new().durability(Durability::Buffered).open(&dir).unwrap());
}

fn append(criterion: &mut Criterion) {
    let levels =
        [(Durability::Buffered, 30), (Durability::Buffered, 4096), (Durability::Written, 30)];
    for (durability, len) in levels {
        let record = vec![7; len];
        with_log(|log| {
            criterion.bench_function(&format!("append/{durability:?}/{len}"), |bencher| {
                bencher.iter(|| {
                    let end = log.append_with(black_box(&record), durability).unwrap();
                    if end.get() - log.start().get() > LOG_BYTES_MAX {
                        log.trim_front(end).unwrap();
                    }
                });
            });
        });
    }
}

fn read(criterion: &mut Criterion) {
    const RECORDS: u64 = 100_000;
    with_log(|log| {
        log.append_group(&vec![[7; 30]; RECORDS as usize]).unwrap();
        let mut group = criterion.benchmark_group("read");
        group.throughput(Throughput::Elements(RECORDS)).bench_function("30", |bencher| {
            bencher.iter(|| {
                let mut reader = log.read_from(log.start()).unwrap();
                while let Some(record) = reader.next().unwrap() {
                    black_box(record.bytes());
                }
            });
        });
    });
}

criterion_group!(benches, append, read);
criterion_main!(benches);
