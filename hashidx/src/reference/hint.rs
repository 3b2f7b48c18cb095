//! Counting in a hint that is not logged, which the proposal tried and dropped.

use std::sync::Arc;

use pagecache::sync::native::Mutex;
use wal::Change;

use super::count::{Pending, log_totals, recount};
use crate::bucket::Buckets;
use crate::error::Result;
use crate::file::IndexFile;
use crate::format::Totals;
use crate::write::{Count, Split, Splits};

#[derive(Debug)]
pub(super) struct Hinted {
    pending: Pending,
    /// The store logs every change of a page, so the hint has a latch of its own beside the
    /// metapage. As in the proposal, nobody holds it while logging.
    hint: Arc<Mutex<Hint>>,
}

#[derive(Debug)]
struct Hint {
    unlogged: Totals,
    /// Of the logged and the unlogged entries together.
    load: i64,
}

impl Hinted {
    pub fn every(batch: u64, file: &IndexFile) -> Result<Self> {
        let hint = Hint { unlogged: Totals::default(), load: file.totals()?.load };
        Ok(Self { pending: Pending::new(batch), hint: Arc::new(Mutex::new(hint)) })
    }
}

impl Count for Hinted {
    fn stage<'a>(&self, of: &'a Buckets, _: &mut Change<'a>, delta: Totals) -> Result<Splits> {
        let Some(delta) = self.pending.due(delta) else { return Ok(Splits(0)) };
        let mut hint = self.hint.lock();
        *hint = Hint { unlogged: hint.unlogged + delta, load: hint.load.wrapping_add(delta.load) };
        Ok(self.pending.splits(of, hint.load, delta))
    }

    /// The splits carry the hint into the log.
    fn grow(&self, buckets: &Buckets, mut splits: Splits, split: Split<'_>) -> Result<()> {
        let Some(reshaping) = buckets.try_lock_reshaping(None) else { return Ok(()) };
        let unlogged = std::mem::take(&mut self.hint.lock().unlogged);
        log_totals(&buckets.file, unlogged)?;
        let load = self.hint.lock().load;
        while splits.0 > 0 && split(&reshaping, load)? {
            splits.0 -= 1;
        }
        Ok(())
    }

    fn recount(&self, buckets: &Buckets) -> Result<()> {
        recount(buckets)?;
        let load = buckets.file.totals()?.load;
        *self.hint.lock() = Hint { unlogged: Totals::default(), load };
        Ok(())
    }

    fn is_exact(&self) -> bool {
        false
    }

    fn for_new_handle(&self) -> Box<dyn Count> {
        Box::new(Self { pending: self.pending.for_new_handle(), hint: self.hint.clone() })
    }
}
