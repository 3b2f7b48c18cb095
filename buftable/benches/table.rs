//! The tuned table's calls, on a full table of a 512 MiB pool.

use std::hint::black_box;

use buftable::{BufTable, FrameId};
use criterion::{Criterion, Throughput};

const FRAMES: u32 = 1 << 16;

fn tag(relation: u32, frame: FrameId) -> [u32; 5] {
    [1663, 5, relation, 0, frame.get()]
}

fn main() {
    let mut frames: Vec<FrameId> = (0..FRAMES).map(FrameId::new).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut frames);
    let [mapped, absent] =
        [1, 2].map(|relation| frames.iter().map(|&frame| tag(relation, frame)).collect::<Vec<_>>());
    let table = BufTable::new(frames.len()).unwrap();
    for (tag, &frame) in mapped.iter().zip(&frames) {
        table.insert(tag, frame).unwrap();
    }

    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("table");
    group.throughput(Throughput::Elements(FRAMES.into()));
    for (name, tags) in [("hit", &mapped), ("miss", &absent)] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| tags.iter().filter_map(|tag| table.lookup(tag)).count());
        });
    }
    group.bench_function("hit in batches", |bencher| {
        let mut found = vec![None; mapped.len()];
        bencher.iter(|| table.lookup_many(&mapped, black_box(&mut found)));
    });
    group.bench_function("remove and insert", |bencher| {
        bencher.iter(|| {
            for (tag, &frame) in mapped.iter().zip(&frames) {
                assert!(table.remove(tag, frame) && table.insert(tag, frame) == Ok(None));
            }
        });
    });
    group.finish();
    criterion.final_summary();
}
