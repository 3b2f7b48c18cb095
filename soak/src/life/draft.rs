//! The edits of one commit, and what they should do.

use std::collections::BTreeSet;

use anyhow::ensure;
use hashidx::{Batch, Commit, Error, HashIndex, commit_together};
use wal::Durability;

use crate::database::Database;
use crate::model::{Effect, Entry, INDEXES, Key};

/// Only `Insert` and `RemoveValue` suit a key that other writers use too.
#[derive(Clone, Copy, Debug)]
pub enum Edit {
    Insert(Entry),
    InsertUnique(Entry),
    Put(Entry),
    Remove(Key),
    RemoveValue(Entry),
}

impl Edit {
    pub fn key(self) -> Key {
        match self {
            Self::Remove(key) => key,
            Self::Insert(it) | Self::InsertUnique(it) | Self::Put(it) | Self::RemoveValue(it) => {
                it.key()
            }
        }
    }
}

#[derive(Debug)]
pub struct Draft {
    edits: Vec<Edit>,
    pub effect: Effect,
    /// What [`Commit::removed`] should say.
    pub removed: u64,
    /// A unique insert meets a value, so the whole commit should be refused.
    pub clashes: bool,
}

impl Draft {
    /// Works out what `edits` do for a writer that owns the entries `held`.
    pub fn new(edits: Vec<Edit>, held: &BTreeSet<Entry>) -> Self {
        let touched = edits.iter().flat_map(|edit| held.range(edit.key().entries()));
        let before: BTreeSet<Entry> = touched.copied().collect();
        let (mut after, mut removed, mut clashes) = (before.clone(), 0, false);
        for &edit in &edits {
            let values = edit.key().entries();
            match edit {
                Edit::Insert(_) => {}
                Edit::InsertUnique(_) => clashes |= after.range(values).next().is_some(),
                Edit::Put(_) | Edit::Remove(_) => {
                    removed += after.extract_if(values, |_| true).count() as u64;
                }
                Edit::RemoveValue(entry) => removed += u64::from(after.remove(&entry)),
            }
            if let Edit::Insert(entry) | Edit::InsertUnique(entry) | Edit::Put(entry) = edit {
                after.insert(entry);
            }
        }
        Self { edits, effect: Effect::between(&before, &after), removed, clashes }
    }

    /// One of the keys that it changes.
    pub fn key(&self) -> Key {
        self.edits[0].key()
    }

    /// Whether it takes several steps, if all its edits are of `index`.
    pub fn is_large_for(&self, index: &HashIndex) -> bool {
        batches(&self.edits)[self.key().index()].len() > index.batch_max()
    }

    /// Fails unless it should have been committed, and so.
    pub fn expect(&self, commit: Commit) -> anyhow::Result<()> {
        ensure!(!self.clashes && commit.removed() == self.removed, "{self:?} gave {commit:?}");
        Ok(())
    }

    /// Commits through the narrowest call that fits, as each has paths of its own.
    pub fn commit(&self, database: &Database, durability: Durability) -> Result<Commit, Error> {
        let number = self.key().index();
        if self.edits.iter().all(|edit| edit.key().index() == number) {
            return self.commit_to(&database.indexes[number], durability);
        }
        let (store, batches) = (database.store().with_durability(durability), batches(&self.edits));
        commit_together(
            store.change(),
            &Vec::from_iter(database.indexes.iter().zip(&batches)),
            |_| {},
        )
    }

    /// A sabotage. The first part only inserts, so that the second counts all removals.
    pub fn commit_in_two(
        &self,
        database: &Database,
        durability: Durability,
    ) -> Result<Commit, Error> {
        let is_insert = |edit: &&Edit| matches!(edit, Edit::Insert(_));
        let half = self.edits.iter().take(self.edits.len() / 2).take_while(is_insert).count();
        let part = |edits: &[Edit]| Self::new(edits.to_vec(), &BTreeSet::new());
        if half > 0 {
            part(&self.edits[..half]).commit(database, Durability::Sync)?;
        }
        part(&self.edits[half..]).commit(database, durability)
    }

    /// For edits that are all of `index`.
    pub fn commit_to(&self, index: &HashIndex, durability: Durability) -> Result<Commit, Error> {
        if let [edit] = self.edits[..] {
            let index = index.with_durability(durability);
            let key = &edit.key().bytes();
            return match edit {
                Edit::Insert(entry) if is_streamed(entry) => {
                    index.insert_from(key, &*entry.value())
                }
                Edit::Put(entry) if is_streamed(entry) => index.put_from(key, &*entry.value()),
                Edit::Insert(entry) => index.insert(key, &entry.value()),
                Edit::InsertUnique(entry) => index.insert_unique(key, &entry.value()),
                Edit::Put(entry) => index.put(key, &entry.value()),
                Edit::Remove(_) => index.remove(key),
                Edit::RemoveValue(entry) => index.remove_value(key, &entry.value()),
            };
        }
        index.commit_with(&batches(&self.edits)[self.key().index()], durability)
    }
}

fn batches(edits: &[Edit]) -> [Batch; INDEXES] {
    let mut batches: [Batch; INDEXES] = Default::default();
    for &edit in edits {
        let (batch, key) = (&mut batches[edit.key().index()], &edit.key().bytes());
        match edit {
            Edit::Insert(entry) => batch.insert(key, &entry.value()),
            Edit::InsertUnique(entry) => batch.insert_unique(key, &entry.value()),
            Edit::Put(entry) => batch.put(key, &entry.value()),
            Edit::Remove(_) => batch.remove(key),
            Edit::RemoveValue(entry) => batch.remove_value(key, &entry.value()),
        };
    }
    batches
}

fn is_streamed(entry: Entry) -> bool {
    entry.value_bytes() % 3 == 1
}
