//! The holders of one tag. Finding, adding or removing one never walks them all.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use super::listing::Listing;
use crate::GroupId;
use crate::conflicts::{ModeNo, ModeSet};
use crate::ids::LockerId;

const INLINE: usize = 4;

/// One mode that a handle holds or awaits. Claims sort by mode, and then by group.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Claim {
    pub(crate) mode: ModeNo,
    pub(crate) locker: LockerId,
}

/// Most shared tags have a few holders, which need no tree.
#[derive(Default)]
pub(crate) struct Holders {
    few: SmallVec<[(Claim, Option<Listing>); INLINE]>,
    rest: Option<Box<Rest>>,
}

#[derive(Default)]
struct Rest {
    claims: BTreeMap<Claim, Option<Listing>>,
    /// Those of `claims` that have no listing.
    unlisted: BTreeSet<Claim>,
    /// At least the modes in `claims`.
    modes: ModeSet,
}

impl Rest {
    /// The claims in `modes` of the lockers from `first` to `last`.
    fn select(
        &self,
        modes: ModeSet,
        [first, last]: [LockerId; 2],
    ) -> impl Iterator<Item = Claim> + '_ {
        (modes & self.modes).iter().flat_map(move |mode| {
            let range = Claim { mode, locker: first }..=Claim { mode, locker: last };
            self.claims.range(range).map(|(&claim, _)| claim)
        })
    }
}

impl Holders {
    pub(super) fn is_empty(&self) -> bool {
        self.few.is_empty() && self.rest.is_none()
    }

    pub(crate) fn in_modes(&self, modes: ModeSet) -> impl Iterator<Item = Claim> {
        let rest = self.rest.iter().flat_map(move |rest| rest.select(modes, LockerId::BOUNDS));
        self.few().filter(move |claim| modes.meets(claim.mode)).chain(rest)
    }

    /// A group other than `group` that holds one of `modes`.
    pub(super) fn other_group(&self, group: GroupId, modes: ModeSet) -> Option<GroupId> {
        let is_other = |claim: &Claim| claim.locker.group != group && modes.meets(claim.mode);
        let in_rest = || self.rest.as_ref()?.select(modes, LockerId::BOUNDS).find(is_other);
        self.few().find(is_other).or_else(in_rest).map(|claim| claim.locker.group)
    }

    pub(crate) fn modes_of(&self, group: GroupId) -> ModeSet {
        let bounds = LockerId::bounds_of(group);
        let rest = self.rest.iter().flat_map(|rest| rest.select(ModeSet::ALL, bounds));
        let own = self.few().filter(|claim| claim.locker.group == group).chain(rest);
        own.map(|claim| claim.mode).collect()
    }

    fn few(&self) -> impl Iterator<Item = Claim> {
        self.few.iter().map(|&(claim, _)| claim)
    }

    pub(super) fn insert(&mut self, claim: Claim, listing: Option<Listing>) {
        if self.few.len() < INLINE {
            return self.few.push((claim, listing));
        }
        let rest = self.rest.get_or_insert_default();
        rest.modes |= claim.mode;
        if listing.is_none() {
            rest.unlisted.insert(claim);
        }
        rest.claims.insert(claim, listing);
    }

    pub(super) fn remove(&mut self, claim: Claim) {
        if let Some(place) = self.few.iter().position(|&(other, _)| other == claim) {
            self.few.swap_remove(place);
            return;
        }
        let rest = self.rest.as_mut().expect("a released lock has its holder in the table");
        let listing = rest.claims.remove(&claim).expect("a released lock is held");
        if listing.is_none() {
            rest.unlisted.remove(&claim);
        }
        if rest.claims.is_empty() {
            self.rest = None;
        }
    }

    /// Gets a listing from `list` for each claim that has none yet.
    pub(crate) fn list_new(&mut self, mut list: impl FnMut(GroupId) -> Listing) {
        for (claim, listing) in &mut self.few {
            listing.get_or_insert_with(|| list(claim.locker.group));
        }
        let Some(rest) = &mut self.rest else { return };
        for claim in std::mem::take(&mut rest.unlisted) {
            rest.claims.insert(claim, Some(list(claim.locker.group)));
        }
    }
}
