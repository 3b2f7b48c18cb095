//! The shared table: every lock that is not on a fast path, and every waiter.

mod partition;
mod queue;

pub(crate) use partition::{Lock, Partition, Releaser};
pub(crate) use queue::{Queue, Verdict, Waiter};

use crate::conflicts::{Conflicts, ModeNo};
use crate::held::{Key, STRIPES_MAX};
use crate::ids::LockerId;
use crate::signal::Wakeups;
use crate::sync::{Mutex, MutexGuard};
use crate::{HandleId, LockTag};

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
}

impl<T: LockTag> Table<T> {
    pub(crate) fn new(partitions: usize, conflicts: Conflicts) -> Self {
        let count = partitions.min(STRIPES_MAX);
        assert!(count.is_power_of_two(), "a mask chooses the partition");
        let partitions = (0..count).map(|_| Latched(Mutex::new(Partition::new()))).collect();
        Self { partitions, buckets_kept: BUCKETS_KEPT / count, conflicts }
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

    #[inline]
    pub(crate) fn releaser<'a>(
        &'a self,
        handle: HandleId,
        wakeups: &'a mut Wakeups,
    ) -> Releaser<'a> {
        Releaser { handle, conflicts: &self.conflicts, wakeups, buckets_kept: self.buckets_kept }
    }

    /// Takes a request out of its queue and lets those behind it move up. Returns false if it was
    /// granted first.
    pub(crate) fn withdraw(&self, key: &Key<T>, handle: HandleId) -> bool {
        let mut wakeups = Wakeups::default();
        let mut partition = self.latch(key);
        let queue = partition.find(key).expect("an awaited lock is in the table").queue();
        let withdrawn = queue.dequeue(handle);
        queue.advance(&self.conflicts, &mut wakeups);
        withdrawn
    }
}
