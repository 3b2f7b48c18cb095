//! The rules of a lock manager, written for plainness: lists, searched from end to end.

use std::collections::BTreeSet;

use lockmgr::{LockMode, Mode, Tag};

use crate::scene::Who;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lock {
    pub who: Who,
    pub tag: Tag,
    pub mode: Mode,
}

/// One request that was granted to an owner, or will be. Owner 0 is the handle itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub lock: Lock,
    pub owner: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edges {
    Holders,
    HoldersAndQueues,
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub groups: Vec<usize>,
    pub depths: Vec<usize>,
    /// A lock appears once for each time that it was taken.
    pub claims: Vec<Claim>,
    /// The waiters for all tags together. Only their order within a tag matters.
    pub queue: Vec<Claim>,
}

impl Model {
    pub fn held(&self) -> BTreeSet<Lock> {
        self.claims.iter().map(|claim| claim.lock).collect()
    }

    /// The locks that `who` holds or awaits.
    pub fn locks_of(&self, who: Who) -> usize {
        let held = self.held().iter().filter(|lock| lock.who == who).count();
        held + usize::from(self.place_of(who).is_some())
    }

    pub fn place_of(&self, who: Who) -> Option<usize> {
        self.queue.iter().position(|waiter| waiter.lock.who == who)
    }

    pub fn conflict(&self, one: Lock, other: Lock) -> bool {
        one.tag == other.tag
            && self.groups[one.who] != self.groups[other.who]
            && one.mode.conflicts_with(other.mode)
    }

    pub fn blockers(&self, place: usize, edges: Edges) -> BTreeSet<Who> {
        let ahead = if edges == Edges::HoldersAndQueues { &self.queue[..place] } else { &[] };
        let others = self.claims.iter().chain(ahead).map(|claim| claim.lock);
        others
            .filter(|&other| self.conflict(self.queue[place].lock, other))
            .map(|it| it.who)
            .collect()
    }

    /// Queues `claim` last, or ahead of the first waiter that its group blocks. Returns its place.
    pub fn enqueue(&mut self, claim: Claim) -> usize {
        let is_ours = |who: Who| self.groups[who] == self.groups[claim.lock.who];
        let is_blocked_by_us = |&place: &usize| {
            self.queue[place].lock.tag == claim.lock.tag
                && self.blockers(place, Edges::Holders).into_iter().any(is_ours)
        };
        let place = (0..self.queue.len()).find(is_blocked_by_us).unwrap_or(self.queue.len());
        self.queue.insert(place, claim);
        place
    }

    pub fn is_free(&self, place: usize) -> bool {
        self.blockers(place, Edges::HoldersAndQueues).is_empty()
    }

    /// Grants every waiter that nobody blocks, and returns them sorted.
    pub fn advance(&mut self) -> Vec<Who> {
        let mut granted = Vec::new();
        while let Some(place) = (0..self.queue.len()).find(|&place| self.is_free(place)) {
            granted.push(self.queue[place].lock.who);
            self.claims.push(self.queue.remove(place));
        }
        granted.sort();
        granted
    }

    /// Whether the group of `from` waits for that of `to`, however indirectly.
    pub fn waits_for(&self, from: Who, to: Who, edges: Edges) -> bool {
        let mut reached = BTreeSet::new();
        let mut unexplored = vec![self.groups[from]];
        while let Some(group) = unexplored.pop() {
            let places =
                (0..self.queue.len()).filter(|&at| self.groups[self.queue[at].lock.who] == group);
            let blockers = places.flat_map(|place| self.blockers(place, edges));
            unexplored
                .extend(blockers.map(|who| self.groups[who]).filter(|&next| reached.insert(next)));
        }
        reached.contains(&self.groups[to])
    }

    pub fn has_cycle(&self, edges: Edges) -> bool {
        self.queue.iter().any(|waiter| self.waits_for(waiter.lock.who, waiter.lock.who, edges))
    }

    /// Takes away one count, and says whether there was one.
    pub fn unlock(&mut self, claim: Claim) -> bool {
        let place = self.claims.iter().position(|&other| other == claim);
        place.map(|place| self.claims.remove(place)).is_some()
    }

    /// Ends the innermost owner, and says whether there was one.
    pub fn end_owner(&mut self, who: Who, commit: bool) -> bool {
        let owner = self.depths[who];
        if owner == 0 {
            return false;
        }
        let is_its = |claim: &Claim| claim.lock.who == who && claim.owner == owner;
        if commit && owner > 1 {
            self.claims.iter_mut().filter(|claim| is_its(claim)).for_each(|claim| claim.owner -= 1);
        }
        self.claims.retain(|claim| !is_its(claim));
        self.depths[who] -= 1;
        true
    }
}
