//! Counting in the metapage: on every commit, or every so many entries.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use parking_lot::Mutex;
use wal::{Change, QuickChange};
use zerocopy::IntoBytes;
use zerocopy::little_endian::I64;

use crate::core::Core;
use crate::count::{Count, Splits, Totals};
use crate::error::Result;
use crate::format::maps::META_PAGE;
use crate::format::meta::Meta;
use crate::instrument::Purpose;
use crate::upkeep::step::Step;

#[derive(Debug)]
pub(super) struct InMetapage {
    /// The number of entries for which a handle latches the metapage once.
    batch: u64,
    /// A handle stands for a PostgreSQL backend.
    pending: Mutex<Totals>,
    /// The load that upkeep has put in the file's tallies, as last summed. Relaxed: a stale value
    /// only moves a split a little.
    tallied_load: Arc<AtomicI64>,
}

impl InMetapage {
    pub fn every(batch: u64, core: &Core) -> Self {
        Self {
            batch,
            pending: Mutex::default(),
            tallied_load: Arc::new(core.tallies().load.into()),
        }
    }

    /// What to publish now, if anything.
    fn due(&self, delta: Totals) -> Option<Totals> {
        if self.is_exact() {
            return (delta != Totals::default()).then_some(delta);
        }
        let mut pending = self.pending.lock();
        *pending += delta;
        (pending.entries.unsigned_abs() >= self.batch).then(|| std::mem::take(&mut *pending))
    }

    /// The metapage's new totals, and the splits that they make due.
    fn publish(&self, core: &Core, meta: &Meta, delta: Totals) -> ([I64; 2], Splits) {
        let mut totals = Totals::from(meta);
        totals += delta;
        let is_due = core.excess(totals.load.wrapping_add(self.tallied_load.load(Relaxed))) > 0;
        // PostgreSQL splits at most one bucket each time it publishes.
        let publications = delta.entries.max(0) as u64 / self.batch;
        let splits = if is_due { publications.try_into().unwrap_or(u32::MAX) } else { 0 };
        ([totals.entries, totals.load].map(I64::new), Splits(splits))
    }
}

impl Count for InMetapage {
    fn stage<'a>(&self, core: &'a Core, change: &mut Change<'a>, delta: Totals) -> Result<Splits> {
        let Some(delta) = self.due(delta) else { return Ok(Splits(0)) };
        // The change keeps the latch through its page changes and its log insertion.
        let (held, meta) = Step::new(core, change).latch_meta(Purpose::Count)?;
        let (totals, splits) = self.publish(core, &meta, delta);
        change.write(held, Meta::TOTALS_OFFSET, totals.as_bytes());
        Ok(splits)
    }

    fn stage_quickly(
        &self,
        core: &Core,
        change: &mut QuickChange<'_>,
        delta: Totals,
    ) -> Result<Splits> {
        let Some(delta) = self.due(delta) else { return Ok(Splits(0)) };
        let page =
            core.instruments.latching(META_PAGE, Purpose::Count, || change.latch(META_PAGE))?;
        let meta = Meta::of(&page).map_err(core.corrupt(META_PAGE))?;
        let (totals, splits) = self.publish(core, meta, delta);
        change.write(page, Meta::TOTALS_OFFSET, totals.as_bytes());
        Ok(splits)
    }

    /// As in PostgreSQL, a split that would have to wait for another is left to a later insert.
    fn grow(&self, core: &Core, splits: Splits) -> Result<()> {
        let Some(_reshaping) = core.reshaping.try_lock() else { return Ok(()) };
        self.tallied_load.store(core.tallies().load, Relaxed);
        core.split_for(core.totals()?.load, splits)
    }

    fn for_new_handle(&self) -> Box<dyn Count> {
        let tallied_load = Arc::clone(&self.tallied_load);
        Box::new(Self { batch: self.batch, pending: Mutex::default(), tallied_load })
    }

    fn is_exact(&self) -> bool {
        self.batch == 1
    }
}
