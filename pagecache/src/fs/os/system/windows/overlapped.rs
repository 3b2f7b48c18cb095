//! Waiting for a request to a file that was opened for overlapped I/O.
//!
//! Windows serves an ordinary handle one request at a time, so that every read would wait for the
//! others, and for a sync. An overlapped handle has neither that queue nor a cursor.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::io::{ErrorKind, Result};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr;

use windows_sys::Win32::Foundation::{ERROR_IO_PENDING, HANDLE, TRUE};
use windows_sys::Win32::System::IO::{GetOverlappedResult, OVERLAPPED, OVERLAPPED_0_0};
use windows_sys::Win32::System::Threading::CreateEventW;
use windows_sys::core::BOOL;

use super::win32::{self, check, code};

thread_local! {
    /// Signals the end of this thread's request. The file's own signal is shared by all.
    static EVENT: Cell<Option<OwnedHandle>> = const { Cell::new(None) };
}

/// Has `start` make one request at `offset`, and returns its count of bytes once it is over.
pub fn complete(
    file: &File,
    offset: u64,
    start: impl FnOnce(HANDLE, *mut OVERLAPPED) -> BOOL,
) -> Result<usize> {
    // The system gives negative offsets other meanings, such as the end of the file.
    i64::try_from(offset).map_err(|_| ErrorKind::InvalidInput)?;
    // A store may be dropped after the thread's locals.
    let event = EVENT.try_with(Cell::take).ok().flatten().map_or_else(new_event, Ok)?;
    let mut request = OVERLAPPED { hEvent: event.as_raw_handle(), ..Default::default() };
    request.Anonymous.Anonymous =
        OVERLAPPED_0_0 { Offset: offset as u32, OffsetHigh: (offset >> 32) as u32 };

    let (handle, request, mut bytes) = (file.as_raw_handle(), &raw mut request, 0);
    let outcome = match check(start(handle, request)) {
        Err(error) if code(&error) != Some(ERROR_IO_PENDING) => Err(error),
        // SAFETY: the request was made on this handle. Nobody else has its event, so the wait ends
        // only when the system is done with the request and its buffer.
        _ => check(unsafe { GetOverlappedResult(handle, request, &mut bytes, TRUE) }),
    };
    let _ = EVENT.try_with(|it| it.set(Some(event)));
    outcome.map(|()| bytes as usize)
}

/// It is reset only by the start of a request.
fn new_event() -> Result<OwnedHandle> {
    // SAFETY: the attributes and the name may be null, and the handle is new.
    unsafe { win32::own(CreateEventW(ptr::null(), TRUE, 0, ptr::null())) }
}
