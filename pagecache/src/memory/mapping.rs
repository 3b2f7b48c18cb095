//! Anonymous mappings, and the count of their bytes.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::io;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::paging::Paging;
use super::system::{self, page_size};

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

/// Maps zeros for `layout`, whose size is not zero.
pub(super) fn map(layout: Layout, paging: Paging) -> io::Result<NonNull<u8>> {
    let bytes = layout.size().next_multiple_of(page_size());
    let start = system::map(bytes, layout.align(), paging)?;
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
    // SAFETY: the caller's promise.
    unsafe { system::unmap(start.as_ptr().cast(), bytes) };
    MAPPED.fetch_sub(bytes, Ordering::Relaxed);
}

/// Frees the whole pages within a range, unless the system refuses.
///
/// # Safety
///
/// The range lies in a mapping from [`map`], and any of its bytes may turn into zeros until it is
/// next written.
pub(super) unsafe fn release(start: NonNull<u8>, bytes: usize) {
    let lead = start.addr().get().next_multiple_of(page_size()) - start.addr().get();
    let bytes = bytes.saturating_sub(lead) / page_size() * page_size();
    if bytes > 0 {
        // SAFETY: the caller's promise.
        unsafe { system::release(start.as_ptr().wrapping_add(lead).cast(), bytes) };
    }
}
