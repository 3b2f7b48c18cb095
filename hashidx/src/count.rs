//! Counting entries and deciding when to split: the first seam between the arms.

use std::fmt::Debug;
use std::ops::{AddAssign, SubAssign};
use std::sync::Arc;

use pagecache::Counter;
use wal::{Change, QuickChange, Tally};

use crate::core::Core;
use crate::error::Result;
use crate::format::heap::HEAP_BYTES;
use crate::format::meta::Meta;

const ENTRIES: Tally = Tally::new(0);
const LOAD: Tally = Tally::new(1);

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

/// The entries of an index, or a change to them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    pub entries: i64,
    /// The space that they take in chain pages. Values in lists are no load.
    pub load: i64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.entries = self.entries.wrapping_add(other.entries);
        self.load = self.load.wrapping_add(other.load);
    }
}

impl SubAssign for Totals {
    fn sub_assign(&mut self, other: Self) {
        self.entries = self.entries.wrapping_sub(other.entries);
        self.load = self.load.wrapping_sub(other.load);
    }
}

impl From<&Meta> for Totals {
    fn from(meta: &Meta) -> Self {
        Self { entries: meta.entries.get(), load: meta.load.get() }
    }
}

/// How many splits a commit may have made due.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Splits(pub u32);

/// One handle's way to count.
pub(crate) trait Count: Debug + Send + Sync {
    /// Stages `delta` in a change that holds all its buckets.
    fn stage<'a>(&self, core: &'a Core, change: &mut Change<'a>, delta: Totals) -> Result<Splits>;

    /// The same for a quick change.
    fn stage_quickly(
        &self,
        core: &Core,
        change: &mut QuickChange<'_>,
        delta: Totals,
    ) -> Result<Splits>;

    /// Splits after a commit for which [`Count::stage`] returned more than none.
    fn grow(&self, core: &Core, splits: Splits) -> Result<()>;

    fn for_new_handle(&self) -> Box<dyn Count>;

    /// Whether the totals always equal what the pages hold.
    fn is_exact(&self) -> bool {
        true
    }
}

/// The tuned arm. The totals are the file's tallies, which are sharded, logged with each commit,
/// and owned by the store, so that no handle can take a count with it.
#[derive(Clone, Debug)]
pub(crate) struct Tallied {
    /// What a reference arm once counted in the metapage.
    load_in_meta: i64,
    added_load: Arc<Counter>,
}

impl Tallied {
    /// Also catches up on a backlog that no writer would have left, so an ordinary open writes
    /// nothing.
    pub fn open(core: &Core) -> Result<Self> {
        let count = Self { load_in_meta: core.meta()?.load.get(), added_load: Arc::default() };
        if core.excess(count.load(core)) > BACKLOG_BYTES_MAX && core.store.is_writable() {
            core.note_upkeep(core.make_room_for(0));
        }
        Ok(count)
    }

    fn load(&self, core: &Core) -> i64 {
        self.load_in_meta.wrapping_add(core.file.tally(LOAD))
    }

    #[inline]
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
    fn stage<'a>(&self, core: &'a Core, change: &mut Change<'a>, delta: Totals) -> Result<Splits> {
        core.tally(change, delta);
        Ok(self.add_load(delta.load))
    }

    fn stage_quickly(
        &self,
        _: &Core,
        change: &mut QuickChange<'_>,
        delta: Totals,
    ) -> Result<Splits> {
        change.tally(ENTRIES, delta.entries);
        change.tally(LOAD, delta.load);
        Ok(self.add_load(delta.load))
    }

    fn grow(&self, core: &Core, splits: Splits) -> Result<()> {
        let reshaping = match core.excess(self.load(core)) {
            ..=0 => None,
            1..=BACKLOG_BYTES_MAX => core.reshaping.try_lock(),
            _ => Some(core.lock_reshaping()?),
        };
        reshaping.map_or(Ok(()), |_reshaping| core.split_for(self.load(core), splits))
    }

    fn for_new_handle(&self) -> Box<dyn Count> {
        Box::new(self.clone())
    }
}

impl Core {
    #[inline]
    pub fn tally<'a>(&'a self, change: &mut Change<'a>, delta: Totals) {
        for (tally, delta) in [(ENTRIES, delta.entries), (LOAD, delta.load)] {
            if delta != 0 {
                change.tally(&self.file, tally, delta);
            }
        }
    }

    pub fn tallies(&self) -> Totals {
        Totals { entries: self.file.tally(ENTRIES), load: self.file.tally(LOAD) }
    }

    /// The sum of what any arm has counted.
    pub fn totals(&self) -> Result<Totals> {
        let mut totals = Totals::from(&self.meta()?);
        totals += self.tallies();
        Ok(totals)
    }

    /// The load that one bucket takes at the fill factor.
    #[inline]
    pub fn bucket_capacity(&self) -> i64 {
        HEAP_BYTES as i64 * i64::from(self.settings.fill_percent) / 100
    }

    /// By how much `load` is more than the buckets should take.
    #[inline]
    pub fn excess(&self, load: i64) -> i64 {
        load.saturating_sub(self.bucket_capacity() * i64::from(self.directory.buckets()))
    }
}
