//! A worker's random choices.

use wal::Durability;

use super::draft::Edit;
use super::stores::Life;
use super::worker::Worker;
use crate::model::{Entry, Key, Length};
use crate::plan::{SHARED_KEYS, pick};

impl Worker {
    pub(super) fn durability(&mut self) -> Durability {
        use Durability::{Buffered, Sync, Written};
        pick(&mut self.rng, [Sync, Written, Written, Buffered, Buffered, Buffered])
    }

    pub(super) fn read_durability(&mut self) -> Durability {
        pick(&mut self.rng, [Durability::Sync, Durability::Written, Durability::Buffered])
    }

    pub(super) fn edit(&mut self, life: &Life<'_>) -> Edit {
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

    /// `count` edits of the index `only`, or of any.
    pub(super) fn edits(
        &mut self,
        life: &Life<'_>,
        count: usize,
        only: Option<usize>,
    ) -> Vec<Edit> {
        // Or one of them would clash in nearly every large batch.
        let has_unique_inserts = self.rng.u8(..3) == 0;
        let suits = |edit: &Edit| {
            only.is_none_or(|number| edit.key().index() == number)
                && (has_unique_inserts || !matches!(edit, Edit::InsertUnique(_)))
        };
        std::iter::repeat_with(|| self.edit(life)).filter(suits).take(count).collect()
    }

    pub(super) fn shared_key(&mut self) -> Key {
        Key::shared(self.rng.u16(..SHARED_KEYS))
    }

    /// The first is hot, so that whole lists get removed.
    pub(super) fn private_key(&mut self, life: &Life<'_>) -> Key {
        let keys = if self.rng.u8(..8) == 0 { 1 } else { life.plan.keys_per_writer };
        Key::private(self.id, self.rng.u16(..keys))
    }

    pub(super) fn private_entry(&mut self, life: &Life<'_>) -> Entry {
        let key = self.private_key(life);
        self.entry(key)
    }

    fn entry(&mut self, key: Key) -> Entry {
        // In the bucket, in one value page, across a few, and beyond the smallest cache.
        let sizes = match self.rng.u16(..1000) {
            0..400 => 8..9,
            400..650 => 8..80,
            650..960 => 80..1300,
            960..998 => 1300..20_000,
            _ => 20_000..300_000,
        };
        let length = Length::about(self.rng.usize(sizes));
        self.entry_of(key, length)
    }

    pub(super) fn entry_of(&mut self, key: Key, length: Length) -> Entry {
        self.serial = self.serial.checked_add(1).expect("a life ends long before");
        Entry::new(key, self.id, self.life, self.serial, length)
    }
}
