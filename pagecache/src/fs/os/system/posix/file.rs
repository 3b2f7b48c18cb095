//! Calls on an open file.

use std::fs::{File, TryLockError};
use std::io::{Error, ErrorKind, Result};
use std::os::unix::fs::FileExt;

use crate::fs::{Access, Sharing};

pub fn read_at(file: &File, into: &mut [u8], offset: u64) -> Result<usize> {
    file.read_at(into, offset)
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> Result<usize> {
    file.write_at(bytes, offset)
}

/// This is `fdatasync`, which covers the length, or on macOS `F_FULLFSYNC`.
pub fn sync(file: &File, _: Access) -> Result<()> {
    file.sync_data().map_err(name_refusal)
}

/// On macOS, `ENOTSUP` is a code of its own that the standard library has no kind for.
pub(super) fn name_refusal(error: Error) -> Error {
    match error.raw_os_error() {
        Some(libc::ENOTSUP) if error.kind() != ErrorKind::Unsupported => {
            Error::new(ErrorKind::Unsupported, error)
        }
        _ => error,
    }
}

/// This is `flock`, which works on a directory too.
pub fn try_lock(file: &File, sharing: Sharing) -> Result<bool> {
    let outcome = match sharing {
        Sharing::Shared => file.try_lock_shared(),
        Sharing::Exclusive => file.try_lock(),
    };
    match outcome {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub fn unlock(file: &File) {
    let _ = file.unlock();
}
