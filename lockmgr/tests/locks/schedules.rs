//! Random schedules, with every answer, grant and queue compared with the model's.

use std::collections::BTreeSet;

use lockmgr::{Age, HandleId, LockError, LockMode, LockOptions, Mode, Priority, Stats, Tag, Wait};
use quickcheck::{Arbitrary, Gen};

use crate::model::{Claim, Edges, Lock, Model};
use crate::ranks::Ranks;
use crate::scene::{Answer, Scene, Who};
use crate::support::*;

on_every_arm!(random_schedules_agree_with_the_model);

const ACTORS: usize = 9;
const TAGS: [Tag; 4] = [A, B, row(1), row(2)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    Lock,
    LockLasting,
    TryLock,
    Unlock,
    Downgrade,
    Begin,
    Commit,
    Abort,
    SetPriority,
    SetAge,
}

/// An actor that is waiting ignores its step, except that `Abort` cancels the wait.
#[derive(Clone, Copy, Debug)]
struct Step {
    action: Action,
    lock: Lock,
    /// Picks the lock to give up among those that the actor holds.
    choice: usize,
}

impl Arbitrary for Step {
    fn arbitrary(random: &mut Gen) -> Self {
        use Action::{Abort, Begin, Commit, Downgrade, LockLasting, TryLock, Unlock};
        let rare = [LockLasting, TryLock, Unlock, Unlock, Downgrade, Begin, Begin, Commit, Abort];
        let rare = *random.choose(&rare).unwrap();
        let rare = *random
            .choose(&[&[rare; 30][..], &[Action::SetPriority, Action::SetAge]].concat())
            .unwrap();
        // Weak modes come up more often, since it takes several holders to make a soft cycle.
        let any_mode = *random.choose(Mode::ALL).unwrap();
        let mode = *random.choose(&[AS, RS, any_mode, any_mode, any_mode]).unwrap();
        let tag = *random.choose(&TAGS).unwrap();
        Self {
            action: *random.choose(&[Action::Lock, rare]).unwrap(),
            lock: Lock { who: usize::from(u8::arbitrary(random)) % ACTORS, tag, mode },
            choice: u8::arbitrary(random).into(),
        }
    }
}

struct Run {
    scene: Scene,
    model: Model,
    ranks: Ranks,
    /// Victims that were waiting.
    woken: u64,
    limit: usize,
}

impl Run {
    /// The last `workers` actors join the groups of the first two.
    fn new(options: LockOptions, workers: usize, limit: Option<usize>) -> Self {
        let (mut scene, []) = Scene::new(limit.into_iter().fold(options, LockOptions::locks_max));
        let groups: Vec<_> =
            (0..ACTORS).map(|who| if who < ACTORS - workers { who } else { who % 2 }).collect();
        for (who, &group) in groups.iter().enumerate() {
            assert_eq!(who, if group == who { scene.actor() } else { scene.worker(group) });
        }
        let model = Model { groups, depths: vec![1; ACTORS], ..Model::default() };
        Self {
            scene,
            model,
            ranks: Ranks::new(ACTORS),
            woken: 0,
            limit: limit.unwrap_or(usize::MAX),
        }
    }

    fn step(&mut self, step: Step) {
        let Step { action, lock: Lock { who, .. }, .. } = step;
        if let Some(place) = self.model.place_of(who) {
            if action == Action::Abort {
                self.model.queue.remove(place);
                assert_eq!(self.scene.cancel(who), self.model.advance());
            }
            return;
        }
        let (depth, locks) = (self.model.depths[who], self.model.locks_of(who));
        match action {
            Action::SetPriority => {
                let level = (step.choice % 3) as i32 - 1;
                self.scene.handle(who).set_priority(Priority::new(level));
                self.ranks.set_priority(who, level);
            }
            Action::SetAge => {
                self.scene.handle(who).set_age(Age::now());
                self.ranks.set_age(who);
            }
            Action::Lock | Action::LockLasting | Action::TryLock => self.request(action, step.lock),
            Action::Unlock | Action::Downgrade => self.give_up(step),
            Action::Begin => {
                self.scene.handle(who).open_owner();
                self.model.depths[who] += 1;
            }
            Action::Commit => {
                assert_eq!(
                    self.scene.handle(who).commit_owner().is_ok(),
                    self.model.end_owner(who, true)
                );
            }
            Action::Abort => {
                assert_eq!(
                    self.scene.handle(who).abort_owner().is_ok(),
                    self.model.end_owner(who, false)
                );
            }
        }
        let left = self.model.locks_of(who);
        match (action, depth) {
            (Action::Commit, 1) => self.ranks.forget(who),
            (Action::Abort, 1) => self.ranks.abort(who, left),
            (Action::Unlock, 0) if locks > 0 && left == 0 => self.ranks.unlock_last(who),
            _ => {}
        }
        assert_eq!(self.scene.granted(), self.model.advance());
        if self.model.place_of(who).is_none() {
            assert_eq!(self.scene.handle(who).age().is_some(), self.ranks.has_age(who));
        }
    }

    fn give_up(&mut self, Step { action, lock: Lock { who, mode: to, .. }, choice }: Step) {
        let own: Vec<_> = self.model.claims.iter().filter(|claim| claim.lock.who == who).collect();
        let Some(&&Claim { lock, owner }) = own.get(choice % own.len().max(1)) else { return };
        let innermost = Claim { lock, owner: self.model.depths[who] };
        let is_full = self.is_full();
        let handle = self.scene.handle(who);
        if action == Action::Unlock && owner == 0 {
            handle.unlock_lasting(&lock.tag, lock.mode).unwrap();
            self.model.unlock(Claim { lock, owner });
        } else if action == Action::Unlock {
            assert_eq!(handle.unlock(&lock.tag, lock.mode).is_ok(), self.model.unlock(innermost));
        } else if !is_full {
            let covered =
                |&other: &Mode| lock.mode.conflicts_with(other) || !to.conflicts_with(other);
            let allowed = Mode::ALL.iter().all(covered) && self.model.unlock(innermost);
            assert_eq!(handle.downgrade(&lock.tag, lock.mode, to).is_ok(), allowed);
            self.model
                .claims
                .extend(allowed.then_some(Claim { lock: Lock { mode: to, ..lock }, ..innermost }));
        }
    }

    fn is_full(&self) -> bool {
        self.model.held().len() + self.model.queue.len() >= self.limit
    }

    fn request(&mut self, action: Action, lock: Lock) {
        let (lasting, may_wait) = (action == Action::LockLasting, action != Action::TryLock);
        let answer = match action {
            Action::TryLock => Some(self.scene.handle(lock.who).try_lock(lock.tag, lock.mode)),
            _ => self.scene.ask(lock.who, lock.tag, lock.mode, lasting),
        };
        let claim = Claim { lock, owner: if lasting { 0 } else { self.model.depths[lock.who] } };
        if self.model.held().contains(&lock) {
            self.model.claims.push(claim);
            return assert_eq!(answer, Some(Ok(())));
        }
        if self.is_full() {
            return assert_eq!(answer, Some(Err(LockError::LimitReached { limit: self.limit })));
        }
        let place = self.model.enqueue(claim);
        if !self.model.is_free(place) && !may_wait {
            assert_eq!(answer, Some(Err(LockError::WouldBlock)));
            self.model.queue.remove(place);
            return;
        }
        if self.is_lowest_on_a_cycle(lock.who) {
            let Some(Err(LockError::Deadlock { cycle, .. })) = answer else {
                panic!("got {answer:?}")
            };
            self.check_cycle(&cycle, lock.who);
            self.ranks.lose(&[lock.who], &self.model);
            self.model.queue.remove(place);
            return;
        }
        self.remove_victims(lock.who);
        if self.model.has_cycle(Edges::HoldersAndQueues) {
            return self.adopt_order(lock.who, answer, may_wait);
        }
        let place = self.model.place_of(lock.who).unwrap();
        let is_free = self.model.is_free(place);
        assert_eq!(answer, is_free.then_some(Ok(())));
        self.model.claims.extend(is_free.then(|| self.model.queue.remove(place)));
    }

    fn is_lowest_on_a_cycle(&self, who: Who) -> bool {
        let rank = |who| self.ranks.of(who, &self.model);
        let mut no_lower = self.model.clone();
        no_lower.queue.retain(|waiter| rank(waiter.lock.who) >= rank(who));
        no_lower.has_cycle(Edges::Holders)
    }

    /// Any victims will do that leave no deadlock, if each is the lowest on a cycle of its own.
    fn remove_victims(&mut self, requester: Who) {
        let victims = self.scene.victims();
        let is_on = |cycle: &[Wait], who| cycle.iter().any(|wait| self.who(wait.waiter()) == who);
        for (who, cycle) in &victims {
            self.check_cycle(cycle, *who);
            assert!(is_on(cycle, requester));
            for (other, its_cycle) in victims.iter().filter(|(other, _)| other != who) {
                assert!(!(is_on(cycle, *other) && is_on(its_cycle, *who)), "one victim would do");
            }
        }
        let losers: Vec<_> = victims.iter().map(|&(who, _)| who).collect();
        self.ranks.lose(&losers, &self.model);
        self.model.queue.retain(|waiter| victims.iter().all(|&(who, _)| who != waiter.lock.who));
        self.woken += victims.len() as u64;
        assert!(!self.model.has_cycle(Edges::Holders), "a deadlock was missed");
    }

    fn who(&self, id: HandleId) -> Who {
        (0..ACTORS).find(|&who| self.scene.id(who) == id).unwrap()
    }

    /// Each step is a real wait for a real holder, and leads to the next. None ranks below the
    /// victim.
    fn check_cycle(&self, cycle: &[Wait], victim: Who) {
        assert_eq!(self.who(cycle[0].waiter()), victim);
        for (wait, next) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
            let (who, holder) = (self.who(wait.waiter()), self.who(wait.holder()));
            let place = self.model.place_of(who).unwrap();
            assert_eq!(
                self.model.queue[place].lock,
                Lock { who, tag: *wait.tag(), mode: wait.mode() }
            );
            assert!(self.model.blockers(place, Edges::Holders).contains(&holder));
            assert!(self.ranks.of(who, &self.model) >= self.ranks.of(victim, &self.model));
            assert_eq!(self.model.groups[holder], self.model.groups[self.who(next.waiter())]);
        }
    }

    /// Any order will do that leaves no cycle, and passes only those who waited for the requester.
    fn adopt_order(&mut self, requester: Who, answer: Option<Answer>, may_wait: bool) {
        let before = self.model.clone();
        if answer == Some(Err(LockError::WouldBlock)) && !may_wait {
            self.model.queue.retain(|waiter| waiter.lock.who != requester);
        }
        let (_, queue) = self.observe();
        self.model.queue.sort_by_key(|waiter| queue.iter().position(|&lock| lock == waiter.lock));
        assert!(!self.model.has_cycle(Edges::HoldersAndQueues));
        for (place, waiter) in self.model.queue.iter().enumerate() {
            let old =
                before.blockers(before.place_of(waiter.lock.who).unwrap(), Edges::HoldersAndQueues);
            let was_passed = !self.model.blockers(place, Edges::HoldersAndQueues).is_subset(&old);
            assert!(
                !was_passed
                    || before.waits_for(waiter.lock.who, requester, Edges::HoldersAndQueues)
            );
        }
        let Some(place) = self.model.place_of(requester) else { return };
        assert_eq!(answer, self.model.is_free(place).then_some(Ok(())));
        self.model.claims.extend(answer.map(|_| self.model.queue.remove(place)));
    }

    /// The manager's held locks, and its waiters by tag.
    fn observe(&self) -> (BTreeSet<Lock>, Vec<Lock>) {
        let (mut held, mut queue) = (BTreeSet::new(), Vec::new());
        for info in self.scene.locks.snapshot().locks() {
            let lock = Lock { who: self.who(info.handle()), tag: *info.tag(), mode: info.mode() };
            if info.is_granted() { assert!(held.insert(lock)) } else { queue.push(lock) }
        }
        queue.sort_by_key(|lock| lock.tag);
        (held, queue)
    }

    fn compare(&self) {
        let mut queue: Vec<_> = self.model.queue.iter().map(|waiter| waiter.lock).collect();
        queue.sort_by_key(|lock| lock.tag);
        assert_eq!(self.observe(), (self.model.held(), queue));
    }
}

/// Also returns how many victims were waiting.
fn check(options: LockOptions, seed: u64) -> (Stats, u64) {
    let mut random = Gen::from_size_and_seed(100, seed);
    let workers = *random.choose(&[0, 2, 4]).unwrap();
    let mut run = Run::new(options, workers, *random.choose(&[None, None, Some(20)]).unwrap());
    for _ in 0..150 {
        run.step(Step::arbitrary(&mut random));
        run.compare();
    }
    let Run { scene, woken, .. } = run;
    let locks = scene.locks.clone();
    drop(scene);
    assert_eq!(locks.snapshot().to_string(), "");
    assert!(fast_path_is_open(&locks, A) && fast_path_is_open(&locks, B));
    (locks.stats(), woken)
}

fn random_schedules_agree_with_the_model(options: LockOptions) {
    let (mut deadlocks, mut reorderings, mut all_woken) = (0, 0, 0);
    for seed in 0..300 {
        let run = std::panic::catch_unwind(|| check(options.clone(), seed));
        let (stats, woken) = run.unwrap_or_else(|_| panic!("the schedule of seed {seed} failed"));
        all_woken += woken;
        deadlocks += stats.deadlocks;
        reorderings += stats.reorderings;
    }
    assert!(deadlocks > 100 && reorderings > 100, "too tame: {deadlocks} and {reorderings}");
    assert!(all_woken > 100 && deadlocks - all_woken > 100, "{all_woken} of {deadlocks} waited");
}
