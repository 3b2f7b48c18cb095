//! The heap that a write takes does not grow with its size.

use hashidx::{Batch, Durability, HashIndex, IndexOptions};

use crate::allocator::peak_bytes;
use crate::support::{Setup, assert_sound, key, value};

const CACHE_BYTES: usize = 64 << 20;
/// 64 MiB of old pages, 16 MiB of writes in vectors that double, and 16 MiB to sort those.
const HEAP_BYTES_MAX: isize = 160 << 20;
const VALUE_BYTES: usize = 32;

fn by_transaction(index: &HashIndex, rows: u64, version: u64) -> isize {
    peak_bytes(|| {
        let txn = index.begin();
        (0..rows).for_each(|at| txn.put(&key(at), &value(at + version, VALUE_BYTES)).unwrap());
        assert_eq!(txn.commit().unwrap().inserted(), rows);
    })
}

/// The batch itself is the caller's memory.
fn by_batch(index: &HashIndex, rows: u64, version: u64) -> isize {
    let mut batch = Batch::new();
    (0..rows).for_each(|at| _ = batch.put(&key(at), &value(at + version, VALUE_BYTES)));
    peak_bytes(|| assert_eq!(index.commit(&batch).unwrap().inserted(), rows))
}

fn by_bulk_load(index: &HashIndex, rows: u64, version: u64) -> isize {
    peak_bytes(|| {
        let mut load = index.bulk_load(32 << 20).on_existing(hashidx::OnExisting::Replace);
        (0..rows).for_each(|at| load.push(&key(at), &value(at + version, VALUE_BYTES)).unwrap());
        assert_eq!(load.finish().unwrap().inserted(), rows);
    })
}

fn check(rows: u64) {
    let ways = [by_transaction, by_batch, by_bulk_load];
    for (name, write) in ["transaction", "batch", "bulk load"].into_iter().zip(ways) {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let options = IndexOptions::new().cache_bytes(CACHE_BYTES).durability(Durability::Buffered);
        let index = options.open(dir.path()).unwrap();
        // The second write replaces the first, so it must keep each old page.
        for version in 0..2 {
            let peak = write(&index, rows, version);
            println!("{name} {version}: {} MiB", peak >> 20);
            assert!(peak <= HEAP_BYTES_MAX, "{name}: {peak}");
            assert_eq!(index.len().unwrap(), rows);
            let is_stored =
                |at| index.get(&key(at)).unwrap() == Some(value(at + version, VALUE_BYTES));
            assert!((0..rows).step_by(997).all(is_stored));
        }
        assert_sound(&index);
    }
}

#[test]
fn a_large_write_commits_on_the_real_disk() {
    check(10_000);
}

#[test]
#[ignore = "writes gigabytes, and takes minutes unless built with --release"]
fn ten_million_rows_commit_at_once_in_bounded_memory() {
    check(10_000_000);
}

#[test]
fn a_read_after_many_small_writes_takes_little_memory() {
    let index = Setup::tuned().create();
    let txn = index.begin();
    (0..400_000).for_each(|at| txn.remove(&key(at)).unwrap());
    (0..200_000).for_each(|at| txn.insert(&key(at), b"").unwrap());
    let peak = peak_bytes(|| assert_eq!(txn.count(&key(7)).unwrap(), 1));
    assert!(peak <= 64 << 20, "{peak}");
}
