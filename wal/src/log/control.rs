//! The control file: what a log is, where it starts, and which epoch wrote each part of it.
//!
//! It exists twice, and the copies are overwritten one after the other. One of them is therefore
//! always whole, and trimming a log needs no free space.

use std::ops::RangeInclusive;

use pagecache::fs::Access;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::dir::{Dir, NamedFile, segment_start};
use super::error::{LogError, Result};
use super::format::{LogId, Salt, VERSION};
use crate::checksum::crc;

/// In the order of their creation: once the second exists, the first has been whole.
pub(super) const NAMES: [&str; 2] = ["control.0", "control.1"];
const MAGIC: [u8; 8] = *b"dbpt.log";
const FILE_BYTES_MIN: u64 = 4096;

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
    pub(super) id: LogId,
    pub(super) segment_bytes: u64,
    pub(super) start: u64,
    /// The log is synced at least this far.
    pub(super) synced: u64,
    /// The log was closed at `synced`, and nothing of this epoch lies beyond.
    pub(super) clean: bool,
    pub(super) epochs: Epochs,
    sequence: u64,
}

impl Control {
    pub(super) fn new(id: LogId, segment_bytes: u64, start: u64) -> Self {
        let epochs = Epochs(vec![Epoch { number: U64::ZERO, start: start.into() }]);
        Self { id, segment_bytes, start, synced: start, clean: true, epochs, sequence: 0 }
    }

    /// The salt of the current epoch.
    pub(super) fn salt(&self) -> Salt {
        Salt::new(self.id, self.epochs.current())
    }

    /// Makes the synced position `end` the end of the log, and begins an epoch there.
    pub(super) fn end_at(&mut self, end: u64) {
        self.end_at_skipping(end, 0);
    }

    /// Like [`Control::end_at`], where the next `used` epochs may have written already.
    pub(super) fn end_at_skipping(&mut self, end: u64, used: u64) {
        let number = self.epochs.current().wrapping_add(used + 1);
        self.epochs.0.retain(|epoch| epoch.start.get() < end);
        self.epochs.0.push(Epoch { number: number.into(), start: end.into() });
        self.synced = end;
    }

    /// Makes `start` the start of a log that is synced at least as far as `synced`.
    pub(super) fn start_at(&mut self, start: u64, synced: u64) {
        // The epoch of the last trimmed byte stays, to tell a reader at `start` of a cut before it.
        self.epochs.0.drain(..self.epochs.index_at(start.saturating_sub(1)));
        self.start = start;
        self.synced = self.synced.max(synced);
    }

    fn encode(&self) -> Vec<u8> {
        let header = Header {
            magic: MAGIC,
            version: VERSION.into(),
            segment_bytes: (self.segment_bytes as u32).into(),
            id: self.id.get().into(),
            sequence: self.sequence.into(),
            start: self.start.into(),
            synced: self.synced.into(),
            clean: u32::from(self.clean).into(),
            epochs: (self.epochs.0.len() as u32).into(),
        };
        let mut bytes = [header.as_bytes(), self.epochs.0.as_bytes()].concat();
        bytes.extend(crc(&bytes).to_le_bytes());
        bytes
    }

    fn read(file: &NamedFile) -> Result<Self> {
        let mut bytes = [0; size_of::<Header>()];
        file.read(&mut bytes, 0)?;
        let header: Header = zerocopy::transmute!(bytes);
        let version = header.version.get();
        if header.magic == MAGIC && version > VERSION {
            return Err(LogError::NewerFormat { path: file.path.clone(), version });
        }
        let epoch_bytes = u64::from(header.epochs.get()) * size_of::<Epoch>() as u64;
        let len = bytes.len() as u64 + epoch_bytes + size_of::<u32>() as u64;
        if header.magic != MAGIC || len > file.size()? {
            return Err(file.damaged(0));
        }
        let mut bytes = vec![0; len as usize];
        file.read(&mut bytes, 0)?;
        Self::decode(&bytes).ok_or_else(|| file.damaged(0))
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (body, check) = bytes.split_last_chunk()?;
        if crc(body) != u32::from_le_bytes(*check) {
            return None;
        }
        let (header, epochs) = Header::read_from_prefix(body).ok()?;
        let control = Self {
            id: LogId::new(header.id.get()),
            segment_bytes: header.segment_bytes.into(),
            start: header.start.get(),
            synced: header.synced.get(),
            clean: header.clean != 0,
            epochs: Epochs(<[Epoch]>::ref_from_bytes(epochs).ok()?.to_vec()),
            sequence: header.sequence.get(),
        };
        control.is_consistent().then_some(control)
    }

    fn is_consistent(&self) -> bool {
        let epochs = &self.epochs.0;
        SEGMENT_BYTES.contains(&self.segment_bytes)
            && (self.start..=2 * START_MAX).contains(&self.synced)
            && epochs.first().is_some_and(|first| first.start.get() <= self.start)
            && epochs.is_sorted_by(|a, b| a.number < b.number && a.start < b.start)
    }
}

/// Refuses to create a log over somebody else's file. An interrupted creation of our own has left
/// its lock file.
pub(super) fn check_vacant(dir: &Dir, has_lock_file: bool) -> Result<()> {
    let Some(file) = dir.open_if_present(NAMES[0], Access::Read)? else { return Ok(()) };
    let mut bytes = [0; FILE_BYTES_MIN as usize + 1];
    let len = file.read(&mut bytes, 0)?;
    let is_torn = has_lock_file && len < bytes.len() && bytes.iter().all(|&byte| byte == 0);
    if len == 0 || is_torn || bytes.starts_with(&MAGIC) {
        return Ok(());
    }
    Err(LogError::NameTaken { path: file.path })
}

fn must_hold_log(names: &[String]) -> bool {
    names.iter().any(|name| name == NAMES[1] || segment_start(name).is_some())
}

/// The newest whole copy of the control file.
pub(super) struct Found {
    pub(super) control: Control,
    copy: usize,
}

impl Found {
    /// `None` if no log has been created in `dir`, or its creation was interrupted.
    pub(super) fn in_dir(dir: &Dir) -> Result<Option<Self>> {
        let mut newest: Option<Self> = None;
        let mut defect = LogError::Missing { path: dir.path().join(NAMES[0]), offset: 0 };
        for (copy, name) in NAMES.into_iter().enumerate() {
            let Some(file) = dir.open_if_present(name, Access::Read)? else { continue };
            match (Control::read(&file), &newest) {
                (Ok(control), Some(found)) if control.sequence <= found.control.sequence => {}
                (Ok(control), _) => newest = Some(Self { control, copy }),
                (Err(error), _) if error.is_defect() => defect = error,
                (Err(error), _) => return Err(error),
            }
        }
        let is_newer = matches!(defect, LogError::NewerFormat { .. });
        if newest.is_none() && (is_newer || must_hold_log(&dir.names()?)) {
            return Err(defect);
        }
        Ok(newest)
    }

    /// Writes the first copy of a new log's control file. [`Found::save`] adds the second.
    pub(super) fn create(dir: &Dir, control: Control) -> Result<Self> {
        let file = dir.open(NAMES[0], Access::Create)?;
        file.allocate(0..FILE_BYTES_MIN)?;
        file.write(&control.encode(), 0)?;
        Ok(Self { control, copy: 0 })
    }

    /// The error for a copy that is whole, and yet not what the log wrote last.
    pub(super) fn damaged(&self, dir: &Dir) -> LogError {
        LogError::Damaged { path: dir.path().join(NAMES[self.copy]), offset: 0 }
    }

    /// Saves the control data over both copies, and keeps them open.
    pub(super) fn save(mut self, dir: &Dir) -> Result<(Control, ControlFiles)> {
        // The whole copy has to last while the other is overwritten. It may be only in the cache,
        // and after a failed sync the cache does not store it unless it is written again.
        let whole = dir.open(NAMES[self.copy], Access::Write)?;
        whole.write(&Control::read(&whole)?.encode(), 0)?;
        whole.sync()?;
        dir.sync()?;
        let other = dir.open(NAMES[1 - self.copy], Access::Create)?;
        let is_new = other.size()? < FILE_BYTES_MIN;
        if is_new {
            other.allocate(0..FILE_BYTES_MIN)?;
            dir.sync()?;
        }
        let files = ControlFiles([other, whole]);
        files.save(&mut self.control)?;
        Ok((self.control, files))
    }
}

/// Both copies, in the order in which they are overwritten.
pub(super) struct ControlFiles([NamedFile; 2]);

impl ControlFiles {
    /// Secures the space to save `control` with one more epoch.
    pub(super) fn make_room_for_epoch(&self, control: &Control) -> Result<()> {
        match (control.encode().len() + size_of::<Epoch>()) as u64 {
            ..=FILE_BYTES_MIN => Ok(()),
            bytes => self.0.iter().try_for_each(|file| file.allocate(0..bytes)),
        }
    }

    pub(super) fn save(&self, control: &mut Control) -> Result<()> {
        control.sequence = control.sequence.wrapping_add(1);
        let bytes = control.encode();
        self.0.iter().try_for_each(|file| {
            file.write(&bytes, 0)?;
            file.sync()
        })
    }
}
