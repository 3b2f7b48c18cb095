//! What the default design promises about cost, counted in bytes and calls rather than timed.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hash::{Hash, Hasher};

use lockmgr::{FileId, Handle, LockManager, LockOptions, Mode, Tag};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static LIVE_BYTES: Cell<isize> = const { Cell::new(0) };
    static COMPARISONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator, and the counters never allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.set(LIVE_BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's promises are those that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get() - layout.size() as isize);
        // SAFETY: `block` came from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Takes a weak lock and a row lock for each number.
fn take(handle: &mut Handle, count: u32) {
    for file in (0..count).map(FileId::new) {
        handle.lock(Tag::relation(file), Mode::RowExclusive).unwrap();
        handle.lock(Tag::key(file, 1), Mode::Exclusive).unwrap();
    }
}

#[test]
fn ordinary_transactions_do_not_allocate() {
    let mut handle = LockOptions::new().locks_max(10_000).build().unwrap().handle();
    let mut transactions = || {
        for count in [1, 140, 10] {
            let mut txn = handle.begin();
            take(&mut txn, count);
            let mut savepoint = txn.begin();
            take(&mut savepoint, count + 1);
            savepoint.commit();
            txn.commit();
        }
        ALLOCATIONS.get()
    };
    let after_warm_up = transactions();
    assert_eq!(transactions(), after_warm_up);
}

#[test]
fn memory_returns_after_a_huge_transaction() {
    let locks = LockManager::new();
    let (mut handle, mut rival) = (locks.handle(), locks.handle());
    let before = LIVE_BYTES.get();
    for (count, visited_by_strong_request) in [(100_000, false), (300_000, true)] {
        let mut txn = handle.begin();
        take(&mut txn, count);
        (0..200_000).for_each(|_| txn.open_owner());
        if visited_by_strong_request {
            rival.try_lock(Tag::relation(FileId::new(0)), Mode::Share).unwrap_err();
        }
        assert!(LIVE_BYTES.get() - before > 10 << 20);
        txn.abort();
        let kept = LIVE_BYTES.get() - before;
        assert!(kept < 640 << 10, "{kept} bytes were kept");
    }
}

#[test]
fn ending_a_transaction_looks_only_at_its_own_locks() {
    #[derive(Clone, Debug, Eq)]
    struct Counted(u32);

    impl PartialEq for Counted {
        fn eq(&self, other: &Self) -> bool {
            COMPARISONS.set(COMPARISONS.get() + 1);
            self.0 == other.0
        }
    }

    impl Hash for Counted {
        fn hash<H: Hasher>(&self, state: &mut H) {
            self.0.hash(state);
        }
    }

    let mut handle = LockOptions::new().tags(|_: &Counted| true).build().unwrap().handle();
    (2..8192).for_each(|number| handle.lock(Counted(number), Mode::AccessShare).unwrap());
    let mut txn = handle.begin();
    (0..2).for_each(|number| txn.lock(Counted(number), Mode::AccessShare).unwrap());
    let before = (COMPARISONS.get(), ALLOCATIONS.get());
    txn.commit();
    assert_eq!((COMPARISONS.get() - 2, ALLOCATIONS.get()), before);
}
