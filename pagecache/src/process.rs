//! What a forked child must not share with its parent.
//!
//! A child inherits all memory but only one thread, so a lock that another thread held stays locked
//! for ever. A static that has a lock is therefore a [`PerProcess`]. Where the lock is another
//! library's, a fork waits until no thread of ours can hold it.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Once;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, ptr};

/// Grows with each fork between the first process and this one. Relaxed: it changes only in a new
/// child, which has one thread.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The number of [`ForkDelay`]s, plus [`FORKING`] for each fork that is under way.
static DELAYS: AtomicU64 = AtomicU64::new(0);
const FORKING: u64 = 1 << 32;

/// How long a fork and a [`ForkDelay`] wait for each other. Either may be what the other needs: the
/// program's own fork handlers can take its locks, or close a store.
const WAIT_MAX: Duration = Duration::from_secs(1);

/// The process that made something. A forked child inherits a copy of it, but not its threads, and
/// perhaps with locks that those threads held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(pub(crate) u32);

impl Process {
    /// The process that is running.
    pub fn current() -> Self {
        watch_forks();
        Self(FORKS.load(Relaxed))
    }

    /// Whether this is the process that is running, and not an ancestor.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }

    /// Like [`Once::call_once`], but no fork comes in the middle.
    #[inline]
    pub fn once(once: &Once, work: impl FnOnce()) {
        if !once.is_completed() {
            std::hint::cold_path();
            let _delay = ForkDelay::new();
            once.call_once(work);
        }
    }

    /// Starts a thread, whose start and end no fork interrupts.
    pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
        thread::Builder::new().name(name.into()).spawn(as_thread(work))
    }
}

/// Makes `work` the body of a thread that is about to be started. At its start and its end, the
/// standard library takes a lock that every new thread of a child would wait for, so forks wait.
pub(crate) fn as_thread<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    struct DelayAtEnd;

    impl Drop for DelayAtEnd {
        fn drop(&mut self) {
            // A thread's locals are dropped after the standard library is done with it.
            thread_local!(static ENDING: Cell<Option<ForkDelay>> = const { Cell::new(None) });
            ENDING.set(Some(ForkDelay::new()));
        }
    }

    let starting = ForkDelay::new();
    move || {
        drop(starting);
        let _at_end = DelayAtEnd;
        work()
    }
}

/// Waits up to [`WAIT_MAX`] for `is_done`, and says whether it came true. It polls, because a lock
/// to sleep on would be one more for a child to inherit.
fn wait_until(is_done: impl Fn() -> bool) -> bool {
    let since = Instant::now();
    while !is_done() {
        if since.elapsed() >= WAIT_MAX {
            return false;
        }
        thread::sleep(Duration::from_micros(50));
    }
    true
}

/// Threads that race here each register the handlers, which does no harm. A `Once` would hang a
/// child that was forked in the middle of it.
#[cfg(unix)]
fn watch_forks() {
    use std::sync::atomic::AtomicBool;

    extern "C" fn before() {
        // It yields to delays that wait, or forks that overlap could keep those out for ever.
        let begin = |it: u64| it.is_multiple_of(FORKING).then_some(it + FORKING);
        // Acquire pairs with the end of each delay.
        if !wait_until(|| DELAYS.fetch_update(Acquire, Relaxed, begin).is_ok()) {
            // Relaxed: it is only counted, and no longer ordered with those delays.
            DELAYS.fetch_add(FORKING, Relaxed);
        }
    }

    extern "C" fn in_parent() {
        // Release pairs with `ForkDelay::new`.
        DELAYS.fetch_sub(FORKING, Release);
    }

    extern "C" fn in_child() {
        // Relaxed: there is one thread.
        DELAYS.store(0, Relaxed);
        FORKS.fetch_add(1, Relaxed);
    }

    // Release and Acquire: whoever sees it set comes after the registration.
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Acquire) {
        // SAFETY: the handlers only use atomics, the clock and sleep, which is safe around a fork.
        let status = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        assert_eq!(status, 0, "no memory to register a fork handler");
        IS_WATCHING.store(true, Release);
    }
}

/// Windows has no `fork`.
#[cfg(windows)]
fn watch_forks() {}

/// Holds up forks until it is dropped.
struct ForkDelay(Process);

impl ForkDelay {
    fn new() -> Self {
        let process = Process::current();
        // Relaxed: it and `before` change one word, so either sees the other.
        DELAYS.fetch_add(1, Relaxed);
        // Acquire pairs with `in_parent`, so that what is delayed comes after the fork.
        wait_until(|| DELAYS.load(Acquire) < FORKING);
        Self(process)
    }
}

impl Drop for ForkDelay {
    fn drop(&mut self) {
        // A child's count began at zero.
        if self.0.is_current() {
            // Release pairs with `before`.
            DELAYS.fetch_sub(1, Release);
        }
    }
}

/// A static that each process makes for itself on first use, and never frees.
pub(crate) struct PerProcess<T: 'static>(AtomicPtr<(Process, T)>, PhantomData<&'static T>);

impl<T: Sync> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    pub(crate) fn get(&self, make: impl Fn() -> T) -> &'static T {
        loop {
            // Acquire pairs with the exchange.
            let seen = self.0.load(Acquire);
            // SAFETY: it is null, or comes from a box that is never freed or changed.
            if let Some((process, value)) = unsafe { seen.as_ref() }
                && process.is_current()
            {
                return value;
            }
            let made = Box::into_raw(Box::new((Process::current(), make())));
            // Release publishes the value. Relaxed: a loser loads again.
            if self.0.compare_exchange(seen, made, Release, Relaxed).is_err() {
                // SAFETY: the box was just made, and nobody else has seen it.
                drop(unsafe { Box::from_raw(made) });
            }
        }
    }
}
