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

    use rustix::fs::{FallocateFlags, OFlags, fallocate};
    use rustix::io::{Errno, retry_on_intr};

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

    pub fn open_direct(open: impl FnOnce(OFlags) -> Result<File>) -> Result<File> {
        let file = open(OFlags::empty())?;
        #[cfg(target_vendor = "apple")]
        rustix::fs::fcntl_nocache(&file, true)?;
        Ok(file)
    }

    pub fn open_unnamed(_: impl FnOnce(OFlags) -> Result<File>) -> Result<File> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn try_allocate(_: &File, _: u64, _: u64) -> Result<bool> {
        Ok(false)
    }

    pub fn try_punch_hole(_: &File, _: u64, _: u64) -> Result<bool> {
        Ok(false)
    }
}
