//! A file's shared mapping.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ptr;

use rustix::fs::FsWord;
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::Process;
use crate::fs::Mapping;

/// ext2 to ext4, XFS and tmpfs, by their numbers in `statfs(2)`. They overwrite a file's own blocks in
/// place. Where a write needs new space, a full disk would end the process with `SIGBUS`.
const IN_PLACE: [FsWord; 3] = [0xef53, 0x5846_5342, 0x0102_1994];

#[derive(Debug)]
struct OsMapping {
    start: *mut u8,
    len: usize,
    /// A forked child has no copy of the mapping, and may have something else at its addresses.
    process: Process,
}

// SAFETY: it owns its mapping, which belongs to no thread.
unsafe impl Send for OsMapping {}

pub fn map(file: &File, len: usize) -> io::Result<Box<dyn Mapping>> {
    if !IN_PLACE.contains(&rustix::fs::fstatfs(file)?.f_type) {
        return Err(ErrorKind::Unsupported.into());
    } else if file.metadata()?.len() < len as u64 {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    let (access, process) = (ProtFlags::READ | ProtFlags::WRITE, Process::current());
    // SAFETY: the system picks the address, so nothing is replaced.
    let start = unsafe { mm::mmap(ptr::null_mut(), len, access, MapFlags::SHARED, file, 0) }?;
    // SAFETY: the advice changes no contents. It keeps a child from holding on to the file's space.
    let _ = unsafe { mm::madvise(start, len, mm::Advice::LinuxDontFork) };
    Ok(Box::new(OsMapping { start: start.cast(), len, process }))
}

impl Mapping for OsMapping {
    fn write(&mut self, bytes: &[u8], offset: usize) -> io::Result<()> {
        if offset > self.len || bytes.len() > self.len - offset || !self.process.is_current() {
            return Err(ErrorKind::InvalidInput.into());
        }
        // SAFETY: the range lies in the mapping. No reference ever points into that, so `bytes` lie
        // elsewhere, and another writer of the file can break nothing in this process.
        unsafe { self.start.add(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }
}

impl Drop for OsMapping {
    fn drop(&mut self) {
        if self.process.is_current() {
            // SAFETY: the mapping is never used again. A failure only leaks it.
            let _ = unsafe { mm::munmap(self.start.cast(), self.len) };
        }
    }
}
