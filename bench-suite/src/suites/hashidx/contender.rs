//! An engine as an arm of a case.

use std::cell::OnceCell;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use super::{Engine, Work, Workload, reads, writes};
use crate::harness::{Case, Run, Sample, is_peer};

/// Some peers would take minutes for a case's writes. Stopping early only spares them the growth.
const PEER_TIME_LIMIT: Duration = Duration::from_millis(1500);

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
                if is_peer(name) {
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
        let sample = measure(&workload, &*engine, run)?;
        if workload.measures_disk && disk_bytes.get().is_none() {
            _ = disk_bytes.set(writes::disk_bytes_per_entry(&workload, &*engine, run)?);
        }
        Ok(match disk_bytes.get() {
            Some(&bytes) => sample.lower("disk_bytes_per_entry", bytes),
            None => sample,
        })
    }
}

fn measure(workload: &Workload, engine: &impl Engine, run: &Run) -> Result<Sample> {
    match workload.work {
        Work::Insert(_) | Work::InsertDuplicates | Work::Remove => {
            writes::write(workload, engine, run)
        }
        Work::Load => writes::load(workload, engine, run),
        Work::Get(keys_per_call) => reads::get(workload, keys_per_call, engine, run),
        Work::GetAbsent => reads::get_absent(workload, engine, run),
        Work::Mixed => reads::mixed(workload, engine, run),
    }
}
