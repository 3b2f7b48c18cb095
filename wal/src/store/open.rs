//! Opening a store: lock, control file, log, files, recovery.

use std::ops::Range;
use std::path::{Path, PathBuf};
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
use super::{Logging, Store, StoreOptions};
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
        let (log, dir) = (self.inspect_log()?, self.dir.clone());
        self.open_with(log, |doubts| doubts.verdict(&dir))
    }

    /// Makes sure that the log has all that recovery needs, and changes nothing.
    pub(super) fn inspect_log(&self) -> Result<InspectedLog> {
        let log = inspect_log_if_any(&self.options, &self.dir)?;
        let log = log.ok_or_else(|| self.mismatch("it is missing", None))?;
        self.check_fit(&log).map(|()| log)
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
        let (purpose, was_closed) = (self.purpose, self.control.state == State::Closed);
        let mut checkpoint = self.control.checkpoint.clone();
        if !was_closed {
            checkpoint.empty_unlogged_files();
        }
        judge(&self.inspect_files(&checkpoint, &log)?)?;
        let shared = self.into_shared(log.open()?)?;
        let recovered = shared.start(&checkpoint, purpose, was_closed);
        // Nothing that a failed recovery left in the pool may reach the disk.
        recovered.inspect_err(|_| shared.pool.poison())?;
        Store::new(shared)
    }

    /// Finds the files that have less on the disk than `checkpoint` and the log account for.
    fn inspect_files(&self, checkpoint: &Checkpoint, log: &InspectedLog) -> Result<Doubts> {
        let mut doubts = Doubts::default();
        for file in &checkpoint.files {
            let found = self.dir.pages_on_disk(file.id)?;
            // An emptied unlogged file has nothing to lose.
            if file.pages > 0 || file.logging == Logging::Logged || self.options.read_only {
                doubts.note_length(file, found);
            }
        }
        if !doubts.is_empty() {
            log.for_each_record(checkpoint.redo, |record, end| {
                doubts.weigh(record).map_err(|why| why.at(end))
            })?;
        }
        Ok(doubts)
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

fn inspect_log_if_any(options: &StoreOptions, dir: &Dir) -> Result<Option<InspectedLog>> {
    match options.log_options().inspect(&dir.log_path()) {
        Err(LogError::NotFound { .. }) => Ok(None),
        inspected => Ok(Some(inspected?)),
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
    let is_used = |log: InspectedLog| !log.span().is_empty();
    if !contents.data.is_empty() || inspect_log_if_any(options, dir)?.is_some_and(is_used) {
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
