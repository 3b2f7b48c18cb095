//! Commits do not allocate once their thread has made a few.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use pagecache::fs::SimDisk;
use wal::{Durability, Logging};

use crate::support::*;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes every call on to the system's allocator, and counting does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn small_large_and_nested_commits_stop_allocating() {
    // The ring and the segment are large enough that the disk, which does allocate, is not reached.
    let options = options(&SimDisk::new(0))
        .pool(pool(64))
        .log(log().ring_bytes(1 << 20).segment_bytes(1 << 20));
    let (store, file) = store_with(&options.durability(Durability::Buffered), 41);
    let large: Vec<_> = (1..41).map(|number| (number, 1)).collect();
    let allocations_after_round = |_| {
        stir(&store, &file, 0, b"op").unwrap();
        let mut outer = store.change();
        outer.latch(&file, page(0)).unwrap();
        add(&store, &file, &large).unwrap();
        outer.commit().unwrap();
        ALLOCATIONS.get()
    };
    let counts: [u64; 20] = std::array::from_fn(allocations_after_round);
    assert!(counts[0] > 0 && counts[2] == counts[19], "{counts:?}");
}

#[test]
fn a_thread_does_not_keep_the_memory_of_very_many_tallies() {
    let (_disk, store, _file) = new_store(1);
    let create = |at: u32| store.create_file(&at.to_string(), KIND, Logging::Logged).unwrap();
    let files = Vec::from_iter((0..8).map(create));
    let allocations_of_change = || {
        let (before, mut change) = (ALLOCATIONS.get(), store.change());
        files.iter().cycle().take(200_000).for_each(|file| change.tally(file, TOTAL, 1));
        ALLOCATIONS.get() - before
    };
    assert!(allocations_of_change() > 0);
    assert!(allocations_of_change() > 0, "the first one's memory was kept");
}
