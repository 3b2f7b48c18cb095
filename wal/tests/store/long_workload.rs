//! One long change among ordinary commits and checkpoints, and what others may see of it.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use pagecache::PAGE_BYTES;
use pagecache::fs::SimDisk;
use wal::{Durability, Logging, LongChange, Lsn, Store, StoreFile, StoreOptions};

use crate::contents::Contents;
use crate::support::{DIR, options};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Commit,
    RollBack,
}

impl Outcome {
    pub fn end(self, long: LongChange) {
        match self {
            Self::Commit => _ = long.commit().unwrap(),
            Self::RollBack => long.roll_back().unwrap(),
        }
    }
}

pub const OUTCOMES: [Outcome; 2] = [Outcome::Commit, Outcome::RollBack];

/// Most kept pages go to the scratch file.
pub fn spilling(disk: &SimDisk) -> StoreOptions {
    options(disk).snapshot_memory_bytes(2 * PAGE_BYTES as u64)
}

/// The committed states of a store, oldest first.
#[derive(Default)]
pub struct History {
    pub states: Vec<(Lsn, Vec<Contents>)>,
    /// The last of them that was acknowledged as durable.
    pub synced: usize,
}

impl History {
    /// The state after the last commit that ends at or before `position`.
    pub fn at(&self, position: Lsn) -> &Vec<Contents> {
        &self.states.iter().rfind(|state| state.0 <= position).unwrap().1
    }

    pub fn last(&self) -> &Vec<Contents> {
        &self.states.last().unwrap().1
    }
}

/// Three files, of which two join the long change, one after the other.
pub struct LongRun {
    pub store: Store,
    pub history: Arc<Mutex<History>>,
    files: Vec<StoreFile>,
    committed: Vec<Contents>,
    rng: Rng,
}

impl LongRun {
    pub fn new(disk: &SimDisk, seed: u64) -> Self {
        let (store, mut rng) = (spilling(disk).open(DIR).unwrap(), Rng::with_seed(seed));
        let create = |name| Contents::create(&store, name, Logging::Logged, &mut rng);
        let (files, committed) = ["early", "late", "outside"].map(create).into_iter().unzip();
        let mut run = Self { store, history: Arc::default(), files, committed, rng };
        run.note_commit(true);
        run
    }

    pub fn play(&mut self, outcome: Outcome) {
        self.commit_to(&[0, 1, 0]);
        let long = self.store.long_change().unwrap();
        let mut own = Vec::new();
        for joining in 0..2 {
            own.push((long.join(&self.files[joining]).unwrap(), self.committed[joining].clone()));
            for round in 0..3 {
                for (file, contents) in &mut own {
                    contents.steps(file, &mut self.rng, 4);
                }
                self.commit_to(&[joining + 1]);
                // Some seeds have none, so that recovery meets the joins too.
                if round == 1 && self.rng.u8(..4) > 0 {
                    self.store.checkpoint().unwrap();
                }
            }
        }
        own[0].0.grow_free().unwrap();
        own[0].1 = Contents::of(&own[0].0);
        outcome.end(long);
        if outcome == Outcome::Commit {
            self.committed.splice(..2, own.into_iter().map(|(_, contents)| contents));
            self.note_commit(true);
        }
        self.commit_to(&[0, 1, 0, 1, 0, 1]);
        self.store.checkpoint().unwrap();
        self.commit_to(&[0]);
        assert_eq!(Contents::of_all(&self.store), self.committed);
    }

    fn commit_to(&mut self, files: &[usize]) {
        for &at in files {
            self.committed[at].step_or_cut(&self.files[at], &mut self.rng).unwrap();
            let syncs = self.rng.bool();
            self.note_commit(syncs);
        }
    }

    fn note_commit(&mut self, syncs: bool) {
        let position = self.store.position();
        self.history.lock().unwrap().states.push((position, self.committed.clone()));
        if syncs {
            self.store.wait(position, Durability::Sync).unwrap();
            let mut history = self.history.lock().unwrap();
            history.synced = history.states.len() - 1;
        }
    }
}
