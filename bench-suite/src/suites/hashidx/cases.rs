//! Declares a case, and enters our arms and the peers in it.

use hashidx::reference::Arm;

use super::ours::Ours;
use super::{Contender, Preload, Workload};
use crate::harness::{Case, Plan, Size};

pub(super) type Arms = [(&'static str, Option<Arm>)];

pub(super) const ALL_ARMS: &Arms =
    &[("baseline", Some(Arm::Baseline)), ("patched", Some(Arm::Patched)), ("tuned", None)];

/// The suite has too many long cases for the five rounds of `--full`.
const ROUNDS_MAX: usize = 3;

pub(super) struct Cases<'a> {
    pub plan: &'a mut Plan,
    pub peers: &'a [Contender],
    pub size: Size,
    pub preload: Preload,
}

impl Cases<'_> {
    /// Declares `name/tN`, without arms.
    pub fn case(&mut self, name: &str, threads: usize, about: &str) -> &mut Case {
        let case = self.plan.case(format!("{name}/t{threads}")).about(about);
        if self.size == Size::Full { case.rounds(ROUNDS_MAX) } else { case }
    }

    /// Declares a case in which `arms` and the peers run `workload`.
    pub fn contest(
        &mut self,
        name: &str,
        about: &str,
        arms: &Arms,
        workload: &Workload,
    ) -> &mut Case {
        let peers = self.peers;
        let case = self.case(name, workload.threads, about);
        enter_arms(case, arms, Ours::default(), workload);
        peers.iter().for_each(|peer| peer.enter(case, workload));
        case
    }
}

/// Adds `arms` to `case`, each set up like `engine`.
pub(super) fn enter_arms(case: &mut Case, arms: &Arms, engine: Ours, workload: &Workload) {
    for &(name, arm) in arms {
        Contender::new(name, Ours { arm, ..engine }).enter(case, workload);
    }
}
