//! The file-system calls of a simulated disk, and how each meets its fault.

use std::ffi::OsString;
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parking_lot::MutexGuard;

use super::content::{BLOCK_BYTES, blocks_of};
use super::dir::SimDir;
use super::machine::{Handle, Machine, Target};
use super::tree::{Inode, absolute};
use super::{Fault, Io, IoKind, SimDisk};
use crate::fs::{Access, Caching, Directory, File, FileSystem, Sharing};

const FILE_BYTES_MAX: u64 = i64::MAX as u64;

/// An I/O under way: it holds the disk's lock, and knows its fault.
pub(super) struct Call<'a> {
    machine: MutexGuard<'a, Machine>,
    fault: Option<Fault>,
}

impl<'a> Call<'a> {
    /// Lets a fault that ends the call strike; otherwise the call goes on with the machine.
    pub(super) fn proceed(mut self) -> io::Result<MutexGuard<'a, Machine>> {
        let kind = match self.fault {
            None
            | Some(
                Fault::Short
                | Fault::SkipSync
                | Fault::LoseWrite
                | Fault::WriteZeros
                | Fault::MisplaceWrite,
            ) => return Ok(self.machine),
            Some(Fault::Kill) => {
                self.machine.kill();
                return Err(crashed());
            }
            Some(Fault::PowerCut(survivors)) => {
                self.machine.cut_power(&survivors);
                return Err(crashed());
            }
            Some(Fault::Fail | Fault::FailHalfway) => ErrorKind::Other,
            Some(Fault::FailWith(kind)) => kind,
        };
        Err(io::Error::new(kind, "injected fault"))
    }

    /// How many of `len` bytes a read or write moves, in multiples of `unit`.
    fn transfer_len(&mut self, len: usize, unit: usize) -> usize {
        match self.fault {
            Some(Fault::Short) if len > unit => self.machine.rng.usize(1..len / unit) * unit,
            _ => len,
        }
    }

    fn skips_sync(&self) -> bool {
        matches!(self.fault, Some(Fault::SkipSync))
    }
}

pub(super) fn crashed() -> io::Error {
    io::Error::other("the simulated process has crashed; `SimDisk::restart` starts another")
}

impl SimDisk {
    fn lock_if_running(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let machine = self.machine.lock();
        if machine.runs(self.process) { Ok(machine) } else { Err(crashed()) }
    }

    /// Runs the hooks of an I/O, counts it and finds its fault.
    fn begin(&self, describe: impl FnOnce(&Machine) -> Io) -> io::Result<Call<'_>> {
        let mut machine = self.lock_if_running()?;
        let io = describe(&machine);
        let hooks = machine.script.hooks_for(&io);
        if !hooks.is_empty() {
            drop(machine);
            hooks.into_iter().for_each(|hook| hook(&io, self));
            machine = self.lock_if_running()?;
        }
        machine.history.record(&io);
        let fault = machine.script.fault_for(&io);
        Ok(Call { machine, fault })
    }

    pub(super) fn begin_at(&self, kind: IoKind, path: &Arc<Path>) -> io::Result<Call<'_>> {
        self.begin(|_| Io { kind, path: Arc::clone(path), bytes: 0..0 })
    }

    fn file(
        &self,
        handle: Handle,
        inode: Inode,
        access: Access,
        caching: Caching,
    ) -> Box<dyn File> {
        let alignment = if caching == Caching::Direct { BLOCK_BYTES } else { 1 };
        let writable = access != Access::Read;
        Box::new(SimFile { disk: self.clone(), handle, inode, writable, alignment })
    }
}

impl FileSystem for SimDisk {
    fn open(&self, path: &Path, access: Access, caching: Caching) -> io::Result<Box<dyn File>> {
        let path = absolute(path);
        let creates = |machine: &Machine| {
            access == Access::CreateNew || access == Access::Create && !machine.tree.has(&path)
        };
        let call = self.begin(|machine| {
            let kind = if creates(machine) { IoKind::Create } else { IoKind::Open };
            Io { kind, path: Arc::clone(&path), bytes: 0..0 }
        });
        let mut machine = call?.proceed()?;
        machine.check_descriptors()?;
        let inode = if creates(&machine) {
            machine.tree.create_file(&path)?
        } else {
            machine.tree.find_file(&path)?
        };
        Ok(self.file(machine.open(Target::File(inode)), inode, access, caching))
    }

    fn scratch(&self, dir: &Path) -> io::Result<Box<dyn File>> {
        let label = absolute(&dir.join("(scratch)"));
        let mut machine = self.begin_at(IoKind::Create, &label)?.proceed()?;
        machine.check_descriptors()?;
        machine.tree.check_dir(&absolute(dir))?;
        let inode = machine.tree.create_unnamed(&label);
        Ok(self.file(machine.open(Target::File(inode)), inode, Access::CreateNew, Caching::Cached))
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let path = absolute(path);
        self.begin_at(IoKind::CreateDir, &path)?.proceed()?.tree.create_dir(&path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        let dir = absolute(dir);
        let machine = self.begin_at(IoKind::List, &dir)?.proceed()?;
        machine.check_descriptors()?;
        let mut names = machine.tree.list(&dir)?;
        // Callers must not count on an order. A copy of the generator keeps looking free of effects.
        machine.rng.clone().shuffle(&mut names);
        Ok(names)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let to = absolute(to);
        self.begin_at(IoKind::Rename, &to)?.proceed()?.tree.rename(from, &to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let path = absolute(path);
        self.begin_at(IoKind::Remove, &path)?.proceed()?.tree.remove(&path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let dir = absolute(dir);
        let call = self.begin_at(IoKind::SyncDir, &dir)?;
        if !call.skips_sync() {
            let mut machine = call.proceed()?;
            machine.tree.sync_dir(&dir)?;
            machine.collect_garbage();
        }
        Ok(())
    }

    fn open_dir(&self, path: &Path) -> io::Result<Arc<dyn Directory>> {
        Ok(Arc::new(SimDir::open(self, absolute(path), path.to_owned())?))
    }
}

#[derive(Debug)]
struct SimFile {
    disk: SimDisk,
    handle: Handle,
    inode: Inode,
    writable: bool,
    alignment: usize,
}

impl SimFile {
    fn begin(&self, kind: IoKind, bytes: Range<u64>) -> io::Result<Call<'_>> {
        use IoKind::{Allocate, Deallocate, SetSize, Write};
        if !self.writable && matches!(kind, Write | SetSize | Allocate | Deallocate) {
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

    fn try_lock(&self, sharing: Sharing) -> io::Result<bool> {
        self.begin(IoKind::Lock, 0..0)?.proceed()?.try_lock(self.handle, sharing)
    }
}

impl Drop for SimFile {
    fn drop(&mut self) {
        self.disk.machine.lock().close(self.handle);
    }
}
