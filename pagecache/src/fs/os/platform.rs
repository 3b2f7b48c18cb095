//! The calls that differ between systems. `open` opens the file with some more flags, and a `try_`
//! returns `false` if the file system has no such call.

#[cfg(all(target_os = "linux", not(dbparts_portable)))]
pub(super) use linux::*;
#[cfg(not(all(target_os = "linux", not(dbparts_portable))))]
pub(super) use portable::*;

#[cfg(all(target_os = "linux", not(dbparts_portable)))]
mod linux {
    use std::fs::File;
    use std::io::Result;
    use std::os::fd::AsRawFd;

    use rustix::fs::{FallocateFlags, OFlags, fallocate};
    use rustix::io::{Errno, retry_on_intr};

    pub use crate::fs::os::ring::try_read_many;

    pub fn open_direct(open: impl FnOnce(OFlags) -> Result<File>) -> Result<File> {
        open(OFlags::DIRECT)
    }

    pub fn open_unnamed(open: impl FnOnce(OFlags) -> Result<File>) -> Result<File> {
        open(OFlags::TMPFILE)
    }

    pub fn try_allocate(file: &File, offset: u64, bytes: u64) -> Result<bool> {
        try_fallocate(file, FallocateFlags::empty(), offset, bytes)
    }

    pub fn try_punch_hole(file: &File, offset: u64, bytes: u64) -> Result<bool> {
        try_fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, offset, bytes)
    }

    /// Without its flags for waiting, the call leaves any failure for the next sync to report.
    #[allow(unsafe_code)]
    pub fn start_writeback(file: &File, offset: u64, bytes: u64) {
        let (Ok(offset), Ok(bytes)) = (offset.try_into(), bytes.try_into()) else { return };
        // SAFETY: the descriptor is open, and the call touches no memory of the process.
        unsafe {
            libc::sync_file_range(file.as_raw_fd(), offset, bytes, libc::SYNC_FILE_RANGE_WRITE)
        };
    }

    fn try_fallocate(file: &File, flags: FallocateFlags, offset: u64, bytes: u64) -> Result<bool> {
        match retry_on_intr(|| fallocate(file, flags, offset, bytes)) {
            Ok(()) => Ok(true),
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

#[cfg(not(all(target_os = "linux", not(dbparts_portable))))]
mod portable {
    use std::fs::File;
    use std::io::{ErrorKind, Result};

    use rustix::fs::OFlags;

    use crate::fs::ReadAt;

    pub fn try_read_many(_: &File, _: &mut [ReadAt<'_>]) -> bool {
        false
    }

    pub fn open_direct(open: impl FnOnce(OFlags) -> Result<File>) -> Result<File> {
        let file = open(OFlags::empty())?;
        #[cfg(target_vendor = "apple")]
        rustix::fs::fcntl_nocache(&file, true)?;
        Ok(file)
    }

    pub fn open_unnamed(_: impl FnOnce(OFlags) -> Result<File>) -> Result<File> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn start_writeback(_: &File, _: u64, _: u64) {}

    pub fn try_allocate(_: &File, _: u64, _: u64) -> Result<bool> {
        Ok(false)
    }

    pub fn try_punch_hole(_: &File, _: u64, _: u64) -> Result<bool> {
        Ok(false)
    }
}
