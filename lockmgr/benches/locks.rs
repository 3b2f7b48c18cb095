//! One thread's transactions, for work on the crate. `cargo xtask bench lockmgr` compares the arms.

use criterion::{Criterion, Throughput};
use lockmgr::{FileId, LockManager, Mode, Tag};

fn transactions(criterion: &mut Criterion, name: &str, mode: Mode, tag: impl Fn(u32) -> Tag) {
    let mut handle = LockManager::new().handle();
    let mut group = criterion.benchmark_group(name);
    for locks in [2, 10, 281] {
        group.throughput(Throughput::Elements(locks.into()));
        group.bench_function(locks.to_string(), |bencher| {
            bencher.iter(|| {
                let mut txn = handle.begin();
                (0..locks).try_for_each(|number| txn.lock(tag(number), mode)).unwrap();
                txn.commit();
            });
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    transactions(&mut criterion, "weak", Mode::AccessShare, |n| Tag::relation(FileId::new(n)));
    transactions(&mut criterion, "rows", Mode::Exclusive, |n| Tag::key(FileId::new(0), n.into()));
    criterion.final_summary();
}
