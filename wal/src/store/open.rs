//! Opening a store: lock, control file, log, files, recovery.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagecache::fs::Sharing;
use pagecache::{Lsn, Process};
use parking_lot::Mutex;

use super::control::{Checkpoint, Control, FileEntry, State};
use super::control_file::ControlFile;
use super::dir::Dir;
use super::doubts::Doubts;
use super::error::{Result, StoreError};
use super::files::{self, DataFiles, Unlisted, Versions, VersionsFile};
use super::gate::Gate;
use super::ledger::Ledger;
use super::schedule::Schedule;
use super::shared::{AtomicMode, Mode, Shared};
use super::stats::Counters;
use super::{Logging, Store, StoreOptions, creation};
use crate::log::InspectedLog;
use crate::{Log, LogError, LogId};

/// What a directory is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Write,
    Read,
    Follow,
    List,
    Salvage,
}

impl Purpose {
    /// Whether a directory in `state` can serve this purpose.
    fn admit(self, state: State, dir: &Dir) -> Result<()> {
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
pub(super) struct Opening {
    pub(super) options: StoreOptions,
    pub(super) dir: Dir,
    pub(super) file: ControlFile,
    pub(super) control: Control,
    /// Whether the files are as a close left them, so that the unlogged ones are whole.
    pub(super) was_closed: bool,
    purpose: Purpose,
}

impl Opening {
    pub(super) fn begin(options: &StoreOptions, path: &Path, purpose: Purpose) -> Result<Self> {
        let writes = !matches!(purpose, Purpose::Read | Purpose::List);
        if writes && options.read_only {
            return Err(StoreError::ReadOnly);
        }
        let options = options.clone().read_only(!writes);
        let may_create = purpose == Purpose::Write && options.create;
        let dir = match may_create {
            true => Dir::open_or_create(&*options.fs, path)?,
            false => {
                Dir::open(&*options.fs, path)?.ok_or(StoreError::NotAStore { dir: path.into() })?
            }
        };
        let sharing = if writes { Sharing::Exclusive } else { Sharing::Shared };
        let mut file = ControlFile::lock(&dir, sharing)?;
        // A writer creates the control files, so it first makes sure that the place is its own.
        if !ControlFile::exists(&dir)? {
            creation::check_vacant(&dir, may_create)?;
        }
        file.open(&dir, sharing)?;
        let control = match file.load()? {
            Some(control) => control,
            None => {
                creation::check_vacant(&dir, may_create)?;
                creation::create(&options, &dir, &mut file)?
            }
        };
        purpose.admit(control.state, &dir)?;
        let was_closed = control.state == State::Closed;
        Ok(Self { options, dir, file, control, was_closed, purpose })
    }

    pub(super) fn open(self) -> Result<Store> {
        let (log, dir) = (self.inspect_log()?, self.dir.clone());
        self.open_with(log, |doubts| doubts.verdict(&dir))
    }

    /// Makes sure that the log has all that recovery needs, and changes nothing.
    pub(super) fn inspect_log(&self) -> Result<InspectedLog> {
        match self.dir.log()?.map(|dir| self.options.log_options().inspect(dir)) {
            None | Some(Err(LogError::NotFound { .. })) => {
                Err(self.mismatch("it is missing", None))
            }
            Some(Err(error)) => Err(error.into()),
            Some(Ok(log)) => self.check_fit(&log).map(|()| log),
        }
    }

    pub(super) fn check_fit(&self, log: &InspectedLog) -> Result<()> {
        let Control { log_end_min, ref checkpoint, state, .. } = self.control;
        let Range { start, end } = log.span();
        self.check_log_id(log.id())?;
        if start > checkpoint.redo {
            let lacks = log.place(checkpoint.redo);
            Err(self.mismatch("it starts after the last checkpoint", Some(lacks)))
        } else if end < log_end_min.max(checkpoint.redo) {
            Err(self.mismatch("it ends too early", Some(log.place(end))))
        } else if state == State::Closed && end > checkpoint.redo {
            Err(self.mismatch("it goes on after the store was closed", None))
        } else {
            Ok(())
        }
    }

    pub(super) fn check_log_id(&self, id: LogId) -> Result<()> {
        if id != self.control.log_id {
            return Err(self.mismatch("it is another store's", None));
        }
        Ok(())
    }

    fn mismatch(&self, reason: &'static str, lacks: Option<(PathBuf, u64)>) -> StoreError {
        StoreError::LogMismatch { dir: self.dir.log_path(), reason, lacks }
    }

    /// Recovers the store, unless `judge` objects to the state of its files, which changes nothing.
    pub(super) fn open_with(
        self,
        log: InspectedLog,
        judge: impl FnOnce(&Doubts) -> Result<()>,
    ) -> Result<Store> {
        let (purpose, was_closed) = (self.purpose, self.was_closed);
        let mut checkpoint = self.control.checkpoint.clone();
        if !was_closed {
            checkpoint.empty_unlogged_files();
        }
        let unlisted = Unlisted::find(&self.dir, &checkpoint, was_closed, &log)?;
        let mut doubts = self.inspect_files(&checkpoint, &log)?;
        unlisted.ahead.iter().for_each(|&(page, lsn)| doubts.note_ahead(page, lsn));
        judge(&doubts)?;
        let (versions, are_versions_whole) = self.load_versions()?;

        let shared = self.into_shared(log.open()?, versions)?;
        let findings = Findings { checkpoint, unlisted, was_closed, are_versions_whole };
        // A failed recovery writes nothing more, neither from the pool nor to close the log.
        shared.start(&findings, purpose).inspect_err(|_| {
            shared.pool.poison();
            shared.log.poison();
        })?;
        Ok(Store::new(shared))
    }

    /// Finds the files that have less on the disk than `checkpoint` and the log account for, or
    /// have grown by pages that the log knows nothing of.
    fn inspect_files(&self, checkpoint: &Checkpoint, log: &InspectedLog) -> Result<Doubts> {
        let mut doubts = Doubts::default();
        let is_read_as_it_is = self.options.read_only && self.was_closed;
        for file in &checkpoint.files {
            let found = files::pages_on_disk(&self.dir, file.id)?;
            // An emptied unlogged file has nothing to lose.
            if file.pages > 0 || file.logging == Logging::Logged || is_read_as_it_is {
                doubts.note_length(file, found);
            }
            if found > Some(file.pages)
                && let Some((page, lsn)) =
                    files::page_ahead(&self.dir, file.id, file.pages, log.span().end)?
            {
                doubts.note_ahead(page, lsn);
            }
        }
        if !doubts.is_empty() {
            log.for_each_record(checkpoint.redo, |record, end| {
                doubts.weigh(record).map_err(|why| why.at(end))
            })?;
        }
        Ok(doubts)
    }

    /// Also says whether both copies are whole.
    pub(super) fn load_versions(&self) -> Result<(VersionsFile, bool)> {
        let (dir, id) = (&self.dir, self.control.log_id);
        match (self.control.versions, self.options.read_only) {
            (Some(digest), _) => VersionsFile::load(dir, id, digest),
            (None, true) => Ok((VersionsFile::new(dir, id, Versions::unknown()), true)),
            (None, false) => Ok((VersionsFile::new(dir, id, Versions::default()), true)),
        }
    }

    fn into_shared(self, log: Log, versions: VersionsFile) -> Result<Shared> {
        let Self { options, dir, file, control, .. } = self;
        let redo = control.checkpoint.redo;
        let counters = Counters { opened_at: log.end(), ..Counters::default() };
        counters.recovery_from.set(redo.get());
        let data_files = match (options.read_only, control.state) {
            (false, _) => DataFiles::Writable(dir.clone()),
            (true, State::Closed) => DataFiles::ReadOnly(dir.clone()),
            (true, _) => DataFiles::overlaid(dir.clone(), &options.fs),
        };
        let pool = options.pool_options().log(Arc::new(log.clone()));
        Ok(Shared {
            pool: pool.page_versions(versions.table.clone()).build()?,
            log,
            gate: Gate::new(redo),
            mode: AtomicMode::new(Mode::ReadOnly),
            process: Process::current(),
            schedule: Schedule::new(),
            options,
            dir,
            data_files,
            versions,
            catalog: Default::default(),
            naming: Mutex::new(()),
            checkpointing: Mutex::new(()),
            ledger: Mutex::new(Ledger::new(file, control)),
            quota: Default::default(),
            counters,
            failure: Default::default(),
        })
    }
}

/// What an open has learnt before it changes anything.
struct Findings {
    checkpoint: Checkpoint,
    unlisted: Unlisted,
    was_closed: bool,
    are_versions_whole: bool,
}

impl Shared {
    fn start(&self, findings: &Findings, purpose: Purpose) -> Result<()> {
        let checkpoint = &findings.checkpoint;
        if purpose == Purpose::Read {
            self.attach_files(checkpoint)?;
            return self.recover(checkpoint.redo);
        }
        self.settle_directory(findings)?;
        self.attach_files(checkpoint)?;
        if self.ledger.lock().control.versions.is_none() {
            self.adopt_page_versions(&checkpoint.files)?;
        }
        self.recover(checkpoint.redo)?;
        self.secure_standing_space();
        match purpose {
            Purpose::Follow => {
                self.save(&mut self.ledger.lock(), |control| control.state = State::Standby)?;
                self.mode.set(Mode::Standby);
                Ok(())
            }
            Purpose::Salvage => self.become_primary(State::Salvaging),
            _ => self.become_primary(State::Running),
        }
    }

    /// Clears away the unlisted files first, so that replay never needs more disk space than the
    /// store did. Then makes durable what may have been only in the operating system's cache.
    fn settle_directory(&self, findings: &Findings) -> Result<()> {
        let Findings { checkpoint, unlisted, was_closed, are_versions_whole } = findings;
        unlisted.disposable.iter().try_for_each(|&file| self.data_files.remove(file))?;
        // Only a salvage gets here with any.
        let mut ahead = unlisted.ahead.iter().map(|(page, _)| page.file());
        ahead.try_for_each(|file| self.dir.set_aside(file))?;
        self.with_log_space(|| self.open_versions(&checkpoint.files))?;
        self.dir.sync()?;
        let mut ledger = self.ledger.lock();
        if !(*was_closed && ledger.file.was_whole) {
            self.save(&mut ledger, |_| {})?;
        }
        if *was_closed && *are_versions_whole { Ok(()) } else { self.versions.rewrite() }
    }

    /// An upgrade gets its space here, so one that finds none leaves the store at its old version.
    fn open_versions(&self, files: &[FileEntry]) -> Result<()> {
        self.versions.open(&self.dir, self.log.id())?;
        if self.ledger.lock().control.versions.is_some() {
            return Ok(());
        }
        files.iter().try_for_each(|file| self.versions.grow(file.id, file.pages))
    }

    /// Begins an era at the end of the log, and lets commits in.
    pub(super) fn become_primary(&self, state: State) -> Result<()> {
        let end = self.sync_log()?;
        self.save(&mut self.ledger.lock(), |control| {
            control.state = state;
            control.log_end_min = end;
            control.history.begin_era(end);
        })?;
        self.restart_schedule(Lsn::new(self.counters.recovery_from.get()));
        self.mode.set(Mode::Primary);
        self.schedule.note_growth(end);
        Ok(())
    }
}
