//! Sleeping on a frame's state word.

use std::sync::Arc;
use std::time::Duration;

use crate::sync::{Condvar, Mutex};

/// In debug builds a sleeper wakes after this long, to see whether it waits for itself.
pub(super) const SELF_WAIT_LIMIT: Duration = Duration::from_secs(5);

/// The sleepers of one or more words, oldest first.
type Queue = Mutex<Vec<Arc<Sleeper>>>;

struct Sleeper {
    /// The address of the word.
    word: usize,
    token: usize,
    is_woken: Mutex<bool>,
    woken: Condvar,
}

impl Sleeper {
    /// Says whether it was woken.
    fn sleep(&self) -> bool {
        let limit = if cfg!(debug_assertions) { SELF_WAIT_LIMIT } else { Duration::MAX };
        let mut is_woken = self.is_woken.lock();
        self.woken.wait_while_for(&mut is_woken, |is_woken| !is_woken, limit);
        *is_woken
    }

    fn wake(&self) {
        *self.is_woken.lock() = true;
        self.woken.notify_all();
    }
}

fn address(word: &Word) -> usize {
    std::ptr::from_ref(word).addr()
}

/// Sleeps in the queue of `word` if `should_sleep`, which runs with the queue locked. Says whether
/// it slept.
pub(super) fn park(word: &Word, token: usize, should_sleep: impl FnOnce() -> bool) -> bool {
    let mut queue = queue_of(word).lock();
    if !should_sleep() {
        return false;
    }
    let (is_woken, woken) = Default::default();
    let sleeper = Arc::new(Sleeper { word: address(word), token, is_woken, woken });
    queue.push(Arc::clone(&sleeper));
    drop(queue);
    if !sleeper.sleep() {
        queue_of(word).lock().retain(|other| !Arc::ptr_eq(other, &sleeper));
    }
    true
}

/// Wakes the sleepers whose tokens `pick` chooses, oldest first, and calls `on_empty` if none
/// remain. Both run with the queue locked.
pub(super) fn unpark(word: &Word, mut pick: impl FnMut(usize) -> bool, on_empty: impl FnOnce()) {
    let is_here = |sleeper: &Arc<Sleeper>| sleeper.word == address(word);
    let mut queue = queue_of(word).lock();
    let picked: Vec<_> = queue.extract_if(.., |it| is_here(it) && pick(it.token)).collect();
    if !queue.iter().any(is_here) {
        on_empty();
    }
    drop(queue);
    picked.iter().for_each(|sleeper| sleeper.wake());
}

#[cfg(not(all(test, dbparts_loom)))]
pub(super) type Word = crate::sync::atomic::AtomicU64;

/// A frame has no room for a queue, so words share those of a table.
#[cfg(not(all(test, dbparts_loom)))]
fn queue_of(word: &Word) -> &Queue {
    use crossbeam::utils::CachePadded;

    use crate::process::PerProcess;

    /// A prime, so that frames at any regular distance spread over all queues.
    const QUEUES: usize = 251;

    static TABLE: PerProcess<Vec<CachePadded<Queue>>> = PerProcess::new();
    let table = TABLE.get(|| (0..QUEUES).map(|_| CachePadded::default()).collect());
    &table[address(word) % QUEUES]
}

/// Loom's locks cannot outlive a run, so here each word carries its own queue.
#[cfg(all(test, dbparts_loom))]
#[derive(Default)]
pub(super) struct Word(crate::sync::atomic::AtomicU64, Queue);

#[cfg(all(test, dbparts_loom))]
impl std::ops::Deref for Word {
    type Target = crate::sync::atomic::AtomicU64;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

#[cfg(all(test, dbparts_loom))]
fn queue_of(word: &Word) -> &Queue {
    &word.1
}
