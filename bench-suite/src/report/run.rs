//! The results of a whole run.

use std::time::Duration;

use super::CaseReport;
use super::text::bytes;
use crate::harness::{Peer, Size};
use crate::machine::Machine;

#[derive(Debug)]
pub struct Report {
    pub machine: Machine,
    pub size: Size,
    /// How many keys `--keys` gave.
    pub keys: Option<usize>,
    pub peers: Vec<Peer>,
    pub suites: Vec<SuiteReport>,
}

impl Report {
    pub fn cases(&self) -> impl Iterator<Item = &CaseReport> {
        self.suites.iter().flat_map(|suite| &suite.cases)
    }

    /// The size and the machine, in one sentence.
    pub fn describe_setting(&self) -> String {
        let machine = &self.machine;
        let size = self.size.pick("Quick (small inputs, so rough figures)", "Default", "Full");
        let facts = [
            self.keys.map(|keys| format!("{keys} keys of your own")),
            machine.cpu.clone(),
            Some(machine.describe_cores()),
            machine.memory_bytes.map(|memory| bytes(memory as f64)),
            Some(format!("{} {}", machine.os, machine.arch)),
            machine.disk_file_system.as_ref().map(|kind| format!("disk: {kind}")),
            machine.transparent_huge_pages.as_ref().map(|mode| format!("huge pages: {mode}")),
        ];
        format!("{size}; {}", facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

#[derive(Debug)]
pub struct SuiteReport {
    pub name: String,
    pub about: String,
    pub notes: Vec<String>,
    pub cases: Vec<CaseReport>,
    pub elapsed: Duration,
}
