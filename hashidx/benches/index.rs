//! Single-threaded inserts and lookups in an index that fits in its cache.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use hashidx::{Durability, IndexOptions};

const ROWS: u64 = 1_000_000;

fn index(criterion: &mut Criterion) {
    let dir = tempfile::tempdir().unwrap();
    let index = IndexOptions::new().durability(Durability::Buffered).open(dir.path()).unwrap();
    let mut load = index.bulk_load(64 << 20);
    (0..ROWS).for_each(|row| load.push(&row.to_le_bytes(), &row.to_le_bytes()).unwrap());
    load.finish().unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut key = || rng.u64(..ROWS).to_le_bytes();

    let mut group = criterion.benchmark_group("hashidx");
    group.bench_function("get", |b| b.iter(|| index.get_with(&key(), |value| value[0]).unwrap()));
    group.bench_function("put", |b| b.iter(|| index.put(&key(), &[0; 8]).unwrap()));
    group.throughput(Throughput::Elements(256)).bench_function("get_many", |b| {
        b.iter(|| {
            let keys: [_; 256] = std::array::from_fn(|_| key());
            index.get_many(&keys, |_, value| _ = black_box(value[0])).unwrap();
        });
    });
    group.finish();
}

criterion_group!(benches, index);
criterion_main!(benches);
