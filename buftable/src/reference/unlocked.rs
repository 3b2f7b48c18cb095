//! Any table without its hashing and locking, which is how the proposed patch was measured.

use std::fmt;

use pagecache::FrameId;

use super::baseline::Baseline;
use super::partitioned::Partitioned;
use super::patched::Patched;
use crate::table::Table;
use crate::tuned::Tuned;
use crate::{InsertError, Key, KeyHasher};

/// The table of any arm, borrowed.
pub(crate) enum TableRef<'a, K> {
    Tuned(&'a Tuned<K>),
    Baseline(&'a Partitioned<Baseline<K>>),
    Patched(&'a Partitioned<Patched<K>>),
}

macro_rules! dispatch {
    ($table:expr, $($call:tt)*) => {
        match $table {
            TableRef::Tuned(table) => table.$($call)*,
            TableRef::Baseline(table) => table.$($call)*,
            TableRef::Patched(table) => table.$($call)*,
        }
    };
}

/// Exclusive access to a table, from [`BufTable::unlocked`](crate::BufTable::unlocked). The tuned
/// table still locks, since its lock is part of each bucket.
pub struct Unlocked<'a, K, H> {
    table: TableRef<'a, K>,
    hasher: &'a H,
}

/// A key with its hash. It must be used only on tables with the same hash function and seed.
#[derive(Clone, Copy, Debug)]
pub struct Hashed<K> {
    key: K,
    hash: u64,
}

impl<'a, K: Key, H: KeyHasher<K>> Unlocked<'a, K, H> {
    pub(crate) fn new(table: TableRef<'a, K>, hasher: &'a H) -> Self {
        Self { table, hasher }
    }

    /// Hashes `key` ahead of its use.
    pub fn hashed(&self, key: K) -> Hashed<K> {
        Hashed { key, hash: self.hasher.hash(&key) }
    }

    /// As [`BufTable::lookup`](crate::BufTable::lookup).
    #[inline(always)]
    pub fn lookup(&self, hashed: &Hashed<K>) -> Option<FrameId> {
        dispatch!(self.table, lookup_held(&hashed.key, hashed.hash))
    }

    /// As [`BufTable::insert`](crate::BufTable::insert).
    ///
    /// # Errors
    ///
    /// If the key is absent and `frame` is out of range or still holds another key.
    #[inline(always)]
    pub fn insert(
        &mut self,
        hashed: &Hashed<K>,
        frame: FrameId,
    ) -> Result<Option<FrameId>, InsertError> {
        dispatch!(self.table, insert_held(&hashed.key, hashed.hash, frame))
    }

    /// As [`BufTable::remove`](crate::BufTable::remove).
    #[inline(always)]
    pub fn remove(&mut self, hashed: &Hashed<K>, frame: FrameId) -> bool {
        dispatch!(self.table, remove_held(&hashed.key, hashed.hash, frame))
    }
}

impl<K, H> fmt::Debug for Unlocked<'_, K, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unlocked").finish_non_exhaustive()
    }
}
