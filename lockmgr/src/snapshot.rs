//! A copy of every lock and wait, like PostgreSQL's `pg_locks`.

use std::fmt::{self, Debug, Display};
use std::time::{Duration, Instant};

use crate::conflicts::ModeNo;
use crate::ids::LockerId;
use crate::shared::Shared;
use crate::table::{Claim, Lock, Waiter};
use crate::{GroupId, HandleId, LockMode, LockTag, Mode, Tag};

/// Every lock that was held or awaited at one instant. It displays as one line for each.
#[derive(Clone, Debug)]
pub struct Snapshot<T = Tag, M = Mode> {
    locks: Vec<LockInfo<T, M>>,
}

/// One mode of one tag, as one handle holds or awaits it.
#[derive(Clone, Debug)]
pub struct LockInfo<T = Tag, M = Mode> {
    tag: T,
    mode: M,
    locker: LockerId,
    status: Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    FastPath,
    Held,
    Waiting(Duration),
}

impl<T: LockTag, M: LockMode> Snapshot<T, M> {
    pub(crate) fn take(shared: &Shared<T>) -> Self {
        let members = shared.fast_path.members.read();
        let _detector = shared.detector.latch();
        let fast_paths: Vec<_> =
            members.values().map(|member| (member.locker, member.slots.lock())).collect();
        let partitions = shared.table.latch_all();

        let mut snapshot = Self { locks: Vec::new() };
        let now = Instant::now();
        for lock in partitions.iter().flat_map(|partition| partition.iter()) {
            snapshot.add_queue(lock, now);
        }
        for (locker, slots) in &fast_paths {
            for held in slots.iter() {
                snapshot.add(&held.key.tag, held.mode, *locker, Status::FastPath);
            }
        }
        snapshot
    }

    fn add_queue(&mut self, lock: &Lock<T>, now: Instant) {
        for Claim { mode, locker } in lock.holders() {
            self.add(&lock.key.tag, mode, locker, Status::Held);
        }
        for &Waiter { claim: Claim { mode, locker }, since, .. } in lock.waiters() {
            self.add(&lock.key.tag, mode, locker, Status::Waiting(now - since));
        }
    }

    fn add(&mut self, tag: &T, mode: ModeNo, locker: LockerId, status: Status) {
        self.locks.push(LockInfo { tag: tag.clone(), mode: mode.mode(), locker, status });
    }

    /// The locks. A tag's waiters follow its holders, in the order of its queue.
    pub fn locks(&self) -> &[LockInfo<T, M>] {
        &self.locks
    }

    /// The handles that block `handle`, in ascending order: those that hold a conflicting mode, and
    /// those ahead in the queue that want one. Empty unless `handle` is waiting.
    pub fn blockers(&self, handle: HandleId) -> Vec<HandleId> {
        let place =
            self.locks.iter().position(|lock| lock.handle() == handle && !lock.is_granted());
        place.map_or_else(Vec::new, |place| self.blockers_at(place))
    }

    fn blockers_at(&self, place: usize) -> Vec<HandleId> {
        let waiter = &self.locks[place];
        let ahead = self.locks[..place].iter().rev().take_while(|other| other.tag == waiter.tag);
        let mut blockers: Vec<_> = ahead
            .filter(|other| {
                other.group() != waiter.group() && other.mode.conflicts_with(waiter.mode)
            })
            .map(LockInfo::handle)
            .collect();
        blockers.sort_unstable();
        blockers.dedup();
        blockers
    }
}

impl<T: LockTag + Debug, M: LockMode> Display for Snapshot<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, LockInfo { tag, mode, locker, status }) in self.locks.iter().enumerate() {
            let handle = locker.handle;
            match status {
                Status::Held => writeln!(f, "{handle} holds {mode:?} on {tag:?}")?,
                Status::FastPath => writeln!(f, "{handle} holds {mode:?} on {tag:?} (fast path)")?,
                Status::Waiting(_) => {
                    let blockers: Vec<_> =
                        self.blockers_at(place).iter().map(HandleId::to_string).collect();
                    let blockers = blockers.join(", ");
                    writeln!(f, "{handle} waits for {mode:?} on {tag:?}, blocked by {blockers}")?;
                }
            }
        }
        Ok(())
    }
}

impl<T, M: Copy> LockInfo<T, M> {
    /// What is locked.
    pub fn tag(&self) -> &T {
        &self.tag
    }

    /// The mode that is held or awaited.
    pub fn mode(&self) -> M {
        self.mode
    }

    /// Who holds or awaits it.
    pub fn handle(&self) -> HandleId {
        self.locker.handle
    }

    /// The handle's lock group.
    pub fn group(&self) -> GroupId {
        self.locker.group
    }

    /// Whether the lock is held rather than awaited.
    pub fn is_granted(&self) -> bool {
        self.waited().is_none()
    }

    /// Whether the lock is held on the handle's fast path rather than in the shared table.
    pub fn is_fast_path(&self) -> bool {
        self.status == Status::FastPath
    }

    /// How long the request had waited, unless it is granted.
    pub fn waited(&self) -> Option<Duration> {
        match self.status {
            Status::Waiting(waited) => Some(waited),
            Status::FastPath | Status::Held => None,
        }
    }
}
