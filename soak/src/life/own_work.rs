//! Transactions that edit a worker's own entries in both indexes, and read their own writes.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use hashidx::{Error, Transaction, TransactionIndex};

use super::draft::{Draft, Edit};
use super::reads::expect_own;
use super::stores::Life;
use super::transactions::Attempt;
use super::worker::Worker;
use crate::database::{parse_values, scan};
use crate::model::{Activity, Bank, Effect, Entry, Extent, Key};
use crate::plan::pick;

impl Worker {
    pub(super) fn edit_in_transaction(&mut self, life: &Life<'_>) -> Result<()> {
        let (edits, scans) = (pick(&mut self.rng, [1, 1, 2, 2, 4, 12]), self.rng.u8(..16) == 0);
        self.run_transaction(life, |worker, txn, attempt| {
            let (mut staged, scan_at) = (worker.held.clone(), worker.rng.usize(..edits));
            for at in 0..edits {
                let edit = worker.edit(life);
                let index = txn.on(&life.primary.indexes[edit.key().index()])?;
                apply(edit, index, &mut staged)?;
                if scans && at == scan_at {
                    worker.scan_in(life, txn, edit.key().index(), &staged, attempt)?;
                } else if worker.rng.bool() {
                    let key = if worker.rng.bool() { edit.key() } else { worker.private_key(life) };
                    worker.read_in(life, txn, key, &staged, attempt)?;
                }
            }
            Ok(Effect::between(&worker.held, &staged))
        })
    }

    fn read_in(
        &mut self,
        life: &Life<'_>,
        txn: &Transaction<'_>,
        key: Key,
        staged: &BTreeSet<Entry>,
        attempt: &mut Attempt,
    ) -> Result<()> {
        let (index, bytes) = (txn.on(&life.primary.indexes[key.index()])?, &key.bytes());
        let own = Vec::from_iter(staged.range(key.entries()).copied());
        let is_right = match self.rng.u8(..5) {
            0 if key.is_private() => index.count(bytes)? == own.len() as u64,
            1 if key.is_private() => index.contains(bytes)? != own.is_empty(),
            2 if key.is_private() => {
                // After a removal it reads all values, and many of those count as a scan.
                attempt.may_conflict |= life.plan.has_threads();
                let found = index.get(bytes)?.map(|it| Entry::parse(bytes, &it)).transpose()?;
                found.map_or(own.is_empty(), |entry| own.contains(&entry))
            }
            3 => {
                attempt.may_conflict |= life.plan.has_threads();
                let found = parse_values(key, index.values(bytes)?)?;
                return expect_own(self.id, staged, Extent::Key(key), &found);
            }
            _ => match self.held.range(key.entries()).chain(&own).next() {
                Some(it) => index.contains_value(bytes, &it.value())? == own.contains(it),
                None => true,
            },
        };
        ensure!(is_right, "a transaction misreads {key:?}, which has {own:?}");
        Ok(())
    }

    /// Its commit is then a long change.
    fn scan_in(
        &mut self,
        life: &Life<'_>,
        txn: &Transaction<'_>,
        number: usize,
        staged: &BTreeSet<Entry>,
        attempt: &mut Attempt,
    ) -> Result<()> {
        attempt.may_conflict |= life.plan.has_threads();
        let index = txn.on(&life.primary.indexes[number])?;
        let (found, len) = (scan(index.scan()?)?, index.len()?);
        ensure!(found.len() as u64 == len, "a transaction scans {} of {len} entries", found.len());
        Bank::verify_sums(&found, |key| key.index() == number)?;
        life.count(Activity::TransactionScan);
        expect_own(self.id, staged, Extent::Index(number), &found)
    }
}

fn apply(edit: Edit, index: TransactionIndex<'_, '_>, staged: &mut BTreeSet<Entry>) -> Result<()> {
    let (draft, key) = (Draft::new(vec![edit], staged), &edit.key().bytes());
    match edit {
        Edit::Insert(entry) => index.insert(key, &entry.value())?,
        Edit::InsertUnique(entry) => match index.insert_unique(key, &entry.value()) {
            Err(Error::KeyExists { .. }) if draft.clashes => return Ok(()),
            inserted => inserted?,
        },
        Edit::Put(entry) => index.put(key, &entry.value())?,
        Edit::Remove(_) => index.remove(key)?,
        Edit::RemoveValue(entry) => {
            let was_there = index.remove_value(key, &entry.value())?;
            ensure!(u64::from(was_there) == draft.removed, "{draft:?} gave {was_there}");
        }
    }
    ensure!(!draft.clashes, "a transaction took {draft:?}");
    draft.effect.apply_to(staged);
    Ok(())
}
