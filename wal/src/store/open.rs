//! Opening a store: lock, control file, log, files, recovery.

use std::path::Path;
use std::sync::Arc;

use pagecache::Lsn;
use pagecache::fs::Sharing;
use parking_lot::Mutex;

use super::control::{Checkpoint, Control, State};
use super::control_file::ControlFile;
use super::dir::{Contents, Dir};
use super::doubts::Doubts;
use super::error::{Result, StoreError};
use super::gate::Gate;
use super::ledger::Ledger;
use super::schedule::Schedule;
use super::shared::{AtomicMode, Mode, Shared};
use super::stats::Counters;
use super::{Store, StoreOptions};
use crate::{Log, LogError};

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
            | (Read, Closed)
            | (Follow, Backup | Standby) => Ok(()),
            (Write | Read | Follow, Salvaging) => Err(StoreError::NeedsSalvage { dir }),
            (Write | Read, Standby) => Err(StoreError::IsStandby { dir }),
            (Read, Running | Backup) => Err(StoreError::NeedsRecovery { dir }),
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
    purpose: Purpose,
}

impl Opening {
    pub(super) fn begin(options: &StoreOptions, path: &Path, purpose: Purpose) -> Result<Self> {
        let writes = !matches!(purpose, Purpose::Read | Purpose::List);
        if writes && options.read_only {
            return Err(StoreError::ReadOnly);
        }
        let options = options.clone().read_only(!writes);
        let dir = options.dir(path);
        let may_create = purpose == Purpose::Write && options.create;
        prepare_dir(&dir, may_create)?;
        let sharing = if writes { Sharing::Exclusive } else { Sharing::Shared };
        let mut file = ControlFile::lock(&dir, sharing)?;
        let control = match file.load()? {
            Some(control) => control,
            None => create(&options, &dir, &mut file, may_create)?,
        };
        purpose.admit(control.state, &dir)?;
        Ok(Self { options, dir, file, control, purpose })
    }

    pub(super) fn open(self) -> Result<Store> {
        let log = self.open_log()?;
        let dir = self.dir.clone();
        self.open_with(log, |doubts| doubts.verdict(&dir))
    }

    /// Opens the log, and makes sure that it has all that recovery needs.
    pub(super) fn open_log(&self) -> Result<Log> {
        let mismatch = |reason| StoreError::LogMismatch { dir: self.dir.log_path(), reason };
        let Some(log) = open_log_if_any(&self.options, &self.dir)? else {
            return Err(mismatch("it is missing"));
        };
        match self.log_misfit(&log) {
            Some(reason) => Err(mismatch(reason)),
            None => Ok(log),
        }
    }

    pub(super) fn log_misfit(&self, log: &Log) -> Option<&'static str> {
        let Control { log_id, log_end_min, ref checkpoint, state, .. } = self.control;
        if log.id() != log_id {
            Some("it is another store's")
        } else if log.start() > checkpoint.redo {
            Some("it starts after the last checkpoint")
        } else if log.end() < log_end_min.max(checkpoint.redo) {
            Some("it ends too early")
        } else if state == State::Closed && log.end() > checkpoint.redo {
            Some("it goes on after the store was closed")
        } else {
            None
        }
    }

    /// Recovers the store, unless `judge` objects to the state of its files.
    pub(super) fn open_with(
        self,
        log: Log,
        judge: impl FnOnce(&Doubts) -> Result<()>,
    ) -> Result<Store> {
        let (purpose, was_closed) = (self.purpose, self.control.state == State::Closed);
        let mut checkpoint = self.control.checkpoint.clone();
        if !was_closed {
            checkpoint.empty_unlogged_files();
        }
        let shared = self.into_shared(log)?;
        let recovered = shared
            .inspect_files(&checkpoint)
            .and_then(|doubts| judge(&doubts))
            .and_then(|()| shared.start(&checkpoint, purpose, was_closed));
        // Nothing that a failed recovery left in the pool may reach the disk.
        recovered.inspect_err(|_| shared.pool.poison())?;
        Store::new(shared)
    }

    fn into_shared(self, log: Log) -> Result<Shared> {
        let Self { options, dir, file, control, .. } = self;
        let redo = control.checkpoint.redo;
        let counters = Counters { opened_at: log.end(), ..Counters::default() };
        counters.recovery_from.set(redo.get());
        Ok(Shared {
            pool: options.pool_options().log(Arc::new(log.clone())).build()?,
            log,
            gate: Gate::new(redo),
            mode: AtomicMode::new(Mode::ReadOnly),
            schedule: Schedule::new(),
            options,
            dir,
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

impl Shared {
    fn start(&self, checkpoint: &Checkpoint, purpose: Purpose, was_closed: bool) -> Result<()> {
        if purpose == Purpose::Read {
            return self.attach_files(checkpoint);
        }
        // What this open found may have been only in the operating system's cache.
        self.dir.sync()?;
        if !was_closed {
            self.save(&mut self.ledger.lock(), |_| {})?;
        }
        self.attach_files(checkpoint)?;
        self.discard_orphans()?;
        self.recover(checkpoint.redo)?;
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

/// Makes sure that `dir` holds a store, or that one may be created there.
fn prepare_dir(dir: &Dir, may_create: bool) -> Result<()> {
    let path = dir.path.clone();
    match dir.contents()? {
        Contents { control: true, .. } if ControlFile::may_exist(dir)? => Ok(()),
        Contents { log: true, data, .. } if !data.is_empty() => {
            Err(StoreError::ControlDamaged { dir: path })
        }
        _ if !may_create => Err(StoreError::NotAStore { dir: path }),
        contents if contents.is_empty() => dir.create(),
        _ => Err(StoreError::NotEmpty { dir: path }),
    }
}

fn open_log_if_any(options: &StoreOptions, dir: &Dir) -> Result<Option<Log>> {
    match options.log_options().open(dir.log_path()) {
        Err(LogError::NotFound { .. }) => Ok(None),
        opened => Ok(Some(opened?)),
    }
}

/// Creates a store in a directory without an intact control file, which is right only if no more
/// is there than an interrupted creation leaves.
fn create(
    options: &StoreOptions,
    dir: &Dir,
    file: &mut ControlFile,
    may_create: bool,
) -> Result<Control> {
    let contents = dir.contents()?;
    let is_used = |log: Log| log.end() > log.start();
    if !contents.data.is_empty() || open_log_if_any(options, dir)?.is_some_and(is_used) {
        return Err(StoreError::ControlDamaged { dir: dir.path.clone() });
    }
    if !may_create {
        return Err(StoreError::NotAStore { dir: dir.path.clone() });
    }
    if contents.foreign {
        return Err(StoreError::NotEmpty { dir: dir.path.clone() });
    }
    // The control files are named durably first, so that the log is never found without them.
    dir.create()?;
    dir.sync()?;
    let log = options.log_options().create(true).open(dir.log_path())?;
    let control = Control {
        state: State::Closed,
        log_id: log.id(),
        log_end_min: log.end(),
        checkpoint: Checkpoint { redo: log.end(), ..Checkpoint::default() },
        history: Default::default(),
        kept: Default::default(),
    };
    log.close()?;
    file.save(&control)?;
    Ok(control)
}
