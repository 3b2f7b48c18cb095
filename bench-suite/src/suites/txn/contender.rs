//! An engine as an arm of a case.

use std::fmt;
use std::rc::Rc;

use super::work::Inputs;
use super::{Transactional, Work, load, reads, transfers};
use crate::harness::Case;
use crate::suites::hashidx::Engine;

/// An engine under the name of an arm.
#[derive(Clone)]
pub struct Contender {
    name: &'static str,
    skipped: &'static [Work],
    enter: Rc<Enter>,
}

type Enter = dyn Fn(&mut Case, &Inputs, Work, usize);

impl Contender {
    /// Names `engine`: `peer:lmdb`, say.
    pub fn new(name: &'static str, engine: impl Engine<Db: Transactional>) -> Self {
        let engine = Rc::new(engine);
        // An arm holds only its own rows, so that the others' files are removed in time.
        let enter = move |case: &mut Case, inputs: &Inputs, work, threads| {
            let (engine, &Inputs { duration, lookups, .. }) = (Rc::clone(&engine), inputs);
            match work {
                Work::Transfer | Work::BesideScan | Work::TransferSync => {
                    let accounts = inputs.accounts.clone();
                    case.arm(name, move |run| {
                        transfers::run(&accounts, work, duration, threads, &*engine, run)
                    })
                }
                Work::Get | Work::SnapshotGet => {
                    let rows = inputs.looked_up.clone();
                    case.arm(name, move |run| {
                        reads::run(&rows, work, lookups, threads, &*engine, run)
                    })
                }
                Work::Load => {
                    let table = inputs.loaded.clone();
                    case.arm(name, move |run| load::run(&table, &*engine, run))
                }
            };
        };
        Self { name, skipped: &[], enter: Rc::new(enter) }
    }

    /// Stays out of the cases that do this work.
    #[must_use]
    pub fn skipping(self, skipped: &'static [Work]) -> Self {
        Self { skipped, ..self }
    }

    pub(super) fn enter(&self, case: &mut Case, inputs: &Inputs, work: Work, threads: usize) {
        if !self.skipped.contains(&work) {
            (self.enter)(case, inputs, work, threads);
        }
    }
}

impl fmt::Debug for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
