//! What the detector knows of each group: the tags that it waits for, those on which others may
//! wait for it, and what it has at stake.
//!
//! Entries stay when a wait or a lock ends, so that grants and releases need no latch but their
//! partition's. A signal or a listing tells whether an entry still counts.

use std::sync::Arc;

use ahash::HashMap;
use smallvec::SmallVec;

use crate::conflicts::ModeNo;
use crate::fast_path::Member;
use crate::held::Key;
use crate::ids::LockerId;
use crate::signal::Signal;
use crate::standing::Rank;
use crate::table::{Listing, ListingRef};
use crate::{Age, GroupId, Wait};

/// One tag that the group holds and one that it awaits.
const LISTED_INLINE: usize = 2;

/// A deadlock's waits, beginning with the one that is refused.
pub(crate) type Cycle<T> = Vec<Wait<T, ModeNo>>;

struct LastWait<T> {
    key: Key<T>,
    signal: Arc<Signal>,
    /// Why it was refused, until the handle collects that.
    cycle: Option<Cycle<T>>,
}

struct Known<T> {
    member: Arc<Member<T>>,
    last_wait: Option<LastWait<T>>,
}

struct Group<T> {
    /// All the group's handles, except that a lone one is missing until it first waits.
    handles: SmallVec<[Known<T>; 1]>,
    /// Has every tag on which the group holds a mode that blocks a waiter.
    listed: SmallVec<[(Key<T>, ListingRef); LISTED_INLINE]>,
}

impl<T> Group<T> {
    fn find(&mut self, locker: LockerId) -> Option<&mut Known<T>> {
        self.handles.iter_mut().find(|known| known.member.locker == locker)
    }

    /// Leaves as much room as is in use, so that the entries to come pay for the next sweep.
    fn sweep(&mut self) {
        self.listed.retain(|(_, listing)| listing.is_live());
        self.listed.grow(LISTED_INLINE.max(self.listed.len() * 2));
    }
}

pub(crate) struct Groups<T>(HashMap<GroupId, Group<T>>);

impl<T: Clone> Groups<T> {
    pub(super) fn new() -> Self {
        Self(HashMap::default())
    }

    fn entry(&mut self, group: GroupId) -> &mut Group<T> {
        let new = || Group { handles: SmallVec::new(), listed: SmallVec::new() };
        self.0.entry(group).or_insert_with(new)
    }

    fn handles(&self, group: GroupId) -> impl Iterator<Item = &Known<T>> {
        self.0.get(&group).into_iter().flat_map(|group| &group.handles)
    }

    pub(super) fn introduce(&mut self, member: &Arc<Member<T>>) {
        let group = self.entry(member.locker.group);
        if group.find(member.locker).is_none() {
            group.handles.push(Known { member: Arc::clone(member), last_wait: None });
        }
    }

    pub(super) fn forget(&mut self, locker: LockerId) {
        let Some(group) = self.0.get_mut(&locker.group) else { return };
        group.handles.retain(|known| known.member.locker != locker);
        if group.handles.is_empty() {
            self.0.remove(&locker.group);
        }
    }

    pub(super) fn begin_wait(
        &mut self,
        member: &Arc<Member<T>>,
        key: &Key<T>,
        signal: &Arc<Signal>,
    ) {
        self.introduce(member);
        let group = self.entry(member.locker.group);
        let wait = LastWait { key: key.clone(), signal: Arc::clone(signal), cycle: None };
        group.find(member.locker).expect("the handle was just introduced").last_wait = Some(wait);
        // Searches will read the list now, and must not pay for an earlier, larger transaction.
        let locks: usize = group.handles.iter().map(|known| known.member.standing.locks()).sum();
        if group.listed.len() > 2 * locks {
            group.sweep();
        }
    }

    /// Notes that others may wait for `group` on `key`, for as long as the listing lives.
    pub(super) fn list(&mut self, group: GroupId, key: &Key<T>) -> Listing {
        let (group, listing) = (self.entry(group), Listing::default());
        if group.listed.len() == group.listed.capacity() {
            group.sweep();
        }
        group.listed.push((key.clone(), listing.downgrade()));
        listing
    }

    /// The group's waits. None can begin while the caller has the detector, but any can end.
    pub(super) fn waits(&self, group: GroupId) -> impl Iterator<Item = (LockerId, &Key<T>)> {
        self.handles(group).filter_map(|known| {
            let wait = known.last_wait.as_ref().filter(|wait| wait.signal.is_waiting())?;
            Some((known.member.locker, &wait.key))
        })
    }

    pub(super) fn listed(&self, group: GroupId) -> &[(Key<T>, ListingRef)] {
        self.0.get(&group).map_or(&[], |group| &group.listed)
    }

    /// The rank of a group that waits.
    pub(super) fn rank(&self, group: GroupId) -> Rank {
        let ranks = self.handles(group).map(|known| known.member.standing.rank());
        ranks.reduce(Rank::join).expect("a group that waits is known")
    }

    /// Counts a loss for each handle that has a part in the group's work. An idle one might never
    /// end a transaction, and so never forget it.
    pub(super) fn note_loss(&self, group: GroupId, now: Age) {
        let standings = self.handles(group).map(|known| &known.member.standing);
        standings.filter(|standing| standing.locks() > 0).for_each(|standing| standing.lose(now));
    }

    /// Where the cycle is kept for a victim that was waiting.
    pub(super) fn cycle_of(&mut self, victim: LockerId) -> &mut Option<Cycle<T>> {
        let known = self.entry(victim.group).find(victim);
        &mut known.and_then(|known| known.last_wait.as_mut()).expect("a victim has waited").cycle
    }
}
