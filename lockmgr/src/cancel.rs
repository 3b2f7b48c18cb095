//! Ending a wait from another thread.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::signal::Signal;
use crate::sync::Mutex;
use crate::sync::atomic::AtomicBool;

/// Cancels the requests that were given it with [`Request::cancel_on`](crate::Request::cancel_on).
///
/// Clones share one state. A token stays cancelled, so a cancellation that comes just before its
/// request is not lost: make one for each statement or transaction.
///
/// ```
/// use lockmgr::{CancelToken, LockError, LockManager, Mode, Tag};
///
/// let (locks, tag) = (LockManager::new(), Tag::advisory(7));
/// let (mut ada, mut bob) = (locks.handle(), locks.handle());
/// let mut holder = ada.begin();
/// holder.lock(tag, Mode::Exclusive)?;
///
/// let token = CancelToken::new();
/// std::thread::scope(|scope| {
///     scope.spawn(|| token.cancel());
///     let outcome = bob.begin().request(tag, Mode::Exclusive).cancel_on(&token).wait();
///     assert!(matches!(outcome, Err(LockError::Cancelled)));
/// });
/// # Ok::<(), LockError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<State>);

#[derive(Debug, Default)]
struct State {
    cancelled: AtomicBool,
    watchers: Mutex<Watchers>,
}

/// Numbered, so that one of many leaves without a walk and they wake in the order that they came.
#[derive(Debug, Default)]
struct Watchers {
    signals: BTreeMap<WatchNo, Arc<Signal>>,
    last: WatchNo,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct WatchNo(u64);

impl CancelToken {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes waiting and later requests fail with [`Cancelled`](crate::LockError::Cancelled).
    /// One that is granted at the same moment may still succeed.
    pub fn cancel(&self) {
        // Release: the cancelled thread may read why it was cancelled.
        self.0.cancelled.store(true, Ordering::Release);
        let watchers = std::mem::take(&mut self.0.watchers.lock().signals);
        for signal in watchers.into_values() {
            signal.wake();
        }
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        // Acquire pairs with `cancel`.
        self.0.cancelled.load(Ordering::Acquire)
    }

    pub(crate) fn watch(&self, signal: &Arc<Signal>) -> Watch {
        let Watchers { signals, last } = &mut *self.0.watchers.lock();
        last.0 += 1;
        signals.insert(*last, Arc::clone(signal));
        Watch { token: self.clone(), number: *last }
    }
}

/// While this lives, cancelling the token wakes the signal's waiter.
pub(crate) struct Watch {
    pub(crate) token: CancelToken,
    number: WatchNo,
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.token.0.watchers.lock().signals.remove(&self.number);
    }
}
