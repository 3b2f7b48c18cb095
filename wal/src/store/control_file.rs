//! The control file on disk.
//!
//! It has two copies, which are overwritten in place, one after the other. So one is always intact,
//! either may be damaged at rest, and a checkpoint can finish on a full disk.

use std::path::{Path, PathBuf};

use pagecache::fs::{Access, File, Sharing};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::control::Control;
use super::dir::{CONTROL_NAMES, Dir};
use super::error::{At, Result, StoreError};
use super::wire::Input;
use crate::checksum::crc;
use crate::dirs::DirLock;

pub(super) const MAGIC: [u8; 8] = *b"dbpstore";
const VERSION: u32 = 2;
/// Well above what the most files and the most kept positions take.
const BYTES_MAX: u64 = 16 << 20;
/// The file is padded to a multiple of this, so that it seldom needs new disk space.
pub(super) const PADDING_BYTES: usize = 4096;

/// The part that every version of the format begins with.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Envelope {
    magic: [u8; 8],
    /// Covers the rest of the envelope, and the body.
    checksum: U32,
    version: U32,
    body_bytes: U64,
    /// Rises with each write of either copy.
    sequence: U64,
}

const CHECKED_FROM: usize = std::mem::offset_of!(Envelope, version);

static_assertions::assert_eq_size!(Envelope, [u8; 32]);

/// Both copies. While this lives, it holds the directory's lock.
#[derive(Debug)]
pub(super) struct ControlFile {
    /// In the order in which to write them.
    copies: Vec<(PathBuf, Box<dyn File>)>,
    sequence: u64,
    /// Both copies have the space for this much.
    secured_bytes: u64,
    /// Whether both copies were intact when they were loaded.
    pub(super) was_whole: bool,
    lock: Option<DirLock>,
}

impl ControlFile {
    /// Whether there is a copy that starts as a store's does.
    pub(super) fn exists(dir: &Dir) -> Result<bool> {
        for name in CONTROL_NAMES {
            let Some(file) = dir.read_file(name)? else { continue };
            let mut start = [0; MAGIC.len()];
            file.read_full_at(&mut start, 0).at("read", &dir.path.join(name))?;
            if start == MAGIC {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Locks the directory, and opens no copy yet.
    pub(super) fn lock(dir: &Dir, sharing: Sharing) -> Result<Self> {
        let lock = DirLock::take(&dir.fs, sharing).at("lock", &dir.path)?;
        let lock = lock.ok_or_else(|| StoreError::Locked { dir: dir.path.clone() })?;
        Ok(Self {
            copies: Vec::new(),
            sequence: 0,
            secured_bytes: 0,
            was_whole: true,
            lock: Some(lock),
        })
    }

    /// Opens the copies, and locks them too, as programs of the first release lock nothing else.
    /// For a writer, creates those that are missing.
    pub(super) fn open(&mut self, dir: &Dir, sharing: Sharing) -> Result<()> {
        for name in CONTROL_NAMES {
            let file = match sharing {
                Sharing::Shared => dir.read_file(name)?,
                Sharing::Exclusive => Some(dir.open_file(name, Access::Create)?),
            };
            let (Some(file), path) = (file, dir.path.join(name)) else { continue };
            if !file.try_lock(sharing).at("lock", &path)? {
                return Err(StoreError::Locked { dir: dir.path.clone() });
            }
            self.copies.push((path, file));
        }
        Ok(())
    }

    /// Reads the newest intact copy, if there is one.
    pub(super) fn load(&mut self) -> Result<Option<Control>> {
        let copies = self.copies.iter().map(|(path, file)| read_copy(path, &**file));
        let copies = copies.collect::<Result<Vec<_>>>()?;
        // Only the copy that was written last may be torn, or be in the cache and not on the disk.
        // Writing it first means that the other is never at risk at the same time.
        let age = |copy: &Option<(u64, Control)>| copy.as_ref().map_or(u64::MAX, |copy| copy.0);
        if matches!(&copies[..], [first, second] if age(second) > age(first)) {
            self.copies.reverse();
        }
        self.was_whole = copies.iter().all(Option::is_some);
        let newest = copies.into_iter().flatten().max_by_key(|copy| copy.0);
        self.sequence = newest.as_ref().map_or(0, |copy| copy.0);
        Ok(newest.map(|copy| copy.1))
    }

    /// Secures the space to save `control` with `more_bytes` added. A failure changes nothing.
    pub(super) fn make_room(&mut self, control: &Control, more_bytes: usize) -> Result<()> {
        let bytes = size_of::<Envelope>() + control.encode().len() + more_bytes;
        let bytes = bytes.next_multiple_of(PADDING_BYTES) as u64;
        if bytes > self.secured_bytes {
            let mut copies = self.copies.iter();
            copies
                .try_for_each(|(path, file)| file.allocate(0, bytes).at("find space for", path))?;
            self.secured_bytes = bytes;
        }
        Ok(())
    }

    /// Makes `control` durable in both copies.
    pub(super) fn save(&mut self, control: &Control) -> Result<()> {
        let body = control.encode();
        for (path, file) in &self.copies {
            self.sequence = self.sequence.saturating_add(1);
            file.write_all_at(&seal(&body, self.sequence), 0).at("write", path)?;
            file.sync().at("sync", path)?;
        }
        Ok(())
    }

    /// Releases the lock.
    pub(super) fn close(&mut self) {
        self.copies.clear();
        self.lock = None;
    }
}

fn seal(body: &[u8], sequence: u64) -> Vec<u8> {
    let mut envelope = Envelope {
        magic: MAGIC,
        checksum: U32::ZERO,
        version: VERSION.into(),
        body_bytes: (body.len() as u64).into(),
        sequence: sequence.into(),
    };
    let mut bytes = [envelope.as_bytes(), body].concat();
    envelope.checksum = crc(&bytes[CHECKED_FROM..]).into();
    bytes[..size_of::<Envelope>()].copy_from_slice(envelope.as_bytes());
    bytes.resize(bytes.len().next_multiple_of(PADDING_BYTES), 0);
    bytes
}

/// A copy and its sequence number, or `None` if it is not intact.
fn read_copy(path: &Path, file: &dyn File) -> Result<Option<(u64, Control)>> {
    let mut bytes = vec![0; file.size().at("measure", path)?.min(BYTES_MAX) as usize];
    file.read_full_at(&mut bytes, 0).at("read", path)?;
    let Some((envelope, body)) = unseal(&bytes) else { return Ok(None) };
    if envelope.version.get() > VERSION {
        return Err(StoreError::NewerFormat { path: path.into(), version: envelope.version.get() });
    }
    Ok(Control::decode(Input(body), envelope.version.get())
        .ok()
        .map(|control| (envelope.sequence.get(), control)))
}

fn unseal(bytes: &[u8]) -> Option<(Envelope, &[u8])> {
    let (envelope, rest) = Envelope::read_from_prefix(bytes).ok()?;
    let body = rest.get(..envelope.body_bytes.get().try_into().ok()?)?;
    let checked = &bytes[CHECKED_FROM..size_of::<Envelope>() + body.len()];
    (envelope.magic == MAGIC && envelope.checksum == crc(checked)).then_some((envelope, body))
}
