//! What a caller can say about who should survive a deadlock.

use std::sync::atomic::{AtomicU64, Ordering};

/// How much a handle's transactions matter. A deadlock's victim has the lowest priority on its
/// cycle. Priorities do not change the order of a queue.
///
/// ```
/// use lockmgr::{LockManager, Priority};
///
/// let mut vacuum = LockManager::new().handle();
/// vacuum.set_priority(Priority::new(-1)); // gives way to ordinary transactions
/// assert!(vacuum.priority() < Priority::default());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Priority(i32);

impl Priority {
    /// The default is 0, and a greater number wins.
    pub const fn new(level: i32) -> Self {
        Self(level)
    }

    /// The plain number.
    pub const fn get(self) -> i32 {
        self.0
    }
}

/// When a transaction was first tried. Among equal [priorities](Priority), a transaction with an
/// age survives a deadlock with any that is younger or has none, whatever their sizes.
///
/// A handle keeps track of its own retries. An age is for those that move to another handle, and
/// for a program that wants the oldest to win from the start.
///
/// ```
/// use lockmgr::{Age, LockError, LockManager, Mode, Tag};
///
/// let (locks, age) = (LockManager::new(), Age::now());
/// loop {
///     let mut handle = locks.handle(); // or any from a pool
///     let mut txn = handle.begin();
///     txn.set_age(age);
///     match txn.lock(Tag::advisory(1), Mode::Exclusive) {
///         Err(LockError::Deadlock { .. }) => continue,
///         result => result?,
///     }
///     break txn.commit();
/// }
/// # Ok::<(), LockError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Age(u64);

impl Age {
    /// The age of a transaction that begins now. It is less than every earlier one in the process.
    pub fn now() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(u64::MAX);
        // Relaxed: the counter's own order is all that is needed.
        Self(NEXT.fetch_sub(1, Ordering::Relaxed))
    }
}
