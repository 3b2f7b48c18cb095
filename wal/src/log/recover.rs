//! Opening a directory, in two steps: inspecting the log, and making what was found durable.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use pagecache::Lsn;
use pagecache::fs::{Access, Sharing};
use zerocopy::IntoBytes;

use super::Log;
use super::control::{self, Control, check_vacant};
use super::dir::{Dir, Lock};
use super::error::{LogError, Result};
use super::format::LogId;
use super::options::LogOptions;
use super::scan::Scanner;
use super::segments::Segments;
use super::survey::{DroppedTail, Survey};
use crate::dirs::is_not_writable;
use crate::twin_file::TwinFile;

const CHUNK_BYTES: u64 = 128 << 10;

/// What [`LogOptions::salvage`] kept and what it gave up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogSalvage {
    /// The end of the last record that was kept, which is now the end of the log.
    pub end: Lsn,
    /// How many bytes after `end` were known to be synced, and are lost. Records that the log did
    /// not know to be synced are lost too, and are not counted.
    pub lost_bytes: u64,
    /// The error with which the log refused to open; `None` if it needed no salvage.
    pub damage: Option<LogError>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnDamage {
    Refuse,
    /// Keeps what is intact from the start on, or from `needed` on if the damage comes earlier.
    KeepPrefix {
        needed: u64,
    },
}

/// A locked log that ends at `control.synced`.
pub(super) struct Recovered {
    pub(super) segments: Arc<Segments>,
    pub(super) control: Control,
    /// `None` if the log is read-only.
    pub(super) files: Option<TwinFile<Control>>,
    pub(super) lock: Lock,
    pub(super) was_clean: bool,
    pub(super) dropped_tail: Option<DroppedTail>,
    pub(super) report: LogSalvage,
}

/// A log that is locked and verified. If it existed, it is unchanged, so that an owner who finds
/// it unfit can drop this and leave no trace.
pub(crate) struct InspectedLog {
    options: LogOptions,
    segments: Arc<Segments>,
    control: Control,
    file: TwinFile<Control>,
    lock: Lock,
    survey: Survey,
}

impl InspectedLog {
    pub(super) fn new(dir: Dir, options: LogOptions, on_damage: OnDamage) -> Result<Self> {
        let (lock, file, mut control) = find_or_create(&dir, &options)?;
        let Control { id, segment_bytes, .. } = control;
        let segments = Arc::new(Segments::new(dir, id, segment_bytes));
        let survey = match (Survey::of(&segments, &control, &file)?, on_damage) {
            (Survey { damage: Some(damage), .. }, OnDamage::Refuse) => return Err(damage),
            (front, OnDamage::KeepPrefix { needed })
                if front.end < needed && needed <= front.synced =>
            {
                control.start_at(needed, needed);
                let rest = Survey::of(&segments, &control, &file)?;
                Survey { end: rest.end, damage: rest.damage.or(front.damage), ..front }
            }
            (survey, _) => survey,
        };
        Ok(Self { options, segments, control, file, lock, survey })
    }

    pub(crate) fn id(&self) -> LogId {
        self.segments.id
    }

    /// From the start of the first record to the end of the last.
    pub(crate) fn span(&self) -> Range<Lsn> {
        Lsn::new(self.control.start)..Lsn::new(self.survey.end)
    }

    /// The file and the offset that hold `lsn`, or would.
    pub(crate) fn place(&self, lsn: Lsn) -> (PathBuf, u64) {
        (self.segments.path(lsn.get()), self.segments.offset(lsn.get()))
    }

    /// Calls `visit` with the bytes and the end of each record from `from` on.
    pub(crate) fn for_each_record<E: From<LogError>>(
        &self,
        from: Lsn,
        mut visit: impl FnMut(&[u8], Lsn) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let epochs = self.control.epochs.clone();
        let mut scanner = Scanner::new(self.segments.clone(), epochs, from.get());
        while scanner.position() < self.survey.end {
            let start = scanner.position();
            scanner.advance(self.survey.end)?;
            visit(scanner.record(start), Lsn::new(scanner.position()))?;
        }
        Ok(())
    }

    pub(crate) fn open(self) -> Result<Log> {
        let options = self.options.clone();
        Log::start_up(self.recover()?, &options)
    }

    /// Makes the end that was found the log's end: durably, as far as a read-only log can.
    pub(super) fn recover(self) -> Result<Recovered> {
        let Self { options, segments, mut control, mut file, lock, survey } = self;
        let dropped_tail = survey.dropped_tail(&segments);
        dropped_tail.iter().for_each(|dropped| tracing::warn!("{dropped}"));
        let Survey { end, synced, epochs_ahead, damage, .. } = survey;
        let was_clean = control.clean && end == control.synced && damage.is_none();
        let lost_bytes = synced.saturating_sub(end);
        let report = LogSalvage { end: Lsn::new(end), lost_bytes, damage };
        if options.read_only {
            sync_for_reading(&segments, synced..end)?;
            control.synced = end;
            let files = None;
            return Ok(Recovered {
                segments,
                control,
                files,
                lock,
                was_clean,
                dropped_tail,
                report,
            });
        }
        if !was_clean {
            tracing::info!(dir = %segments.dir.path().display(), end, "recovering a log");
            adopt(&segments, synced, end)?;
            control.end_at_skipping(end, epochs_ahead);
        }
        control.clean = false;
        file.save(&control)?;
        Ok(Recovered {
            segments,
            control,
            files: Some(file),
            lock,
            was_clean,
            dropped_tail,
            report,
        })
    }
}

fn find_or_create(dir: &Dir, options: &LogOptions) -> Result<(Lock, TwinFile<Control>, Control)> {
    let mut lock =
        dir.lock(if options.read_only { Sharing::Shared } else { Sharing::Exclusive })?;
    let access = if options.read_only { Access::Read } else { Access::Write };
    let (file, found) = control::load(dir, access)?;
    if found.is_none() {
        if !options.may_create() {
            return Err(LogError::NotFound { dir: dir.path().into() });
        }
        check_vacant(dir, lock.file.is_some())?;
    }
    if lock.file.is_none() && !options.read_only {
        lock.file = Some(dir.create_lock_file()?);
    }
    // A store locks files of its own, and many stores must fit the limit on descriptors.
    lock.file.take_if(|_| options.is_a_stores);
    Ok((lock, file, found.map_or_else(|| create(dir, options), Ok)?))
}

fn create(dir: &Dir, options: &LogOptions) -> Result<Control> {
    dir.sync_ancestors()?;
    dir.sync()?;
    let (id, start) = options.origin.unwrap_or_else(|| (LogId::random(), Lsn::default()));
    Ok(Control::new(id, options.segment_bytes, start.get()))
}

/// What a killed writer left may be only in the cache, and a reader must not act on that.
fn sync_for_reading(segments: &Segments, unsynced: Range<u64>) -> Result<()> {
    let starts = segments.covering(unsynced).step_by(segments.bytes as usize);
    let mut syncs = starts.map(|start| {
        segments.open(start, Access::Read)?.sync()?;
        segments.dir.sync()
    });
    match syncs.try_for_each(|synced| synced) {
        Err(LogError::Io { action: "sync", source, .. }) if is_not_writable(&source) => Ok(()),
        outcome => outcome,
    }
}

/// Makes the bytes from `position` to `end` durable. A sync alone would not do: after one has
/// failed, the cache can hold bytes that it no longer means to write. So they are written again.
fn adopt(segments: &Segments, mut position: u64, end: u64) -> Result<()> {
    let mut chunk = vec![0; CHUNK_BYTES.min(end.saturating_sub(position)) as usize];
    while position < end {
        let file = segments.open(position, Access::Write)?;
        file.write(segments.header(position).as_bytes(), 0)?;
        let stop = end.min(segments.end(position));
        while position < stop {
            let (len, offset) = (CHUNK_BYTES.min(stop - position), segments.offset(position));
            let chunk = &mut chunk[..len as usize];
            if file.read(chunk, offset)? < chunk.len() {
                return Err(file.damaged(offset));
            }
            file.write(chunk, offset)?;
            position += len;
        }
        file.sync()?;
    }
    Ok(())
}
