//! A zeroed array that comes from the allocator or from a mapping, by its size.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize};
use std::{fmt, io, slice};

use zerocopy::FromZeros;

use super::mapping;
use super::paging::Paging;
#[cfg(windows)]
use super::system::Released;

/// Below this size the allocator is cheaper than a mapping and its page faults.
const MAPPED_BYTES_MIN: usize = 128 << 10;

/// Up to this size, small pages are few enough for the processor to remember them all.
const BRIEF_HEAP_BYTES_MAX: usize = 8 << 20;

/// A fixed-length array that starts as zeros, like a `Box<[T]>`.
///
/// A region of 128 KiB or more is mapped from the operating system, in huge pages where they are
/// offered. Its memory is committed as it is first touched, up to 2 MiB at a time, so a region
/// also serves to reserve addresses for a maximum; Windows counts all of it against its commit limit.
/// Smaller ones come from the global allocator.
///
/// ```
/// let mut squares = pagecache::memory::Region::<u64>::zeroed(1 << 20)?;
/// squares[12] = 144;
/// assert_eq!(squares[11..14], [0, 144, 0]);
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Region<T> {
    start: NonNull<T>,
    len: usize,
    is_mapped: bool,
    #[cfg(windows)]
    released: Released,
    owns: PhantomData<T>,
}

// SAFETY: a region owns its elements, as a box does.
unsafe impl<T: Send> Send for Region<T> {}
// SAFETY: a shared region gives out only shared references to its elements.
unsafe impl<T: Sync> Sync for Region<T> {}

impl<T: FromZeros> Region<T> {
    /// A region of `len` zeroed elements.
    ///
    /// # Errors
    ///
    /// [`io::ErrorKind::OutOfMemory`] if the addresses cannot be had, or whatever else the system
    /// refuses a mapping with. A system that overcommits misses the memory itself only once it is
    /// touched, and then kills the process.
    pub fn zeroed(len: usize) -> io::Result<Self> {
        Self::new(len, Paging::Huge)
    }

    /// Like [`Region::zeroed`], but without huge pages, for a region of which little is touched.
    ///
    /// # Errors
    ///
    /// Those of [`Region::zeroed`].
    pub fn zeroed_sparse(len: usize) -> io::Result<Self> {
        Self::new(len, Paging::Small)
    }

    /// Like [`Region::zeroed`], for a region that is soon dropped. Up to 8 MiB it comes from the
    /// global allocator, which can reuse its memory without page faults.
    ///
    /// # Errors
    ///
    /// Those of [`Region::zeroed`].
    pub fn zeroed_brief(len: usize) -> io::Result<Self> {
        Self::mapped_from(BRIEF_HEAP_BYTES_MAX + 1, len, Paging::Huge)
    }

    /// For a region that fills from the front, so that a small part in use takes little memory.
    pub(crate) fn zeroed_growing(len: usize) -> io::Result<Self> {
        Self::new(len, Paging::HugeOnceGrown)
    }

    fn new(len: usize, paging: Paging) -> io::Result<Self> {
        Self::mapped_from(MAPPED_BYTES_MIN, len, paging)
    }

    fn mapped_from(bytes_min: usize, len: usize, paging: Paging) -> io::Result<Self> {
        let layout = Layout::array::<T>(len).map_err(|_| io::ErrorKind::OutOfMemory)?;
        let is_mapped = layout.size() >= bytes_min;
        let start = if layout.size() == 0 {
            NonNull::dangling()
        } else if !is_mapped {
            // SAFETY: the size is not zero.
            let start = unsafe { alloc::alloc_zeroed(layout) };
            NonNull::new(start).ok_or(io::ErrorKind::OutOfMemory)?.cast()
        } else {
            mapping::map(layout, paging)?.cast()
        };
        Ok(Self {
            start,
            len,
            is_mapped,
            #[cfg(windows)]
            released: Released::default(),
            owns: PhantomData,
        })
    }

    /// Gives the memory of `range` back to the operating system, while other threads go on.
    ///
    /// Those of the system's pages that lie wholly inside the range become zeros. The bytes at
    /// its edges, and all bytes from the allocator, keep their values. So may any byte if the system
    /// refuses, as it does for locked memory: do not count on the zeros. On Windows a page turns
    /// into zeros only when the system takes it, which may be any time until it is next written.
    /// So there the next mutable borrow writes to every page, and takes the memory again.
    ///
    /// # Panics
    ///
    /// If `range` is out of bounds.
    pub fn release(&self, range: Range<usize>)
    where
        T: Atomics,
    {
        #[cfg(windows)]
        self.released.mark();
        // SAFETY: atomics may change behind a shared reference, and any bytes are valid for them.
        // No mutable reference is given out while they still can.
        unsafe { self.release_unchecked(range) }
    }

    /// [`Region::release`] for elements of any kind.
    ///
    /// # Safety
    ///
    /// It must be sound to overwrite any of the bytes in `range` with zeros, from now until they are
    /// next written.
    pub(crate) unsafe fn release_unchecked(&self, range: Range<usize>) {
        let part = &self[range.clone()];
        if self.is_mapped {
            // SAFETY: the part lies in this region's mapping, and the caller vouches for the rest.
            unsafe { mapping::release(self.start.add(range.start).cast(), size_of_val(part)) }
        }
    }
}

impl<T> Deref for Region<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `start` is aligned and holds `len` elements, for which zeros were valid.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T> DerefMut for Region<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        #[cfg(windows)]
        // SAFETY: the borrow is exclusive, and only regions of atomics are marked.
        unsafe {
            self.released.settle(self.start.as_ptr().cast(), self.len * size_of::<T>());
        }
        // SAFETY: as in `deref`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T> Drop for Region<T> {
    fn drop(&mut self) {
        // Pages that no destructor reads need not be taken again.
        #[cfg(windows)]
        if !std::mem::needs_drop::<T>() {
            self.released = Released::default();
        }
        let layout = Layout::for_value::<[T]>(self);
        // SAFETY: the elements are never used again, and the memory goes back to where `zeroed`
        // took it from, with the same layout.
        unsafe {
            ptr::drop_in_place::<[T]>(&mut **self);
            if self.is_mapped {
                mapping::unmap(self.start.cast(), layout.size());
            } else if layout.size() > 0 {
                alloc::dealloc(self.start.as_ptr().cast(), layout);
            }
        }
    }
}

impl<T> fmt::Debug for Region<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region").field("len", &self.len).finish_non_exhaustive()
    }
}

/// Types whose memory [`Region::release`] may zero while they are shared.
///
/// # Safety
///
/// Every field must be an atomic integer, or itself be `Atomics`.
pub unsafe trait Atomics: Sync {}

macro_rules! atomics {
    ($($atomic:ty),*) => {$(
        // SAFETY: an atomic integer.
        unsafe impl Atomics for $atomic {}
    )*};
}
atomics!(AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize);

// SAFETY: an array holds nothing but its elements.
unsafe impl<T: Atomics, const N: usize> Atomics for [T; N] {}
