//! Finding a log's end, and telling a torn tail from damage. Nothing here changes a file.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use pagecache::Lsn;
use pagecache::fs::Access;

use super::control::Control;
use super::dir::segment_name;
use super::error::{LogError, Result};
use super::format::{MARK_BYTES, Mark, RECORDS_OFFSET};
use super::rescue::Rescued;
use super::scan::{READ_BYTES, Scanner};
use super::segments::Segments;
use crate::twin_file::TwinFile;

/// How far beyond the control file's epoch a mark is believed. Any 16 bytes are a mark of some
/// epoch, so each doubling of this costs a mark's check one of its 64 bits.
const EPOCHS_AHEAD_MAX: u64 = 1024;

/// What an open found after the last whole group, and dropped: a write that a crash tore, or a
/// record of the last moments before the crash that has since been damaged.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DroppedTail {
    /// Where the log now ends.
    pub end: Lsn,
    /// How many bytes are known to have been written after that. A write that never finished leaves
    /// no mark, and only its whole records count.
    pub bytes: u64,
    /// The file that held the first of them.
    pub path: PathBuf,
    /// Where in that file.
    pub offset: u64,
}

impl fmt::Display for DroppedTail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { end, bytes, offset, .. }, path) = (self, self.path.display());
        write!(f, "dropped about {bytes} bytes of torn log at position {end}")?;
        write!(f, " ({path}, offset {offset})")
    }
}

/// How far records verify.
struct Scanned {
    /// The end of the last whole group.
    end: u64,
    /// The end of the last record.
    written: u64,
    defect: LogError,
}

impl Scanned {
    fn starting_at(mut end: u64, segments: &Arc<Segments>, control: &Control) -> Result<Self> {
        let mut scanner = Scanner::new(segments.clone(), control.epochs.clone(), end);
        loop {
            match scanner.advance(u64::MAX) {
                // A cut inside a group leaves the group's front as a whole one.
                Ok(header) if header.continues() && !scanner.ends_epoch() => {}
                Ok(_) => end = scanner.position(),
                Err(defect) if defect.is_defect() => {
                    return Ok(Self { end, written: scanner.position(), defect });
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// Where the records on disk end, and what is known of the bytes after that.
pub(super) struct FoundEnd {
    /// The end of the last whole group.
    pub(super) end: u64,
    /// Where the segments' part ends. The rest is in the mirror.
    pub(super) segments_end: u64,
    /// How far the log is known to have been synced.
    pub(super) synced: u64,
    /// How far it is known to have been written, if that is beyond `end`.
    written: u64,
    /// Where the mirror has `end`, if only it was written that far.
    mirror_offset: Option<u64>,
    /// How many epochs the segments or the mirror are ahead of the control file.
    pub(super) epochs_ahead: u64,
    /// Why the log cannot simply end at `end`.
    pub(super) damage: Option<LogError>,
}

impl FoundEnd {
    /// Verifies every record. It looks past the end of a closed log too, since the control file may
    /// be older than the segments.
    pub(super) fn of(
        segments: &Arc<Segments>,
        control: &Control,
        file: &TwinFile<Control>,
    ) -> Result<Self> {
        *segments.rescued.lock() = None;
        let Scanned { end, written, defect } =
            Scanned::starting_at(control.start, segments, control)?;
        let synced = control.synced;
        let mut found = Self {
            end,
            segments_end: end,
            synced,
            written,
            mirror_offset: None,
            epochs_ahead: 0,
            damage: None,
        };
        found.read_marks(segments, control)?;
        let copied = found.read_mirror(segments, control)?;
        found.damage = if found.epochs_ahead > 0 {
            // An epoch is in the control file before it writes anything, so that file was put back.
            file.paths().next().map(|path| LogError::Damaged { path: path.into(), offset: 0 })
        } else {
            // Intact bytes after bad ones prove nothing: a power cut keeps any unsynced sectors.
            (end < found.synced).then_some(defect)
        };
        if let Some(copied) = copied.filter(|_| found.damage.is_none()) {
            // A record's check binds it to its position and its epoch, so what verifies in the
            // mirror is what the log had.
            found.end = Scanned::starting_at(end, segments, control)?.end;
            if found.end > end && found.written < found.end + MARK_BYTES as u64 {
                // It may be only the padding before a trailer.
                found.written = found.end;
            }
            if copied > found.written.max(found.end) {
                let offset = segments.rescued.lock().as_ref().map(|it| it.offset(found.end));
                (found.written, found.mirror_offset) = (copied, offset);
            }
        }
        Ok(found)
    }

    /// Lets scanners go on in the mirror, if there is one, and takes in its mark. Returns how far
    /// the current epoch is known to have been copied there.
    fn read_mirror(&mut self, segments: &Segments, control: &Control) -> Result<Option<u64>> {
        let mirror = segments.dir.open_if_present(&segments.mirror_name(), Access::Read)?;
        let Some(mirror) = mirror else { return Ok(None) };
        let (rescued, mut copied) = (Rescued::read(&mirror, self.end)?, 0);
        if let Some((epoch, end)) = rescued.mark(segments.id) {
            match epoch.wrapping_sub(control.epochs.current()) {
                0 => copied = end,
                ahead @ ..=EPOCHS_AHEAD_MAX => self.epochs_ahead = self.epochs_ahead.max(ahead),
                _ => {}
            }
        }
        *segments.rescued.lock() = Some(rescued);
        Ok(Some(copied))
    }

    pub(super) fn dropped_tail(&self, segments: &Segments) -> Option<DroppedTail> {
        let (path, offset) = match self.mirror_offset {
            Some(offset) => (segments.mirror_path(), offset),
            None => (segments.path(self.end), segments.offset(self.end)),
        };
        let bytes = self.written.saturating_sub(self.end);
        (bytes > 0).then(|| DroppedTail { end: Lsn::new(self.end), bytes, path, offset })
    }

    /// Takes in the marks of the current epoch and later ones, from where the scan stopped on.
    fn read_marks(&mut self, segments: &Segments, control: &Control) -> Result<()> {
        let epoch = control.epochs.current();
        let mut chunk = vec![0; READ_BYTES.min(segments.file_bytes()) as usize];
        let first = segments.start(self.end.saturating_sub(1));
        for start in segments.dir.segment_starts()?.into_iter().filter(|&start| start >= first) {
            // A mark has its own check, so it counts even in a segment whose header is damaged.
            let file = segments.dir.open_if_present(&segment_name(start), Access::Read)?;
            let Some(file) = file else { continue };
            // A spare gets its new header before any record, so no sync has finished in this one.
            if segments.was_last_used_before(&file, control.start.min(start))? {
                continue;
            }
            let limit = start.saturating_add(segments.bytes);
            for offset in (0..segments.file_bytes()).step_by(chunk.len()) {
                let read = file.read(&mut chunk, offset)?;
                for (at, its_epoch, synced) in Mark::candidates(segments.id, &chunk[..read], limit)
                {
                    let ahead = its_epoch.wrapping_sub(epoch);
                    if ahead <= EPOCHS_AHEAD_MAX {
                        self.synced = self.synced.max(synced);
                        self.epochs_ahead = self.epochs_ahead.max(ahead);
                    }
                    // A trailer follows each write. A recycled segment still ends in an old one.
                    let place = start.saturating_add(offset + at).saturating_sub(RECORDS_OFFSET);
                    let is_trailer =
                        offset + at >= RECORDS_OFFSET && (place < limit || synced > control.start);
                    if ahead == 0 && is_trailer && place >= self.end + MARK_BYTES as u64 {
                        self.written = self.written.max(place);
                    }
                }
            }
        }
        Ok(())
    }
}
