//! How a waiter learns that its wait is over. Threads and futures both wait through a `Waker`.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Wake, Waker};

use crate::sync::Mutex;
use crate::sync::atomic::AtomicU8;
use crate::sync::thread::{self, Thread};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    /// Granted, withdrawn, or never made.
    Idle,
    Waiting,
    /// Taken out of the queue as a deadlock's victim.
    Refused,
}

/// The state of a handle's one request in a queue.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    status: AtomicU8,
    waker: Mutex<Option<Waker>>,
}

impl Signal {
    /// Called under the partition's latch, as the request enters or leaves the queue.
    pub(crate) fn set_status(&self, status: Status) {
        // Release: a granted waiter takes no latch, and must see what the last holder wrote.
        self.status.store(status as u8, Ordering::Release);
    }

    pub(crate) fn status(&self) -> Status {
        // Acquire pairs with `set_status`.
        let status = self.status.load(Ordering::Acquire);
        [Status::Idle, Status::Waiting, Status::Refused][usize::from(status)]
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.status() == Status::Waiting
    }

    /// Sets whom to wake. The caller then checks its condition, so that it misses no wake-up.
    pub(crate) fn set_waker(&self, waker: Option<Waker>) {
        let old = std::mem::replace(&mut *self.waker.lock(), waker);
        // Dropping a waker can run a task's destructor, so the latch must be free by now.
        drop(old);
    }

    pub(crate) fn wake(&self) {
        let waker = self.waker.lock().take();
        if let Some(waker) = waker {
            waker.wake();
        }
    }
}

/// Waiters that were granted or refused, who are woken when this is dropped. Make it before taking
/// a latch: a waker may run any code, even the woken task.
#[derive(Default)]
pub(crate) struct Wakeups(
    /// An option, so that a release that grants nobody has no list to drop.
    Option<Vec<Arc<Signal>>>,
);

impl Wakeups {
    pub(crate) fn push(&mut self, signal: Arc<Signal>) {
        self.0.get_or_insert_default().push(signal);
    }
}

impl Drop for Wakeups {
    #[inline]
    fn drop(&mut self) {
        if let Some(signals) = &self.0 {
            signals.iter().for_each(|signal| signal.wake());
        }
    }
}

/// A waker that unparks the calling thread.
pub(crate) fn thread_waker() -> Waker {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    Arc::new(Unpark(thread::current())).into()
}
