//! An array that threads extend without a lock.

use std::fmt;
use std::sync::OnceLock;

/// An array that has an element for each index that was asked for, and never moves one.
pub struct Growing<T> {
    /// Segment n holds 2^n elements.
    segments: [OnceLock<Box<[T]>>; 33],
}

impl<T: Default> Growing<T> {
    /// The element, unless it still has to be made.
    #[inline]
    pub fn get(&self, at: u32) -> Option<&T> {
        let (segment, place) = locate(at);
        self.segments[segment].get()?.get(place)
    }

    /// The element. Making it also makes as many others as there are indexes below it, at most.
    pub fn get_or_new(&self, at: u32) -> &T {
        let (segment, place) = locate(at);
        let new = || (0..1u64 << segment).map(|_| T::default()).collect();
        &self.segments[segment].get_or_init(new)[place]
    }

    /// The elements that have been made, with their indexes.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        let made = (0..).zip(&self.segments).filter_map(|(n, it)| Some((n, it.get()?)));
        made.flat_map(|(n, elements)| (((1u64 << n) - 1) as u32..=u32::MAX).zip(elements))
    }
}

#[inline]
fn locate(at: u32) -> (usize, usize) {
    let number = u64::from(at) + 1;
    (number.ilog2() as usize, (number - (1 << number.ilog2())) as usize)
}

impl<T> Default for Growing<T> {
    fn default() -> Self {
        Self { segments: [const { OnceLock::new() }; _] }
    }
}

impl<T> fmt::Debug for Growing<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Growing").finish_non_exhaustive()
    }
}
