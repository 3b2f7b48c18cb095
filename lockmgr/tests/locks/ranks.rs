//! The model's rules for who survives a deadlock.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::model::Model;
use crate::scene::Who;

/// A time on the model's own clock. The earlier is the greater.
type Birth = Reverse<usize>;

#[derive(Clone, Default)]
struct Actor {
    priority: i32,
    age: Option<Birth>,
    losses: Vec<Birth>,
    /// Whether its next abort leads to a retry, and whether the release of its last lock does.
    retries_after_abort: bool,
    retries_after_unlock: bool,
}

pub struct Ranks {
    actors: Vec<Actor>,
    clock: usize,
}

impl Ranks {
    pub fn new(actors: usize) -> Self {
        Self { actors: vec![Actor::default(); actors], clock: 0 }
    }

    fn now(&mut self) -> Birth {
        self.clock += 1;
        Reverse(self.clock)
    }

    /// The rank of the group of `who`.
    pub fn of(&self, who: Who, model: &Model) -> (Option<i32>, Option<Birth>, usize) {
        let members = || group_of(who, model);
        (
            members().map(|member| self.actors[member].priority).max(),
            members().filter_map(|member| self.actors[member].age).max(),
            members().map(|member| model.locks_of(member)).sum(),
        )
    }

    pub fn has_age(&self, who: Who) -> bool {
        self.actors[who].age.is_some()
    }

    pub fn set_priority(&mut self, who: Who, priority: i32) {
        self.actors[who].priority = priority;
    }

    pub fn set_age(&mut self, who: Who) {
        self.actors[who].age = Some(self.now());
    }

    pub fn lose(&mut self, victims: &[Who], model: &Model) {
        let now = self.now();
        // A group loses once, however many of its members are victims.
        let members = BTreeSet::from_iter(victims.iter().flat_map(|&it| group_of(it, model)));
        for member in members.into_iter().filter(|&member| model.locks_of(member) > 0) {
            let actor = &mut self.actors[member];
            actor.losses.push(now);
            actor.age = actor.age.or((actor.losses.len() >= 4).then_some(actor.losses[0]));
            (actor.retries_after_abort, actor.retries_after_unlock) = (true, true);
        }
    }

    pub fn abort(&mut self, who: Who, locks_left: usize) {
        self.actors[who].retries_after_unlock &= locks_left > 0;
        if !std::mem::take(&mut self.actors[who].retries_after_abort) {
            self.forget(who);
        }
    }

    pub fn unlock_last(&mut self, who: Who) {
        self.actors[who].retries_after_abort = false;
        if !std::mem::take(&mut self.actors[who].retries_after_unlock) {
            self.forget(who);
        }
    }

    pub fn forget(&mut self, who: Who) {
        self.actors[who] = Actor { priority: self.actors[who].priority, ..Actor::default() };
    }
}

fn group_of(who: Who, model: &Model) -> impl Iterator<Item = Who> {
    (0..model.groups.len()).filter(move |&other| model.groups[other] == model.groups[who])
}
