//! An open file of a simulated disk, and what each fault does to its calls.

use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::sync::Arc;

use super::call::{Call, crashed};
use super::content::{BLOCK_BYTES, blocks_of};
use super::machine::{Handle, Machine, Target};
use super::tree::Inode;
use super::{Fault, Io, IoKind, SimDisk};
use crate::fs::{Access, Caching, File, Mapping, Sharing};

const FILE_BYTES_MAX: u64 = i64::MAX as u64;

#[derive(Debug)]
pub(super) struct SimFile {
    disk: SimDisk,
    handle: Handle,
    inode: Inode,
    writable: bool,
    alignment: usize,
}

impl SimFile {
    pub(super) fn open(
        disk: &SimDisk,
        machine: &mut Machine,
        inode: Inode,
        access: Access,
        caching: Caching,
    ) -> Self {
        let alignment = if caching == Caching::Direct { BLOCK_BYTES } else { 1 };
        let (handle, writable) = (machine.open(Target::File(inode)), access != Access::Read);
        Self { disk: disk.clone(), handle, inode, writable, alignment }
    }

    fn begin(&self, kind: IoKind, bytes: Range<u64>) -> io::Result<Call<'_>> {
        use IoKind::{Allocate, Deallocate, Map, SetSize, Write};
        if !self.writable && matches!(kind, Write | SetSize | Allocate | Deallocate | Map) {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "the file is read-only"));
        }
        let path = |machine: &Machine| Arc::clone(machine.tree.path(self.inode));
        self.disk.begin(|machine| Io { kind, path: path(machine), bytes })
    }

    fn check_alignment(&self, buffer: &[u8], offset: u64) -> io::Result<()> {
        let bits = buffer.as_ptr().addr() | buffer.len() | offset as usize;
        if buffer.is_empty() || bits.is_multiple_of(self.alignment) {
            return Ok(());
        }
        Err(io::Error::new(ErrorKind::InvalidInput, "direct I/O must be aligned to 4 KiB"))
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let range = range_at(offset, bytes.len() as u64)?;
        let mut call = self.begin(IoKind::Write, range.clone())?;
        let stored_before_failing = match call.fault {
            Some(Fault::LoseWrite) => return Ok(bytes.len()),
            Some(Fault::WriteZeros) => {
                return call.machine.write(self.inode, &vec![0; bytes.len()], offset);
            }
            Some(Fault::MisplaceWrite) => {
                let wrong = call.machine.wrong_offset(self.inode, range);
                return wrong
                    .map_or(Ok(bytes.len()), |at| call.machine.write(self.inode, bytes, at));
            }
            Some(Fault::FailHalfway) => bytes.len() / 2,
            Some(Fault::Kill) if !bytes.is_empty() => {
                let block = call.machine.rng.u64(blocks_of(range));
                (block * BLOCK_BYTES as u64).saturating_sub(offset) as usize
            }
            _ => 0,
        };
        if stored_before_failing > 0 {
            // The fault's error is the one to report, even if the disk is full too.
            _ = call.machine.write(self.inode, &bytes[..stored_before_failing], offset);
        }
        let len = call.transfer_len(bytes.len(), self.alignment);
        call.proceed()?.write(self.inode, &bytes[..len], offset)
    }
}

fn range_at(offset: u64, len: u64) -> io::Result<Range<u64>> {
    let end = offset.checked_add(len).filter(|&end| end <= FILE_BYTES_MAX);
    Ok(offset..end.ok_or(ErrorKind::InvalidInput)?)
}

impl File for SimFile {
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        self.check_alignment(into, offset)?;
        let mut call = self.begin(IoKind::Read, range_at(offset, into.len() as u64)?)?;
        let len = call.transfer_len(into.len(), self.alignment);
        Ok(call.proceed()?.tree.content(self.inode).read(&mut into[..len], offset))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.write_vectored_at(&[IoSlice::new(bytes)], offset)
    }

    fn write_vectored_at(&self, parts: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
        parts.iter().try_for_each(|part| self.check_alignment(part, offset))?;
        match parts {
            [only] => self.write(only, offset),
            _ => self.write(&parts.iter().map(|part| &**part).collect::<Vec<_>>().concat(), offset),
        }
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.begin(IoKind::Size, 0..0)?.proceed()?.tree.content(self.inode).size())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        range_at(0, bytes)?;
        self.begin(IoKind::SetSize, 0..0)?.proceed()?.tree.content_mut(self.inode).set_size(bytes);
        Ok(())
    }

    fn allocate(&self, offset: u64, bytes: u64) -> io::Result<()> {
        let range = range_at(offset, bytes)?;
        self.begin(IoKind::Allocate, range.clone())?.proceed()?.allocate(self.inode, range)
    }

    fn deallocate(&self, offset: u64, bytes: u64) -> io::Result<()> {
        let range = range_at(offset, bytes)?;
        self.begin(IoKind::Deallocate, range.clone())?.proceed()?.deallocate(self.inode, range);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut call = self.begin(IoKind::Sync, 0..0)?;
        if let Some(Fault::Fail | Fault::FailWith(_) | Fault::FailHalfway) = call.fault {
            call.machine.fail_sync(self.inode);
        }
        if !call.skips_sync() {
            call.proceed()?.tree.content_mut(self.inode).sync();
        }
        Ok(())
    }

    fn map(&self, len: usize) -> io::Result<Box<dyn Mapping>> {
        let mut machine = self.begin(IoKind::Map, 0..len as u64)?.proceed()?;
        if machine.tree.content(self.inode).size() < len as u64 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let (disk, handle) = (self.disk.clone(), machine.open(Target::Mapping(self.inode)));
        Ok(Box::new(SimMapping { file: Self { disk, handle, ..*self }, len }))
    }

    fn try_lock(&self, sharing: Sharing) -> io::Result<bool> {
        self.begin(IoKind::Lock, 0..0)?.proceed()?.try_lock(self.handle, sharing)
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        self.disk.machine.lock().close(self.handle);
    }
}

#[derive(Debug)]
struct SimMapping {
    file: SimFile,
    len: usize,
}

impl Mapping for SimMapping {
    fn write(&mut self, bytes: &[u8], offset: usize) -> io::Result<()> {
        let (range, inode) = (range_at(offset as u64, bytes.len() as u64)?, self.file.inode);
        if range.end > self.len as u64 {
            return Err(ErrorKind::InvalidInput.into());
        }
        let mut call = self.file.begin(IoKind::WriteMapped, range.clone())?;
        if let Some(Fault::Kill) = call.fault {
            let from = call.machine.rng.usize(..=bytes.len());
            let to = call.machine.rng.usize(from..=bytes.len());
            _ = call.machine.write(inode, &bytes[from..to], range.start + from as u64);
        }
        let mut machine = call.proceed()?;
        let is_inside = range.end <= machine.tree.content(inode).size();
        if !is_inside || machine.write(inode, bytes, range.start).ok() != Some(bytes.len()) {
            // As by `SIGBUS`.
            machine.kill();
            return Err(crashed());
        }
        Ok(())
    }
}
