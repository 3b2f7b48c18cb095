//! How a waiter learns that it was granted. Threads and futures both wait through a `Waker`.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Wake, Waker};

use crate::sync::Mutex;
use crate::sync::atomic::AtomicBool;
use crate::sync::thread::{self, Thread};

/// The state of a handle's one request in a queue.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    waiting: AtomicBool,
    waker: Mutex<Option<Waker>>,
}

impl Signal {
    /// Called under the partition's latch, as the request enters or leaves the queue.
    pub(crate) fn set_waiting(&self, waiting: bool) {
        // Release: a granted waiter takes no latch, and must see what the last holder wrote.
        self.waiting.store(waiting, Ordering::Release);
    }

    pub(crate) fn is_waiting(&self) -> bool {
        // Acquire pairs with `set_waiting`.
        self.waiting.load(Ordering::Acquire)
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

/// Granted waiters, who are woken when this is dropped. Make it before taking a latch: a waker
/// may run any code, even the woken task.
#[derive(Default)]
pub(crate) struct Wakeups(Vec<Arc<Signal>>);

impl Wakeups {
    pub(crate) fn push(&mut self, signal: Arc<Signal>) {
        self.0.push(signal);
    }
}

impl Drop for Wakeups {
    #[inline]
    fn drop(&mut self) {
        for signal in &self.0 {
            signal.wake();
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
