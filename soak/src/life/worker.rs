//! One user of the store, which makes random calls and checks each answer.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use fastrand::Rng;
use hashidx::{Commit, Error};
use wal::{Durability, Lsn};

use super::draft::Draft;
use super::held_snapshot::HeldSnapshot;
use super::reads::Read;
use super::stores::Life;
use crate::model::{Effect, Entry, Event, INDEXES, LifeNo, WriterId};
use crate::plan::{Sabotage, pick};

pub struct Worker {
    pub(super) id: WriterId,
    pub(super) life: LifeNo,
    /// Its entries in the primary.
    pub(super) held: BTreeSet<Entry>,
    pub(super) serial: u16,
    pub(super) grows: bool,
    pub(super) snapshot: Option<HeldSnapshot>,
    pub(super) rng: Rng,
    /// A call has begun, or has failed after it may have changed something. So `held` is unsure.
    is_in_doubt: bool,
}

impl Worker {
    pub fn new(id: WriterId, life: LifeNo, entries: &[Entry], grows: bool, rng: Rng) -> Self {
        let held = entries.iter().copied().filter(|entry| entry.belongs_to(id)).collect();
        Self { id, life, held, serial: 0, grows, snapshot: None, rng, is_in_doubt: false }
    }

    /// Makes one call, and says whether it can make another.
    pub(super) fn step(&mut self, life: &Life<'_>) -> Result<bool> {
        let may_run_short = life.world.may_run_short();
        let outcome = match self.rng.u16(..1000) {
            0..735 => self.commit(life),
            735..785 => self.edit_in_transaction(life),
            785..835 => self.transfer(life),
            835..843 => self.commit_large_batch(life),
            843..855 => self.step_through_long_change(life),
            855..865 => self.use_snapshot(life),
            865..945 => self.read_key(life),
            945..950 => self.read_all(life),
            950..954 => self.retain(life),
            954..956 => self.bulk_load(life),
            _ => life.do_chore(&mut self.rng),
        };
        outcome.or_else(|error| life.excuse(error, may_run_short))?;
        life.expect_sound()?;
        Ok(!self.is_in_doubt && life.primary.store().is_writable())
    }

    fn commit(&mut self, life: &Life<'_>) -> Result<()> {
        // A put counts twice.
        let edits_max = life.primary.indexes[0].batch_max() / 2;
        let edits = if self.rng.bool() { 1 } else { self.rng.usize(1..=edits_max) };
        let draft = Draft::new((0..edits).map(|_| self.edit(life)).collect(), &self.held);
        self.commit_draft(life, &draft, |durability| draft.commit(&life.primary, durability))
    }

    /// `commit` must do what `draft` says, atomically and at the durability that it is given.
    pub(super) fn commit_draft(
        &mut self,
        life: &Life<'_>,
        draft: &Draft,
        commit: impl FnOnce(Durability) -> Result<Commit, Error>,
    ) -> Result<()> {
        let durability = self.durability();
        let asked = match (life.plan.id.sabotage, durability) {
            (Some(Sabotage::EarlyAcks), Durability::Written) => Durability::Buffered,
            _ => durability,
        };
        self.begin(life, &draft.effect);
        *life.last_written.lock() = draft.key();
        let commit = match commit(asked) {
            Ok(commit) => commit,
            Err(error) => {
                self.refuse(life);
                let is_due = draft.clashes && matches!(error, Error::KeyExists { .. });
                return if is_due { Ok(()) } else { Err(error.into()) };
            }
        };
        draft.expect(commit)?;
        self.end(life, &draft.effect, commit.position());
        life.acknowledge(commit.position(), durability);
        if self.rng.u8(..16) == 0 { self.wait(life, commit.position()) } else { Ok(()) }
    }

    fn retain(&mut self, life: &Life<'_>) -> Result<()> {
        let (number, odds) = (self.rng.usize(..INDEXES), if self.grows { 0.1 } else { 0.9 });
        let doomed = |entry: &Entry| entry.key().index() == number && self.rng.f64() < odds;
        let removed = self.held.iter().copied().filter(doomed).collect();
        let effect = Effect { added: Vec::new(), removed, is_gradual: true };
        let is_doomed = |entry| effect.removed.binary_search(&entry).is_ok();
        self.begin(life, &effect);
        let index = &life.primary.indexes[number];
        let removed = index.retain(|_, value| !Entry::named_by(value).is_some_and(is_doomed))?;
        ensure!(removed == effect.removed.len() as u64, "{effect:?} removed {removed} entries");
        let position = self.end_somewhere(life, &effect);
        self.wait(life, position)
    }

    fn read_key(&mut self, life: &Life<'_>) -> Result<()> {
        let key = match self.rng.u8(..4) {
            0 => self.shared_key(),
            1 => self.private_key(life),
            _ => *life.last_written.lock(),
        };
        let read = pick(&mut self.rng, [Read::Get, Read::Stream, Read::Values, Read::Values])(key);
        self.read(life, read)
    }

    fn read_all(&mut self, life: &Life<'_>) -> Result<()> {
        let index = self.rng.usize(..INDEXES);
        self.read(life, Read::Scan { index })
    }

    pub(super) fn read(&mut self, life: &Life<'_>, read: Read) -> Result<()> {
        let durability = self.read_durability();
        read.run(life, self.id, &self.held, durability)
    }

    pub(super) fn wait(&mut self, life: &Life<'_>, position: Lsn) -> Result<()> {
        let durability = self.durability();
        life.primary.store().wait(position, durability)?;
        life.acknowledge(position, durability);
        Ok(())
    }
}

/// Telling the model of a call.
impl Worker {
    pub(super) fn begin(&mut self, life: &Life<'_>, effect: &Effect) {
        let after = life.primary.store().position().into();
        life.world.tell(Event::Began { writer: self.id, effect: effect.clone(), after });
        self.is_in_doubt = true;
    }

    pub(super) fn end(&mut self, life: &Life<'_>, effect: &Effect, position: Lsn) {
        life.world.tell(Event::Ended { writer: self.id, position: position.into() });
        self.take_on(effect);
    }

    /// For a call that tells no position. Returns one that covers it.
    pub(super) fn end_somewhere(&mut self, life: &Life<'_>, effect: &Effect) -> Lsn {
        let by = life.primary.store().position();
        life.world.tell(Event::EndedSomewhere { writer: self.id, by: by.into() });
        self.take_on(effect);
        by
    }

    fn take_on(&mut self, effect: &Effect) {
        self.is_in_doubt = false;
        if !effect.is_transfer() {
            effect.apply_to(&mut self.held);
        }
    }

    /// For a commit that has failed. Only an error that poisons the store leaves it in doubt.
    pub(super) fn refuse(&mut self, life: &Life<'_>) {
        if life.primary.store().is_writable() {
            self.cancel(life);
        }
    }

    /// The call that has begun, if one has, has changed nothing.
    pub(super) fn cancel(&mut self, life: &Life<'_>) {
        if std::mem::take(&mut self.is_in_doubt) {
            life.world.tell(Event::Refused { writer: self.id });
        }
    }
}
