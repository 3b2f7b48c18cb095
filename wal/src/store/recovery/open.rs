//! Locks a directory, and finds out whether its control file, log and files belong together. Only
//! the creation of a new store writes anything.

use std::ops::Range;
use std::path::{Path, PathBuf};

use pagecache::fs::Sharing;

use super::creation;
use super::missing_data::MissingData;
use super::unlisted::{Unlisted, page_ahead};
use crate::log::InspectedLog;
use crate::store::error::{Result, StoreError};
use crate::store::files::{Versions, VersionsFile, pages_on_disk};
use crate::store::format::{Checkpoint, Control, ControlFile, Dir, Logging, State};
use crate::store::settings::Settings;
use crate::{LogError, LogId};

/// What a directory is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Write,
    Read,
    Follow,
    List,
    Salvage,
}

impl Purpose {
    /// Whether a directory in `state` can serve this purpose.
    fn check(self, state: State, dir: &Dir) -> Result<()> {
        use Purpose::{Follow, List, Read, Salvage, Write};
        use State::{Backup, Closed, Copying, Running, Salvaging, Standby};
        let dir = dir.path.clone();
        match (self, state) {
            (_, Copying) => Err(StoreError::UnfinishedBackup { dir }),
            (List | Salvage, _)
            | (Write, Closed | Running | Backup)
            | (Read, Closed | Running | Backup | Standby)
            | (Follow, Backup | Standby) => Ok(()),
            (Write | Read | Follow, Salvaging) => Err(StoreError::NeedsSalvage { dir }),
            (Write, Standby) => Err(StoreError::IsStandby { dir }),
            (Follow, Closed | Running) => Err(StoreError::NotABackup { dir }),
        }
    }
}

/// A locked directory whose control file has been read.
pub struct Opening {
    pub settings: Settings,
    pub dir: Dir,
    pub file: ControlFile,
    pub control: Control,
    /// Whether the files are as a close left them, so that the unlogged ones are whole.
    pub was_closed: bool,
    pub purpose: Purpose,
}

/// What the data files are like before recovery.
pub struct Findings {
    /// With the unlogged files emptied, if they are not whole.
    pub checkpoint: Checkpoint,
    pub unlisted: Unlisted,
    pub missing: MissingData,
}

impl Opening {
    pub fn begin(settings: &Settings, path: &Path, purpose: Purpose) -> Result<Self> {
        let writes = !matches!(purpose, Purpose::Read | Purpose::List);
        if writes && settings.read_only {
            return Err(StoreError::ReadOnly);
        }
        let settings = Settings { read_only: !writes, ..settings.clone() };
        let may_create = purpose == Purpose::Write && settings.create;
        let dir = match may_create {
            true => Dir::open_or_create(&*settings.fs, path)?,
            false => {
                Dir::open(&*settings.fs, path)?.ok_or(StoreError::NotAStore { dir: path.into() })?
            }
        };
        let sharing = if writes { Sharing::Exclusive } else { Sharing::Shared };
        let mut file = ControlFile::lock(&dir, sharing)?;
        // A writer creates the control files, so it first makes sure that the place is its own.
        if !ControlFile::exists(&dir)? {
            creation::check_unused(&dir, may_create)?;
        }
        file.open(&dir, sharing, false)?;
        let control = match file.load()? {
            Some(control) => control,
            None => {
                creation::check_unused(&dir, may_create)?;
                creation::create(&settings, &dir, &mut file)?
            }
        };
        purpose.check(control.state, &dir)?;
        let was_closed = control.state == State::Closed;
        Ok(Self { settings, dir, file, control, was_closed, purpose })
    }

    /// Makes sure that the log has all that recovery needs, and changes nothing.
    pub fn inspect_log(&self) -> Result<InspectedLog> {
        match self.dir.log()?.map(|dir| self.settings.log_options().inspect(dir)) {
            None | Some(Err(LogError::NotFound { .. })) => {
                Err(self.mismatch("it is missing", None))
            }
            Some(Err(error)) => Err(error.into()),
            Some(Ok(log)) => self.check_fit(&log).map(|()| log),
        }
    }

    pub fn check_fit(&self, log: &InspectedLog) -> Result<()> {
        let Control { log_end_min, ref checkpoint, state, .. } = self.control;
        let Range { start, end } = log.span();
        self.check_log_id(log.id())?;
        if start > checkpoint.log_start() {
            let lacks = log.place(checkpoint.log_start());
            Err(self.mismatch("it starts after the last checkpoint", Some(lacks)))
        } else if end < log_end_min.max(checkpoint.redo) {
            Err(self.mismatch("it ends too early", Some(log.place(end))))
        } else if state == State::Closed && end > checkpoint.redo {
            Err(self.mismatch("it goes on after the store was closed", None))
        } else {
            Ok(())
        }
    }

    pub fn check_log_id(&self, id: LogId) -> Result<()> {
        if id != self.control.log_id {
            return Err(self.mismatch("it is another store's", None));
        }
        Ok(())
    }

    fn mismatch(&self, reason: &'static str, lacks: Option<(PathBuf, u64)>) -> StoreError {
        StoreError::LogMismatch { dir: self.dir.log_path(), reason, lacks }
    }

    /// Finds the files that have less on the disk than the checkpoint and the log account for, or
    /// have grown by pages that the log knows nothing of.
    pub fn inspect_files(&self, log: &InspectedLog) -> Result<Findings> {
        let mut checkpoint = self.control.checkpoint.clone();
        if !self.was_closed {
            checkpoint.empty_unlogged_files();
        }
        let unlisted = Unlisted::find(&self.dir, &checkpoint, self.was_closed, log)?;
        let mut missing = MissingData::since(checkpoint.redo);
        let is_read_as_it_is = self.settings.read_only && self.was_closed;
        for file in &checkpoint.files {
            let found = pages_on_disk(&self.dir, file.id)?;
            // An emptied unlogged file has nothing to lose.
            if file.pages > 0 || file.logging == Logging::Logged || is_read_as_it_is {
                missing.note_length(file, found);
            }
            if found > Some(file.pages)
                && let Some((page, lsn)) =
                    page_ahead(&self.dir, file.id, file.pages, log.span().end)?
            {
                missing.note_ahead(page, lsn);
            }
        }
        if !missing.is_empty() {
            log.for_each_record(checkpoint.log_start(), |record, end| {
                missing.note_record(record, end).map_err(|why| why.at(end))
            })?;
        }
        unlisted.ahead.iter().for_each(|&(page, lsn)| missing.note_ahead(page, lsn));
        Ok(Findings { checkpoint, unlisted, missing })
    }

    /// Also says whether both copies are whole.
    pub fn load_versions(&self) -> Result<(VersionsFile, bool)> {
        let (dir, id) = (&self.dir, self.control.log_id);
        match (self.control.versions, self.settings.read_only) {
            (Some(digest), _) => VersionsFile::load(dir, id, digest),
            (None, true) => Ok((VersionsFile::new(dir, id, Versions::unknown()), true)),
            (None, false) => Ok((VersionsFile::new(dir, id, Versions::default()), true)),
        }
    }
}
