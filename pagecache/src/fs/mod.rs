//! The file-system seam. Every dbparts crate reaches files through [`FileSystem`] alone, directory
//! syncs and locks included, so that a test can put a simulated disk in its place.
//!
//! ```
//! use pagecache::fs::{Access, Caching, FileSystem, OsFileSystem};
//!
//! # let dir = tempfile::tempdir()?;
//! # let dir = dir.path();
//! let file = OsFileSystem.open(&dir.join("notes"), Access::CreateNew, Caching::Cached)?;
//! file.write_all_at(b"hello", 0)?;
//! file.sync()?; // The bytes are durable,
//! OsFileSystem.sync_dir(dir)?; // and now the name is.
//! # Ok::<(), std::io::Error>(())
//! ```

mod os;
#[cfg(feature = "sim")]
mod sim;

use std::ffi::OsString;
use std::fmt::Debug;
use std::io::{self, IoSlice};
use std::path::Path;
use std::sync::Arc;

pub use os::OsFileSystem;
#[cfg(feature = "sim")]
pub use sim::{Fault, Injected, Io, IoKind, Ios, Pause, SimDisk, Survivors, Unsynced};

/// What [`FileSystem::open`] may do to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Read a file that exists.
    Read,
    /// Read and write a file that exists.
    Write,
    /// Read and write a file, creating it if it is missing.
    Create,
    /// Read and write a new file; fails if the name is taken.
    CreateNew,
}

/// Whether reads and writes pass through the operating system's cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Caching {
    /// Through the cache.
    #[default]
    Cached,
    /// Around the cache. Offsets, lengths, buffers and the file's own length must be aligned to
    /// 4 KiB. Opening fails on a file system that cannot do it.
    Direct,
}

/// Who else may hold a file's lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Any number of other shared holders.
    Shared,
    /// Nobody.
    Exclusive,
}

/// A tree of directories and files.
///
/// A name that was created, renamed or removed may revert in a power cut until its directory has
/// been synced. Errors are the operating system's.
pub trait FileSystem: Debug + Send + Sync + 'static {
    /// Opens the file at `path`.
    fn open(&self, path: &Path, access: Access, caching: Caching) -> io::Result<Box<dyn File>>;

    /// Creates a file without a name on the disk that holds `dir`. Its space returns when it is
    /// dropped or the process dies.
    fn scratch(&self, dir: &Path) -> io::Result<Box<dyn File>>;

    /// Creates one directory, for its owner alone; fails if the name is taken or the parent is
    /// missing.
    fn create_dir(&self, path: &Path) -> io::Result<()>;

    /// The names in a directory, in no particular order.
    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>>;

    /// Renames a file atomically, replacing any file at `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes a file's name.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Makes the names in a directory durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;

    /// Opens the directory at `path`. Logs, stores and pools that create files need this; a file
    /// system that only provides scratch files can leave it out.
    fn open_dir(&self, _path: &Path) -> io::Result<Arc<dyn Directory>> {
        let reason = "this file system does not implement `FileSystem::open_dir`";
        Err(io::Error::new(io::ErrorKind::Unsupported, reason))
    }
}

/// An open directory: a [`FileSystem`] whose relative paths start there. It stays the same
/// directory, whatever happens to its path or to the process's current directory.
///
/// The empty path names the directory itself, and syncing that needs no new file descriptor.
pub trait Directory: FileSystem {
    /// The path that it was opened by, for messages.
    fn path(&self) -> &Path;

    /// Like [`File::try_lock`]. No change to the names in the directory may let another holder in.
    fn try_lock(&self, sharing: Sharing) -> io::Result<bool>;

    /// Gives up the lock, if it is held.
    fn unlock(&self);

    /// How much more this process could store on the directory's disk; `u64::MAX` if that is not
    /// known.
    fn free_bytes(&self) -> io::Result<u64>;

    /// Takes away the permissions of all but the owner.
    fn make_private(&self) -> io::Result<()>;
}

/// An open file. Until [`File::sync`] succeeds, its writes may vanish, tear at a sector boundary
/// or reach the disk in any order, and its length may revert.
pub trait File: Debug + Send + Sync + 'static {
    /// Reads some bytes at `offset` and returns their number, which is zero at the end of the file.
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Writes some of `bytes` at `offset` and returns their number.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;

    /// Like [`File::write_at`], for the bytes of `parts` laid end to end.
    fn write_vectored_at(&self, parts: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
        write_first_part(self, parts, offset)
    }

    /// The file's length in bytes.
    fn size(&self) -> io::Result<u64>;

    /// Cuts the file to `bytes`, or extends it with zeros that may take no space yet.
    fn set_size(&self, bytes: u64) -> io::Result<()>;

    /// Extends the file with zeros to at least `offset + bytes`, and secures disk space for that
    /// range where the file system can. Bytes already there stay as they are.
    ///
    /// A failure may leave the file partly extended, holding all the space that was free.
    fn allocate(&self, offset: u64, bytes: u64) -> io::Result<()>;

    /// Makes a range within the file read as zeros, and gives its disk space back where the file
    /// system can. The default writes zeros.
    fn deallocate(&self, offset: u64, bytes: u64) -> io::Result<()> {
        write_zeros(self, offset, bytes)
    }

    /// Hints that a range which was just written will not change soon, so that the disk can start on
    /// it and a later sync has less to wait for. It makes nothing durable, and hides no error from
    /// that sync.
    fn start_writeback(&self, _offset: u64, _bytes: u64) {}

    /// Makes the file's bytes and length durable. A failure may have discarded unsynced writes, so
    /// a later success proves nothing about them.
    fn sync(&self) -> io::Result<()>;

    /// Maps the first `len` bytes of a writable file, which are [allocated](File::allocate).
    ///
    /// # Errors
    ///
    /// [`io::ErrorKind::Unsupported`] by default, and where a write could need more disk space.
    fn map(&self, _len: usize) -> io::Result<Box<dyn Mapping>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Takes an advisory lock that lasts until the file is dropped or the process dies. Returns
    /// `false` if another open file, in any process, holds it in a conflicting way.
    ///
    /// A file that has its lock already fails with [`io::ErrorKind::InvalidInput`] and keeps it,
    /// because the system drops a lock before it tries to change its sharing.
    fn try_lock(&self, sharing: Sharing) -> io::Result<bool>;

    /// Fills `into` from `offset`, stopping early only at the end of the file, and returns the
    /// number of bytes read. It goes on after a short or an interrupted read.
    fn read_full_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut done = 0;
        while done < into.len() {
            match self.read_at(&mut into[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(bytes) => done += bytes,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(done)
    }

    /// Fills the buffers of all `reads`, in any order. The operating system's files keep them in
    /// flight together; this default reads one after the other.
    ///
    /// # Errors
    ///
    /// If any read fails, or meets the end of the file. Any buffer may then be incomplete.
    fn read_many(&self, reads: &mut [ReadAt<'_>]) -> io::Result<()> {
        reads.iter_mut().try_for_each(|read| read.complete(self))
    }

    /// Writes all of `bytes` at `offset`. It goes on after a short or an interrupted write.
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_vectored_at(&mut [IoSlice::new(bytes)], offset)
    }

    /// Writes all of `parts`, end to end, at `offset`.
    fn write_all_vectored_at(
        &self,
        mut parts: &mut [IoSlice<'_>],
        mut offset: u64,
    ) -> io::Result<()> {
        IoSlice::advance_slices(&mut parts, 0);
        while !parts.is_empty() {
            match self.write_vectored_at(parts, offset) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(bytes) => {
                    IoSlice::advance_slices(&mut parts, bytes);
                    offset += bytes as u64;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// A way to write a file without a system call. It needs no file descriptor, and may outlive its
/// [`File`].
pub trait Mapping: Debug + Send + 'static {
    /// Copies `bytes` to `offset`. Like any write, they then survive the death of the process, and a
    /// power cut only after a [sync](File::sync). A process that dies here leaves any of them.
    ///
    /// # Errors
    ///
    /// If the bytes reach past the mapping, or this is a forked child. The operating system has no
    /// error to give: if it cannot provide a page, because its disk has failed or another program
    /// has cut the file short, it ends the process with `SIGBUS`.
    fn write(&mut self, bytes: &[u8], offset: usize) -> io::Result<()>;
}

/// What is left to do of one read of [`File::read_many`].
#[derive(Debug)]
pub struct ReadAt<'a> {
    /// Where the bytes go.
    pub into: &'a mut [u8],
    /// Where they are in the file.
    pub offset: u64,
}

impl<'a> ReadAt<'a> {
    /// A read that fills `into` from `offset` on.
    pub fn new(into: &'a mut [u8], offset: u64) -> Self {
        Self { into, offset }
    }

    pub(crate) fn complete(&mut self, file: &(impl File + ?Sized)) -> io::Result<()> {
        let bytes = file.read_full_at(self.into, self.offset)?;
        self.advance(bytes);
        if self.into.is_empty() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    fn advance(&mut self, bytes: usize) {
        self.offset += self.into.split_off_mut(..bytes).map_or(0, |done| done.len() as u64);
    }
}

/// Whether `error` says that the disk, or the user's share of it, is full.
pub fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

fn write_first_part(
    file: &(impl File + ?Sized),
    parts: &[IoSlice<'_>],
    offset: u64,
) -> io::Result<usize> {
    parts.iter().find(|part| !part.is_empty()).map_or(Ok(0), |part| file.write_at(part, offset))
}

fn write_zeros(file: &(impl File + ?Sized), offset: u64, bytes: u64) -> io::Result<()> {
    /// Aligned for direct I/O.
    #[repr(align(4096))]
    struct Zeros([u8; 64 << 10]);
    static ZEROS: Zeros = Zeros([0; _]);

    (0..bytes).step_by(ZEROS.0.len()).try_for_each(|done| {
        let len = (bytes - done).min(ZEROS.0.len() as u64) as usize;
        file.write_all_at(&ZEROS.0[..len], offset + done)
    })
}

fn locked_already() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "this open file holds its lock already")
}
