//! Anonymous mappings on Windows.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, mem, ptr};

use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, MEM_RESET, PAGE_READWRITE, VirtualAlloc, VirtualFree,
    VirtualUnlock,
};
use windows_sys::Win32::System::SystemInformation::{GetSystemInfo, SYSTEM_INFO};

use super::paging::Paging;

pub fn page_size() -> usize {
    system_info().dwPageSize as usize
}

fn system_info() -> SYSTEM_INFO {
    let mut info = SYSTEM_INFO::default();
    // SAFETY: it only fills in the structure.
    unsafe { GetSystemInfo(&mut info) };
    info
}

/// Maps whole pages of zeros. They count against the commit limit at once, and take memory when
/// they are touched. None is huge: those need a privilege, and are never given back in part.
pub fn map(bytes: usize, align: usize, _: Paging) -> io::Result<*mut c_void> {
    if align > system_info().dwAllocationGranularity as usize {
        let reason = "Windows aligns a region to 64 KiB at most";
        return Err(io::Error::new(io::ErrorKind::Unsupported, reason));
    }
    // SAFETY: the system picks the address, so nothing is replaced.
    let start =
        unsafe { VirtualAlloc(ptr::null(), bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) };
    if start.is_null() {
        // The codes for the commit limit and for too large a size have other kinds.
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, io::Error::last_os_error()));
    }
    Ok(start)
}

/// # Safety
///
/// This is a whole mapping, which is never used again.
pub unsafe fn unmap(start: *mut c_void, _: usize) {
    // SAFETY: the caller's promise. A failure only leaks the mapping.
    unsafe { VirtualFree(start, 0, MEM_RELEASE) };
}

/// Lets the system drop the pages instead of saving them. To decommit them would fault any thread
/// that reads them meanwhile.
///
/// # Safety
///
/// These are whole pages of a mapping, and each may turn into zeros until it is next written.
pub unsafe fn release(start: *mut c_void, bytes: usize) {
    // SAFETY: the caller's promise. A failure only keeps the memory.
    unsafe { VirtualAlloc(start, bytes, MEM_RESET, PAGE_READWRITE) };
    // SAFETY: it changes no contents. Pages that are not locked leave the working set by it.
    unsafe { VirtualUnlock(start, bytes) };
}

/// Whether a region has released pages, which may still turn into zeros.
#[derive(Default)]
pub struct Released(AtomicBool);

impl Released {
    pub fn mark(&self) {
        // Relaxed: it is read only under an exclusive borrow.
        self.0.store(true, Ordering::Relaxed);
    }

    /// Writes to each page if any was released, so that none changes under a plain reference.
    ///
    /// # Safety
    ///
    /// Nobody else uses these bytes. If `mark` was called, they are integers.
    pub unsafe fn settle(&mut self, start: *mut u8, bytes: usize) {
        if mem::take(self.0.get_mut()) {
            for offset in (0..bytes).step_by(page_size()) {
                // SAFETY: the caller's promise.
                unsafe { start.add(offset).write_volatile(start.add(offset).read_volatile()) };
            }
        }
    }
}
