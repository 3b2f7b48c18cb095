//! Waiting for a bucket's lock, which is a bit of its version.
//!
//! The usual change takes that bit or gives up, holds it for a few stores, and frees it with a plain
//! store that wakes nobody. Everybody else first enters the fair queue of the bucket's stretch of
//! the table. So only the head of a queue waits for a bit, and for long only if its holder has lost
//! the processor.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::header::{Header, Lock};
use super::shape::{QUEUES, Queue};
use crate::sync::{IS_MODEL, Pass, Turnstile, thread};

const SPINS: u32 = if IS_MODEL { 0 } else { 200 };
const NAP: Duration = Duration::from_micros(50);

pub(super) struct Queues {
    queues: Box<[Entrance; QUEUES]>,
    /// While any head sleeps, all changes queue, so that it cannot starve. Relaxed: it only chooses
    /// between two correct paths.
    sleepers: AtomicU32,
}

#[derive(Default)]
struct Entrance {
    turnstile: Turnstile,
    /// The calls that are about to enter. Relaxed: it only tells a resize to stand back.
    waiting: AtomicU32,
}

/// The head of a queue. No sweep moves that queue's keys meanwhile.
pub(super) struct Turn<'a> {
    sleepers: &'a AtomicU32,
    _pass: Pass<'a>,
}

impl Queues {
    pub const BYTES: usize = QUEUES * size_of::<Entrance>();

    pub fn new() -> Self {
        Self { queues: Box::new(std::array::from_fn(|_| Entrance::default())), sleepers: 0.into() }
    }

    #[inline]
    pub fn may_skip(&self) -> bool {
        self.sleepers.load(Relaxed) == 0
    }

    pub fn enter(&self, queue: Queue) -> Turn<'_> {
        let Entrance { turnstile, waiting } = &self.queues[queue.0];
        waiting.fetch_add(1, Relaxed);
        let _pass = turnstile.enter();
        waiting.fetch_sub(1, Relaxed);
        Turn { sleepers: &self.sleepers, _pass }
    }

    /// For a resize, which comes straight back to one queue again and again. A call that had to go to
    /// sleep behind it could take milliseconds to run again.
    pub fn enter_after_others(&self, queue: Queue) -> Turn<'_> {
        let waiting = &self.queues[queue.0].waiting;
        (0..SPINS).take_while(|_| waiting.load(Relaxed) > 0).for_each(|_| std::hint::spin_loop());
        self.enter(queue)
    }
}

impl Turn<'_> {
    pub fn lock<'a>(&'a self, header: &'a Header) -> Lock<'a> {
        for _ in 0..=SPINS {
            match header.try_lock() {
                Some(lock) => return lock,
                None => std::hint::spin_loop(),
            }
        }
        self.sleepers.fetch_add(1, Relaxed);
        let lock = loop {
            match header.try_lock() {
                Some(lock) => break lock,
                None if IS_MODEL => thread::yield_now(),
                None => std::thread::sleep(NAP),
            }
        };
        self.sleepers.fetch_sub(1, Relaxed);
        lock
    }
}
