//! The control file on disk: its envelope, and the locks that go with it.

use pagecache::fs::{Access, Sharing};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::control::Control;
use super::directory::{CONTROL_NAMES, Dir};
use super::wire::Input;
use crate::checksum::crc;
use crate::dirs::DirLock;
use crate::store::error::{At, Result, StoreError};
use crate::twin_file::{self, BLOCK_BYTES, Contents, TwinFile, Unsealed};

const MAGIC: [u8; 8] = *b"dbpstore";
const VERSION: u32 = 2;
/// Above what the free pages of 200 TiB take. A copy is never read past its end.
const BYTES_MAX: u64 = 4 << 30;

/// The part that every version of the format begins with.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Envelope {
    magic: [u8; 8],
    /// Covers the rest of the envelope, and the body.
    checksum: U32,
    version: U32,
    body_bytes: U64,
    sequence: U64,
}

const CHECKED_FROM: usize = std::mem::offset_of!(Envelope, version);

static_assertions::assert_eq_size!(Envelope, [u8; 32]);

/// Both copies. While this lives, it holds the directory's lock.
#[derive(Debug)]
pub struct ControlFile {
    /// `None` until it is opened, and once it is closed.
    file: Option<TwinFile<Control>>,
    /// Whether both copies were intact when they were loaded.
    pub was_whole: bool,
    lock: Option<DirLock>,
}

impl ControlFile {
    /// The length of a new store's copies.
    pub const NEW_BYTES: usize = BLOCK_BYTES;

    /// Whether `bytes` may be what a crash left of the first write of a copy.
    pub fn may_be_torn(bytes: &[u8]) -> bool {
        bytes.starts_with(&MAGIC) || bytes.iter().all(|&byte| byte == 0)
    }

    /// Whether there is a copy that starts as a store's does.
    pub fn exists(dir: &Dir) -> Result<bool> {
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
    pub fn lock(dir: &Dir, sharing: Sharing) -> Result<Self> {
        let lock = DirLock::take(&dir.fs, sharing).at("lock", &dir.path)?;
        let lock = lock.ok_or_else(|| StoreError::Locked { dir: dir.path.clone() })?;
        Ok(Self { file: None, was_whole: true, lock: Some(lock) })
    }

    /// Opens the copies, and locks them too, as programs of the first release lock nothing else.
    /// For a writer, creates those that are missing. `skip_failed` is as for [`TwinFile::open`].
    pub fn open(&mut self, dir: &Dir, sharing: Sharing, skip_failed: bool) -> Result<()> {
        let access = if sharing == Sharing::Shared { Access::Read } else { Access::Create };
        let file = TwinFile::open(&dir.fs, &dir.path, CONTROL_NAMES, access, skip_failed)?;
        if !file.try_lock(sharing)? {
            return Err(StoreError::Locked { dir: dir.path.clone() });
        }
        self.file = Some(file);
        Ok(())
    }

    /// Reads the newest intact copy, if there is one.
    pub fn load(&mut self) -> Result<Option<Control>> {
        let file = self.file.as_mut().expect("the control file is opened before it is loaded");
        let control = file.load()?;
        self.was_whole = file.was_whole();
        Ok(control)
    }

    /// Secures the space to save `control` with `more_bytes` added. A failure changes nothing.
    pub fn make_room(&mut self, control: &Control, more_bytes: usize) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        Ok(file.make_room(size_of::<Envelope>() + control.encode().len() + more_bytes)?)
    }

    /// Makes `control` durable in both copies, unless the file is closed.
    pub fn save(&mut self, control: &Control) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        Ok(file.save(control)?)
    }

    /// Releases the lock.
    pub fn close(&mut self) {
        self.file = None;
        self.lock = None;
    }
}

impl Contents for Control {
    fn seal(&self, sequence: u64) -> Vec<u8> {
        let body = self.encode();
        let mut envelope = Envelope {
            magic: MAGIC,
            checksum: U32::ZERO,
            version: VERSION.into(),
            body_bytes: (body.len() as u64).into(),
            sequence: sequence.into(),
        };
        let mut bytes = [envelope.as_bytes(), &body].concat();
        envelope.checksum = crc(&bytes[CHECKED_FROM..]).into();
        bytes[..size_of::<Envelope>()].copy_from_slice(envelope.as_bytes());
        bytes.resize(bytes.len().next_multiple_of(BLOCK_BYTES), 0);
        bytes
    }

    fn sealed_bytes(block: &[u8]) -> u64 {
        let Ok((envelope, _)) = Envelope::read_from_prefix(block) else { return 0 };
        size_of::<Envelope>() as u64 + envelope.body_bytes.get().min(BYTES_MAX)
    }

    fn unseal(bytes: &[u8]) -> Unsealed<Self> {
        let Ok((envelope, body)) = Envelope::read_from_prefix(bytes) else {
            return Unsealed::Damaged;
        };
        let (version, sequence) = (envelope.version.get(), envelope.sequence.get());
        if envelope.magic != MAGIC
            || envelope.body_bytes != body.len() as u64
            || envelope.checksum != crc(&bytes[CHECKED_FROM..])
        {
            Unsealed::Damaged
        } else if version > VERSION {
            Unsealed::Newer { version, is_verified: true }
        } else {
            Self::decode(Input(body), version)
                .map_or(Unsealed::Damaged, |contents| Unsealed::Intact { contents, sequence })
        }
    }
}

impl From<twin_file::Error> for StoreError {
    fn from(error: twin_file::Error) -> Self {
        match error {
            twin_file::Error::Io { action, path, source } => Self::Io { action, path, source },
            twin_file::Error::NewerFormat { path, version } => Self::NewerFormat { path, version },
        }
    }
}
