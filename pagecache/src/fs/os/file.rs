//! An open file of the operating system.

use std::{fs, io};

use super::holder::Holder;
use super::{overlap, system};
use crate::fs::{Access, Caching, File, Mapping, ReadAt, Sharing, write_first_part, write_zeros};
use crate::sync::native::FairMutex;

#[derive(Debug)]
pub(super) struct OsFile {
    /// Read and written only through [`system`]: on Windows its own methods would not wait safely.
    file: fs::File,
    access: Access,
    caching: Caching,
    /// Keeps an extension that read an old length from overwriting newer bytes.
    resizing: FairMutex<()>,
    holder: Holder,
}

impl OsFile {
    pub(super) fn new(file: fs::File, access: Access, caching: Caching) -> Self {
        Self { file, access, caching, resizing: FairMutex::new(()), holder: Holder::default() }
    }
}

impl File for OsFile {
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        system::read_at(&self.file, into, offset)
    }

    fn read_many(&self, reads: &mut [ReadAt<'_>]) -> io::Result<()> {
        overlap::read_many(self, (&self.file, self.caching), reads)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        system::write_at(&self.file, bytes, offset)
    }

    fn write_vectored_at(&self, parts: &[io::IoSlice<'_>], offset: u64) -> io::Result<usize> {
        let written = system::try_write_vectored(&self.file, parts, offset)?;
        written.map_or_else(|| write_first_part(self, parts, offset), Ok)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        let _resizing = self.resizing.lock();
        system::set_size(&self.file, bytes)
    }

    fn allocate(&self, offset: u64, bytes: u64) -> io::Result<()> {
        let end = offset.checked_add(bytes).ok_or(io::ErrorKind::FileTooLarge)?;
        if bytes > 0 && system::try_allocate(&self.file, offset, bytes)? {
            return Ok(());
        }
        let _resizing = self.resizing.lock();
        system::fill_holes(&self.file)?;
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
        if bytes > 0 && system::try_punch_hole(&self.file, offset, bytes)? {
            return Ok(());
        }
        write_zeros(self, offset, bytes)
    }

    fn start_writeback(&self, offset: u64, bytes: u64) {
        if self.caching == Caching::Cached {
            system::start_writeback(&self.file, offset, bytes);
        }
    }

    fn sync(&self) -> io::Result<()> {
        system::sync(&self.file, self.access)
    }

    fn map(&self, len: usize) -> io::Result<Box<dyn Mapping>> {
        system::map(&self.file, len)
    }

    fn try_lock(&self, sharing: Sharing) -> io::Result<bool> {
        self.holder.take(|| system::try_lock(&self.file, sharing))
    }
}

impl Drop for OsFile {
    fn drop(&mut self) {
        self.holder.give_up(|| system::unlock(&self.file));
    }
}
