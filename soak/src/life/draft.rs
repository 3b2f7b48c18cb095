//! The edits of one commit, and what they should do.

use std::collections::BTreeSet;

use hashidx::{Batch, Commit, Error, commit_together};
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
    fn key(self) -> Key {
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
        let effect = Effect {
            added: after.difference(&before).copied().collect(),
            removed: before.difference(&after).copied().collect(),
            is_gradual: false,
        };
        Self { edits, effect, removed, clashes }
    }

    /// One of the keys that it changes.
    pub fn key(&self) -> Key {
        self.edits[0].key()
    }

    /// Commits through the narrowest call that fits, as each has paths of its own.
    pub fn commit(&self, database: &Database, durability: Durability) -> Result<Commit, Error> {
        if let [edit] = self.edits[..] {
            let index = database.indexes[edit.key().index()].with_durability(durability);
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
        let batches = self.batches();
        let parts = database.indexes.iter().zip(&batches).filter(|(_, batch)| !batch.is_empty());
        match &parts.collect::<Vec<_>>()[..] {
            [(index, batch)] => index.commit_with(batch, durability),
            parts => {
                let store = database.store().with_durability(durability);
                commit_together(store.change(), parts, |_| {})
            }
        }
    }

    fn batches(&self) -> [Batch; INDEXES] {
        let mut batches: [Batch; INDEXES] = Default::default();
        for &edit in &self.edits {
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
}

fn is_streamed(entry: Entry) -> bool {
    entry.value().len() % 3 == 1
}
