//! Auditing a copy whose data files met silent faults. It may report damage, but never mislead.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use pagecache::fs::SimDisk;
use wal::{Store, StoreError, StoreOptions};

use super::{Audit, ROOT};
use crate::database::{self, Database};
use crate::errors::Cause;
use crate::model::{Contents, Promises};

impl Audit<'_> {
    /// `open` opens the copy, which must keep `promises` as a primary would.
    pub(super) fn damaged(
        &mut self,
        disk: &SimDisk,
        promises: Promises,
        open: impl FnOnce(StoreOptions) -> Result<Store, StoreError>,
    ) -> Result<()> {
        let disk = self.fork(disk);
        let opened = open(self.options(&disk)).map_err(Into::into);
        let is_whole = match unless_damaged(opened.and_then(|it| self.database_of(&it)))? {
            Some(database) => {
                let is_whole = self.expect_right_answers(&database, promises)?;
                self.expect_whole_backup(&disk, &database, promises).context("its backup")?;
                disk.kill();
                is_whole
            }
            None => false,
        };
        self.counts.damage_mended += u64::from(is_whole);
        self.counts.damage_reported += u64::from(!is_whole);
        Ok(())
    }

    /// Returns whether `check` passes. Then nothing may be unreadable.
    fn expect_right_answers(&self, database: &Database, promises: Promises) -> Result<bool> {
        if unless_damaged(database.check())?.is_some() {
            return self.model.verify(&database.contents()?, promises).map(|()| true);
        }
        database.expect_only_unreadable_pages_reported()?;
        let (mut entries, mut unreadable) = (Vec::new(), BTreeSet::new());
        for key in self.plan.keys() {
            match unless_damaged(database::values(&database.indexes[key.index()], key))? {
                Some(values) => entries.extend(values),
                None => _ = unreadable.insert(key),
            }
        }
        entries.sort_unstable();
        let found = Contents { position: database.opened_at(), entries };
        self.model.verify_keys(&found, promises, |key| !unreadable.contains(&key)).map(|()| false)
    }

    /// A backup may be refused, but must not pass damage on.
    fn expect_whole_backup(
        &self,
        disk: &SimDisk,
        database: &Database,
        promises: Promises,
    ) -> Result<()> {
        let dir = Path::new(ROOT).join("copy");
        let Some(end) = unless_damaged(database.store().backup(&dir).map_err(Into::into))? else {
            return Ok(());
        };
        let mut found = Database::of(&self.options(disk).read_only(true).open(dir)?)?.contents()?;
        ensure!(found.position == end.into(), "it is at {}, not at {end}", found.position);
        // The model knows nothing of a rollback that this recovery has logged.
        found.position = database.opened_at();
        self.model.verify(&found, promises)
    }
}

fn unless_damaged<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if Cause::of(&error) == Cause::Damage => Ok(None),
        outcome => outcome.map(Some),
    }
}
