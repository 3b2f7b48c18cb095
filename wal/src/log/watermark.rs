//! Group commit. A watermark is how far the log is written, or how far it is synced. Only its one
//! leader moves it, and whoever needs it moved and finds no leader becomes the leader.

use std::collections::HashMap;
use std::task::Waker;
use std::time::Duration;

use super::waking;
use crate::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use crate::sync::thread::{self, Thread};
use crate::sync::{Mutex, spin_for};

/// About what it costs to park a thread and wake it, and the time of several small writes.
const FOLLOW_LIMIT: Duration = Duration::from_micros(15);
/// Enough for a thread to return from one commit and append the next.
const FOLLOWER_WAIT: Duration = Duration::from_nanos(1500);

pub(super) struct Watermark {
    /// Stored by the leader with Release and loaded with Acquire, so that whoever sees a position
    /// also sees the I/O that led to it.
    position: AtomicU64,
    /// Changed under the mutex, which orders it; outside, only a hint.
    led: AtomicBool,
    /// Whether anybody has come to follow since the last leader looked. Relaxed: only a hint.
    followed: std::sync::atomic::AtomicBool,
    /// The background thread is to move it. Relaxed: the worker's lock orders that before its run.
    pub(super) is_requested: std::sync::atomic::AtomicBool,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    halted: bool,
    /// Parked threads that would lead, oldest first, with the position that each needs.
    waiters: Vec<(u64, Thread)>,
    /// Those who wait for a position but never lead.
    watchers: HashMap<WatchId, (u64, Waker)>,
    last_watch_id: u64,
}

/// Names a watcher, so that it can be replaced or withdrawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct WatchId(u64);

pub(super) enum Turn<'a> {
    Reached,
    Halted,
    Lead(Lead<'a>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Watch {
    Reached,
    Halted,
    Pending,
}

impl Watermark {
    pub(super) fn new(position: u64) -> Self {
        let (led, followed, queue) = (false.into(), false.into(), Mutex::new(Queue::default()));
        Self { position: position.into(), led, followed, is_requested: false.into(), queue }
    }

    #[inline]
    pub(super) fn position(&self) -> u64 {
        self.position.load(Ordering::Acquire)
    }

    /// Like [`Watermark::turn`], where a move is over sooner than a thread could park.
    pub(super) fn quick_turn(&self, target: u64) -> Turn<'_> {
        // Threads that one move has covered come back together, and all find no leader. Those that
        // then lose the race must follow the winner, not park.
        if self.follow(target) && self.position() < target {
            match self.try_lead() {
                Some(lead) => return Turn::Lead(lead),
                None => self.follow(target),
            };
        }
        self.turn(target)
    }

    /// Spins while another leads and `target` is not reached. Returns `false` if that took too long.
    fn follow(&self, target: u64) -> bool {
        spin_for(FOLLOW_LIMIT, || {
            let must_wait = self.is_led() && self.position() < target;
            if must_wait && !self.followed.load(Ordering::Relaxed) {
                self.followed.store(true, Ordering::Relaxed);
            }
            !must_wait
        })
    }

    /// Waits until the watermark has reached `target`, or until it is the caller's turn to move it.
    pub(super) fn turn(&self, target: u64) -> Turn<'_> {
        let mut parked = false;
        loop {
            if self.position() >= target {
                return Turn::Reached;
            }
            let mut queue = self.queue.lock();
            if parked {
                // After a spurious wake-up the entry is still there.
                let me = thread::current().id();
                queue.waiters.retain(|(_, thread)| thread.id() != me);
            }
            if self.position() >= target {
                return Turn::Reached;
            } else if queue.halted {
                return Turn::Halted;
            } else if !self.is_led() {
                self.led.store(true, Ordering::Relaxed);
                return Turn::Lead(Lead(self));
            }
            queue.waiters.push((target, thread::current()));
            drop(queue);
            thread::park();
            parked = true;
        }
    }

    /// Waits for the lead, wherever the watermark is. `None` if it has halted.
    pub(super) fn lead(&self) -> Option<Lead<'_>> {
        if let Turn::Lead(lead) = self.turn(u64::MAX) { Some(lead) } else { None }
    }

    pub(super) fn try_lead(&self) -> Option<Lead<'_>> {
        let queue = self.queue.lock();
        (!queue.halted && !self.led.swap(true, Ordering::Relaxed)).then_some(Lead(self))
    }

    /// A hint, which may be out of date.
    pub(super) fn is_led(&self) -> bool {
        self.led.load(Ordering::Relaxed)
    }

    /// Arranges for `waker` to be woken when the watermark reaches `target` or halts.
    pub(super) fn watch(&self, target: u64, id: &mut Option<WatchId>, waker: &Waker) -> Watch {
        let waker = waker.clone();
        let mut queue = self.queue.lock();
        if self.position() >= target {
            return Watch::Reached;
        } else if queue.halted {
            return Watch::Halted;
        }
        queue.last_watch_id += 1;
        let id = *id.get_or_insert(WatchId(queue.last_watch_id));
        let replaced = queue.watchers.insert(id, (target, waker));
        // A waker runs the user's code, even when it is only dropped.
        drop(queue);
        drop(replaced);
        Watch::Pending
    }

    pub(super) fn unwatch(&self, id: Option<WatchId>) {
        let _dropped_unlocked = id.and_then(|t| self.queue.lock().watchers.remove(&t));
    }

    /// Wakes those who wait for at most `position`, to look again.
    pub(super) fn wake_up_to(&self, position: u64) {
        let mut queue = self.queue.lock();
        let (threads, wakers) = (queue.take_waiters(position), queue.take_watchers(position));
        drop(queue);
        wake(&threads, wakers);
    }

    /// Ends every wait, now and from now on.
    pub(super) fn halt(&self) {
        self.queue.lock().halted = true;
        self.wake_up_to(u64::MAX);
    }
}

/// The right to move a watermark. A leader who fails halts the watermark instead of finishing.
#[must_use]
pub(super) struct Lead<'a>(&'a Watermark);

impl Lead<'_> {
    /// If the last leader had a follower, gives one a moment to come again. Otherwise two threads
    /// take turns for ever, each just missing the other's move.
    pub(super) fn wait_for_follower(&self) {
        let followed = &self.0.followed;
        if followed.load(Ordering::Relaxed) {
            followed.store(false, Ordering::Relaxed);
            spin_for(FOLLOWER_WAIT, || followed.load(Ordering::Relaxed));
        }
    }

    /// Moves the watermark back, and keeps the lead.
    pub(super) fn rewind(&self, position: u64) {
        self.0.position.store(position, Ordering::Release);
    }

    /// Publishes `position`, and wakes those it covers and the next leader.
    pub(super) fn finish(self, position: u64) {
        self.finish_with(position, true);
    }

    /// Like [`Lead::finish`]. A caller who must not run wakers leaves the watchers waiting.
    pub(super) fn finish_with(self, position: u64, wakes_watchers: bool) {
        let Self(watermark) = self;
        let mut queue = watermark.queue.lock();
        debug_assert!(position >= watermark.position(), "only a cut moves a watermark back");
        watermark.position.store(position, Ordering::Release);
        watermark.led.store(false, Ordering::Relaxed);
        let mut threads = queue.take_waiters(position);
        let wakers = if wakes_watchers { queue.take_watchers(position) } else { Vec::new() };
        if !queue.waiters.is_empty() {
            threads.push(queue.waiters.remove(0).1);
        }
        drop(queue);
        wake(&threads, wakers);
    }
}

impl Queue {
    fn take_waiters(&mut self, up_to: u64) -> Vec<Thread> {
        let covered = self.waiters.extract_if(.., |(target, _)| *target <= up_to);
        covered.map(|(_, thread)| thread).collect()
    }

    fn take_watchers(&mut self, up_to: u64) -> Vec<Waker> {
        let covered = self.watchers.extract_if(|_, (target, _)| *target <= up_to);
        covered.map(|(_, (_, waker))| waker).collect()
    }
}

fn wake(threads: &[Thread], wakers: Vec<Waker>) {
    threads.iter().for_each(Thread::unpark);
    wakers.into_iter().for_each(waking::wake);
}
