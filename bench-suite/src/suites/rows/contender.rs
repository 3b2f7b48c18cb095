//! An engine as an arm of a case.

use std::fmt;
use std::rc::Rc;

use super::table::Table;
use super::ycsb::Mix;
use super::{reads, writes, ycsb};
use crate::harness::Case;
use crate::suites::hashidx::Engine;

/// What is timed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Work {
    Load,
    Get { ops: usize, keys_per_call: usize },
    Ycsb { mix: Mix, ops: usize, threads: usize },
    Churn,
    Double,
    RemoveDuplicates,
}

/// An engine under the name of an arm.
#[derive(Clone)]
pub struct Contender {
    name: &'static str,
    enter: Rc<Enter>,
}

type Enter = dyn Fn(&mut Case, &Table, Work);

impl Contender {
    /// Names `engine`: `peer:lmdb`, say.
    pub fn new(name: &'static str, engine: impl Engine) -> Self {
        let engine = Rc::new(engine);
        let enter = move |case: &mut Case, table: &Table, work| {
            if !engine.can_open(&table.setup) {
                return;
            }
            let (engine, table) = (Rc::clone(&engine), table.clone());
            case.arm(name, move |run| match work {
                Work::Load => writes::load(&table, &*engine, run),
                Work::Churn => writes::churn(&table, &*engine, run),
                Work::Double => writes::double(&table, &*engine, run),
                Work::RemoveDuplicates => writes::remove_duplicates(&table, &*engine, run),
                Work::Get { ops, keys_per_call } => {
                    reads::get(&table, ops, keys_per_call, &*engine, run)
                }
                Work::Ycsb { mix, ops, threads } => {
                    ycsb::run(&table, mix, ops, threads, &*engine, run)
                }
            });
        };
        Self { name, enter: Rc::new(enter) }
    }

    pub(super) fn enter(&self, case: &mut Case, table: &Table, work: Work) {
        (self.enter)(case, table, work);
    }
}

impl fmt::Debug for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
