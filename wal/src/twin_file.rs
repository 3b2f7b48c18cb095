//! A small file that is kept in two copies, as the control files of a log and of a store are.
//!
//! The copies are overwritten in place, one after the other, so a save needs no free space. The
//! intact copy with the higher sequence number counts.
//!
//! Invariant: a copy is changed only while the other is durable, and holds what was last loaded or
//! saved. A crash therefore leaves the old contents or the new.

use std::io;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagecache::fs::{Access, Caching, Directory, File, Sharing};

use crate::dirs::if_found;

/// Each copy gets its disk space in multiples of this, so that it seldom needs more.
pub(crate) const BLOCK_BYTES: usize = 4096;

/// Contents that a [`TwinFile`] can hold.
pub(crate) trait Contents: Sized {
    /// The bytes of a copy, which must include `sequence` and a checksum.
    fn seal(&self, sequence: u64) -> Vec<u8>;

    /// How many bytes to read of a copy that starts with `block`.
    fn sealed_bytes(block: &[u8]) -> u64;

    /// `bytes` are fewer than were asked for if the file ends early.
    fn unseal(bytes: &[u8]) -> Unsealed<Self>;
}

/// What the bytes of a copy turn out to be.
pub(crate) enum Unsealed<T> {
    Intact {
        contents: T,
        sequence: u64,
    },
    /// Of a later format. Unless a checksum has verified that, it may also be damage.
    Newer {
        version: u32,
        is_verified: bool,
    },
    Damaged,
}

#[derive(Debug)]
pub(crate) enum Error {
    Io { action: &'static str, path: PathBuf, source: io::Error },
    NewerFormat { path: PathBuf, version: u32 },
}

type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub(crate) struct TwinFile<T> {
    dir: Arc<dyn Directory>,
    dir_path: PathBuf,
    copies: [Twin; 2],
    /// The copy to overwrite next.
    next: usize,
    /// Rises with each write of either copy, and so tells which was written last.
    sequence: u64,
    /// The bytes of the other copy, while they may be only in the operating system's cache.
    unsynced: Option<Vec<u8>>,
    are_names_synced: bool,
    was_whole: bool,
    contents: PhantomData<fn(T) -> T>,
}

impl<T: Contents> TwinFile<T> {
    /// Opens the copies that exist, or with [`Access::Create`] both. `dir_path` is for messages.
    /// `skip_failed` takes a copy that fails to open for missing, which is fit only for locking.
    pub(crate) fn open(
        dir: &Arc<dyn Directory>,
        dir_path: &Path,
        names: [&'static str; 2],
        access: Access,
        skip_failed: bool,
    ) -> Result<Self> {
        let open = |name: &'static str| {
            let path = dir_path.join(name);
            let file = match dir.open(name.as_ref(), access, Caching::Cached) {
                Err(_) if skip_failed => Ok(None),
                opened if access == Access::Create => opened.map(Some),
                opened => if_found(opened),
            };
            Ok(Twin { name, file: at("open", &path, file)?, path, secured_bytes: 0 })
        };
        Ok(Self {
            dir: Arc::clone(dir),
            dir_path: dir_path.into(),
            copies: [open(names[0])?, open(names[1])?],
            next: 0,
            sequence: 0,
            unsynced: None,
            are_names_synced: false,
            was_whole: false,
            contents: PhantomData,
        })
    }

    /// Locks the copies that are open. Returns `false` if somebody else holds one.
    pub(crate) fn try_lock(&self, sharing: Sharing) -> Result<bool> {
        for Twin { file, path, .. } in &self.copies {
            if let Some(file) = file
                && !at("lock", path, file.try_lock(sharing))?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The paths of the copies that exist.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.copies.iter().filter(|copy| copy.file.is_some()).map(|copy| &*copy.path)
    }

    /// Whether the last load found both copies intact.
    pub(crate) fn was_whole(&self) -> bool {
        self.was_whole
    }

    /// Reads the newest intact copy, if there is one, and changes nothing.
    ///
    /// Fails if either copy cannot be read or is of a later format, as that one may be the newest.
    pub(crate) fn load(&mut self) -> Result<Option<T>> {
        let (mut intact, mut maybe_newer) = (Vec::new(), None);
        for (index, copy) in self.copies.iter().enumerate() {
            let bytes = copy.read(T::sealed_bytes)?;
            match T::unseal(&bytes) {
                Unsealed::Intact { contents, sequence } => {
                    intact.push((sequence, index, contents, bytes));
                }
                Unsealed::Newer { version, is_verified } => {
                    let error = Error::NewerFormat { path: copy.path.clone(), version };
                    if is_verified {
                        return Err(error);
                    }
                    maybe_newer = Some(error);
                }
                Unsealed::Damaged => {}
            }
        }
        self.was_whole = intact.len() == 2;
        intact.sort_by_key(|&(sequence, index, ..)| (sequence, std::cmp::Reverse(index)));
        let Some((sequence, newest, contents, bytes)) = intact.pop() else {
            return maybe_newer.map_or(Ok(None), Err);
        };
        // The earlier copy was synced before the later was written. If they agree, it can be
        // relied on as it is. Otherwise the newest has to last, and its sync may never have come.
        let is_backed_up = intact.pop().is_some_and(|(earlier, _, other, _)| {
            earlier < sequence && other.seal(0) == contents.seal(0)
        });
        (self.next, self.unsynced) =
            if is_backed_up { (newest, None) } else { (1 - newest, Some(bytes)) };
        self.sequence = sequence;
        Ok(Some(contents))
    }

    /// Secures the disk space for copies of `bytes` bytes. A failure changes no contents.
    pub(crate) fn make_room(&mut self, bytes: usize) -> Result<()> {
        self.copies.iter_mut().try_for_each(|copy| copy.make_room(bytes))
    }

    /// Makes `contents` durable in both copies, and creates those that are missing.
    pub(crate) fn save(&mut self, contents: &T) -> Result<()> {
        if let Some(bytes) = &self.unsynced {
            // After a failed sync, the cache does not store bytes unless they are written again.
            self.copies[1 - self.next].write(bytes)?;
            self.unsynced = None;
        }
        self.sync_names()?;
        for _ in 0..2 {
            self.sequence = self.sequence.saturating_add(1);
            let bytes = contents.seal(self.sequence);
            let copy = &mut self.copies[self.next];
            if copy.file.is_none() {
                let file = self.dir.open(copy.name.as_ref(), Access::Create, Caching::Cached);
                copy.file = Some(at("open", &copy.path, file)?);
                self.are_names_synced = false;
            }
            self.make_room(bytes.len())?;
            self.copies[self.next].write(&bytes)?;
            self.sync_names()?;
            self.next = 1 - self.next;
        }
        Ok(())
    }

    fn sync_names(&mut self) -> Result<()> {
        if !self.are_names_synced {
            at("sync", &self.dir_path, self.dir.sync_dir("".as_ref()))?;
            self.are_names_synced = true;
        }
        Ok(())
    }
}

/// One of the two copies.
#[derive(Debug)]
struct Twin {
    name: &'static str,
    path: PathBuf,
    /// `None` while the file is missing.
    file: Option<Box<dyn File>>,
    secured_bytes: usize,
}

impl Twin {
    /// A missing copy reads as empty.
    fn read(&self, sealed_bytes: fn(&[u8]) -> u64) -> Result<Vec<u8>> {
        let Some(file) = &self.file else { return Ok(Vec::new()) };
        let size = at("measure", &self.path, file.size())?;
        let read = |len: u64| {
            let mut bytes = vec![0; len.min(size) as usize];
            at("read", &self.path, file.read_full_at(&mut bytes, 0)).map(|_| bytes)
        };
        read(sealed_bytes(&read(BLOCK_BYTES as u64)?))
    }

    fn make_room(&mut self, bytes: usize) -> Result<()> {
        let bytes = bytes.next_multiple_of(BLOCK_BYTES);
        if let Some(file) = &self.file
            && bytes > self.secured_bytes
        {
            at("find space for", &self.path, file.allocate(0, bytes as u64))?;
            self.secured_bytes = bytes;
        }
        Ok(())
    }

    fn write(&self, bytes: &[u8]) -> Result<()> {
        let file = self.file.as_ref().expect("a copy is created before it is written");
        at("write", &self.path, file.write_all_at(bytes, 0))?;
        at("sync", &self.path, file.sync())
    }
}

fn at<T>(action: &'static str, path: &Path, result: io::Result<T>) -> Result<T> {
    result.map_err(|source| Error::Io { action, path: path.into(), source })
}
