//! Regions, and the memory that a pool takes.

use std::io::ErrorKind;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagecache::memory::{self, Region};

/// Held by the tests that look at the whole process's memory.
static ALONE: Mutex<()> = Mutex::new(());

#[test]
fn a_large_region_is_zeroed_counted_and_releases_only_the_named_range() {
    let _alone = ALONE.lock();
    let words = 1 << 20;
    memory::reset_mapped_bytes_peak();
    let region = Region::<AtomicU64>::zeroed(words).unwrap();
    assert_eq!(memory::mapped_bytes(), words * 8);
    assert!(region.iter().all(|word| word.swap(7, Relaxed) == 0));

    region.release(100..words - 100);
    let holds = |words: &[AtomicU64], value| words.iter().all(|word| word.load(Relaxed) == value);
    assert!(holds(&region[..100], 7) && holds(&region[words - 100..], 7));
    // Windows takes the pages only when it needs them.
    assert!(holds(&region[8192..words - 8192], 0) || cfg!(windows));
    region.iter().for_each(|word| word.store(9, Relaxed));
    assert!(holds(&region, 9));

    drop(region);
    assert_eq!((memory::mapped_bytes(), memory::mapped_bytes_peak()), (0, words * 8));
    memory::reset_mapped_bytes_peak();
    assert_eq!(memory::mapped_bytes_peak(), 0);
}

#[test]
fn a_mutable_borrow_after_a_release_keeps_what_was_written_since() {
    let _alone = ALONE.lock();
    let mut region = Region::<AtomicU64>::zeroed(1 << 20).unwrap();
    region.release(0..region.len());
    region.iter().for_each(|word| word.store(u64::MAX, Relaxed));
    assert!(region.iter_mut().all(|word| *word.get_mut() == u64::MAX));
}

#[test]
fn small_and_empty_regions_are_zeroed() {
    for len in [0, 1, 1000] {
        assert_eq!(*Region::<u64>::zeroed(len).unwrap(), vec![0; len]);
    }
}

#[test]
fn an_impossible_size_is_an_error() {
    for len in [usize::MAX, 1 << 59] {
        assert_eq!(Region::<u64>::zeroed(len).unwrap_err().kind(), ErrorKind::OutOfMemory);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_pool_keeps_to_its_limit_and_gives_memory_back() {
    use pagecache::fs::Access;
    use pagecache::{FileId, PAGE_BYTES, PageId, PageNo, PoolOptions};

    fn resident_mib() -> usize {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        kib.trim_end_matches("kB").trim().parse::<usize>().unwrap() >> 10
    }

    let _alone = ALONE.lock();
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len(128 << 20).unwrap();
    let before = resident_mib();
    let pool = PoolOptions::new().memory_bytes(32 << 20).memory_bytes_max(1 << 30).build().unwrap();
    pool.open_file(FileId::new(0), sparse.path(), Access::Read).unwrap();
    // The first huge page of each of three arrays, and the bookkeeping.
    let slack_mib = 12;
    for mib in [32, 96, 16] {
        pool.resize(mib << 20).unwrap();
        for number in 0..(128 << 20) / PAGE_BYTES as u32 {
            drop(pool.read(PageId::new(FileId::new(0), PageNo::new(number))).unwrap());
        }
        let taken = resident_mib() - before;
        assert!((mib - 1..mib + slack_mib).contains(&taken), "a pool of {mib} MiB takes {taken}");
    }
}
