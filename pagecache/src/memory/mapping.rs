//! Anonymous mappings, and the count of their bytes.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::io;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::param::page_size;

const HUGE_PAGE_BYTES: usize = 2 << 20;
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

#[cfg(all(target_os = "linux", not(dbparts_portable)))]
const FLAGS: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);
#[cfg(not(all(target_os = "linux", not(dbparts_portable))))]
const FLAGS: MapFlags = MapFlags::PRIVATE;

// Relaxed throughout: the counts publish no other data.
static MAPPED: AtomicUsize = AtomicUsize::new(0);
#[cfg(feature = "_testing")]
static PEAK: AtomicUsize = AtomicUsize::new(0);

/// The bytes of this process's live [`Region`](super::Region)s that the global allocator does not
/// see. Add it to an allocator's count to check a memory budget.
///
/// A region counts in full until it is dropped, however little of it is committed.
pub fn mapped_bytes() -> usize {
    MAPPED.load(Ordering::Relaxed)
}

/// The highest value of [`mapped_bytes`] since [`reset_mapped_bytes_peak`].
#[cfg(feature = "_testing")]
pub fn mapped_bytes_peak() -> usize {
    PEAK.load(Ordering::Relaxed)
}

/// Starts [`mapped_bytes_peak`] again from the present value.
#[cfg(feature = "_testing")]
pub fn reset_mapped_bytes_peak() {
    PEAK.store(mapped_bytes(), Ordering::Relaxed);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Paging {
    Huge,
    /// Small pages for as much as the first huge page would hold.
    HugeOnceGrown,
    Small,
}

/// Maps zeros for `layout`, whose size is not zero.
pub(super) fn map(layout: Layout, paging: Paging) -> io::Result<NonNull<u8>> {
    let bytes = layout.size().next_multiple_of(page_size());
    let huge = paging != Paging::Small && bytes >= HUGE_PAGE_BYTES;
    let align = layout.align().max(if huge { HUGE_PAGE_BYTES } else { page_size() });
    let slack = align - page_size();
    let padded = bytes.checked_add(slack).ok_or(io::ErrorKind::OutOfMemory)?;
    // SAFETY: the system picks the address, so nothing is replaced.
    let first = unsafe { mm::mmap_anonymous(ptr::null_mut(), padded, READ_WRITE, FLAGS) }?;
    let lead = first.addr().next_multiple_of(align) - first.addr();
    let start = first.wrapping_byte_add(lead);
    for (spare, spare_bytes) in [(first, lead), (start.wrapping_byte_add(bytes), slack - lead)] {
        if spare_bytes > 0 {
            // SAFETY: these pages of the new mapping are never used. A failure only leaks them.
            let _ = unsafe { mm::munmap(spare, spare_bytes) };
        }
    }
    #[cfg(all(target_os = "linux", not(dbparts_portable)))]
    if bytes >= HUGE_PAGE_BYTES {
        let advice = if huge { mm::Advice::LinuxHugepage } else { mm::Advice::LinuxNoHugepage };
        // SAFETY: the advice changes no contents. A kernel without huge pages refuses it.
        let _ = unsafe { mm::madvise(start, bytes, advice) };
        if paging == Paging::HugeOnceGrown {
            // SAFETY: as above.
            let _ = unsafe { mm::madvise(start, HUGE_PAGE_BYTES, mm::Advice::LinuxNoHugepage) };
        }
    }
    let _before = MAPPED.fetch_add(bytes, Ordering::Relaxed);
    #[cfg(feature = "_testing")]
    PEAK.fetch_max(_before + bytes, Ordering::Relaxed);
    Ok(NonNull::new(start.cast()).expect("no mapping starts at address zero"))
}

/// Undoes [`map`].
///
/// # Safety
///
/// `start` came from `map` with this size, and its memory is never used again.
pub(super) unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
    let bytes = bytes.next_multiple_of(page_size());
    // SAFETY: the caller's promise. A failure only leaks the mapping.
    let _ = unsafe { mm::munmap(start.as_ptr().cast(), bytes) };
    MAPPED.fetch_sub(bytes, Ordering::Relaxed);
}

/// Frees the whole pages within a range, which then read as zeros, unless the system refuses.
///
/// # Safety
///
/// The range lies in a mapping from [`map`], and any of its bytes may be overwritten with zeros.
pub(super) unsafe fn release(start: NonNull<u8>, bytes: usize) {
    let lead = start.addr().get().next_multiple_of(page_size()) - start.addr().get();
    let bytes = bytes.saturating_sub(lead) / page_size() * page_size();
    if bytes == 0 {
        return;
    }
    let start = start.as_ptr().wrapping_add(lead).cast();
    #[cfg(all(target_os = "linux", not(dbparts_portable)))]
    // SAFETY: the caller's promise. A failure only keeps the memory.
    let _ = unsafe { mm::madvise(start, bytes, mm::Advice::LinuxDontNeed) };
    #[cfg(not(all(target_os = "linux", not(dbparts_portable))))]
    // SAFETY: the caller's promise; fresh zeros replace the old pages in one step.
    if unsafe { mm::mmap_anonymous(start, bytes, READ_WRITE, FLAGS | MapFlags::FIXED) }.is_err() {
        // A failed replacement may leave a hole that live references point into.
        std::alloc::handle_alloc_error(Layout::array::<u8>(bytes).expect("part of a mapping"));
    }
}
