//! A store with two indexes, and ways to bring a transaction into each of its stages.

use std::sync::LazyLock;

use hashidx::{Durability, Error, HashIndex, IndexOptions, Transaction};
use pagecache::fs::SimDisk;
use wal::{Logging, Standby, Store, StoreOptions};

use crate::support::{DIR, Model, SEED, Setup};

pub const NAMES: [&str; 2] = ["first", "second"];
pub const STANDBY_DIR: &str = "/standby";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Optimistic,
    /// It reads a snapshot, and commits one record.
    Snapshot,
    /// It reads a snapshot, and commits as a long change.
    Scanned,
    /// It is a long change, and has applied its writes so far.
    Long,
}

impl Stage {
    /// Those that leave other writers free to commit.
    pub const SHARING: [Self; 3] = [Self::Optimistic, Self::Snapshot, Self::Scanned];
    pub const ALL: [Self; 4] = [Self::Optimistic, Self::Snapshot, Self::Scanned, Self::Long];
}

pub struct World {
    pub setup: Setup,
    pub disk: SimDisk,
    pub store: Store,
    pub indexes: [HashIndex; 2],
    /// These two stay empty, so using them changes a transaction's stage and nothing else.
    spare: HashIndex,
    unlogged: HashIndex,
}

impl World {
    pub fn new(setup: Setup) -> Self {
        Self::with(setup, setup.index_options())
    }

    pub fn with(setup: Setup, options: IndexOptions) -> Self {
        Self::open(setup, options, |store| store)
    }

    pub fn with_store(setup: Setup, adjust: impl FnOnce(StoreOptions) -> StoreOptions) -> Self {
        Self::open(setup, setup.index_options(), adjust)
    }

    fn open(
        setup: Setup,
        options: IndexOptions,
        adjust: impl FnOnce(StoreOptions) -> StoreOptions,
    ) -> Self {
        let disk = SimDisk::new(SEED);
        let store = adjust(setup.store_options(&disk)).open(DIR).unwrap();
        let indexes = NAMES.map(|name| setup.open_with(options.clone(), &store, name).unwrap());
        let plain = IndexOptions::new().seed(SEED);
        let spare = plain.open_in(&store, "spare").unwrap();
        let unlogged = plain.logging(Logging::Unlogged).open_in(&store, "unlogged").unwrap();
        Self { setup, disk, store, indexes, spare, unlogged }
    }

    pub fn begin(&self, stage: Stage) -> Transaction<'static> {
        let txn = self.indexes[0].begin();
        self.enter(&txn, stage).unwrap();
        txn
    }

    pub fn enter(&self, txn: &Transaction<'_>, stage: Stage) -> Result<(), Error> {
        /// Removing it outgrows a transaction's memory, and leaves nothing to log.
        static HUGE_KEY: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; (16 << 20) + 1]);
        match stage {
            Stage::Optimistic => return Ok(()),
            // Its pages have no positions, so only a snapshot can vouch for them.
            Stage::Snapshot => drop(txn.on(&self.unlogged)?.contains(b"")?),
            Stage::Scanned => drop(txn.on(&self.spare)?.len()?),
            Stage::Long => {
                txn.on(&self.spare)?.remove(&HUGE_KEY)?;
                assert!(self.is_in_long_change());
            }
        }
        assert!(self.store.stats().snapshots > 0, "it has not reached {stage:?}");
        Ok(())
    }

    pub fn is_in_long_change(&self) -> bool {
        NAMES.iter().any(|name| self.store.file(name).unwrap().is_hidden())
    }

    #[track_caller]
    pub fn assert_holds(&self, models: &[Model; 2]) {
        self.setup.assert_holds(&self.indexes[0], &models[0]);
        self.setup.assert_holds(&self.indexes[1], &models[1]);
    }

    /// A disk of its own, with a backup of the store in [`STANDBY_DIR`].
    pub fn back_up(&self) -> SimDisk {
        self.store.keep_log("standby", self.store.position()).unwrap();
        self.store.backup(STANDBY_DIR).unwrap();
        let disk = self.disk.fork(SEED);
        disk.kill();
        disk.restart()
    }

    pub fn open_standby(&self, disk: &SimDisk) -> (Standby, [HashIndex; 2]) {
        let standby = self.setup.store_options(disk).open_standby(STANDBY_DIR).unwrap();
        let indexes = open_both(self.setup, standby.store());
        (standby, indexes)
    }

    pub fn ship_to(&self, standby: &Standby) {
        self.store.wait(self.store.position(), Durability::Sync).unwrap();
        standby.apply(self.store.ship(standby.position().unwrap()).unwrap()).unwrap();
    }
}

pub fn open_both(setup: Setup, store: &Store) -> [HashIndex; 2] {
    NAMES.map(|name| setup.open_in(store, name).unwrap())
}

pub fn models_of(indexes: &[HashIndex; 2]) -> [Model; 2] {
    indexes.each_ref().map(Model::of)
}

/// `None` after a conflict. Any other error fails the test.
#[track_caller]
pub fn unless_conflict<T>(outcome: Result<T, Error>) -> Option<T> {
    match outcome {
        Err(Error::Conflict) => None,
        outcome => Some(outcome.unwrap()),
    }
}
