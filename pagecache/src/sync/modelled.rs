//! Loom's primitives, and a parking lot built from them.

use std::io;
use std::ops::Deref;

use loom::sync::{Mutex, atomic};
use loom::thread::{self, Thread};

pub(crate) const SPINS: u32 = 0;
pub(crate) const LOSSES_MAX: u32 = 1;

/// An atomic word together with its queue of sleepers and their tokens.
#[derive(Default)]
pub(crate) struct AtomicU64 {
    word: atomic::AtomicU64,
    queue: Mutex<Vec<(Thread, usize)>>,
}

impl Deref for AtomicU64 {
    type Target = atomic::AtomicU64;

    fn deref(&self) -> &atomic::AtomicU64 {
        &self.word
    }
}

pub(crate) fn park(word: &AtomicU64, token: usize, should_sleep: impl FnOnce() -> bool) -> bool {
    let mut queue = word.queue.lock().unwrap();
    let sleeps = should_sleep();
    if sleeps {
        queue.push((thread::current(), token));
        drop(queue);
        thread::park();
    }
    sleeps
}

pub(crate) fn unpark(
    word: &AtomicU64,
    mut pick: impl FnMut(usize) -> bool,
    on_empty: impl FnOnce(),
) {
    let mut queue = word.queue.lock().unwrap();
    let woken: Vec<_> = queue.extract_if(.., |(_, token)| pick(*token)).collect();
    if queue.is_empty() {
        on_empty();
    }
    drop(queue);
    woken.iter().for_each(|(sleeper, _)| sleeper.unpark());
}

/// Stands in for a region, whose zeros are not valid loom atomics.
pub(crate) struct Array<T>(Box<[T]>);

impl<T: Default> Array<T> {
    pub(crate) fn zeroed(len: usize) -> io::Result<Self> {
        Ok(Self((0..len).map(|_| T::default()).collect()))
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}
