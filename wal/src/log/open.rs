//! The calls that take a directory: opening, salvaging and discarding a log.

use std::path::Path;
use std::sync::Arc;

use pagecache::Lsn;
use pagecache::fs::{Access, Directory};

use super::control;
use super::dir::{Dir, LOCK_NAME, segment_name};
use super::error::{LogError, Result};
use super::format::LogId;
use super::handle::Log;
use super::options::LogOptions;
use super::recover::{InspectedLog, LogSalvage};
use super::segments::Segments;
use crate::dirs;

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
        InspectedLog::new(Dir(dir), self.clone())?.undamaged()
    }

    /// Ends a damaged log after its last good group, so that it opens again, and reports the loss.
    /// With [`LogOptions::read_only`] it only reports.
    ///
    /// Later appends overwrite whatever followed the damage: copy the directory first.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir()?;
    /// # let dir = scratch.path().join("db");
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
        InspectedLog::new(Dir(dir), self.clone().create(false))?.salvage(needed.get())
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
        for name in control::NAMES {
            dir.remove(name)?;
        }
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
