//! What open indexes cost their process, by Linux's accounts.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use hashidx::HashIndex;
use tempfile::tempdir;

use crate::ALONE;

fn bytes_on_disk(path: &Path) -> u64 {
    let inner = fs::read_dir(path).into_iter().flatten();
    let inner: u64 = inner.map(|entry| bytes_on_disk(&entry.unwrap().path())).sum();
    inner + fs::metadata(path).map_or(0, |file| file.len().max(file.blocks() * 512))
}

#[test]
fn a_hundred_small_indexes_cost_little() {
    let _alone = ALONE.lock();
    let status = |field: &str| -> u64 {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.split_whitespace().next().unwrap().parse().unwrap()
    };
    let descriptors = || fs::read_dir("/proc/self/fd").unwrap().count();
    let before = (status("Threads:"), status("VmRSS:"), descriptors());

    let dir = tempdir().unwrap();
    let open = |number: u32| {
        let path = dir.path().join(number.to_string());
        let index = HashIndex::open(&path).unwrap();
        index.insert(b"key", b"value").unwrap();
        assert!(bytes_on_disk(&path) < 1 << 20);
        index
    };
    let indexes = Vec::from_iter((0..100).map(open));
    let since = std::time::Instant::now();
    // Allows for the timer, and for tests that have begun to wait for their turn.
    while status("Threads:") > before.0 + 7 {
        assert!(since.elapsed().as_secs() < 60, "{} threads stay", status("Threads:"));
        thread::sleep(Duration::from_millis(10));
    }
    let kib = status("VmRSS:").saturating_sub(before.1);
    assert!(kib < 60 << 10, "{kib} KiB");
    assert!(descriptors() - before.2 <= 900);
    assert!(indexes.iter().all(|index| index.put(b"key", b"again").is_ok()));
}
