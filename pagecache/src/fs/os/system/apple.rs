//! What macOS does in a way of its own.

use std::fs::File;
use std::io::Result;
use std::os::fd::BorrowedFd;

use rustix::fs::OFlags;

pub fn open_direct(open: impl FnOnce(OFlags) -> Result<File>) -> Result<File> {
    let file = open(OFlags::empty())?;
    rustix::fs::fcntl_nocache(&file, true)?;
    Ok(file)
}

/// `statvfs` counts blocks in 32 bits here, which ends at 16 TiB.
pub fn free_bytes(dir: BorrowedFd<'_>) -> Result<u64> {
    let disk = rustix::fs::fstatfs(dir)?;
    // A file system without a fixed size reports no blocks at all.
    let free = disk.f_bavail.saturating_mul(disk.f_bsize.into());
    Ok(if disk.f_blocks == 0 { u64::MAX } else { free })
}
