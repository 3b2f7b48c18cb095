//! One user of the store, which makes random calls and checks each answer.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use fastrand::Rng;
use hashidx::Error;
use wal::{Durability, Lsn};

use super::draft::{Draft, Edit};
use super::reads::Read;
use super::stores::Life;
use crate::model::{Effect, Entry, Event, INDEXES, Key, Length, LifeNo, WriterId};
use crate::plan::{SHARED_KEYS, Sabotage, pick};

pub struct Worker {
    id: WriterId,
    life: LifeNo,
    /// Its entries in the primary.
    held: BTreeSet<Entry>,
    serial: u16,
    grows: bool,
    /// A call has failed after it may have changed something, so `held` is unsure.
    is_in_doubt: bool,
    rng: Rng,
}

impl Worker {
    pub fn new(id: WriterId, life: LifeNo, entries: &[Entry], grows: bool, rng: Rng) -> Self {
        let held = entries.iter().copied().filter(|entry| entry.writer() == id).collect();
        Self { id, life, held, serial: 0, grows, is_in_doubt: false, rng }
    }

    /// Makes one call, and says whether it can make another.
    pub(super) fn step(&mut self, life: &Life<'_>) -> Result<bool> {
        let may_run_short = life.world.may_run_short();
        let outcome = match self.rng.u16(..1000) {
            0..865 => self.commit(life),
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
        let durability = self.durability();
        let asked = match (life.plan.id.sabotage, durability) {
            (Some(Sabotage::EarlyAcks), Durability::Written) => Durability::Buffered,
            _ => durability,
        };
        self.begin(life, &draft.effect);
        *life.last_written.lock() = draft.key();
        let commit = match draft.commit(&life.primary, asked) {
            Ok(commit) => commit,
            Err(error) => {
                // Only an error that poisons the store leaves a commit in doubt.
                if life.primary.store().is_writable() {
                    self.is_in_doubt = false;
                    life.world.tell(Event::Refused { writer: self.id });
                }
                let is_due = draft.clashes && matches!(error, Error::KeyExists { .. });
                return if is_due { Ok(()) } else { Err(error.into()) };
            }
        };
        ensure!(!draft.clashes && commit.removed() == draft.removed, "{draft:?} gave {commit:?}");
        self.end(life, &draft.effect, commit.position());
        acknowledge(life, commit.position(), durability);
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
        self.end_gradually(life, &effect)
    }

    fn bulk_load(&mut self, life: &Life<'_>) -> Result<()> {
        let mut added: Vec<_> = (0..100).map(|_| self.private_entry(life)).collect();
        let number = added[0].key().index();
        added.retain(|entry| entry.key().index() == number);
        let mut load = life.primary.indexes[number].bulk_load(0);
        added.iter().try_for_each(|entry| load.push(&entry.key().bytes(), &entry.value()))?;
        let effect = Effect { added, removed: Vec::new(), is_gradual: true };
        self.begin(life, &effect);
        load.finish()?;
        self.end_gradually(life, &effect)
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

    fn read(&mut self, life: &Life<'_>, read: Read) -> Result<()> {
        use Durability::{Buffered, Sync, Written};
        read.run(life, self.id, &self.held, pick(&mut self.rng, [Sync, Written, Buffered]))
    }

    fn begin(&mut self, life: &Life<'_>, effect: &Effect) {
        let after = life.primary.store().position().into();
        life.world.tell(Event::Began { writer: self.id, effect: effect.clone(), after });
        self.is_in_doubt = true;
    }

    fn end(&mut self, life: &Life<'_>, effect: &Effect, position: Lsn) {
        life.world.tell(Event::Ended { writer: self.id, position: position.into() });
        self.is_in_doubt = false;
        self.held.extend(&effect.added);
        effect.removed.iter().for_each(|entry| _ = self.held.remove(entry));
    }

    fn end_gradually(&mut self, life: &Life<'_>, effect: &Effect) -> Result<()> {
        let position = life.primary.store().position();
        self.end(life, effect, position);
        self.wait(life, position)
    }

    fn wait(&mut self, life: &Life<'_>, position: Lsn) -> Result<()> {
        let durability = self.durability();
        life.primary.store().wait(position, durability)?;
        acknowledge(life, position, durability);
        Ok(())
    }
}

/// Random choices.
impl Worker {
    fn durability(&mut self) -> Durability {
        use Durability::{Buffered, Sync, Written};
        pick(&mut self.rng, [Sync, Written, Written, Buffered, Buffered, Buffered])
    }

    fn edit(&mut self, life: &Life<'_>) -> Edit {
        let adds = self.rng.u8(..100) < if self.grows { 85 } else { 25 };
        match (adds, self.rng.u8(..20)) {
            (true, 0) => Edit::InsertUnique(self.private_entry(life)),
            (true, 1..3) => Edit::Put(self.private_entry(life)),
            (true, 3..7) => {
                let key = self.shared_key();
                Edit::Insert(self.entry(key))
            }
            (true, _) => Edit::Insert(self.private_entry(life)),
            (false, 0..5) => Edit::Remove(self.private_key(life)),
            (false, _) => match self.rng.choice(&self.held) {
                Some(&entry) => Edit::RemoveValue(entry),
                None => Edit::RemoveValue(self.private_entry(life)),
            },
        }
    }

    fn shared_key(&mut self) -> Key {
        Key::shared(self.rng.u16(..SHARED_KEYS))
    }

    /// The first is hot, so that whole lists get removed.
    fn private_key(&mut self, life: &Life<'_>) -> Key {
        let keys = if self.rng.u8(..8) == 0 { 1 } else { life.plan.keys_per_writer };
        Key::private(self.id, self.rng.u16(..keys))
    }

    fn private_entry(&mut self, life: &Life<'_>) -> Entry {
        let key = self.private_key(life);
        self.entry(key)
    }

    fn entry(&mut self, key: Key) -> Entry {
        self.serial = self.serial.checked_add(1).expect("a life ends long before");
        // In the bucket, in one value page, across a few, and beyond the smallest cache.
        let sizes = match self.rng.u16(..1000) {
            0..400 => 8..9,
            400..650 => 8..80,
            650..960 => 80..1300,
            960..998 => 1300..20_000,
            _ => 20_000..300_000,
        };
        Entry::new(key, self.id, self.life, self.serial, Length::about(self.rng.usize(sizes)))
    }
}

fn acknowledge(life: &Life<'_>, position: Lsn, durability: Durability) {
    if let Some(event) = Event::of_durability(position, durability) {
        life.world.tell(event);
    }
}
