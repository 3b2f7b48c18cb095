//! Counting in the metapage: on every commit, or every so many entries.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use pagecache::sync::native::Mutex;
use wal::Change;
use zerocopy::IntoBytes;

use super::instruments::{Instruments, Purpose};
use crate::bucket::Buckets;
use crate::error::Result;
use crate::file::IndexFile;
use crate::format::{Bucket, LOAD, META_PAGE, Meta, Totals};
use crate::write::{Count, Split, Splits};

/// What one handle, which stands for a PostgreSQL backend, has counted and not yet published.
#[derive(Debug)]
pub(super) struct Pending {
    /// The number of entries that it publishes at once.
    batch: u64,
    totals: Mutex<Totals>,
}

impl Pending {
    pub fn new(batch: u64) -> Self {
        Self { batch, totals: Mutex::default() }
    }

    pub fn for_new_handle(&self) -> Self {
        Self::new(self.batch)
    }

    /// Counts `delta`, and returns what to publish now, if anything.
    pub fn due(&self, delta: Totals) -> Option<Totals> {
        if self.batch == 1 {
            return (delta != Totals::default()).then_some(delta);
        }
        let mut totals = self.totals.lock();
        *totals = *totals + delta;
        (totals.entries.unsigned_abs() >= self.batch).then(|| std::mem::take(&mut *totals))
    }

    /// The splits that are due once `published` has brought the index to this `load`. PostgreSQL
    /// splits at most one bucket each time it publishes.
    pub fn splits(&self, of: &Buckets, load: i64, published: Totals) -> Splits {
        let publications = published.entries.max(0) as u64 / self.batch;
        Splits(if of.excess(load) > 0 { publications.try_into().unwrap_or(u32::MAX) } else { 0 })
    }
}

#[derive(Debug)]
pub(super) struct InMetapage {
    pending: Pending,
    /// The load that is in the file's tallies, as last summed. Relaxed: a stale value only moves a
    /// split a little.
    tallied_load: Arc<AtomicI64>,
    instruments: Arc<Instruments>,
}

impl InMetapage {
    pub fn every(batch: u64, file: &IndexFile, instruments: &Arc<Instruments>) -> Self {
        let tallied_load = Arc::new(file.tally(LOAD).into());
        Self { pending: Pending::new(batch), tallied_load, instruments: instruments.clone() }
    }
}

impl Count for InMetapage {
    fn stage<'a>(&self, of: &'a Buckets, change: &mut Change<'a>, delta: Totals) -> Result<Splits> {
        let Some(delta) = self.pending.due(delta) else { return Ok(Splits(0)) };
        // The change keeps the latch through its page changes and its log insertion.
        let latch = || change.latch(&of.file, META_PAGE);
        let held = self.instruments.latching(META_PAGE, Purpose::Count, latch)?;
        let meta = Meta::of(change.page(held)).map_err(of.file.blame(META_PAGE))?;
        let totals = meta.totals() + delta;
        change.write(held, Meta::TOTALS_OFFSET, totals.encode().as_bytes());
        let load = totals.load.wrapping_add(self.tallied_load.load(Relaxed));
        Ok(self.pending.splits(of, load, delta))
    }

    /// As in PostgreSQL, a split that would have to wait for another is left to a later insert.
    fn grow(&self, buckets: &Buckets, mut splits: Splits, split: Split<'_>) -> Result<()> {
        let Some(reshaping) = buckets.try_lock_reshaping(None) else { return Ok(()) };
        self.tallied_load.store(buckets.file.tally(LOAD), Relaxed);
        let load = buckets.file.totals()?.load;
        while splits.0 > 0 && split(&reshaping, load)? {
            splits.0 -= 1;
        }
        Ok(())
    }

    fn recount(&self, buckets: &Buckets) -> Result<()> {
        if self.is_exact() { Ok(()) } else { recount(buckets) }
    }

    fn is_exact(&self) -> bool {
        self.pending.batch == 1
    }

    fn for_new_handle(&self) -> Box<dyn Count> {
        let (tallied_load, instruments) = (self.tallied_load.clone(), self.instruments.clone());
        Box::new(Self { pending: self.pending.for_new_handle(), tallied_load, instruments })
    }
}

/// As in PostgreSQL, an inexact count is replaced only if it stood still meanwhile.
pub(super) fn recount(buckets: &Buckets) -> Result<()> {
    let (file, before) = (&buckets.file, buckets.file.totals()?);
    let Totals { entries, load } = before;
    let mut drift = Totals { entries: entries.wrapping_neg(), load: load.wrapping_neg() };
    for bucket in (0..).take_while(|&it| it < buckets.directory.buckets()).map(Bucket) {
        buckets.read(bucket.first_hash())?.for_each_entry(|_, found| {
            drift = drift + Totals::of(&found);
            Ok(())
        })?;
    }
    if file.totals()? == before { log_totals(file, drift) } else { Ok(()) }
}

/// Adds `delta` in a record of its own.
pub(super) fn log_totals(file: &IndexFile, delta: Totals) -> Result<()> {
    file.retry_for_space(|| {
        let mut change = file.change();
        file.add_totals(&mut change, delta);
        Ok(change.commit_step().map(drop)?)
    })
}
