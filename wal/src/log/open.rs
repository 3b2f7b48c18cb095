//! Opening, salvaging and discarding the log in a directory. An open has two steps: inspecting the
//! log, and making what was found durable.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagecache::Lsn;
use pagecache::fs::{Access, Directory, Sharing};

use super::adopt::{move_to_segments, rewrite_and_sync, sync_for_reading};
use super::control::{self, Control};
use super::dir::{Dir, LOCK_NAME, Lock, segment_name};
use super::error::{LogError, Result};
use super::find_end::FoundEnd;
use super::format::LogId;
use super::handle::Log;
use super::options::LogOptions;
use super::ring::Ring;
use super::scan::Scanner;
use super::segments::Segments;
use super::shared::Shared;
use super::storage::Storage;
use crate::dirs;
use crate::twin_file::TwinFile;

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

impl Log {
    /// Opens or creates the log in `dir` with the default [`LogOptions`].
    ///
    /// # Errors
    ///
    /// Those of [`LogOptions::open`].
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        LogOptions::new().open(dir)
    }
}

impl LogOptions {
    /// Opens the log in `dir`, verifies all of it, and drops a [torn tail](Log::dropped_tail).
    ///
    /// # Errors
    ///
    /// [`LogError::Damaged`] or [`LogError::Missing`] if synced data is lost, in which case nothing
    /// has been changed; [`LogError::Locked`] if the log is open already.
    pub fn open(&self, dir: impl AsRef<Path>) -> Result<Log> {
        self.inspect(self.open_dir(dir.as_ref())?)?.open()
    }

    /// The part of [`LogOptions::open`] that changes nothing in a log that exists.
    pub(crate) fn inspect(&self, dir: Arc<dyn Directory>) -> Result<InspectedLog> {
        let mut log = InspectedLog::new(Dir(dir), self.clone())?;
        log.found.damage.take().map_or(Ok(log), Err)
    }

    /// Ends a damaged log after its last good group, so that it opens again, and reports the loss.
    /// With [`LogOptions::read_only`] it only reports.
    ///
    /// Later appends overwrite whatever followed the damage: copy the directory first.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # wal::Log::open(&dir)?.close()?;
    /// let preview = wal::LogOptions::new().read_only(true).salvage(&dir)?;
    /// if let Some(damage) = preview.damage {
    ///     println!("{damage}: a salvage would lose {} bytes", preview.lost_bytes);
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there is no log, if I/O fails, or if both copies of the control file are lost.
    pub fn salvage(&self, dir: impl AsRef<Path>) -> Result<LogSalvage> {
        self.salvage_from(self.clone().create(false).open_dir(dir.as_ref())?, Lsn::default())
    }

    /// Like [`LogOptions::salvage`] for a caller who needs nothing before `needed`, the start of a
    /// group. Damage before it costs the front of the log, and not the rest.
    pub(crate) fn salvage_from(&self, dir: Arc<dyn Directory>, needed: Lsn) -> Result<LogSalvage> {
        let mut log = InspectedLog::new(Dir(dir), self.clone().create(false))?;
        if log.found.end < needed.get() && needed.get() <= log.found.synced {
            log.control.start_at(needed.get(), needed.get());
            let rest = FoundEnd::of(&log.segments, &log.control, &log.file)?;
            (log.found.end, log.found.segments_end) = (rest.end, rest.segments_end);
            log.found.damage = rest.damage.or(log.found.damage);
        }
        log.recover()?;
        let FoundEnd { end, synced, damage, .. } = log.found;
        Ok(LogSalvage { end: Lsn::new(end), lost_bytes: synced.saturating_sub(end), damage })
    }

    /// The id of the log in `dir`, read without changing anything. `None` if no copy is intact.
    pub(crate) fn id_in(dir: Arc<dyn Directory>) -> Result<Option<LogId>> {
        match control::load(&Dir(dir), Access::Read) {
            Err(LogError::Damaged { .. } | LogError::Missing { .. }) => Ok(None),
            found => Ok(found?.1.map(|control| control.id)),
        }
    }

    /// Whether creating a log writes a file of this name.
    pub(crate) fn is_created_first(name: &str) -> bool {
        name == LOCK_NAME || control::NAMES.contains(&name)
    }

    /// Clears `dir` of the log `id`, however damaged, so that a new one can be created there.
    pub(crate) fn discard(dir: Arc<dyn Directory>, id: LogId) -> Result<()> {
        // Each position then names a segment.
        let segments = Segments::new(Dir(dir), id, 1);
        let dir = &segments.dir;
        for start in dir.segment_starts()? {
            match segments.owns(start)? {
                true => segments.remove(start)?,
                false => dir.set_aside(&segment_name(start))?,
            }
        }
        segments.remove_mirror()?;
        control::NAMES.iter().try_for_each(|name| dir.remove(name))?;
        dir.sync()
    }

    fn open_dir(&self, path: &Path) -> Result<Arc<dyn Directory>> {
        self.check()?;
        let dir = match self.may_create() {
            true => dirs::open_or_create(&*self.fs, path).map(Some),
            false => dirs::if_found(self.fs.open_dir(path)),
        };
        let dir = dir.map_err(|error| LogError::io("open", path, error))?;
        dir.ok_or_else(|| LogError::NotFound { dir: path.into() })
    }
}

/// A log that is locked and verified. If it existed, it is unchanged, so that a caller who rejects
/// it can drop this and leave no trace.
pub(crate) struct InspectedLog {
    options: LogOptions,
    segments: Arc<Segments>,
    control: Control,
    file: TwinFile<Control>,
    lock: Lock,
    found: FoundEnd,
}

impl InspectedLog {
    fn new(dir: Dir, options: LogOptions) -> Result<Self> {
        options.check()?;
        let (lock, file, control) = find_or_create(&dir, &options)?;
        let segments = Arc::new(Segments::new(dir, control.id, control.segment_bytes));
        let found = FoundEnd::of(&segments, &control, &file)?;
        Ok(Self { options, segments, control, file, lock, found })
    }

    pub(crate) fn id(&self) -> LogId {
        self.segments.id
    }

    /// From the start of the first record to the end of the last.
    pub(crate) fn span(&self) -> Range<Lsn> {
        Lsn::new(self.control.start)..Lsn::new(self.found.end)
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
        while scanner.position() < self.found.end {
            let start = scanner.position();
            scanner.advance(self.found.end)?;
            visit(scanner.record(start), Lsn::new(scanner.position()))?;
        }
        Ok(())
    }

    pub(crate) fn open(mut self) -> Result<Log> {
        assert!(self.found.damage.is_none(), "only a salvage may drop synced records");
        let was_clean = self.recover()?;
        let Self { options, segments, control, file, lock, found } = self;
        let (ring, drain) = Ring::new(options.ring_bytes.next_power_of_two(), found.end)
            .map_err(|error| LogError::io("find memory for", segments.dir.path(), error))?;
        #[cfg(feature = "reference")]
        let ring = match (options.arm, options.cores) {
            (Some(_), _) => ring.into_baseline(),
            (None, Some(cores)) => ring.for_cores(cores),
            (None, None) => ring,
        };
        let dropped_tail = found.dropped_tail(&segments);
        let storage = Storage::new(segments, control, (!options.read_only).then_some(file), drain);
        let shared = Shared::new(ring, storage, lock, &options);
        Ok(Log::new(shared, options.durability, was_clean, dropped_tail))
    }

    /// Makes the end that was found the log's end: durably, as far as a read-only log can. Says
    /// whether the log had been closed there.
    fn recover(&mut self) -> Result<bool> {
        let Self { segments, control, found, .. } = self;
        found.dropped_tail(segments).inspect(|dropped| tracing::warn!("{dropped}"));
        let FoundEnd { end, segments_end, synced, epochs_ahead, .. } = *found;
        let was_clean = control.clean && end == control.synced && found.damage.is_none();
        if self.options.read_only {
            sync_for_reading(segments, synced..segments_end, end > segments_end)?;
            control.synced = end;
            return Ok(was_clean);
        }
        let rescued = segments.rescued.lock().take();
        if !was_clean {
            tracing::info!(dir = %segments.dir.path().display(), end, "recovering a log");
            rewrite_and_sync(segments, synced, segments_end)?;
            if let Some(rescued) = &rescued {
                move_to_segments(segments, rescued, segments_end..end)?;
            }
            control.end_at(end, epochs_ahead);
        }
        control.clean = false;
        self.file.save(control)?;
        if rescued.is_some() {
            segments.remove_mirror()?;
        }
        Ok(was_clean)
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
        control::check_name_is_free(dir, lock.file.is_some())?;
    }
    if lock.file.is_none() && !options.read_only {
        lock.file = Some(dir.lock_file(dir.open(LOCK_NAME, Access::Create)?, Sharing::Exclusive)?);
    }
    // A store locks files of its own, and many stores must fit the limit on descriptors.
    lock.file.take_if(|_| options.belongs_to_store);
    if let Some(control) = found {
        return Ok((lock, file, control));
    }
    dir.sync_ancestors()?;
    let (id, start) = options.origin.unwrap_or_else(|| (LogId::random(), Lsn::default()));
    Ok((lock, file, Control::new(id, options.segment_bytes, start.get())))
}
