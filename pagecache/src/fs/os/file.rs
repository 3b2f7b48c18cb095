//! An open file of the operating system.

use std::fs::{self, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use super::{overlap, platform};
use crate::Process;
use crate::fs::{Caching, File, ReadAt, Sharing, is_disk_full, locked_already, write_zeros};
use crate::sync::native::{FairMutex, Mutex};

/// The unit of `st_blocks`.
const STAT_BLOCK_BYTES: u64 = 512;

#[derive(Debug)]
pub(super) struct OsFile {
    pub(super) file: fs::File,
    caching: Caching,
    /// Keeps an extension that read an old length from overwriting newer bytes.
    resizing: FairMutex<()>,
    /// The process that took the file's lock.
    locker: Mutex<Option<Process>>,
}

impl OsFile {
    pub(super) fn new(file: fs::File, caching: Caching) -> Self {
        Self { file, caching, resizing: FairMutex::new(()), locker: Mutex::new(None) }
    }

    /// Whether the file reaches `end`, and takes as much space as if it had no holes.
    fn has_space_up_to(&self, end: u64) -> io::Result<bool> {
        let found = self.file.metadata()?;
        Ok(found.len() >= end && found.blocks() * STAT_BLOCK_BYTES >= found.len())
    }

    pub(super) fn unlock(&self) {
        // A forked child shares the lock. It would keep it alive if the parent only closed the
        // file, and would take it from the parent if it unlocked its own copy.
        if self.locker.lock().take().is_some_and(Process::is_current) {
            let _ = self.file.unlock();
        }
    }
}

impl File for OsFile {
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(into, offset)
    }

    fn read_many(&self, reads: &mut [ReadAt<'_>]) -> io::Result<()> {
        overlap::read_many(self, (&self.file, self.caching), reads)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.file.write_at(bytes, offset)
    }

    #[cfg(all(target_os = "linux", not(dbparts_portable)))]
    fn write_vectored_at(&self, parts: &[io::IoSlice<'_>], offset: u64) -> io::Result<usize> {
        Ok(rustix::io::pwritev(&self.file, parts, offset)?)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        let _resizing = self.resizing.lock();
        self.file.set_len(bytes)
    }

    fn allocate(&self, offset: u64, bytes: u64) -> io::Result<()> {
        let end = offset.checked_add(bytes).ok_or(io::ErrorKind::FileTooLarge)?;
        if bytes > 0 {
            match platform::try_allocate(&self.file, offset, bytes) {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                // XFS and Btrfs want free space even for a range that is allocated already.
                Err(error) if is_disk_full(&error) && self.has_space_up_to(end)? => return Ok(()),
                Err(error) => return Err(error),
            }
        }
        let _resizing = self.resizing.lock();
        let size = self.size()?;
        if size >= end {
            return Ok(());
        }
        self.file.set_len(end)?;
        // Or the next call would take the length for the space.
        write_zeros(self, size.max(offset), end - size.max(offset))
            .inspect_err(|_| _ = self.file.set_len(size))
    }

    fn deallocate(&self, offset: u64, bytes: u64) -> io::Result<()> {
        if bytes > 0 && platform::try_punch_hole(&self.file, offset, bytes)? {
            return Ok(());
        }
        write_zeros(self, offset, bytes)
    }

    fn start_writeback(&self, offset: u64, bytes: u64) {
        if self.caching == Caching::Cached {
            platform::start_writeback(&self.file, offset, bytes);
        }
    }

    fn sync(&self) -> io::Result<()> {
        // This is `fdatasync`, which covers the length, or on macOS `F_FULLFSYNC`.
        self.file.sync_data()
    }

    #[cfg(all(target_os = "linux", not(dbparts_portable)))]
    fn map(&self, len: usize) -> io::Result<Box<dyn crate::fs::Mapping>> {
        super::mapped::map(&self.file, len)
    }

    fn try_lock(&self, sharing: Sharing) -> io::Result<bool> {
        let mut locker = self.locker.lock();
        if locker.is_some() {
            return Err(locked_already());
        }
        let outcome = match sharing {
            Sharing::Shared => self.file.try_lock_shared(),
            Sharing::Exclusive => self.file.try_lock(),
        };
        match outcome {
            Ok(()) => *locker = Some(Process::current()),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error),
        }
        Ok(locker.is_some())
    }
}

impl Drop for OsFile {
    fn drop(&mut self) {
        self.unlock();
    }
}
