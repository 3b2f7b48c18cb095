//! The methods that the handles have for plain rows alone.

use std::borrow::Borrow;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Builder, Join, KeyFilter, Prober, Table};
use crate::format::Kernel;
use crate::format::plain::{Columns, Integer, Key, Plain, ROW_BYTES, Rows};
use crate::role::Role;
use crate::{Error, JoinOptions, Result};

/// Rows that arrive one at a time are gathered into pieces of a size that the allocator recycles,
/// and in a large table into pieces whose columns each fill a huge page.
const SMALL_PIECE_ROWS: usize = 1 << 12;
const LARGE_PIECE_ROWS: usize = 1 << 18;

impl Join<Plain<u64>> {
    /// Plans a join of plain rows with keys of type `K`.
    ///
    /// # Errors
    ///
    /// [`Error::BudgetTooSmall`], or [`Error::Invalid`] for options that contradict each other.
    pub fn plain<K: Key + ?Sized>(options: JoinOptions) -> Result<Join<Plain<K>>> {
        Join::plan(options, |options, mixer| Ok(Plain::new(options, mixer, None)))
    }

    /// Like [`Join::plain`], but rows with equal keys match only if `filter` accepts their values,
    /// left and right.
    ///
    /// # Errors
    ///
    /// Those of [`Join::plain`].
    pub fn plain_filtered<K: Key + ?Sized>(
        options: JoinOptions,
        filter: impl Fn(u64, u64) -> bool + Send + Sync + 'static,
    ) -> Result<Join<Plain<K>>> {
        Join::plan(options, |options, mixer| Ok(Plain::new(options, mixer, Some(Arc::new(filter)))))
    }
}

fn zip<'a, B>(keys: &'a [B], values: &'a [u64]) -> Result<impl Iterator<Item = (&'a B, u64)>> {
    if keys.len() != values.len() {
        return Err(Error::Invalid("there must be as many values as keys"));
    }
    Ok(keys.iter().zip(values.iter().copied()))
}

impl<K: Key + ?Sized> Builder<Plain<K>> {
    /// Adds one row.
    ///
    /// # Errors
    ///
    /// Those of [`Builder::push`]. Rows are checked some at a time, so an error may come late.
    #[inline]
    pub fn insert(&mut self, key: &K, value: u64) -> Result<()> {
        if self.pending.is_full() || !K::IS_WORD && !self.has_room_for(key) {
            #[cfg(feature = "reference")]
            if let Some(chain) = self.chain.as_mut().filter(|chain| chain.is_begun()) {
                chain.insert(key.word(), value);
                return Ok(());
            }
            return self.insert_slowly(Some(key), value);
        }
        self.pending.push(Some(key), value);
        Ok(())
    }

    /// Adds one row whose key is NULL.
    ///
    /// # Errors
    ///
    /// Those of [`Builder::insert`].
    pub fn insert_null(&mut self, value: u64) -> Result<()> {
        if self.pending.is_full() {
            return self.insert_slowly(None, value);
        }
        self.pending.push::<K>(None, value);
        Ok(())
    }

    /// Adds a row for each key, with the value at the same position.
    ///
    /// # Errors
    ///
    /// Those of [`Builder::insert`], and [`Error::Invalid`] if the lengths differ.
    pub fn insert_slice(&mut self, keys: &[impl Borrow<K>], values: &[u64]) -> Result<()> {
        zip(keys, values)?.try_for_each(|(key, value)| self.insert(key.borrow(), value))
    }

    #[inline]
    fn has_room_for(&self, key: &K) -> bool {
        self.pending.key_bytes() + key.bytes().len() <= self.context.limits.piece_bytes / 2
    }

    /// Seals the pending rows and starts anew with this one.
    #[cold]
    fn insert_slowly(&mut self, key: Option<&K>, value: u64) -> Result<()> {
        self.flush()?;
        self.begin()?;
        #[cfg(feature = "reference")]
        let is_linked_now = self.chain.is_some();
        #[cfg(not(feature = "reference"))]
        let is_linked_now = false;
        if is_linked_now || key.is_some_and(|key| !self.has_room_for(key)) {
            let mut alone = Rows::new();
            alone.columns.push(key, value);
            return self.push(alone);
        }
        let limits = &self.context.limits;
        let rows = match limits.budget_bytes {
            Some(_) => limits.piece_rows[Role::Build].min(limits.piece_bytes / 2 / ROW_BYTES),
            None if self.stats().build_rows < LARGE_PIECE_ROWS as u64 / 2 => SMALL_PIECE_ROWS,
            None => LARGE_PIECE_ROWS,
        };
        self.pending = Columns::with_capacity(rows);
        self.pending.push(key, value);
        Ok(())
    }
}

impl<K: Key + ?Sized> Prober<Plain<K>> {
    /// Queues a row for each key, with the value at the same position.
    ///
    /// # Errors
    ///
    /// Those of [`Prober::push`], and [`Error::Invalid`] if the lengths differ.
    pub fn push_slice(&mut self, keys: &[impl Borrow<K>], values: &[u64]) -> Result<()> {
        self.push(zip(keys, values)?.map(|(key, value)| (key.borrow(), value)).collect())
    }
}

impl<K: Key + ?Sized> Table<Plain<K>> {
    /// The values of the build rows with this key. The kind of join and its filter play no part.
    ///
    /// A [`Prober`] is several times faster on a large table, since it overlaps cache misses.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if the table was spilled.
    #[inline]
    pub fn get<'a>(&'a self, key: &'a K) -> Result<impl Iterator<Item = u64> + 'a> {
        let Some(resident) = self.0.resident() else {
            return Err(Error::Invalid("a spilled table can be probed only through a prober"));
        };
        let format = &self.0.context.format;
        let mut cell = resident.index.cell(format.word(key));
        let values = std::iter::from_fn(move || (cell != 0).then(|| resident.index.pop(&mut cell)));
        let built = &resident.built;
        let is_equal =
            |&value: &u64| format.is_exact() || Plain::has_key(built, value, Some(key.bytes()));
        Ok(values.filter(is_equal).map(|value| Plain::own_value(built, value)))
    }
}

impl<K: Key + ?Sized> KeyFilter<Plain<K>> {
    /// False if the table surely does not have this key.
    #[inline]
    pub fn may_contain(&self, key: &K) -> bool {
        self.bloom.may_contain(self.context.format.word(key))
    }
}

impl<K: Integer> KeyFilter<Plain<K>> {
    /// The least and the greatest key, or `None` if the table has none but NULL.
    pub fn range(&self) -> Option<RangeInclusive<K>> {
        self.keys[0].0.map(|(min, max)| K::from_word(min as u64)..=K::from_word(max as u64))
    }
}
