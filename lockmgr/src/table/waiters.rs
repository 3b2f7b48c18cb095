//! The waiters for one tag, in order. They are indexed by mode and by handle, so that finding,
//! adding or removing one never walks the queue.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::holders::Claim;
use super::listing::Listing;
use super::small_map::SmallMap;
use crate::GroupId;
use crate::conflicts::{ModeNo, ModeSet};
use crate::ids::LockerId;
use crate::signal::Signal;

/// The distance between waiters that queue one after the other.
const GAP: u64 = 1 << 32;
/// Requests that cut in tend to do so ahead of the same waiter, so each takes little of the gap.
const CUT_IN_STEP: u64 = 1 << 12;

/// Orders the waiters of one queue. It means nothing once the partition's latch is let go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(u64);

impl Place {
    /// Ahead of every waiter.
    pub(crate) const FRONT: Self = Self(0);
    /// Behind every waiter.
    pub(crate) const BACK: Self = Self(u64::MAX);
}

pub(crate) struct Waiter {
    pub(crate) claim: Claim,
    pub(crate) since: Instant,
    pub(crate) signal: Arc<Signal>,
    pub(crate) listing: Listing,
}

#[derive(Default)]
pub(crate) struct Waiters {
    by_mode: SmallMap<(ModeNo, Place), Waiter>,
    by_locker: SmallMap<LockerId, (ModeNo, Place)>,
    modes: ModeSet,
    /// No waiter is behind this.
    last: Place,
}

impl Waiters {
    pub(super) fn is_empty(&self) -> bool {
        self.modes.is_empty()
    }

    /// The modes that are awaited.
    pub(super) fn modes(&self) -> ModeSet {
        self.modes
    }

    pub(crate) fn find(&self, locker: LockerId) -> Option<(ModeNo, Place)> {
        self.by_locker.get(locker).copied()
    }

    pub(super) fn of_group(&self, group: GroupId) -> impl Iterator<Item = (Place, Claim)> {
        let [first, last] = LockerId::bounds_of(group);
        let members = self.by_locker.range(first..=last);
        members.map(|(locker, &(mode, place))| (place, Claim { mode, locker }))
    }

    /// Those among `places` who want one of `modes`, mode by mode.
    pub(crate) fn in_modes(
        &self,
        modes: ModeSet,
        places: Range<Place>,
    ) -> impl Iterator<Item = (Place, Claim)> {
        (modes & self.modes).iter().flat_map(move |mode| self.in_mode(mode, places.clone()))
    }

    pub(super) fn in_mode(
        &self,
        mode: ModeNo,
        Range { start, end }: Range<Place>,
    ) -> impl DoubleEndedIterator<Item = (Place, Claim)> {
        let waiters = self.by_mode.range((mode, start)..=(mode, Place(end.0.saturating_sub(1))));
        waiters.map(|((_, place), waiter)| (place, waiter.claim))
    }

    /// The first waiter outside `group` who wants one of `modes`.
    pub(super) fn first_other(&self, group: GroupId, modes: ModeSet) -> Option<(Place, Claim)> {
        let first_in = |mode| {
            let mut waiters = self.in_mode(mode, Place::FRONT..Place::BACK);
            waiters.find(|(_, claim)| claim.locker.group != group)
        };
        (modes & self.modes).iter().filter_map(first_in).min()
    }

    pub(crate) fn in_order(&self) -> Vec<&Waiter> {
        let mut waiters: Vec<_> = self.by_mode.iter().collect();
        waiters.sort_by_key(|&((_, place), _)| place);
        waiters.into_iter().map(|(_, waiter)| waiter).collect()
    }

    /// Puts `waiter` just ahead of `next`, or else last.
    pub(super) fn insert(&mut self, waiter: Waiter, next: Option<LockerId>) {
        let place = self.free_place(next).unwrap_or_else(|| {
            let order: Vec<_> = self.in_order().iter().map(|waiter| waiter.claim).collect();
            self.reorder(&order);
            self.free_place(next).expect("a queue has gaps after it is renumbered")
        });
        self.put(waiter, place);
    }

    fn free_place(&self, next: Option<LockerId>) -> Option<Place> {
        let Some(next) = next else {
            return self.last.0.checked_add(GAP).map(Place).filter(|&place| place < Place::BACK);
        };
        let (_, next) = self.find(next).expect("a request cuts in ahead of a waiter");
        let last_ahead = |mode| self.in_mode(mode, Place::FRONT..next).next_back();
        let previous = self.modes.iter().filter_map(last_ahead).max();
        let previous = previous.map_or(Place::FRONT, |(place, _)| place);
        let step = CUT_IN_STEP.min((next.0 - previous.0) / 2);
        (step > 0).then_some(Place(previous.0 + step))
    }

    fn put(&mut self, waiter: Waiter, place: Place) {
        let Claim { mode, locker } = waiter.claim;
        self.by_locker.insert(locker, (mode, place));
        self.by_mode.insert((mode, place), waiter);
        self.modes |= mode;
        self.last = self.last.max(place);
    }

    pub(super) fn remove(&mut self, locker: LockerId) -> Option<Waiter> {
        let (mode, place) = self.by_locker.remove(locker)?;
        let waiter = self.by_mode.remove((mode, place));
        if self.in_mode(mode, Place::FRONT..Place::BACK).next().is_none() {
            self.modes = self.modes.without(mode);
        }
        waiter
    }

    /// Renumbers the waiters, who must all be in `order`.
    pub(crate) fn reorder(&mut self, order: &[Claim]) {
        let mut old = std::mem::take(self);
        for claim in order {
            let waiter = old.remove(claim.locker).expect("a new order has only waiters");
            self.put(waiter, Place(self.last.0 + GAP));
        }
        assert!(old.is_empty(), "a new order left out a waiter");
    }
}
