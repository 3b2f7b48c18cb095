//! Batches of plain rows, going in and coming out.

use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;

use super::Key;
use super::columns::Columns;
use crate::Side;

/// A batch of rows for either side, each a key and a value.
pub struct Rows<K: ?Sized> {
    pub(crate) columns: Columns,
    key: PhantomData<fn(&K)>,
}

impl<K: Key + ?Sized> Rows<K> {
    /// An empty batch.
    pub fn new() -> Self {
        Self::with_capacity(0)
    }

    /// An empty batch with room for `rows`.
    pub fn with_capacity(rows: usize) -> Self {
        Self { columns: Columns::with_capacity(rows), key: PhantomData }
    }

    /// Adds a row.
    #[inline]
    pub fn push(&mut self, key: &K, value: u64) {
        self.columns.push(Some(key), value);
    }

    /// Adds a row whose key is NULL.
    pub fn push_null(&mut self, value: u64) {
        self.columns.push::<K>(None, value);
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.columns.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<K: Key + ?Sized, B: Borrow<K>> FromIterator<(B, u64)> for Rows<K> {
    fn from_iter<I: IntoIterator<Item = (B, u64)>>(rows: I) -> Self {
        let rows = rows.into_iter();
        let mut all = Self::with_capacity(rows.size_hint().0);
        rows.for_each(|(key, value)| all.push(key.borrow(), value));
        all
    }
}

impl<K: Key + ?Sized> Default for Rows<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: ?Sized> Clone for Rows<K> {
    fn clone(&self) -> Self {
        Self { columns: self.columns.clone(), key: PhantomData }
    }
}

impl<K: ?Sized> fmt::Debug for Rows<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("len", &self.columns.len()).finish_non_exhaustive()
    }
}

/// A batch of output: the values of the rows that were joined.
#[derive(Clone, Debug)]
pub struct Matches {
    pub(super) len: usize,
    pub(super) left: Option<Vec<u64>>,
    pub(super) right: Option<Vec<u64>>,
    /// The side that some rows lack, and which rows have it.
    pub(super) missing: Option<(Side, Vec<bool>)>,
    pub(super) marks: Option<Vec<bool>>,
}

/// One row of output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Match {
    /// The left row's value, if there is a left row.
    pub left: Option<u64>,
    /// The right row's value, if there is a right row.
    pub right: Option<u64>,
    /// In a mark join, whether the row has a match.
    pub mark: Option<bool>,
}

#[expect(clippy::len_without_is_empty, reason = "output is never empty")]
impl Matches {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The values of one side, if every row has that side, as in an inner join.
    #[inline]
    pub fn values(&self, side: Side) -> Option<&[u64]> {
        self.column(side).filter(|_| self.missing.as_ref().is_none_or(|(of, _)| *of != side))
    }

    /// The rows.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Match> + '_ {
        (0..self.len).map(|row| Match {
            left: self.value(Side::Left, row),
            right: self.value(Side::Right, row),
            mark: self.marks.as_ref().map(|marks| marks[row]),
        })
    }

    #[inline]
    fn column(&self, side: Side) -> Option<&[u64]> {
        if side == Side::Left { self.left.as_deref() } else { self.right.as_deref() }
    }

    #[inline]
    fn value(&self, side: Side, row: usize) -> Option<u64> {
        let is_there =
            self.missing.as_ref().is_none_or(|(of, present)| *of != side || present[row]);
        self.column(side).filter(|_| is_there).map(|values| values[row])
    }
}
