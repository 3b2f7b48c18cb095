//! One requested change to one key.

use pagecache::PageNo;
use smallvec::SmallVec;
use wal::{Change, Held};

use super::fact::Fact;
use crate::bucket::RECORD_WEIGHT;
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::format::{
    Entry, KEY_BYTES_MAX, KeyHash, Keys, Settings, StoredKey, Tag, VALUE_BYTES_MAX, load_of, ops,
};
use crate::values::{Appender, Placement, Spilled, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Insert,
    /// Fails the whole commit if the key has a value.
    InsertUnique,
    /// The second half of a swap: inserts only if the commit has removed a value.
    InsertIfRemoved,
    RemoveKey,
    RemoveValue,
    /// Fails the whole commit unless this is true of the stored values. It comes before the key's
    /// other edits.
    Expect(Fact),
}

impl Action {
    pub fn inserts(self) -> bool {
        matches!(self, Self::Insert | Self::InsertUnique | Self::InsertIfRemoved)
    }
}

pub(crate) type Edits<'e> = SmallVec<[Edit<'e>; 16]>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Edit<'e> {
    pub action: Action,
    pub key: StoredKey<'e>,
    pub value: Value<'e>,
    /// Where an insert goes.
    pub placement: Placement,
    pub hash: KeyHash,
    /// The primary page that it is guessed to belong to, by which a batch is sorted.
    pub page: PageNo,
    /// Its place in its batch, which sorting must not lose however the guesses change.
    pub order: u32,
}

impl<'e> Edit<'e> {
    /// Refuses what this index cannot do or hold.
    #[inline(always)]
    pub fn check(index: &Settings, action: Action, key: &[u8], value: &[u8]) -> Result<()> {
        let is_about_a_value = matches!(action, Action::Insert | Action::RemoveValue);
        if index.keys == Keys::HashOnly && !is_about_a_value {
            return Err(Error::NeedsExactKeys);
        }
        if action.inserts() {
            if index.keys == Keys::Exact {
                Error::check_size("key", key.len(), KEY_BYTES_MAX)?;
            }
            Error::check_size("value", value.len(), VALUE_BYTES_MAX)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn new(index: &Settings, action: Action, key: &'e [u8], value: &'e [u8]) -> Result<Self> {
        Self::check(index, action, key, value)?;
        Ok(Self::of_key(index, action, index.stored_key(key), value))
    }

    /// For a key as a page stores it, which a hash-only index must not hash again.
    #[inline]
    pub fn of_stored(index: &Settings, action: Action, key: &'e [u8], value: &'e [u8]) -> Self {
        Self::of_key(index, action, StoredKey::Exact(key), value)
    }

    #[inline(always)]
    fn of_key(index: &Settings, action: Action, key: StoredKey<'e>, value: &'e [u8]) -> Self {
        let (hash, value) = (index.hash(key.bytes()), Value::Bytes(value));
        let placement = value.placement(key.bytes());
        Self { action, key, value, placement, hash, page: PageNo::default(), order: 0 }
    }

    /// The same edit, of a value that has been read or written to its parts.
    pub fn with_spilled<'s>(&self, spilled: &'s Spilled<'s>) -> Edit<'s>
    where
        'e: 's,
    {
        let value = spilled.record.partless_value().map_or(Value::Spilled(spilled), Value::Bytes);
        Edit { value, placement: value.placement(self.key.bytes()), ..*self }
    }

    pub fn needs_parts(&self) -> bool {
        self.placement == Placement::Unspilled && self.action.inserts()
    }

    /// Its value, which must not be spilled.
    #[inline]
    pub fn bytes(&self) -> &'e [u8] {
        let Value::Bytes(bytes) = self.value else { unreachable!("only a wide insert is spilled") };
        bytes
    }

    /// What an insert takes of a chain page.
    #[inline]
    pub fn entry_size(&self) -> usize {
        match self.placement {
            Placement::Bucket => Entry::of_value(self.key.bytes(), self.bytes()).size(),
            outside => outside.pointer_size(),
        }
    }

    pub fn weight(&self) -> i64 {
        if self.placement == Placement::Bucket { load_of(self.entry_size()) } else { RECORD_WEIGHT }
    }

    /// Stages its entry in `page`, and its record if it has one.
    #[inline(always)]
    pub fn stage_insert<'a>(
        &self,
        change: &mut Change<'a>,
        appender: &mut Appender<'a>,
        page: Held,
    ) -> Result<()> {
        if self.placement != Placement::Bucket {
            return self.stage_pointer(change, appender, page);
        }
        ops::insert(
            change,
            page,
            Tag::of(self.hash),
            Entry::of_value(self.key.bytes(), self.bytes()),
        );
        Ok(())
    }

    /// The same, if it is known to have a record.
    #[inline(never)]
    pub fn stage_pointer<'a>(
        &self,
        change: &mut Change<'a>,
        appender: &mut Appender<'a>,
        page: Held,
    ) -> Result<()> {
        let pointer = appender.store(change, (self.hash, self.key.bytes()), self.value)?.encode();
        ops::insert(change, page, Tag::of(self.hash), Entry::of_record(&pointer));
        Ok(())
    }

    /// Stages its value or pointer in place of one of the same size that ends at `end` in `page`.
    pub fn stage_overwrite<'a>(
        &self,
        change: &mut Change<'a>,
        appender: &mut Appender<'a>,
        page: Held,
        end: usize,
    ) -> Result<()> {
        let pointer;
        let bytes = if self.placement == Placement::Bucket {
            self.bytes()
        } else {
            pointer = appender.store(change, (self.hash, self.key.bytes()), self.value)?.encode();
            &pointer
        };
        change.write(page, end - bytes.len(), bytes);
        Ok(())
    }

    /// Whether it may remove a stored `value`, or counts it.
    pub fn concerns(&self, value: &[u8]) -> bool {
        match self.action {
            Action::RemoveKey => true,
            Action::RemoveValue | Action::Expect(Fact { is_of_value: true, .. }) => {
                self.bytes() == value
            }
            _ => false,
        }
    }

    pub fn has_key_of(&self, other: &Self) -> bool {
        self.hash == other.hash && self.key.bytes() == other.key.bytes()
    }
}

/// Writes the parts of the `edits` that need them.
pub(crate) fn spill<'f>(file: &'f IndexFile, edits: &[Edit<'_>]) -> Result<Vec<Spilled<'f>>> {
    let large = edits.iter().filter(|edit| edit.needs_parts());
    large.map(|edit| Spilled::write(file, edit.key.bytes(), edit.bytes())).collect()
}

/// Gives `edits` what [`spill`] made of them.
pub(crate) fn attach<'e>(edits: &mut [Edit<'e>], spilled: &'e [Spilled<'e>]) {
    let large = edits.iter_mut().filter(|edit| edit.needs_parts());
    large.zip(spilled).for_each(|(edit, spilled)| *edit = edit.with_spilled(spilled));
}

/// Sorts by page, then by key, and the edits of one key by their order.
pub(super) fn sort(edits: &mut [Edit<'_>]) {
    edits.sort_unstable_by(|a, b| {
        let by_key = || (a.key.bytes(), a.order).cmp(&(b.key.bytes(), b.order));
        (a.page, a.hash).cmp(&(b.page, b.hash)).then_with(by_key)
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_edits_of_a_key_regain_their_order_after_a_split_fell_between_their_guesses() {
        let edit = |order, action, page| Edit {
            action,
            key: StoredKey::Exact(b"key"),
            value: Value::Bytes(&[]),
            placement: Placement::Bucket,
            hash: KeyHash(1),
            page: PageNo::new(page),
            order,
        };
        let mut edits = [edit(0, Action::RemoveKey, 9), edit(1, Action::Insert, 4)];
        sort(&mut edits);
        edits.iter_mut().for_each(|edit| edit.page = PageNo::new(4));
        sort(&mut edits);
        assert_eq!(edits.map(|edit| edit.action), [Action::RemoveKey, Action::Insert]);
    }
}
