//! What stands in for the calls that Linux adds: each says that there is no such call.

use std::fs::File;
use std::io::{ErrorKind, IoSlice, Result};

#[cfg(unix)]
use rustix::fs::OFlags;

use crate::fs::{Mapping, ReadAt};

#[cfg(all(unix, not(target_vendor = "apple")))]
pub(super) fn open_direct(open: impl FnOnce(OFlags) -> Result<File>) -> Result<File> {
    open(OFlags::empty())
}

#[cfg(unix)]
pub(super) fn try_open_unnamed(_: impl FnOnce(OFlags) -> Result<File>) -> Option<File> {
    None
}

pub fn try_read_many(_: &File, _: &mut [ReadAt<'_>]) -> bool {
    false
}

pub fn try_write_vectored(_: &File, _: &[IoSlice<'_>], _: u64) -> Result<Option<usize>> {
    Ok(None)
}

pub fn try_allocate(_: &File, _: u64, _: u64) -> Result<bool> {
    Ok(false)
}

pub fn try_punch_hole(_: &File, _: u64, _: u64) -> Result<bool> {
    Ok(false)
}

pub fn start_writeback(_: &File, _: u64, _: u64) {}

pub fn map(_: &File, _: usize) -> Result<Box<dyn Mapping>> {
    Err(ErrorKind::Unsupported.into())
}
