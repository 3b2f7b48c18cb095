//! One index, as a transaction sees it.

use std::cell::RefCell;
use std::fmt;

use crate::error::Result;
use crate::read::{Scan, Values};
use crate::txn::{PartId, Txn};

/// An index in a transaction, from [`Transaction::on`](crate::Transaction::on). Its calls are those
/// of a [`HashIndex`](crate::HashIndex).
///
/// A commit conflicts only if an answer that the transaction got is no longer true. Each read says
/// what that takes. A write that returns nothing reads nothing.
#[derive(Clone, Copy)]
pub struct TransactionIndex<'t, 'a> {
    pub(super) txn: &'t RefCell<Txn<'a>>,
    pub(super) part: PartId,
}

impl TransactionIndex<'_, '_> {
    /// One of the values of `key`. The key must keep that value, or stay without any.
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.txn.borrow_mut().get(self.part, key)?.map(|value| value.into_vec()))
    }

    /// Like [`TransactionIndex::get`], but lends the value to `read`, which may use the transaction.
    #[inline]
    pub fn get_with<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let value = self.txn.borrow_mut().get(self.part, key)?;
        Ok(value.as_deref().map(read))
    }

    /// Whether `key` has a value. Only that must stay so.
    pub fn contains(&self, key: &[u8]) -> Result<bool> {
        self.txn.borrow_mut().contains(self.part, key, None)
    }

    /// Whether `value` is one of the values of `key`. Only that must stay so.
    pub fn contains_value(&self, key: &[u8], value: &[u8]) -> Result<bool> {
        self.txn.borrow_mut().contains(self.part, key, Some(value))
    }

    /// The number of values of `key`, which must stay the same.
    pub fn count(&self, key: &[u8]) -> Result<u64> {
        self.txn.borrow_mut().count(self.part, key)
    }

    /// All values of `key`, which must stay the same. Past a page or a megabyte of them, it counts
    /// as a scan. Later writes do not show in the stream.
    pub fn values(&self, key: &[u8]) -> Result<Values> {
        self.txn.borrow_mut().values(self.part, key)
    }

    /// All entries. Any other commit to the index is then a conflict, if the transaction writes.
    /// Later writes do not show in the stream.
    ///
    /// Reading 8 MiB of keys and values in other ways counts as a scan too.
    pub fn scan(&self) -> Result<Scan> {
        self.txn.borrow_mut().scan(self.part)
    }

    /// The number of entries. It counts as a scan.
    pub fn len(&self) -> Result<u64> {
        self.txn.borrow_mut().len(self.part)
    }

    /// Whether [`TransactionIndex::len`] is zero.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    /// Adds `value` to the values of `key`.
    pub fn insert(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.txn.borrow_mut().insert(self.part, key, value)
    }

    /// Gives `key` its first value, or fails with [`Error::KeyExists`](crate::Error::KeyExists).
    pub fn insert_unique(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.txn.borrow_mut().insert_unique(self.part, key, value)
    }

    /// Makes `value` the only value of `key`.
    pub fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.txn.borrow_mut().put(self.part, key, value)
    }

    /// Removes all values of `key`.
    pub fn remove(&self, key: &[u8]) -> Result<()> {
        self.txn.borrow_mut().remove(self.part, key)
    }

    /// Removes one occurrence of `value` from `key`, and says whether there was one.
    pub fn remove_value(&self, key: &[u8], value: &[u8]) -> Result<bool> {
        self.txn.borrow_mut().remove_value(self.part, key, value)
    }
}

impl fmt::Debug for TransactionIndex<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionIndex").finish_non_exhaustive()
    }
}
