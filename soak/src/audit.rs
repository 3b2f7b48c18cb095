//! Recovering what a crash left on a disk, and holding it against the model.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use pagecache::fs::{Fault, Ios, SimDisk, Survivors};
use wal::{StoreError, StoreOptions};

use crate::counts::Counts;
use crate::database::{BACKUP, Database, PRIMARY, STANDBY, backup_dir};
use crate::model::{Contents, History, LifeNo, Position, Promises, verify};
use crate::plan::Plan;

/// Where the stores lie on a simulated disk.
pub const ROOT: &str = "/";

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
    pub history: &'a History,
    pub counts: &'a mut Counts,
    pub rng: &'a mut Rng,
}

impl Audit<'_> {
    /// Works on forks, so that `disk` stays as the crash left it.
    pub fn run(&mut self, disk: &SimDisk, promises: Promises, scope: Scope) -> Result<()> {
        let primary = self.primary(disk, promises, scope).context("the primary")?;
        if scope.standby {
            self.standby(disk, promises.standby, primary, scope).context("the standby")?;
        }
        if scope.backup {
            self.backup(disk, promises.backup).context("the backup")?;
        }
        Ok(())
    }

    fn primary(
        &mut self,
        disk: &SimDisk,
        mut promises: Promises,
        scope: Scope,
    ) -> Result<Position> {
        let (mut disk, dir) = (self.fork(disk), Path::new(ROOT).join(PRIMARY));
        if scope.cuts_recovery {
            disk = self.interrupt(&disk, |options| options.open(&dir));
            promises.lose_cache();
        }
        let store = self.options(&disk).open(&dir)?;
        let found = Database::of(&store)?.contents()?;
        disk.cut_power(Survivors::random());
        verify(self.history, &found, promises.written)?;
        if self.rng.u8(..8) == 0 {
            self.expect_again(&disk, &dir, &found).context("after it had opened")?;
        }
        Ok(found.position)
    }

    fn standby(
        &mut self,
        disk: &SimDisk,
        promised: Position,
        primary: Position,
        scope: Scope,
    ) -> Result<()> {
        let (mut disk, dir) = (self.fork(disk), Path::new(ROOT).join(STANDBY));
        if scope.cuts_recovery {
            disk = self.interrupt(&disk, |options| options.open_standby(&dir));
        }
        let standby = self.options(&disk).open_standby(&dir)?;
        let found = Database::of(standby.store())?.contents()?;
        verify(self.history, &found, promised)?;
        ensure!(found.position <= primary, "it is at {}, past {primary}", found.position);
        let promoted = (self.rng.u8(..4) == 0).then(|| standby.promote()).transpose()?;
        disk.cut_power(Survivors::random());
        if promoted.is_some() {
            self.expect_again(&disk, &dir, &found).context("after its promotion")?;
        }
        self.counts.standbys_audited += 1;
        Ok(())
    }

    /// An unfinished backup may refuse to open, but must not pass for what it is not.
    fn backup(&mut self, disk: &SimDisk, promised: Option<Position>) -> Result<()> {
        let disk = self.fork(disk);
        let store = match self.options(&disk).open(backup_dir(ROOT.as_ref(), self.life)) {
            Err(StoreError::NotAStore { .. } | StoreError::UnfinishedBackup { .. })
                if promised.is_none() =>
            {
                return Ok(());
            }
            opened => opened?,
        };
        let found = Database::of(&store)?.contents()?;
        disk.kill();
        self.counts.backups_audited += 1;
        verify(self.history, &found, promised.unwrap_or_default())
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

    fn expect_again(&self, crashed: &SimDisk, dir: &Path, before: &Contents) -> Result<()> {
        let disk = crashed.restart();
        let store = self.options(&disk).open(dir)?;
        let after = Database::of(&store)?.contents()?;
        disk.kill();
        let (from, to) = (before.position, after.position);
        ensure!(after == *before, "a power cut changed what it held at {from}; it is now at {to}");
        Ok(())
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
