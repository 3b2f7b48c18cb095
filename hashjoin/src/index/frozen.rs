//! Plain reads of memory that was filled through atomics.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::sync::atomic::AtomicU64;

use pagecache::memory::Region;

use super::line::{Line, SharedLine};

/// Atomics with a plain twin.
///
/// # Safety
///
/// `Plain` has the same size, no greater alignment, and admits every value of `Self`.
pub unsafe trait Freeze {
    type Plain;
}

// SAFETY: the standard library guarantees it.
unsafe impl Freeze for AtomicU64 {
    type Plain = u64;
}

// SAFETY: both are `repr(C, align(64))` with eight 64-bit integers.
unsafe impl Freeze for SharedLine {
    type Plain = Line;
}
static_assertions::assert_eq_size!(SharedLine, Line);
static_assertions::assert_eq_align!(SharedLine, Line);

/// A region that nobody can write any more.
#[derive(Debug)]
pub struct Frozen<T>(Region<T>);

impl<T> Frozen<T> {
    pub fn new(region: Region<T>) -> Self {
        Self(region)
    }

    pub fn bytes(&self) -> usize {
        size_of_val::<[T]>(&self.0)
    }
}

impl<T: Freeze> Deref for Frozen<T> {
    type Target = [T::Plain];

    #[inline]
    fn deref(&self) -> &[T::Plain] {
        // SAFETY: the layouts agree, and no write can happen: the region was moved in, which ended
        // every borrow of it, and its atomics are never lent again.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len()) }
    }
}
