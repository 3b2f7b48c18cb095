//! Counting entries and deciding when to split.

use std::fmt::Debug;
use std::sync::Arc;

use pagecache::Counter;
use wal::Change;

use crate::bucket::{Buckets, Reshaping};
use crate::error::Result;
use crate::format::Totals;

/// How far the splits may fall behind the fill factor, in bytes of entries, apart from the commits
/// still in progress. It holds for any number of writers, however short-lived, whose handles are
/// clones of one. Each further opening of the same index may add 64 KiB.
///
/// It holds after a crash too, since opening the index in a writable store catches up. If the disk
/// is full, that is left to the next insert. A standby lags as its primary did until it is
/// promoted and the index is opened again or inserted into.
pub const LAG_BYTES_MAX: u64 = 256 << 10;

/// A thread compares load and capacity each time its shard has taken this much more load.
const CHECK_BYTES: i64 = 1 << 10;

static_assertions::const_assert!(CHECK_BYTES.count_ones() == 1);

/// Past this backlog a writer waits for the thread that is splitting, instead of leaving it to it.
const BACKLOG_BYTES_MAX: i64 = LAG_BYTES_MAX as i64 - Counter::SHARDS as i64 * CHECK_BYTES;

/// How many splits a commit may have made due.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Splits(pub u32);

/// Splits one bucket if the buckets cannot take the given load, and returns whether it did.
pub(crate) type Split<'s> = &'s dyn Fn(&Reshaping<'_>, i64) -> Result<bool>;

/// One handle's way to count.
pub(crate) trait Count: Debug + Send + Sync {
    /// Stages `delta` in a change that holds all its buckets.
    fn stage<'a>(&self, of: &'a Buckets, change: &mut Change<'a>, delta: Totals) -> Result<Splits>;

    /// Splits after a commit for which [`Count::stage`] returned more than none.
    fn grow(&self, buckets: &Buckets, splits: Splits, split: Split<'_>) -> Result<()>;

    /// Ends a vacuum by correcting the totals, if they can drift.
    fn recount(&self, _: &Buckets) -> Result<()> {
        Ok(())
    }

    /// Whether the totals always equal what the pages hold.
    fn is_exact(&self) -> bool {
        true
    }

    fn for_new_handle(&self) -> Box<dyn Count>;
}

/// The count that ships. The totals are the file's tallies, which are sharded, logged with each
/// commit, and owned by the store, so that no handle can take a count with it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tallied {
    added_load: Arc<Counter>,
}

impl Tallied {
    /// The splits that are due at an open. Only a backlog that no writer would have left counts, so
    /// an ordinary open writes nothing.
    pub fn backlog(buckets: &Buckets) -> Splits {
        Splits(if buckets.excess(buckets.load()) > BACKLOG_BYTES_MAX { u32::MAX } else { 0 })
    }

    fn add_load(&self, load: i64) -> Splits {
        if load <= 0 {
            return Splits(0);
        }
        // A shard's first commit checks too, or processes that each add little would never split.
        let before = self.added_load.add(load) as u64;
        let is_due = before == 0 || before ^ (before + load as u64) >= CHECK_BYTES as u64;
        Splits(if is_due { u32::MAX } else { 0 })
    }
}

impl Count for Tallied {
    fn stage<'a>(&self, of: &'a Buckets, change: &mut Change<'a>, delta: Totals) -> Result<Splits> {
        of.file.add_totals(change, delta);
        Ok(self.add_load(delta.load))
    }

    fn grow(&self, buckets: &Buckets, _: Splits, split: Split<'_>) -> Result<()> {
        let reshaping = match buckets.excess(buckets.load()) {
            ..=0 => None,
            1..=BACKLOG_BYTES_MAX => buckets.try_lock_reshaping(None),
            _ => Some(buckets.lock_reshaping()?),
        };
        let Some(reshaping) = reshaping else { return Ok(()) };
        let load = buckets.load();
        while split(&reshaping, load)? {}
        Ok(())
    }

    fn for_new_handle(&self) -> Box<dyn Count> {
        Box::new(self.clone())
    }
}
