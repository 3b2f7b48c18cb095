//! The control file: what a log is, where it starts, and which epoch wrote each part of it.

use std::ops::RangeInclusive;

use pagecache::fs::Access;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::dir::{Dir, segment_start};
use super::error::{LogError, Result};
use super::format::{LogId, Salt};
use crate::checksum::crc;
use crate::twin_file::{BLOCK_BYTES, Contents, TwinFile, Unsealed};

/// In the order of their creation: once the second exists, the first has been whole.
pub(super) const NAMES: [&str; 2] = ["control.0", "control.1"];
const MAGIC: [u8; 8] = *b"dbpt.log";
/// Version 1 has the same bytes, but its readers would miss the records in a mirror.
pub(super) const VERSION: u32 = 2;

pub(super) const SEGMENT_BYTES: RangeInclusive<u64> = 256..=1 << 30;

/// The highest position at which a log may start. It leaves exabytes before anything overflows.
pub(super) const START_MAX: u64 = 1 << 60;

/// On disk, this is followed by the epochs, and then by a CRC-32C of both.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    version: U32,
    segment_bytes: U32,
    id: U64,
    sequence: U64,
    start: U64,
    synced: U64,
    clean: U32,
    epochs: U32,
}

/// The stretch of the log from `start` to the start of the next epoch.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Epoch {
    number: U64,
    start: U64,
}

/// The epochs that the log still holds: at least one, ascending in both number and start.
///
/// Each recovery and each cut begins one, so that whatever lay beyond the end then can never pass
/// for a record again.
#[derive(Clone, Debug)]
pub(super) struct Epochs(Vec<Epoch>);

impl Epochs {
    pub(super) fn current(&self) -> u64 {
        self.0.last().map_or(0, |epoch| epoch.number.get())
    }

    /// The epoch that holds `position`, and the position at which that epoch ends.
    pub(super) fn at(&self, position: u64) -> (u64, u64) {
        let index = self.index_at(position);
        let end = self.0.get(index + 1).map_or(u64::MAX, |next| next.start.get());
        (self.0[index].number.get(), end)
    }

    /// The lowest position at which an epoch later than `number` starts.
    pub(super) fn cut_since(&self, number: u64) -> Option<u64> {
        self.0.iter().find(|epoch| epoch.number.get() > number).map(|epoch| epoch.start.get())
    }

    fn index_at(&self, position: u64) -> usize {
        self.0.partition_point(|epoch| epoch.start.get() <= position).saturating_sub(1)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Control {
    pub(super) version: u32,
    pub(super) id: LogId,
    pub(super) segment_bytes: u64,
    pub(super) start: u64,
    /// The log is synced at least this far.
    pub(super) synced: u64,
    /// The log was closed at `synced`, and nothing of this epoch lies beyond.
    pub(super) clean: bool,
    pub(super) epochs: Epochs,
}

impl Control {
    pub(super) fn new(id: LogId, segment_bytes: u64, start: u64) -> Self {
        let epochs = Epochs(vec![Epoch { number: U64::ZERO, start: start.into() }]);
        Self { version: VERSION, id, segment_bytes, start, synced: start, clean: true, epochs }
    }

    /// The salt of the current epoch.
    pub(super) fn salt(&self) -> Salt {
        Salt::new(self.id, self.epochs.current())
    }

    /// Makes the synced position `end` the end of the log, and begins an epoch there. It skips the
    /// numbers of the next `used` epochs, which may have written already.
    pub(super) fn end_at(&mut self, end: u64, used: u64) {
        assert!(end >= self.start, "a log cannot end before its start");
        let number = self.epochs.current().wrapping_add(used + 1);
        self.epochs.0.retain(|epoch| epoch.start.get() < end);
        self.epochs.0.push(Epoch { number: number.into(), start: end.into() });
        self.synced = end;
    }

    /// Makes `start` the start of a log that is synced at least as far as `synced`.
    pub(super) fn start_at(&mut self, start: u64, synced: u64) {
        assert!(
            (self.start..=synced).contains(&start),
            "the start moves up to synced records only"
        );
        // The epoch of the last trimmed byte stays, to tell a reader at `start` of a cut before it.
        self.epochs.0.drain(..self.epochs.index_at(start.saturating_sub(1)));
        self.start = start;
        self.synced = self.synced.max(synced);
    }

    /// The length of a copy, once one more epoch has begun.
    pub(super) fn bytes_with_next_epoch(&self) -> usize {
        copy_bytes(self.epochs.0.len() as u64 + 1) as usize
    }

    fn is_consistent(&self) -> bool {
        let epochs = &self.epochs.0;
        SEGMENT_BYTES.contains(&self.segment_bytes)
            && (self.start..=2 * START_MAX).contains(&self.synced)
            && epochs.first().is_some_and(|first| first.start.get() <= self.start)
            && epochs.is_sorted_by(|a, b| a.number < b.number && a.start < b.start)
    }
}

impl Contents for Control {
    fn seal(&self, sequence: u64) -> Vec<u8> {
        let header = Header {
            magic: MAGIC,
            version: self.version.into(),
            segment_bytes: (self.segment_bytes as u32).into(),
            id: self.id.get().into(),
            sequence: sequence.into(),
            start: self.start.into(),
            synced: self.synced.into(),
            clean: u32::from(self.clean).into(),
            epochs: (self.epochs.0.len() as u32).into(),
        };
        let mut bytes = [header.as_bytes(), self.epochs.0.as_bytes()].concat();
        bytes.extend(crc(&bytes).to_le_bytes());
        bytes
    }

    fn sealed_bytes(block: &[u8]) -> u64 {
        read_header(block).map_or(0, |header| copy_bytes(header.epochs.into()))
    }

    fn unseal(bytes: &[u8]) -> Unsealed<Self> {
        let Some(header) = read_header(bytes) else { return Unsealed::Damaged };
        let (body, check) = bytes.split_at(bytes.len() - size_of::<u32>());
        let is_verified = bytes.len() as u64 == copy_bytes(header.epochs.into())
            && check == crc(body).to_le_bytes();
        if header.version > VERSION {
            return Unsealed::Newer { version: header.version.get(), is_verified };
        } else if !is_verified {
            return Unsealed::Damaged;
        }
        let epochs = <[Epoch]>::ref_from_bytes(&body[size_of::<Header>()..]);
        let contents = Self {
            version: header.version.get(),
            id: LogId::new(header.id.get()),
            segment_bytes: header.segment_bytes.into(),
            start: header.start.get(),
            synced: header.synced.get(),
            clean: header.clean != 0,
            epochs: Epochs(epochs.expect("the length was checked").to_vec()),
        };
        match contents.is_consistent() {
            true => Unsealed::Intact { contents, sequence: header.sequence.get() },
            false => Unsealed::Damaged,
        }
    }
}

fn read_header(bytes: &[u8]) -> Option<Header> {
    Header::read_from_prefix(bytes).ok().map(|(header, _)| header).filter(|it| it.magic == MAGIC)
}

fn copy_bytes(epochs: u64) -> u64 {
    (size_of::<Header>() + size_of::<u32>()) as u64 + epochs * size_of::<Epoch>() as u64
}

/// Refuses to create a log over somebody else's file. An interrupted creation of our own has left
/// its lock file.
pub(super) fn check_name_is_free(dir: &Dir, has_lock_file: bool) -> Result<()> {
    let Some(file) = dir.open_if_present(NAMES[0], Access::Read)? else { return Ok(()) };
    let mut bytes = [0; BLOCK_BYTES + 1];
    let len = file.read(&mut bytes, 0)?;
    let is_torn = has_lock_file && len < bytes.len() && bytes.iter().all(|&byte| byte == 0);
    if len == 0 || is_torn || bytes.starts_with(&MAGIC) {
        return Ok(());
    }
    Err(LogError::NameTaken { path: file.path })
}

/// Opens and reads the control file. There are no contents if no log has been created in `dir`, or
/// its creation was interrupted.
pub(super) fn load(dir: &Dir, access: Access) -> Result<(TwinFile<Control>, Option<Control>)> {
    let mut file = TwinFile::open(&dir.0, dir.path(), NAMES, access, false)?;
    let control = file.load()?;
    let proves_a_log = |name: &String| name == NAMES[1] || segment_start(name).is_some();
    if control.is_none() && dir.names()?.iter().any(proves_a_log) {
        return Err(match file.paths().last() {
            Some(path) => LogError::Damaged { path: path.into(), offset: 0 },
            None => LogError::Missing { path: dir.path().join(NAMES[0]), offset: 0 },
        });
    }
    Ok((file, control))
}
