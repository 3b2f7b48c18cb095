//! Several transactions that take turns on one thread, so that a seed repeats a failure.

use fastrand::Rng;
use hashidx::{Batch, IndexOptions, Keys, Transaction};
use wal::Logging;

use crate::calls::{Answer, Call, key_of, value_of};
use crate::support::{FAT, Model, Setup, key, value};
use crate::world::{Stage, World, models_of, unless_conflict};

on_every_arm!(each_commit_equals_a_serial_run_and_no_loser_sees_a_mixed_state);
when_all_keys_collide!(each_commit_equals_a_serial_run_and_no_loser_sees_a_mixed_state);

const TURNS: usize = 4_000;
const KEYS: u64 = 5;
const VALUES: u64 = 5;

type State = [Model; 2];

struct Running {
    txn: Transaction<'static>,
    /// The place in the history of the state that it began in.
    first_state: usize,
    calls: Vec<(usize, Call, Answer)>,
    may_scan: bool,
    is_long: bool,
}

impl Running {
    fn writes(&self) -> bool {
        self.calls.iter().any(|(_, call, answer)| call.has_written(answer))
    }

    /// What it makes of `state`, if a run alone there could give the same answers.
    fn replay(&self, state: &State) -> Option<State> {
        let mut state = state.clone();
        let mut calls = self.calls.iter();
        calls
            .all(|(part, call, answer)| call.fits(answer, &mut state[*part], Keys::Exact))
            .then_some(state)
    }
}

struct Run {
    world: World,
    rng: Rng,
    /// The state after each commit.
    history: Vec<State>,
    running: Vec<Running>,
    commits: u64,
    conflicts: u64,
}

impl Run {
    fn end_without_writing(&mut self, it: Running, has_lost: bool) {
        let states = &self.history[it.first_state..];
        assert!(states.iter().any(|state| it.replay(state).is_some()), "mixed: {:?}", it.calls);
        assert!(!has_lost || states.len() > 1, "it lost to nobody: {:?}", it.calls);
        assert!(!(has_lost && it.is_long));
        self.conflicts += u64::from(has_lost);
    }

    fn commit(&mut self, mut it: Running) {
        let txn = std::mem::replace(&mut it.txn, self.world.indexes[0].begin());
        let has_lost = unless_conflict(txn.commit()).is_none();
        if has_lost || !it.writes() {
            assert!(!has_lost || it.writes(), "a reader lost at its commit");
            return self.end_without_writing(it, has_lost);
        }
        let serial = it.replay(self.history.last().unwrap());
        self.history.push(serial.unwrap_or_else(|| panic!("stale: {:?}", it.calls)));
        self.commits += 1;
    }

    fn write_plainly(&mut self) {
        let (part, mut state) = (self.rng.usize(..2), self.history.last().unwrap().clone());
        let (key, value) = (key_of(self.rng.u64(..KEYS)), value_of(self.rng.u64(..VALUES)));
        if self.rng.bool() {
            self.world.indexes[part].insert(&key, &value).unwrap();
        } else {
            self.world.indexes[part].put(&key, &value).unwrap();
            state[part].remove(&key);
        }
        state[part].insert(&key, &value);
        self.history.push(state);
    }

    /// Puts the keys into chains and trees, or takes them out, with splits and merges.
    fn reshape(&mut self) {
        let (index, mut state) = (&self.world.indexes[0], self.history.last().unwrap().clone());
        let (mut batch, tree) = (Batch::new(), key_of(self.rng.u64(..KEYS)));
        let grows = state[0].values(&key(100)).is_empty();
        for (key, value) in (100..250).map(|at| (key(at), value(at, FAT))) {
            if !grows {
                batch.remove(&key);
                state[0].remove(&key);
                continue;
            }
            for key in [&key, &tree] {
                batch.insert(key, &value);
                state[0].insert(key, &value);
            }
        }
        index.commit(&batch).unwrap();
        self.history.push(state);
        if self.rng.bool() {
            index.compact().unwrap();
        }
    }

    fn begin(&mut self) {
        let txn = self.world.indexes[0].begin();
        let (first_state, may_scan) = (self.history.len() - 1, self.rng.u8(..4) == 0);
        self.running.push(Running { txn, first_state, calls: vec![], may_scan, is_long: false });
    }

    fn take_turn(&mut self, turn: usize) {
        while self.running.len() < 4 {
            self.begin();
        }
        let mut it = self.running.swap_remove(self.rng.usize(..4));
        // A writer would wait for a long change, which this thread could then never end.
        let may_write = !self.running.iter().any(|other| other.is_long);
        let outcome = match self.rng.u8(..40) {
            _ if turn % 1000 == 500 && may_write => {
                self.world.enter(&it.txn, Stage::Long).map(|()| it.is_long = true)
            }
            0..6 if may_write || !it.writes() => return self.commit(it),
            6 => return self.end_without_writing(it, false),
            7 => self.world.enter(&it.txn, Stage::Snapshot),
            8 if may_write && !it.is_long => {
                if self.rng.u8(..4) == 0 {
                    self.reshape()
                } else {
                    self.write_plainly()
                }
                Ok(())
            }
            _ => {
                let part = usize::from(self.rng.u8(..4) == 0);
                let call = Call::random(&mut self.rng, KEYS, VALUES, it.may_scan)
                    .suited_to(self.world.setup);
                let index = it.txn.on(&self.world.indexes[part]);
                let answer = index.and_then(|index| call.run(index, Keys::Exact));
                answer.map(|answer| it.calls.push((part, call, answer)))
            }
        };
        match unless_conflict(outcome) {
            Some(()) => self.running.push(it),
            None => self.end_without_writing(it, true),
        }
    }
}

fn check(setup: Setup, options: IndexOptions, seed: u64) {
    let (world, rng) = (World::with(setup, options), Rng::with_seed(seed));
    let history = vec![State::default()];
    let mut run = Run { world, rng, history, running: Vec::new(), commits: 0, conflicts: 0 };
    for turn in 0..TURNS {
        run.take_turn(turn);
        if turn % 8 == 0 {
            let is_same = models_of(&run.world.indexes) == *run.history.last().unwrap();
            assert!(is_same, "seed {seed}, turn {turn}");
        }
    }
    run.running.clear();
    run.world.assert_holds(run.history.last().unwrap());
    assert!(run.commits > 100 && run.conflicts > 30, "{} {}", run.commits, run.conflicts);
    assert_eq!(run.world.store.stats().conflicts, run.conflicts);
}

fn each_commit_equals_a_serial_run_and_no_loser_sees_a_mixed_state(setup: Setup) {
    let seed = setup.arm.map_or(setup.hash_mask & 1, |arm| arm as u64 + 2) * 10;
    check(setup, setup.index_options(), seed);
    check(setup, setup.index_options().logging(Logging::Unlogged), seed + 1);
}
