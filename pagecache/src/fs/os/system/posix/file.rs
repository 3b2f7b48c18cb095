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

pub fn set_size(file: &File, bytes: u64) -> Result<()> {
    file.set_len(bytes)
}

/// POSIX cannot find holes. Linux allocates them by a call of its own, and APFS would not keep the space.
pub fn fill_holes(_: &File) -> Result<()> {
    Ok(())
}

/// This is `fdatasync`, which covers the length, or on macOS `F_FULLFSYNC`.
pub fn sync(file: &File, _: Access) -> Result<()> {
    file.sync_data().map_err(name_refusal)
}

/// macOS refuses `F_FULLFSYNC` with codes that the standard library has no kind for.
pub(super) fn name_refusal(error: Error) -> Error {
    match error.raw_os_error() {
        Some(libc::ENOTSUP | libc::ENOTTY) if error.kind() != ErrorKind::Unsupported => {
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
