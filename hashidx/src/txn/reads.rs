//! A transaction's reads: the stored state under its own writes, and the facts that they rest on.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::state::{PartId, Txn};
use crate::error::{Error, Result};
use crate::format::StoredKey;
use crate::read::{Cursor, KeyDelta, Multiset, Scan, Values};
use crate::write::{Action, Fact};

const SURVIVORS_BYTES_MAX: usize = 4 << 20;

/// A value that a caller's closure can have after the transaction is free again.
pub(crate) type Copied = SmallVec<[u8; 128]>;

fn copy(value: Cow<'_, [u8]>) -> Copied {
    match value {
        Cow::Borrowed(value) => Copied::from_slice(value),
        Cow::Owned(value) => Copied::from_vec(value),
    }
}

/// The writes of one key, in numbers.
#[derive(Clone, Copy, Default)]
struct Counts {
    is_cleared: bool,
    removed: u64,
    added: u64,
}

impl Txn<'_> {
    #[inline]
    pub fn get(&mut self, id: PartId, key: &[u8]) -> Result<Option<Copied>> {
        let stored = self.stored_key(id, key)?;
        match self.parts[id.0].writes.delta(stored.bytes()) {
            Some(delta) if delta.added.len() > 0 || delta.is_cleared => {
                return Ok(delta.added.first().map(Copied::from_slice));
            }
            Some(delta) if delta.removed.len() > 0 => {
                return self.get_survivor(id, key);
            }
            _ => {}
        }
        let value = self.ask(id, |view| view.get_stored(stored.bytes(), copy))?;
        let fact = if value.is_some() { Fact::HAS_VALUE } else { Fact::ABSENT };
        self.rely_on(id, stored.bytes(), [(fact, value.as_deref().unwrap_or_default())])?;
        Ok(value)
    }

    /// A stored value that the transaction has not removed. Candidates are read many at a time, so
    /// that draining a key value by value takes linear time.
    #[cold]
    fn get_survivor(&mut self, id: PartId, key: &[u8]) -> Result<Option<Copied>> {
        let stored = self.stored_key(id, key)?;
        for is_fresh in [false, true] {
            while let Some(value) =
                self.parts[id.0].writes.survivors(stored.bytes()).last().cloned()
            {
                if self.contains(id, key, Some(&value))? {
                    return Ok(Some(Copied::from_vec(value)));
                }
                self.parts[id.0].writes.survivors(stored.bytes()).pop();
            }
            if !self.contains(id, key, None)? {
                return Ok(None);
            } else if !is_fresh {
                self.read_survivors(id, key, stored.bytes())?;
            }
        }
        // Other writers have made the candidates useless.
        Ok(self.values(id, key)?.try_next()?.map(Copied::from_slice))
    }

    fn read_survivors(&mut self, id: PartId, key: &[u8], stored: &[u8]) -> Result<()> {
        let part = &mut self.parts[id.0];
        let delta = part.writes.delta(stored).cloned().unwrap_or_default();
        let wanted = delta.removed.len().max(8) as usize;
        let Values(scan) = Values::open(part.owned_view(&self.store, self.durability), key)?;
        let (mut left, mut bytes) = (Values(scan.under([(stored.to_vec(), delta)].into())), 0);
        let survivors = part.writes.survivors(stored);
        while survivors.len() < wanted
            && bytes < SURVIVORS_BYTES_MAX
            && let Some(value) = left.try_next()?
        {
            bytes += survivors.push_mut(value.to_vec()).len();
        }
        Ok(())
    }

    /// Whether `key` has `value`, or any value.
    pub fn contains(&mut self, id: PartId, key: &[u8], value: Option<&[u8]>) -> Result<bool> {
        let key = self.stored_key(id, key)?;
        let Counts { is_cleared, removed, added } = self.counts(id, key.bytes(), value);
        Ok(added > 0
            || !is_cleared && self.count_stored(id, key.bytes(), value, removed + 1)? > removed)
    }

    pub fn count(&mut self, id: PartId, key: &[u8]) -> Result<u64> {
        let key = self.stored_key(id, key)?;
        let Counts { is_cleared, removed, added } = self.counts(id, key.bytes(), None);
        let stored =
            if is_cleared { 0 } else { self.count_stored(id, key.bytes(), None, u64::MAX)? };
        Ok(stored.saturating_sub(removed) + added)
    }

    pub fn insert_unique(&mut self, id: PartId, key: &[u8], value: &[u8]) -> Result<()> {
        self.check_edit(id, Action::InsertUnique, key, value)?;
        if self.contains(id, key, None)? {
            return Err(Error::KeyExists { key: key.to_vec() });
        }
        self.push(id, Action::Insert, key, value)
    }

    pub fn remove_value(&mut self, id: PartId, key: &[u8], value: &[u8]) -> Result<bool> {
        let (is_there, key) = (self.contains(id, key, Some(value))?, self.stored_key(id, key)?);
        if is_there {
            self.push(id, Action::RemoveValue, key.bytes(), value)?;
        }
        Ok(is_there)
    }

    pub fn values(&mut self, id: PartId, key: &[u8]) -> Result<Values> {
        let key = self.stored_key(id, key)?;
        let (key, delta) = (key.bytes(), self.parts[id.0].writes.delta(key.bytes()).cloned());
        let cursor = match delta.as_ref().is_some_and(|delta| delta.is_cleared) {
            true => Some(Cursor::default()),
            false => self.all_values_at_once(id, key)?,
        };
        let view = self.parts[id.0].owned_view(&self.store, self.durability);
        let scan = match cursor {
            Some(cursor) => Scan::new(view, cursor),
            None => Values::in_snapshot(view, key)?.0,
        };
        Ok(Values(scan.under(delta.map(|delta| (key.to_vec(), delta)).into_iter().collect())))
    }

    /// `None` if they are too many for one chunk, and the transaction now rests on the whole index.
    fn all_values_at_once(&mut self, id: PartId, key: &[u8]) -> Result<Option<Cursor>> {
        let cursor = self.ask(id, |view| Cursor::over_key(view, key))?;
        if !cursor.is_at_last_chunk() {
            return self.rely_on_whole(id).map(|()| None);
        }
        let mut values = Multiset::default();
        cursor.chunk.values().for_each(|(value, copies)| values.add_copies(value, copies));
        // With their number, these leave room for no other.
        let each = values.iter().map(|(value, count)| (Fact { count, ..Fact::HAS_VALUE }, value));
        self.rely_on(
            id,
            key,
            each.chain([(Fact { count: values.len(), ..Fact::ABSENT }, &[][..])]),
        )?;
        Ok(Some(cursor))
    }

    pub fn scan(&mut self, id: PartId) -> Result<Scan> {
        self.prepare_to_read(id)?;
        self.rely_on_whole(id)?;
        let part = &mut self.parts[id.0];
        let view = part.owned_view(&self.store, self.durability).frozen();
        Ok(Scan::new(view, Cursor::over_all()).under(part.writes.overlay().clone()))
    }

    pub fn len(&mut self, id: PartId) -> Result<u64> {
        self.prepare_to_read(id)?;
        self.rely_on_whole(id)?;
        let part = &mut self.parts[id.0];
        let owned = part.owned_view(&self.store, self.durability);
        let view = owned.view();
        part.writes.overlay().iter().try_fold(view.len()?, |len, (key, delta)| {
            let KeyDelta { is_cleared, removed, added } = delta;
            let gone = if *is_cleared { view.count_stored(key)?.0 } else { removed.len() };
            Ok((len + added.len()).saturating_sub(gone))
        })
    }

    #[inline]
    fn stored_key<'k>(&mut self, id: PartId, key: &'k [u8]) -> Result<StoredKey<'k>> {
        self.prepare_to_read(id).map(|()| self.parts[id.0].writer.settings().stored_key(key))
    }

    /// Of `value`, or of all values.
    fn counts(&mut self, id: PartId, key: &[u8], value: Option<&[u8]>) -> Counts {
        let count = |set: &Multiset| value.map_or(set.len(), |value| set.copies_of(value));
        self.parts[id.0].writes.delta(key).map_or_else(Counts::default, |delta| {
            let (removed, added) = (count(&delta.removed), count(&delta.added));
            Counts { is_cleared: delta.is_cleared, removed, added }
        })
    }

    /// The stored copies of `value`, or all stored values, up to `enough`. Relying on no more than
    /// that spares conflicts.
    fn count_stored(
        &mut self,
        id: PartId,
        key: &[u8],
        value: Option<&[u8]>,
        enough: u64,
    ) -> Result<u64> {
        let found = self.ask(id, |view| match value {
            Some(value) => view.copies(key, value, enough),
            None => view.count_stored(key),
        })?;
        let (count, is_exact) = (found.min(enough), found < enough);
        let fact = Fact { is_of_value: value.is_some(), is_exact, count };
        self.rely_on(id, key, [(fact, value.unwrap_or_default())]).map(|()| count)
    }
}
