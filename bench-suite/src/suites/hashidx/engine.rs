//! What the workloads ask of a key-value store.

use std::path::Path;

use anyhow::{Result, bail};

use super::{Preload, Row, Setup, Workload};
use crate::harness::Sample;

/// A kind of store, in one of its modes.
pub trait Engine: 'static {
    /// The open store.
    type Db: Db;

    /// Engines of the same format share the files that one of them has preloaded.
    fn format(&self) -> &'static str;

    /// Whether it can do `workload` as that is meant: obey its cache size, say, or keep several
    /// values under a key.
    fn supports(&self, workload: &Workload) -> bool;

    /// Whether it can be set up so. Few stores have direct I/O, or several values for a key.
    fn can_open(&self, setup: &Setup) -> bool {
        !setup.direct_io && !setup.keeps_duplicates
    }

    /// Opens the store in `dir`, which is empty or holds a copy of one that was closed.
    fn open(&self, dir: &Path, setup: &Setup) -> Result<Self::Db>;
}

/// An open store.
pub trait Db: Sync + Sized {
    /// One thread's connection.
    type Session<'a>: Session
    where
        Self: 'a;

    /// Connects. Each thread does so once, off the clock.
    fn session(&self) -> Result<Self::Session<'_>>;

    /// Fills an empty store in the fastest way.
    fn load(&self, preload: &Preload) -> Result<()> {
        let mut session = self.session()?;
        preload.in_batches(|rows| session.insert(rows))
    }

    /// Brings the data into the cache, just before the clock starts.
    fn warm(&mut self) -> Result<()>;

    /// The number of rows, repeats included, if the store knows it.
    fn count(&self) -> Result<Option<usize>> {
        Ok(None)
    }

    /// Writes everything out, and returns the allocated bytes of the store in `dir` without its
    /// log.
    fn disk_bytes(&self, dir: &Path) -> Result<u64> {
        super::allocated_bytes(dir, &|_| false)
    }

    /// Adds the store's own figures about the `rows` that were written since [`Db::warm`].
    fn describe_writes(&self, sample: Sample, _rows: usize) -> Result<Sample> {
        Ok(sample)
    }

    /// Writes all commits to the store's final files, and syncs those.
    fn settle(&self) -> Result<()>;

    /// Closes the store, so that its directory can be copied.
    fn close(self) -> Result<()>;
}

/// One thread's use of a store. Each call that writes is one commit.
pub trait Session {
    /// Adds `rows`.
    fn insert(&mut self, rows: &[Row<impl AsRef<[u8]>>]) -> Result<()>;

    /// Replaces the value of a key that is present.
    fn put(&mut self, row: &Row<impl AsRef<[u8]>>) -> Result<()> {
        self.insert(std::slice::from_ref(row))
    }

    /// Removes `key`.
    fn remove(&mut self, key: &[u8]) -> Result<()>;

    /// Removes one of the values of `key`.
    fn remove_value(&mut self, _key: &[u8], _value: &[u8]) -> Result<()> {
        bail!("this store keeps one value a key")
    }

    /// Lends a value of `key` to `read`.
    fn get<T>(&mut self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>>;

    /// Calls `found` with the place and the stored value of each of `rows` that is present.
    fn get_many<V>(&mut self, rows: &[Row<V>], mut found: impl FnMut(usize, &[u8])) -> Result<()> {
        let mut places = rows.iter().enumerate();
        places.try_for_each(|(at, row)| self.get(&row.key, |value| found(at, value)).map(drop))
    }

    /// Calls `found` with every value of `key`.
    fn values(&mut self, _key: &[u8], _found: impl FnMut(&[u8])) -> Result<()> {
        bail!("this store keeps one value a key")
    }

    /// Waits until the operating system has this session's commits. It is on the clock.
    fn drain(&mut self) -> Result<()> {
        Ok(())
    }
}
