//! Tags, short names for the modes, and a watchdog.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

pub use lockmgr::Mode::{
    AccessExclusive as AE, AccessShare as AS, Exclusive as E, RowExclusive as RE, RowShare as RS,
    Share as S, ShareRowExclusive as SRE, ShareUpdateExclusive as SUE,
};
use lockmgr::reference::Arm;
use lockmgr::{FileId, HandleId, LockManager, LockOptions, Mode, Tag};

pub const A: Tag = relation(1);
pub const B: Tag = relation(2);
pub const C: Tag = relation(3);

pub const fn relation(number: u32) -> Tag {
    Tag::relation(FileId::new(number))
}

pub const fn row(number: u32) -> Tag {
    Tag::key(FileId::new(1), number as u64)
}

/// Runs a test on one arm, and fails it if it hangs.
pub fn run(arm: Option<Arm>, test: fn(LockOptions)) {
    let options = arm.into_iter().fold(LockOptions::new(), LockOptions::reference);
    let (alive, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _alive = alive;
        test(options);
    });
    assert_eq!(ended.recv_timeout(Duration::from_secs(60)), Err(RecvTimeoutError::Disconnected));
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// Returns once `handle` is in a queue. This, not a sleep, is what orders the tests' threads.
pub fn until_waiting(locks: &LockManager, handle: HandleId) {
    while locks.snapshot().blockers(handle).is_empty() {
        thread::yield_now();
    }
}

/// Every lock that is held, sorted.
pub fn held(locks: &LockManager) -> Vec<(Tag, Mode)> {
    let snapshot = locks.snapshot();
    let granted = snapshot.locks().iter().filter(|lock| lock.is_granted());
    let mut held: Vec<_> = granted.map(|lock| (*lock.tag(), lock.mode())).collect();
    held.sort();
    held
}

/// Whether a weak lock on `tag` would take the fast path now.
pub fn fast_path_is_open(locks: &LockManager, tag: Tag) -> bool {
    let mut handle = locks.handle();
    let taken = handle.try_lock(tag, AS).is_ok();
    let snapshot = locks.snapshot();
    taken && snapshot.locks().iter().any(|lock| lock.handle() == handle.id() && lock.is_fast_path())
}
