//! Threads that append to a few lists in every way there is, under an independent checker.

use std::collections::HashMap;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use adya::{Report, Valid};
use fastrand::Rng;
use hashidx::{Error, HashIndex, Scan, Transaction};

use crate::checker::{Attempt, Element, Step, judge};
use crate::support::{FAT, Setup, assert_sound, fill, key, number, within_time};
use crate::world::{Stage, World, unless_conflict};

const THREADS: u64 = 4;
const ROUNDS: u64 = 20;
const CALLS_PER_ROUND: usize = 10;
/// A round uses so many lists, and half of them are new. The even ones are in the first index.
const LISTS: u64 = 8;
const FIRST_FILLER: u64 = 1 << 32;

struct Shared {
    world: World,
    is_validated: bool,
    clock: AtomicU64,
    barrier: Barrier,
}

struct Client<'s> {
    shared: &'s Shared,
    id: u64,
    rng: Rng,
    first_list: u64,
    last_element: Element,
    attempts: Vec<Attempt>,
}

/// Most appends keep a value's length, for the shortcut that overwrites it. Some lists are records.
fn encode(list: u64, elements: &[Element]) -> Vec<u8> {
    let mut bytes: Vec<u8> = elements.iter().flat_map(|it| it.to_le_bytes()).collect();
    bytes.resize(bytes.len().next_multiple_of(if list % 3 == 2 { 200 } else { 24 }), 0);
    bytes
}

fn decode(value: Option<&[u8]>) -> Vec<Element> {
    let pairs = value.unwrap_or_default().as_chunks().0.iter();
    pairs.map(|pair| Element::from_le_bytes(*pair)).take_while(|&it| it != 0).collect()
}

fn read_of(list: u64, value: Option<Vec<u8>>) -> Step {
    Step::Read(list, decode(value.as_deref()))
}

fn by_number(scan: Scan) -> HashMap<u64, Vec<u8>> {
    scan.map(Result::unwrap).map(|(key, value)| (number(&key), value)).collect()
}

impl<'s> Client<'s> {
    fn index(&self, list: u64) -> &'s HashIndex {
        &self.shared.world.indexes[list as usize % 2]
    }

    fn tick(&self) -> u64 {
        self.shared.clock.fetch_add(1, Ordering::SeqCst)
    }

    fn any_list(&mut self) -> u64 {
        self.first_list + self.rng.u64(..LISTS)
    }

    fn new_element(&mut self) -> Element {
        self.last_element += THREADS as Element;
        self.last_element
    }

    /// Returns when it ended.
    fn record(&mut self, start: u64, steps: Vec<Step>, has_committed: bool) -> u64 {
        let end = self.tick();
        self.attempts.push(Attempt { start, end, steps, has_committed });
        end
    }

    fn step(
        &mut self,
        txn: &Transaction<'_>,
        (list, appends): (u64, bool),
        steps: &mut Vec<Step>,
    ) -> Result<(), Error> {
        if !self.shared.is_validated {
            txn.switch_validation_off();
        }
        let index = txn.on(self.index(list))?;
        let value = match self.rng.u8(..24) {
            0 => by_number(index.scan()?).remove(&list),
            1..6 => index.values(&key(list))?.next().transpose()?,
            _ => index.get(&key(list))?,
        };
        let mut elements = decode(value.as_deref());
        steps.push(Step::Read(list, elements.clone()));
        if appends {
            let element = self.new_element();
            elements.push(element);
            steps.push(Step::Append(list, element));
            index.put(&key(list), &encode(list, &elements))?;
        }
        Ok(())
    }

    fn random_steps(&mut self, txn: &Transaction<'_>, steps: &mut Vec<Step>) -> Result<(), Error> {
        for _ in 0..self.rng.u8(1..6) {
            let step = (self.any_list(), self.rng.u8(..3) == 0);
            self.step(txn, step, steps)?;
            match self.rng.u16(..400) {
                0 => self.shared.world.enter(txn, Stage::Long)?,
                1..25 => self.shared.world.enter(txn, Stage::Snapshot)?,
                25..150 => thread::yield_now(),
                _ => {}
            }
        }
        Ok(())
    }

    fn explicit(&mut self) {
        let (start, mut steps, home) = (self.tick(), Vec::new(), self.any_list());
        let txn = self.index(home).begin();
        let goes_on = unless_conflict(self.random_steps(&txn, &mut steps)).is_some();
        let has_committed =
            goes_on && self.rng.u8(..8) > 0 && unless_conflict(txn.commit()).is_some();
        self.record(start, steps, has_committed);
    }

    fn retried(&mut self) {
        let (mut start, home) = (self.tick(), self.any_list());
        let index = self.index(home);
        let work = |txn: &Transaction<'_>| {
            let mut steps = Vec::new();
            let outcome = self.random_steps(txn, &mut steps);
            // The next attempt begins before its closure runs, but after this one has returned.
            start = self.record(start, steps, false);
            outcome
        };
        index.transact(work).unwrap();
        let last = self.attempts.pop().unwrap();
        self.record(last.start, last.steps, true);
    }

    /// Each thread reads the list of the next before any commits, which closes a cycle.
    fn in_lockstep(&mut self) {
        let (start, mut steps) = (self.tick(), Vec::new());
        let [own, next] = [self.id, (self.id + 1) % THREADS].map(|at| self.first_list + at);
        let txn = self.index(own).begin();
        let read =
            [(next, false), (own, true)].map(|step| self.step(&txn, step, &mut steps).is_ok());
        self.shared.barrier.wait();
        let has_committed = unless_conflict(txn.commit()).is_some();
        assert_eq!(read, [true; 2]);
        self.record(start, steps, has_committed);
    }

    fn plain_append(&mut self) {
        let (start, list, element) = (self.tick(), self.any_list(), self.new_element());
        let old = self.index(list).get(&key(list)).unwrap();
        let new = encode(list, &[decode(old.as_deref()), vec![element]].concat());
        let swapped = self.index(list).compare_and_swap(&key(list), old.as_deref(), Some(&new));
        let steps = vec![read_of(list, old), Step::Append(list, element)];
        self.record(start, steps, swapped.unwrap().is_some());
    }

    fn plain_read(&mut self) {
        let (start, first) = (self.tick(), self.first_list + self.rng.u64(..2));
        let lists: Vec<_> = (first..first + LISTS).step_by(2).collect();
        let mut found = HashMap::new();
        if self.rng.bool() {
            found = by_number(self.index(first).scan());
        } else {
            let keys: Vec<_> = lists.iter().copied().map(key).collect();
            let keep = |at: usize, value: &[u8]| _ = found.insert(lists[at], value.to_vec());
            self.index(first).get_many(&keys, keep).unwrap();
        }
        let steps = lists.iter().map(|list| read_of(*list, found.remove(list))).collect();
        self.record(start, steps, true);
    }

    fn read_snapshot(&mut self, lists: std::ops::Range<u64>) {
        let (start, snapshot) = (self.tick(), self.index(0).snapshot());
        thread::yield_now();
        let get = |list| snapshot.of(self.index(list)).unwrap().get(&key(list)).unwrap();
        let steps = lists.map(|list| read_of(list, get(list))).collect();
        self.record(start, steps, true);
    }

    /// Splits and merges buckets under the others.
    fn churn(&mut self) {
        let (list, first) = (self.any_list(), self.rng.u64(FIRST_FILLER..u64::MAX / 2));
        fill(self.index(list), first..first + 40, FAT);
        if self.rng.u8(..6) == 0 {
            self.index(list).retain(|key, _| number(key) < FIRST_FILLER).unwrap();
            self.index(list).compact().unwrap();
        }
    }

    fn run(&mut self, round: u64) {
        self.first_list = round * LISTS / 2;
        self.in_lockstep();
        for _ in 0..CALLS_PER_ROUND {
            match self.rng.u8(..16) {
                0..5 => self.explicit(),
                5..10 => self.retried(),
                10..12 => self.plain_append(),
                12..14 => self.plain_read(),
                14 => self.read_snapshot(self.first_list..self.first_list + LISTS),
                _ => self.churn(),
            }
        }
    }
}

fn check(setup: Setup, seed: u64, is_validated: bool) -> Report {
    let (clock, barrier) = (AtomicU64::new(0), Barrier::new(THREADS as usize));
    let world = World::with_store(setup, |store| store.background(seed % 3 == 1));
    let shared = &Shared { world, is_validated, clock, barrier };
    let client = |id| Client {
        shared,
        id,
        rng: Rng::with_seed(seed * THREADS + id),
        first_list: 0,
        last_element: id as Element,
        attempts: Vec::new(),
    };
    let mut clients: Vec<_> = (0..THREADS).map(client).collect();
    for round in 0..ROUNDS {
        thread::scope(|scope| {
            clients.iter_mut().for_each(|client| _ = scope.spawn(move || client.run(round)));
        });
    }
    // This shows the order of the last appends, and any that were lost.
    clients[0].read_snapshot(0..ROUNDS * LISTS);
    let attempts: Vec<_> = clients.into_iter().flat_map(|client| client.attempts).collect();
    shared.world.indexes.iter().for_each(assert_sound);
    assert!(!is_validated || shared.world.store.stats().conflicts >= ROUNDS);
    judge(&attempts)
}

#[test]
fn concurrent_histories_are_strictly_serializable() {
    within_time(|| {
        let tuned = Setup::tuned();
        let setups = [tuned, tuned.fill_percent(10), tuned.cache_pages(64), tuned.hash_mask(0b11)];
        for (seed, setup) in (0..).zip(setups) {
            let report = check(setup, seed, true);
            let first = report.anomalies.values().flatten().next().map(|it| &it.explanation);
            assert_eq!(report.valid, Valid::True, "seed {seed}: {first:?}");
        }
    });
}

#[test]
fn the_checker_notices_when_validation_is_off() {
    within_time(|| {
        for seed in 0..2 {
            assert_eq!(check(Setup::tuned(), seed, false).valid, Valid::False, "seed {seed}");
        }
    });
}
