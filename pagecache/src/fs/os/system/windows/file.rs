//! Calls on an open file.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{Error, Result};
use std::os::windows::io::{AsRawHandle, HandleOrInvalid, OwnedHandle};
use std::ptr;

use windows_sys::Win32::Foundation::{ERROR_HANDLE_EOF, ERROR_LOCK_VIOLATION, GENERIC_WRITE};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_DISPOSITION_FLAG_DELETE, FILE_DISPOSITION_FLAG_IGNORE_READONLY_ATTRIBUTE,
    FILE_DISPOSITION_FLAG_POSIX_SEMANTICS, FILE_DISPOSITION_INFO_EX, FILE_SHARE_DELETE,
    FILE_SHARE_READ, FILE_SHARE_WRITE, FileDispositionInfoEx, LOCKFILE_EXCLUSIVE_LOCK,
    LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, ReOpenFile, ReadFile, SetFileInformationByHandle,
    UnlockFile, WriteFile,
};

use super::overlapped::complete;
use super::patience::patiently;
use super::win32::{check, code};
use crate::fs::{Access, Sharing};

/// A count has 32 bits, and direct I/O needs an aligned one.
const REQUEST_BYTES_MAX: usize = 1 << 30;

/// A lock bars other handles from the bytes that it covers, so it covers one that no file has.
const LOCK_OFFSET: u64 = 1 << 62;

pub fn read_at(file: &File, into: &mut [u8], offset: u64) -> Result<usize> {
    let len = into.len().min(REQUEST_BYTES_MAX) as u32;
    // SAFETY: `into` has `len` bytes, and stays borrowed until the request is over.
    let read = complete(file, offset, |handle, request| unsafe {
        ReadFile(handle, into.as_mut_ptr().cast(), len, ptr::null_mut(), request)
    });
    match read {
        Err(error) if code(&error) == Some(ERROR_HANDLE_EOF) => Ok(0),
        outcome => outcome,
    }
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> Result<usize> {
    let len = bytes.len().min(REQUEST_BYTES_MAX) as u32;
    // SAFETY: there are `len` of `bytes`, which stay borrowed until the request is over.
    complete(file, offset, |handle, request| unsafe {
        WriteFile(handle, bytes.as_ptr().cast(), len, ptr::null_mut(), request)
    })
}

/// This is `FlushFileBuffers`. It covers the writes of all handles, but needs one that may write.
pub fn sync(file: &File, access: Access) -> Result<()> {
    match access {
        Access::Read => patiently(|| reopen_for_writing(file))?.sync_all(),
        _ => file.sync_all(),
    }
}

fn reopen_for_writing(file: &File) -> Result<File> {
    let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    // SAFETY: the file is open, and the result is a new handle or the invalid one.
    let handle = unsafe {
        HandleOrInvalid::from_raw_handle(ReOpenFile(
            file.as_raw_handle(),
            GENERIC_WRITE,
            sharing,
            0,
        ))
    };
    OwnedHandle::try_from(handle).map(File::from).map_err(|_| Error::last_os_error())
}

pub fn try_lock(file: &File, sharing: Sharing) -> Result<bool> {
    let flags = match sharing {
        Sharing::Shared => LOCKFILE_FAIL_IMMEDIATELY,
        Sharing::Exclusive => LOCKFILE_FAIL_IMMEDIATELY | LOCKFILE_EXCLUSIVE_LOCK,
    };
    // SAFETY: the call uses no memory but the request.
    let locked = complete(file, LOCK_OFFSET, |handle, request| unsafe {
        LockFileEx(handle, flags, 0, 1, 0, request)
    });
    match locked {
        Err(error) if code(&error) == Some(ERROR_LOCK_VIOLATION) => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

/// Closing the file would do it too, but the system may take its time then.
pub fn unlock(file: &File) {
    let (low, high) = (LOCK_OFFSET as u32, (LOCK_OFFSET >> 32) as u32);
    // SAFETY: the file is open, and the call touches no memory of the process.
    unsafe { UnlockFile(file.as_raw_handle(), low, high, 1, 0) };
}

/// Closes `file` and removes its name. An ordinary deletion keeps the name until all other handles
/// are closed too.
pub(super) fn unlink(file: File) -> Result<()> {
    let info = FILE_DISPOSITION_INFO_EX {
        Flags: FILE_DISPOSITION_FLAG_DELETE
            | FILE_DISPOSITION_FLAG_POSIX_SEMANTICS
            | FILE_DISPOSITION_FLAG_IGNORE_READONLY_ATTRIBUTE,
    };
    let (handle, bytes) = (file.as_raw_handle(), size_of_val(&info) as u32);
    // SAFETY: the file is open, and `info` is the structure of this class.
    check(unsafe {
        SetFileInformationByHandle(handle, FileDispositionInfoEx, (&raw const info).cast(), bytes)
    })
}
