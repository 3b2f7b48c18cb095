//! What the workloads ask of a store that has transactions.

use anyhow::Result;

use super::Transfer;
use crate::suites::hashidx::{Db, Row, Session};

/// An open store with serializable transactions and snapshots.
pub trait Transactional: Db {
    /// Gives one thread a function that commits a transfer as one transaction. That retries until
    /// it succeeds, and returns the number of retries.
    fn connect(&self) -> Result<impl FnMut(&Transfer) -> Result<usize>>;

    /// The store as it is now.
    fn snapshot(&self) -> Result<impl Snapshot>;

    /// Inserts `rows`, however many, in one transaction.
    fn insert_atomically(&self, rows: &[Row<&[u8]>]) -> Result<()> {
        self.session()?.insert(rows)
    }
}

/// A view of a store that later commits do not change.
pub trait Snapshot {
    /// Lends the value of `key` to `read`.
    fn get<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>>;

    /// Calls `found` with each key and its value, in any order.
    fn scan(&self, found: impl FnMut(&[u8], &[u8])) -> Result<()>;
}
