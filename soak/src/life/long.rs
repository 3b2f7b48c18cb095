//! A worker's long changes: large batches, bulk loads, and those that it steps through itself.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use hashidx::{Error, HashIndex, OnExisting};
use wal::{Durability, LongChange, StoreError};

use super::draft::{Draft, Edit};
use super::reads::{Read, expect_own};
use super::stores::Life;
use super::worker::Worker;
use crate::database::{check, scan, values};
use crate::model::{Activity, Effect, Entry, Extent, INDEXES};
use crate::plan::{Sabotage, pick};

impl Worker {
    /// One past `batch_max`, for one index or for both together.
    pub(super) fn commit_large_batch(&mut self, life: &Life<'_>) -> Result<()> {
        let count = life.primary.indexes[0].batch_max() + self.rng.usize(1..30);
        let only = pick(&mut self.rng, [None, None, Some(0), Some(1)]);
        let draft = Draft::new(self.edits(life, count, only), &self.held);
        let is_torn = life.plan.id.sabotage == Some(Sabotage::TornBatches) && !draft.clashes;
        life.count(Activity::LargeBatch);
        self.commit_draft(life, &draft, |durability| match is_torn {
            true => draft.commit_in_two(&life.primary, durability),
            false => draft.commit(&life.primary, durability),
        })
    }

    pub(super) fn bulk_load(&mut self, life: &Life<'_>) -> Result<()> {
        let mut entries: Vec<_> = (0..100).map(|_| self.private_entry(life)).collect();
        let number = entries[0].key().index();
        entries.retain(|entry| entry.key().index() == number);
        let (on_existing, edit, count): (_, fn(Entry) -> Edit, _) = match self.rng.u8(..6) {
            0 => (OnExisting::Refuse, Edit::InsertUnique, self.rng.usize(1..8)),
            1 => (OnExisting::Replace, Edit::Put, usize::MAX),
            _ => (OnExisting::Add, Edit::Insert, usize::MAX),
        };
        entries.truncate(count);
        let draft = Draft::new(entries.iter().copied().map(edit).collect(), &self.held);
        life.count(Activity::BulkLoad);
        self.commit_draft(life, &draft, |durability| {
            let index = life.primary.indexes[number].with_durability(durability);
            let mut load = index.bulk_load(0).on_existing(on_existing);
            entries.iter().try_for_each(|it| load.push(&it.key().bytes(), &it.value()))?;
            load.finish()
        })
    }

    /// The model hears of it only just before its commit, so no earlier crash may show any of it.
    pub(super) fn step_through_long_change(&mut self, life: &Life<'_>) -> Result<()> {
        let (joined, left_out) = pick(
            &mut self.rng,
            [(&[0, 1][..], None), (&[1, 0], None), (&[0], Some(1)), (&[1], Some(0))],
        );
        let long = life.primary.store().long_change()?;
        let mut own: [Option<HashIndex>; INDEXES] = Default::default();
        let (before, mut staged) = (self.held.clone(), self.held.clone());
        for step in 0..self.rng.usize(1..8) {
            let number = joined[step % joined.len()];
            let index = match &mut own[number] {
                Some(index) => index,
                none => none.insert(life.primary.indexes[number].within(&long)?),
            };
            if !self.take_step(life, index, number, &mut staged)? {
                return expect_spoiled(life, long);
            }
            self.pause_long_change(life, left_out)?;
        }
        if self.rng.u8(..3) == 0 {
            return roll_back(life, long);
        }
        let (effect, durability) = (Effect::between(&before, &staged), self.durability());
        self.begin(life, &effect);
        let position = long.commit_with(durability).inspect_err(|_| self.refuse(life))?;
        self.end(life, &effect, position);
        life.acknowledge(position, durability);
        life.count(Activity::LongChangeCommitted);
        Ok(())
    }

    /// Commits through `index`, which is within the long change, and reads on both sides of that.
    /// Says whether the change may go on, as a large batch that is refused spoils it.
    fn take_step(
        &mut self,
        life: &Life<'_>,
        index: &HashIndex,
        number: usize,
        staged: &mut BTreeSet<Entry>,
    ) -> Result<bool> {
        let count = pick(&mut self.rng, [1, 1, 3, 12]);
        let draft = Draft::new(self.edits(life, count, Some(number)), staged);
        match draft.commit_to(index, Durability::Buffered) {
            Err(Error::KeyExists { .. }) if draft.clashes && draft.is_large_for(index) => {
                return Ok(false);
            }
            Err(Error::KeyExists { .. }) if draft.clashes => {}
            committed => {
                draft.expect(committed?)?;
                draft.effect.apply_to(staged);
            }
        }
        let key = draft.key();
        match self.rng.u8(..32) {
            0 => expect_own(self.id, staged, Extent::Index(number), &scan(index.scan())?)?,
            1 => ensure!(check(index)?.is_complete, "check is incomplete within a long change"),
            _ => expect_own(self.id, staged, Extent::Key(key), &values(index, key)?)?,
        }
        self.read(life, Read::Values(key)).map(|()| true)
    }

    /// What may fall between two steps. In a round of turns nobody else could do it then.
    fn pause_long_change(&mut self, life: &Life<'_>, left_out: Option<usize>) -> Result<()> {
        match (self.rng.u8(..12), left_out) {
            (0..3, _) => life.do_chore_without_commits(&mut self.rng)?,
            (3, _) => self.use_snapshot(life)?,
            (4..7, Some(_)) => {
                let draft = Draft::new(self.edits(life, 1, left_out), &self.held);
                self.commit_draft(life, &draft, |level| draft.commit(&life.primary, level))?;
            }
            // So that a crash finds the steps in the log.
            (7, _) => self.wait(life, life.primary.store().position())?,
            _ => return Ok(()),
        }
        life.count(Activity::CallInLongChange);
        Ok(())
    }
}

fn roll_back(life: &Life<'_>, long: LongChange) -> Result<()> {
    long.roll_back()?;
    life.count(Activity::LongChangeRolledBack);
    Ok(())
}

fn expect_spoiled(life: &Life<'_>, long: LongChange) -> Result<()> {
    match long.commit() {
        Err(StoreError::LongChangeSpoiled) => life.count(Activity::LongChangeRolledBack),
        outcome => bail!("half a batch was committed at {}", outcome?),
    }
    Ok(())
}
