//! The shared table: every lock that is not on a fast path, and every waiter.

mod holders;
mod listing;
mod partition;
mod queue;
mod small_map;
mod waiters;

pub(crate) use holders::Claim;
pub(crate) use listing::{Listing, ListingRef};
pub(crate) use partition::{Lock, Partition, Releaser};
pub(crate) use queue::{Queue, Verdict};
pub(crate) use waiters::{Place, Waiter};

use crossbeam::utils::CachePadded;

use crate::LockTag;
use crate::conflicts::{Conflicts, ModeNo, ModeSet};
use crate::held::{Key, STRIPES_MAX};
use crate::ids::LockerId;
use crate::signal::Wakeups;
use crate::stats::Count;
use crate::sync::{Mutex, MutexGuard};

/// The hash buckets that all partitions together keep when they are empty.
const BUCKETS_KEPT: usize = 8192;

#[repr(align(64))]
struct Latched<T>(Mutex<Partition<T>>);

// An uncontended row lock touches one shared cache line.
#[cfg(all(target_pointer_width = "64", not(all(test, dbparts_loom))))]
static_assertions::const_assert_eq!(size_of::<Latched<crate::Tag>>(), 64);

pub(crate) struct Table<T> {
    partitions: Box<[Latched<T>]>,
    buckets_kept: usize,
    pub(crate) conflicts: Conflicts,
    /// See [`Stats::steps`](crate::Stats::steps).
    pub(crate) steps: CachePadded<Count>,
}

impl<T: LockTag> Table<T> {
    pub(crate) fn new(partitions: usize, conflicts: Conflicts) -> Self {
        let count = partitions.min(STRIPES_MAX);
        assert!(count.is_power_of_two(), "a mask chooses the partition");
        let partitions = (0..count).map(|_| Latched(Mutex::new(Partition::new()))).collect();
        Self {
            partitions,
            buckets_kept: BUCKETS_KEPT / count,
            conflicts,
            steps: CachePadded::default(),
        }
    }

    #[inline]
    pub(crate) fn partition_of(&self, key: &Key<T>) -> usize {
        key.stripe(self.partitions.len())
    }

    #[inline]
    pub(crate) fn latch(&self, key: &Key<T>) -> MutexGuard<'_, Partition<T>> {
        self.partitions[self.partition_of(key)].0.lock()
    }

    /// Only for the holder of the detector's latch.
    pub(crate) fn latch_all(&self) -> Vec<MutexGuard<'_, Partition<T>>> {
        self.partitions.iter().map(|partition| partition.0.lock()).collect()
    }

    /// Grants the request if the verdict is [`Verdict::Free`].
    #[inline]
    pub(crate) fn try_grant(&self, key: &Key<T>, locker: LockerId, mode: ModeNo) -> Verdict {
        self.latch(key).try_grant(key, locker, mode, &self.conflicts)
    }

    /// Takes over a lock from a fast path.
    pub(crate) fn adopt(&self, key: &Key<T>, locker: LockerId, mode: ModeNo) {
        self.latch(key).adopt(key, locker, mode, &self.conflicts);
    }

    /// Whether anybody holds or awaits `key` in one of `modes`.
    pub(crate) fn is_claimed(&self, key: &Key<T>, modes: ModeSet) -> bool {
        self.latch(key).find(key).is_some_and(|lock| lock.is_claimed(modes))
    }

    #[inline]
    pub(crate) fn releaser<'a>(
        &'a self,
        locker: &'a LockerId,
        wakeups: &'a mut Wakeups,
    ) -> Releaser<'a> {
        let Self { conflicts, steps, buckets_kept, .. } = self;
        Releaser { locker, conflicts, steps, wakeups, buckets_kept: *buckets_kept }
    }

    /// Grants the waiters of a latched queue whom nobody blocks.
    pub(crate) fn advance(&self, queue: &mut Queue, wakeups: &mut Wakeups) {
        queue.advance(&self.conflicts, wakeups, &self.steps);
    }

    /// Takes a request out of its queue and lets those behind it move up. Returns false if it was
    /// granted or refused first.
    pub(crate) fn withdraw(&self, key: &Key<T>, locker: LockerId) -> bool {
        let mut wakeups = Wakeups::default();
        let mut partition = self.latch(key);
        // After a refusal nothing keeps the lock in the table.
        let Some(queue) = partition.find(key).and_then(Lock::existing_queue) else { return false };
        let withdrawn = queue.dequeue(locker);
        self.advance(queue, &mut wakeups);
        withdrawn
    }
}
