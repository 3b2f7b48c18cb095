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

#[derive(Debug)]
pub(super) struct InMetapage {
    /// The number of entries for which a handle latches the metapage once.
    batch: u64,
    /// A handle stands for a PostgreSQL backend.
    pending: Mutex<Totals>,
    /// The load that is in the file's tallies, as last summed. Relaxed: a stale value only moves a
    /// split a little.
    tallied_load: Arc<AtomicI64>,
    instruments: Arc<Instruments>,
}

impl InMetapage {
    pub fn every(batch: u64, file: &IndexFile, instruments: &Arc<Instruments>) -> Self {
        let tallied_load = Arc::new(file.tally(LOAD).into());
        Self { batch, pending: Mutex::default(), tallied_load, instruments: instruments.clone() }
    }

    /// What to publish now, if anything.
    fn due(&self, delta: Totals) -> Option<Totals> {
        if self.is_exact() {
            return (delta != Totals::default()).then_some(delta);
        }
        let mut pending = self.pending.lock();
        *pending = *pending + delta;
        (pending.entries.unsigned_abs() >= self.batch).then(|| std::mem::take(&mut *pending))
    }

    /// The metapage's new totals, and the splits that they make due.
    fn publish(&self, of: &Buckets, meta: &Meta, delta: Totals) -> (Totals, Splits) {
        let totals = meta.totals() + delta;
        let is_due = of.excess(totals.load.wrapping_add(self.tallied_load.load(Relaxed))) > 0;
        // PostgreSQL splits at most one bucket each time it publishes.
        let publications = delta.entries.max(0) as u64 / self.batch;
        (totals, Splits(if is_due { publications.try_into().unwrap_or(u32::MAX) } else { 0 }))
    }
}

impl Count for InMetapage {
    fn stage<'a>(&self, of: &'a Buckets, change: &mut Change<'a>, delta: Totals) -> Result<Splits> {
        let Some(delta) = self.due(delta) else { return Ok(Splits(0)) };
        // The change keeps the latch through its page changes and its log insertion.
        let latch = || change.latch(&of.file, META_PAGE);
        let held = self.instruments.latching(META_PAGE, Purpose::Count, latch)?;
        let meta = Meta::of(change.page(held)).map_err(of.file.blame(META_PAGE))?;
        let (totals, splits) = self.publish(of, meta, delta);
        change.write(held, Meta::TOTALS_OFFSET, totals.encode().as_bytes());
        Ok(splits)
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

    /// As in PostgreSQL, an inexact count is replaced only if it stood still meanwhile.
    fn recount(&self, buckets: &Buckets) -> Result<()> {
        if self.is_exact() {
            return Ok(());
        }
        let (file, before) = (&buckets.file, buckets.file.totals()?);
        let Totals { entries, load } = before;
        let mut drift = Totals { entries: entries.wrapping_neg(), load: load.wrapping_neg() };
        for bucket in (0..).take_while(|&it| it < buckets.directory.buckets()).map(Bucket) {
            buckets.read(bucket.first_hash())?.for_each_entry(|_, found| {
                drift = drift + Totals::of(&found);
                Ok(())
            })?;
        }
        if file.totals()? != before {
            return Ok(());
        }
        file.retry_for_space(|| {
            let mut change = file.change();
            file.add_totals(&mut change, drift);
            Ok(change.commit_step().map(drop)?)
        })
    }

    fn is_exact(&self) -> bool {
        self.batch == 1
    }

    fn for_new_handle(&self) -> Box<dyn Count> {
        let (tallied_load, instruments) = (self.tallied_load.clone(), self.instruments.clone());
        Box::new(Self { batch: self.batch, pending: Mutex::default(), tallied_load, instruments })
    }
}
