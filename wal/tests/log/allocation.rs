//! A length read from the disk sizes no allocation before it has been verified.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use pagecache::fs::SimDisk;
use wal::{Log, RECORD_BYTES_MAX};

use crate::support::*;

thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });

struct Measuring;

// SAFETY: it passes every call on to the system's allocator, and measuring does not allocate.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

fn open_in_small_allocations(disk: &SimDisk) -> Log {
    LARGEST.set(0);
    let log = open(disk);
    assert!((1..=1 << 20).contains(&LARGEST.get()), "allocated {} bytes", LARGEST.get());
    log
}

#[test]
fn a_length_in_a_torn_tail_sizes_no_allocation() {
    for len in [2 << 20, RECORD_BYTES_MAX as u32, (1 << 27) - 1, u32::MAX] {
        let (disk, log) = new_log();
        append_all(&log, &records(0..3));
        let (disk, (path, offset)) = (disk.restart(), place(log.end()));
        disk.damage(path, offset, &(0xa000_0000 | len).to_le_bytes()).unwrap();
        assert_eq!(contents(&open_in_small_allocations(&disk)), records(0..3));
    }
}

#[test]
fn a_count_in_a_damaged_control_file_sizes_no_allocation() {
    let (disk, log) = new_log();
    append_all(&log, &records(0..3));
    let disk = disk.restart();
    disk.damage("/log/control.0", 52, &(1_u32 << 20).to_le_bytes()).unwrap();
    assert_eq!(contents(&open_in_small_allocations(&disk)), records(0..3));
}
