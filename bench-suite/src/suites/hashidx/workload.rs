//! What a case does, and who does it.

use std::cell::OnceCell;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use hashidx::Durability;

use super::preload::copy_dir;
use super::{Db, Engine, Preload, Setup, reads, writes};
use crate::harness::{Case, Run, Sample, ScratchDir};

/// Some peers would take minutes for a case's writes. Stopping early only spares them the growth.
const PEER_TIME_LIMIT: Duration = Duration::from_millis(1500);

/// What is timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// Inserting new rows, this many to a commit.
    Insert(usize),
    /// Inserting values under one key, one to a commit.
    InsertDuplicates,
    /// Loading the rows of the preload into an empty store.
    Load,
    /// Removing rows, one to a commit.
    Remove,
    /// Looking up random rows, this many to a call.
    Get(usize),
    /// Nine lookups to each replacement, of rows whose popularity follows Zipf's law.
    Mixed,
}

/// All that defines a run, but for the store.
#[derive(Clone, Debug)]
pub struct Workload {
    /// What is timed.
    pub work: Work,
    /// What the store holds before.
    pub preload: Preload,
    /// How it is opened.
    pub setup: Setup,
    /// The number of threads.
    pub threads: usize,
    /// The number of rows that they handle together.
    pub ops: usize,
    pub(super) time_limit: Option<Duration>,
    pub(super) times_every_commit: bool,
    pub(super) measures_disk: bool,
    pub(super) measures_memory: bool,
}

impl Workload {
    pub(super) fn new(work: Work, preload: &Preload, ops: usize, threads: usize) -> Self {
        Self {
            work,
            preload: preload.clone(),
            setup: preload.setup(),
            threads,
            ops,
            time_limit: None,
            times_every_commit: false,
            measures_disk: false,
            measures_memory: true,
        }
    }

    /// Whether the cache is too small for the data, which matters only to a store that obeys it.
    pub fn exceeds_cache(&self) -> bool {
        self.setup.cache_bytes < self.preload.setup().cache_bytes
    }

    /// A warm copy of the preloaded store, and its directory.
    pub(super) fn open_copy<E: Engine>(
        &self,
        engine: &E,
        run: &Run,
    ) -> Result<(ScratchDir, E::Db)> {
        let is_synced = self.setup.durability == Durability::Sync;
        let dir = if is_synced { run.disk_dir()? } else { run.tmpfs_dir()? };
        copy_dir(&self.preload.template(engine, run)?, &dir)?;
        let mut db = engine.open(&dir, &self.setup)?;
        db.warm()?;
        Ok((dir, db))
    }

    fn run(&self, engine: &impl Engine, run: &Run) -> Result<Sample> {
        match self.work {
            Work::Insert(_) | Work::InsertDuplicates | Work::Remove => {
                writes::write(self, engine, run)
            }
            Work::Load => writes::load(self, engine, run),
            Work::Get(keys_per_call) => reads::get(self, keys_per_call, engine, run),
            Work::Mixed => reads::mixed(self, engine, run),
        }
    }
}

/// An engine under the name of an arm. The workloads are compiled for each engine, so no timed
/// call goes through a pointer.
#[derive(Clone)]
pub struct Contender {
    name: String,
    enter: Rc<Enter>,
}

type Enter = dyn Fn(&mut Case, &str, &Workload);

impl Contender {
    /// Names `engine`: `peer:lmdb`, say.
    pub fn new(name: impl Into<String>, engine: impl Engine) -> Self {
        let engine = Rc::new(engine);
        let enter = move |case: &mut Case, name: &str, workload: &Workload| {
            if engine.supports(workload) {
                let mut workload = workload.clone();
                if name.starts_with("peer:") {
                    workload.time_limit.get_or_insert(PEER_TIME_LIMIT);
                    workload.measures_disk = false;
                    // A peer reuses the heap that earlier runs left, and seems to take nothing.
                    workload.measures_memory = false;
                }
                case.arm(name, arm(Rc::clone(&engine), workload));
            }
        };
        Self { name: name.into(), enter: Rc::new(enter) }
    }

    /// Adds an arm that runs `workload`, if the engine supports it.
    pub(super) fn enter(&self, case: &mut Case, workload: &Workload) {
        (self.enter)(case, &self.name, workload);
    }
}

impl fmt::Debug for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

fn arm(engine: Rc<impl Engine>, workload: Workload) -> impl Fn(&Run) -> Result<Sample> {
    // The same in every round, and as slow to find as a run.
    let disk_bytes = OnceCell::new();
    move |run| {
        let sample = workload.run(&*engine, run)?;
        if workload.measures_disk && disk_bytes.get().is_none() {
            _ = disk_bytes.set(writes::disk_bytes_per_entry(&workload, &*engine, run)?);
        }
        Ok(match disk_bytes.get() {
            Some(&bytes) => sample.lower("disk_bytes_per_entry", bytes),
            None => sample,
        })
    }
}
