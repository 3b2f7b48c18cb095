//! What Linux adds. `open` opens the file with some more flags, and a `try_` returns `false` or
//! `None` if the file system has no such call.

mod mapped;
mod ring;

use std::fs::File;
use std::io::{IoSlice, Result};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

pub use mapped::map;
pub use ring::try_read_many;
use rustix::fs::{FallocateFlags, OFlags, fallocate};
use rustix::io::{Errno, retry_on_intr};

use crate::fs::is_disk_full;

/// The unit of `st_blocks`.
const STAT_BLOCK_BYTES: u64 = 512;

pub(super) fn open_direct(open: impl FnOnce(OFlags) -> Result<File>) -> Result<File> {
    open(OFlags::DIRECT)
}

pub(super) fn try_open_unnamed(open: impl FnOnce(OFlags) -> Result<File>) -> Option<File> {
    open(OFlags::TMPFILE).ok()
}

pub fn try_write_vectored(
    file: &File,
    parts: &[IoSlice<'_>],
    offset: u64,
) -> Result<Option<usize>> {
    Ok(Some(rustix::io::pwritev(file, parts, offset)?))
}

pub fn try_allocate(file: &File, offset: u64, bytes: u64) -> Result<bool> {
    match try_fallocate(file, FallocateFlags::empty(), offset, bytes) {
        // XFS and Btrfs want free space even for a range that is allocated already.
        Err(error) if is_disk_full(&error) && has_space_up_to(file, offset + bytes)? => Ok(true),
        outcome => outcome,
    }
}

/// Whether the file reaches `end`, and takes as much space as if it had no holes.
fn has_space_up_to(file: &File, end: u64) -> Result<bool> {
    let found = file.metadata()?;
    Ok(found.len() >= end && found.blocks() * STAT_BLOCK_BYTES >= found.len())
}

pub fn try_punch_hole(file: &File, offset: u64, bytes: u64) -> Result<bool> {
    try_fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, bytes)
}

fn try_fallocate(file: &File, flags: FallocateFlags, offset: u64, bytes: u64) -> Result<bool> {
    match retry_on_intr(|| fallocate(file, flags, offset, bytes)) {
        Ok(()) => Ok(true),
        Err(Errno::OPNOTSUPP | Errno::NOSYS) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Without its flags for waiting, the call leaves any failure for the next sync to report.
#[allow(unsafe_code)]
pub fn start_writeback(file: &File, offset: u64, bytes: u64) {
    let (Ok(offset), Ok(bytes)) = (offset.try_into(), bytes.try_into()) else { return };
    // SAFETY: the descriptor is open, and the call touches no memory of the process.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset, bytes, libc::SYNC_FILE_RANGE_WRITE) };
}
