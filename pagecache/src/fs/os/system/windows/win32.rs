//! The conventions of Win32 calls.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::io::{Error, ErrorKind, Result};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{HandleOrNull, OwnedHandle};

use windows_sys::Win32::Foundation::{HANDLE, WIN32_ERROR};
use windows_sys::core::BOOL;

/// The outcome of the call that has just returned `succeeded`.
pub fn check(succeeded: BOOL) -> Result<()> {
    if succeeded != 0 { Ok(()) } else { Err(Error::last_os_error()) }
}

pub fn code(error: &Error) -> Option<WIN32_ERROR> {
    error.raw_os_error().map(i32::cast_unsigned)
}

/// # Safety
///
/// A call has just returned `handle`, which is new, or null for a failure.
pub unsafe fn own(handle: HANDLE) -> Result<OwnedHandle> {
    // SAFETY: the caller's promise.
    unsafe { HandleOrNull::from_raw_handle(handle) }.try_into().map_err(|_| Error::last_os_error())
}

/// `text` in UTF-16, ended by a zero.
pub fn wide(text: impl AsRef<OsStr>) -> Result<Vec<u16>> {
    if text.as_ref().encode_wide().any(|unit| unit == 0) {
        return Err(Error::new(ErrorKind::InvalidInput, "a name has a NUL in it"));
    }
    Ok(text.as_ref().encode_wide().chain([0]).collect())
}
