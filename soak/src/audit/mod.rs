//! Recovering what a crash left on a disk, and holding it against the model.

mod damaged;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use pagecache::fs::{Fault, FileSystem, IoKind, Ios, SimDisk, Survivors};
use wal::{Store, StoreError, StoreOptions};

use crate::counts::Counts;
use crate::database::{BACKUP, Database, PRIMARY, STANDBY, backup_dir};
use crate::model::{Contents, LifeNo, Model, Position, Promises};
use crate::plan::{AUDIT_CACHE_BYTES, Plan};

/// Where the stores lie on a simulated disk.
pub const ROOT: &str = "/";
/// What a simulated disk calls a file without a name.
pub const SCRATCH: &str = "(scratch)";

/// What to do besides recovering the primary.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    standby: bool,
    backup: bool,
    /// Whether the power is cut once more, in recovery.
    cuts_recovery: bool,
}

impl Scope {
    pub const ALL_COPIES: Self = Self { standby: true, backup: true, cuts_recovery: false };

    /// For a crash in an I/O on `path`: the copy that it was for, and now and then the others.
    pub fn around(path: &Path, rng: &mut Rng) -> Self {
        let mut covers = |dir| path.to_string_lossy().contains(dir) || rng.u8(..16) == 0;
        Self { standby: covers(STANDBY), backup: covers(BACKUP), cuts_recovery: rng.u8(..4) == 0 }
    }
}

pub struct Audit<'a> {
    pub plan: &'a Plan,
    pub life: LifeNo,
    pub model: &'a Model,
    /// The copy whose data files have met a silent fault.
    pub damaged: Option<&'static str>,
    pub counts: &'a mut Counts,
    pub rng: &'a mut Rng,
}

impl Audit<'_> {
    /// Works on forks, so that `disk` stays as the crash left it. Returns where the primary's log
    /// ends, unless that copy is damaged.
    pub fn run(
        &mut self,
        disk: &SimDisk,
        promises: Promises,
        scope: Scope,
    ) -> Result<Option<Position>> {
        let dir = |copy| Path::new(ROOT).join(copy);
        let primary = if self.damaged == Some(PRIMARY) {
            self.damaged(disk, promises, |options| options.open(dir(PRIMARY))).map(|()| None)
        } else {
            self.primary(disk, promises, scope).map(Some)
        };
        let primary = primary.context("the primary")?;
        if self.damaged == Some(STANDBY) {
            let open = |it: StoreOptions| Ok(it.open_standby(dir(STANDBY))?.store().clone());
            self.damaged(disk, Promises::to_reach(promises.standby), open)
                .context("the standby")?;
        } else if scope.standby {
            self.standby(disk, promises.standby, primary, scope).context("the standby")?;
        }
        match (self.damaged, promises.backup) {
            (Some(BACKUP), Some(end)) => {
                let dir = backup_dir(ROOT.as_ref(), self.life);
                self.damaged(disk, Promises::to_reach(end), |options| options.open(dir))
            }
            (Some(BACKUP), None) => Ok(()),
            (_, promised) if scope.backup => self.backup(disk, promised),
            _ => Ok(()),
        }
        .context("the backup")?;
        Ok(primary)
    }

    fn primary(
        &mut self,
        crashed: &SimDisk,
        mut promises: Promises,
        scope: Scope,
    ) -> Result<Position> {
        let (mut disk, dir) = (self.fork(crashed), Path::new(ROOT).join(PRIMARY));
        if scope.cuts_recovery {
            disk = self.interrupt(&disk, |options| options.open(&dir));
            promises.lose_cache();
        }
        let previewed = self.preview(&disk, &dir)?;
        let store = self.options(&disk).open(&dir)?;
        self.note_rollback(&store);
        let (found, reopens) = (self.read(&store)?, self.rng.u8(..8) == 0);
        crash(&disk, reopens);
        match self.model.verify(&found, promises) {
            // The first recovery may have logged a rollback just where the life went on to commit.
            Err(_) if scope.cuts_recovery => {
                let position = found.position.min(self.log_end(crashed, &dir)?);
                self.model.verify(&Contents { position, ..found.clone() }, promises)?;
            }
            verified => verified?,
        }
        expect_same(previewed, &found)?;
        if reopens {
            self.expect_again(&disk, &dir, &found).context("after it had opened")?;
        }
        Ok(found.position)
    }

    fn standby(
        &mut self,
        disk: &SimDisk,
        promised: Position,
        primary: Option<Position>,
        scope: Scope,
    ) -> Result<()> {
        let (mut disk, dir) = (self.fork(disk), Path::new(ROOT).join(STANDBY));
        if scope.cuts_recovery {
            disk = self.interrupt(&disk, |options| options.open_standby(&dir));
        }
        let previewed = self.preview(&disk, &dir)?;
        let standby = self.options(&disk).open_standby(&dir)?;
        // Each file of a long change counts as a snapshot.
        self.counts.standbys_in_long_change += u64::from(standby.store().stats().snapshots > 0);
        let found = self.read(standby.store())?;
        self.model.verify(&found, Promises::to_reach(promised))?;
        expect_same(previewed, &found)?;
        if let Some(primary) = primary {
            ensure!(found.position <= primary, "it is at {}, past {primary}", found.position);
        }
        let promoted = (self.rng.u8(..4) == 0).then(|| standby.promote()).transpose()?;
        crash(&disk, promoted.is_some());
        if promoted.is_some() {
            self.expect_again(&disk, &dir, &found).context("after its promotion")?;
        }
        self.counts.standbys_audited += 1;
        Ok(())
    }

    /// An unfinished backup may refuse to open, but must not pass for what it is not.
    fn backup(&mut self, disk: &SimDisk, promised: Option<Position>) -> Result<()> {
        let (disk, dir) = (self.fork(disk), backup_dir(ROOT.as_ref(), self.life));
        let previewed = if promised.is_some() { self.preview(&disk, &dir)? } else { None };
        let store = match self.options(&disk).open(dir) {
            Err(StoreError::NotAStore { .. } | StoreError::UnfinishedBackup { .. })
                if promised.is_none() =>
            {
                return Ok(());
            }
            opened => opened?,
        };
        self.note_rollback(&store);
        let found = self.read(&store)?;
        disk.kill();
        self.counts.backups_audited += 1;
        self.model.verify(&found, Promises::to_reach(promised.unwrap_or_default()))?;
        expect_same(previewed, &found)
    }

    /// Now and then, what a read-only open finds before any recovery has written.
    fn preview(&mut self, disk: &SimDisk, dir: &Path) -> Result<Option<Contents>> {
        if self.rng.u8(..8) > 0 {
            return Ok(None);
        }
        // The base of an open long change may go to a scratch file there.
        let temp_dir = std::env::temp_dir();
        Vec::from_iter(temp_dir.ancestors()).iter().rev().for_each(|it| _ = disk.create_dir(it));
        let changes = Ios::changes().path_lacks(temp_dir.join(SCRATCH).to_string_lossy());
        let syncs = Ios::of(IoKind::Sync).or(IoKind::SyncDir);
        let edits = || disk.count(changes.clone()) - disk.count(syncs.clone());
        let (before, options) = (edits(), self.options(disk).read_only(true));
        let mut read = || self.read(&options.open(dir)?);
        let found = read().context("opened read-only")?;
        ensure!(edits() == before, "a read-only open has changed the disk");
        self.counts.read_only_opens += 1;
        Ok(Some(found))
    }

    /// Cuts the power while `open` recovers, or just after.
    fn interrupt<T>(&mut self, disk: &SimDisk, open: impl FnOnce(StoreOptions) -> T) -> SimDisk {
        let ios_max = if self.rng.bool() { 12 } else { 60 };
        let io = Ios::changes().nth(self.rng.u64(..ios_max));
        disk.inject(io, Fault::PowerCut(Survivors::random()));
        let _opened = open(self.options(disk));
        self.counts.recoveries_cut += u64::from(disk.has_crashed());
        disk.cut_power(Survivors::random());
        disk.restart()
    }

    fn expect_again(&mut self, crashed: &SimDisk, dir: &Path, before: &Contents) -> Result<()> {
        let disk = crashed.restart();
        let store = self.options(&disk).open(dir)?;
        let database = self.database_of(&store)?;
        let after = database.contents()?;
        database.expect_all_pages_returned()?;
        disk.kill();
        let (from, to) = (before.position, after.position);
        // The first open may have logged some upkeep.
        let is_same = after.entries == before.entries && to >= from;
        ensure!(is_same, "a power cut changed what it held at {from}; it is now at {to}");
        Ok(())
    }

    /// Where the crash itself left the end of the log.
    fn log_end(&mut self, crashed: &SimDisk, dir: &Path) -> Result<Position> {
        let disk = self.fork(crashed);
        Ok(self.options(&disk).read_only(true).open(dir)?.position().into())
    }

    fn read(&mut self, recovered: &Store) -> Result<Contents> {
        self.database_of(recovered)?.contents()
    }

    /// Mostly with a larger cache than recovery had, or each page would be loaded many times.
    fn database_of(&mut self, recovered: &Store) -> Result<Database> {
        if self.rng.u8(..8) > 0 {
            recovered.pool().resize(AUDIT_CACHE_BYTES)?;
        }
        Ok(Database::of(recovered)?)
    }

    /// A recovery logs nothing but the end of a long change that it found open.
    fn note_rollback(&mut self, recovered: &Store) {
        self.counts.recovery_rollbacks += u64::from(recovered.stats().log_bytes > 0);
    }

    fn fork(&mut self, disk: &SimDisk) -> SimDisk {
        let fork = disk.fork(self.rng.u64(..));
        fork.heal();
        fork
    }

    fn options(&self, disk: &SimDisk) -> StoreOptions {
        self.plan.store_options(disk.file_system()).background(false)
    }
}

/// Keeps the open stores from closing. What a power cut leaves is worked out only if it is needed.
fn crash(disk: &SimDisk, is_reopened: bool) {
    if is_reopened { disk.cut_power(Survivors::random()) } else { disk.kill() }
}

fn expect_same(previewed: Option<Contents>, found: &Contents) -> Result<()> {
    let Some(previewed) = previewed else { return Ok(()) };
    let (first, second) = (previewed.position, found.position);
    ensure!(previewed == *found, "read-only it held other entries, at {first}, than at {second}");
    Ok(())
}
