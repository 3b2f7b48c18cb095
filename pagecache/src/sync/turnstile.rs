//! A lock without data, whose sleepers are served in their order of arrival.
//!
//! A running thread may take the free lock ahead of them, because handing it to a sleeper stalls
//! everybody until that thread is scheduled. But a release hands it straight to the oldest if none has
//! for [`PATIENCE`], unless that thread has been woken already and is yet to run.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use super::mutex::{Condvar, Mutex};

const PATIENCE: Duration = Duration::from_micros(500);

/// A waiter spins this many times, twice as long each time, before it sleeps.
const SPINS: u32 = 7;

const HELD: u32 = 1;
/// The next release must look at the queue. It changes only under the queue's lock. While there are
/// sleepers, it is clear only if one has been woken, who will set it again.
const QUEUED: u32 = 2;

/// Cheaper than a `Mutex<()>`, which checks for panics at both ends of a hold.
#[derive(Debug, Default)]
pub struct Turnstile {
    /// Taken with Acquire and given up with Release. The queue's lock orders a hand-over. A Relaxed
    /// load only decides how to go on.
    state: AtomicU32,
    queue: Mutex<Queue>,
}

#[derive(Debug, Default)]
struct Queue {
    /// A sleeper that somebody else removes has been handed the lock.
    sleepers: VecDeque<Arc<Condvar>>,
    handed_over_at: Option<Instant>,
}

/// The lock, until this is dropped.
#[derive(Debug)]
#[must_use = "dropping the pass releases the lock"]
pub struct Pass<'a>(&'a Turnstile);

impl Turnstile {
    #[inline]
    pub(super) fn try_enter(&self) -> Option<Pass<'_>> {
        (self.state.fetch_or(HELD, Acquire) & HELD == 0).then(|| Pass(self))
    }

    #[inline]
    pub fn enter(&self) -> Pass<'_> {
        self.enter_within(Duration::MAX).expect("the wait has no limit")
    }

    #[inline]
    pub(super) fn enter_within(&self, limit: Duration) -> Option<Pass<'_>> {
        self.try_enter().or_else(|| self.wait(limit))
    }

    #[cold]
    fn wait(&self, limit: Duration) -> Option<Pass<'_>> {
        // Where others have gone to sleep, the hold is probably long.
        for round in (0..SPINS).take_while(|_| self.state.load(Relaxed) & QUEUED == 0) {
            (0..1 << round).for_each(|_| std::hint::spin_loop());
            if let Some(pass) = self.try_enter() {
                return Some(pass);
            }
        }
        let (since, woken) = (Instant::now(), Arc::new(Condvar::new()));
        let mut queue = self.queue.lock();
        queue.sleepers.push_back(Arc::clone(&woken));
        while let Some(place) = queue.sleepers.iter().position(|it| Arc::ptr_eq(it, &woken)) {
            // If another holds the lock, its release now looks at the queue. So a sleeper that
            // gives up strands nobody.
            let is_taken = self.state.fetch_or(HELD | QUEUED, Acquire) & HELD == 0;
            let left = limit.saturating_sub(since.elapsed());
            if is_taken || left.is_zero() {
                queue.sleepers.remove(place);
                return is_taken.then(|| Pass(self));
            }
            woken.wait_for(&mut queue, left);
        }
        Some(Pass(self))
    }

    #[cold]
    fn leave_to_queue(&self) {
        let (now, mut queue) = (Instant::now(), self.queue.lock());
        let Some(oldest) = queue.sleepers.front().cloned() else {
            return self.state.store(0, Release);
        };
        if queue.handed_over_at.is_none_or(|then| now - then >= PATIENCE) {
            queue.handed_over_at = Some(now);
            queue.sleepers.pop_front();
        } else {
            // Until the oldest runs, further releases need not wake it again.
            self.state.store(0, Release);
        }
        drop(queue);
        oldest.notify_all();
    }

    #[cfg(test)]
    pub(super) fn sleepers(&self) -> usize {
        self.queue.lock().sleepers.len()
    }
}

impl Drop for Pass<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.0.state.compare_exchange(HELD, 0, Release, Relaxed).is_err() {
            self.0.leave_to_queue();
        }
    }
}
