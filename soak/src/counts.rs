//! What a soak has done so far.

use std::fmt;

use crate::model::{Chore, Event};

#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub rounds: u64,
    pub power_cuts: u64,
    pub simulated_kills: u64,
    /// The simulated crashes that ended a life. The others struck a fork of its disk.
    pub lives_crashed: u64,
    pub recoveries_cut: u64,
    pub failed_ios: u64,
    pub full_disks: u64,
    pub real_kills: u64,
    pub kills_while_opening: u64,
    pub standbys_audited: u64,
    pub backups_audited: u64,
    pub writes: u64,
    pub refusals: u64,
    pub checkpoints: u64,
    pub vacuums: u64,
    pub compactions: u64,
    pub checks: u64,
    pub backups: u64,
}

impl Counts {
    pub fn simulated_crashes(&self) -> u64 {
        self.power_cuts + self.simulated_kills
    }

    pub fn note(&mut self, event: &Event) {
        *match event {
            Event::Ended { .. } => &mut self.writes,
            Event::Refused { .. } => &mut self.refusals,
            Event::BackedUp(_) => &mut self.backups,
            Event::Did(Chore::Checkpoint) => &mut self.checkpoints,
            Event::Did(Chore::Vacuum) => &mut self.vacuums,
            Event::Did(Chore::Compact) => &mut self.compactions,
            Event::Did(Chore::Check) => &mut self.checks,
            _ => return,
        } += 1;
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = [
            (self.rounds, "rounds"),
            (self.simulated_crashes(), "simulated crashes"),
            (self.power_cuts, "  of them power cuts"),
            (self.lives_crashed, "  of them on the disk itself, not on a fork"),
            (self.recoveries_cut, "further power cuts in recovery"),
            (self.failed_ios, "failed I/Os"),
            (self.full_disks, "disks with little room"),
            (self.real_kills, "real kills"),
            (self.kills_while_opening, "  of them while starting or recovering"),
            (self.writes, "acknowledged writes"),
            (self.refusals, "refused writes"),
            (self.checkpoints, "checkpoints on request"),
            (self.vacuums, "vacuums"),
            (self.compactions, "compactions"),
            (self.checks, "checks beside writers"),
            (self.backups, "backups"),
            (self.backups_audited, "recoveries of a backup"),
            (self.standbys_audited, "recoveries of a standby"),
        ];
        rows.iter().try_for_each(|(count, what)| writeln!(f, "{count:>10} {what}"))
    }
}
