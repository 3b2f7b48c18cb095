//! Anonymous mappings on any Unix.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::{io, ptr};

use rustix::mm::{self, MapFlags, ProtFlags};
pub use rustix::param::page_size;

use super::paging::Paging;

const HUGE_PAGE_BYTES: usize = 2 << 20;
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

#[cfg(all(target_os = "linux", not(dbparts_portable)))]
const FLAGS: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);
#[cfg(not(all(target_os = "linux", not(dbparts_portable))))]
const FLAGS: MapFlags = MapFlags::PRIVATE;

/// Maps whole pages of zeros.
pub fn map(bytes: usize, align: usize, paging: Paging) -> io::Result<*mut c_void> {
    // Beside pages of 16 or 64 KiB, a huge one has 32 or 512 MiB, which would break memory limits.
    let huge = paging != Paging::Small && bytes >= HUGE_PAGE_BYTES && page_size() == 4 << 10;
    let align = align.max(if huge { HUGE_PAGE_BYTES } else { page_size() });
    let slack = align - page_size();
    let padded = bytes.checked_add(slack).ok_or(io::ErrorKind::OutOfMemory)?;
    // SAFETY: the system picks the address, so nothing is replaced.
    let first = unsafe { mm::mmap_anonymous(ptr::null_mut(), padded, READ_WRITE, FLAGS) }?;
    let lead = first.addr().next_multiple_of(align) - first.addr();
    let start = first.wrapping_byte_add(lead);
    for (spare, spare_bytes) in [(first, lead), (start.wrapping_byte_add(bytes), slack - lead)] {
        if spare_bytes > 0 {
            // SAFETY: these pages of the new mapping are never used.
            unsafe { unmap(spare, spare_bytes) };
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
    Ok(start)
}

/// # Safety
///
/// These are whole pages of a mapping, and are never used again.
pub unsafe fn unmap(start: *mut c_void, bytes: usize) {
    // SAFETY: the caller's promise. A failure only leaks the pages.
    let _ = unsafe { mm::munmap(start, bytes) };
}

/// # Safety
///
/// These are whole pages of a mapping, and may be overwritten with zeros.
pub unsafe fn release(start: *mut c_void, bytes: usize) {
    #[cfg(all(target_os = "linux", not(dbparts_portable)))]
    // SAFETY: the caller's promise. A failure only keeps the memory.
    let _ = unsafe { mm::madvise(start, bytes, mm::Advice::LinuxDontNeed) };
    // Elsewhere that advice is a mere hint, which neither frees nor zeroes.
    #[cfg(not(all(target_os = "linux", not(dbparts_portable))))]
    // SAFETY: the caller's promise; fresh zeros replace the old pages in one step.
    if unsafe { mm::mmap_anonymous(start, bytes, READ_WRITE, FLAGS | MapFlags::FIXED) }.is_err() {
        // A failed replacement may leave a hole that live references point into.
        let layout = std::alloc::Layout::array::<u8>(bytes).expect("part of a mapping");
        std::alloc::handle_alloc_error(layout);
    }
}
