//! What a soak has done so far.

use std::fmt;

use crate::model::{Activity, Event, Shortage};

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
    pub descriptor_limits: u64,
    pub calls_without_space: u64,
    pub calls_without_descriptors: u64,
    pub lost_writes: u64,
    pub zeroed_writes: u64,
    pub misplaced_writes: u64,
    pub calls_meeting_damage: u64,
    pub damage_mended: u64,
    pub damage_reported: u64,
    pub read_only_opens: u64,
    pub durable_reads: u64,
    pub sightings: u64,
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
    pub transactions: u64,
    pub transactions_dropped: u64,
    pub transaction_scans: u64,
    pub transfers: u64,
    pub conflicts: u64,
    pub large_batches: u64,
    pub bulk_loads: u64,
    pub long_commits: u64,
    pub long_rollbacks: u64,
    pub calls_in_long_changes: u64,
    pub recovery_rollbacks: u64,
    pub standbys_in_long_change: u64,
    pub snapshots: u64,
    pub standby_snapshots: u64,
    pub snapshots_beside_scratch: u64,
    pub snapshots_lost: u64,
    pub failed_scratch_ios: u64,
}

impl Counts {
    pub fn simulated_crashes(&self) -> u64 {
        self.power_cuts + self.simulated_kills
    }

    pub fn note(&mut self, event: &Event) {
        *match event {
            Event::Ended { .. } | Event::EndedSomewhere { .. } => &mut self.writes,
            Event::Refused { .. } => &mut self.refusals,
            Event::Read(_) => &mut self.durable_reads,
            Event::Lacked(Shortage::Space) => &mut self.calls_without_space,
            Event::Lacked(Shortage::Descriptors) => &mut self.calls_without_descriptors,
            Event::MetDamage => &mut self.calls_meeting_damage,
            Event::BackedUp(_) => &mut self.backups,
            Event::Snapshot(_) => &mut self.snapshots,
            Event::Did(activity) => self.of(*activity),
            _ => return,
        } += 1;
    }

    fn of(&mut self, activity: Activity) -> &mut u64 {
        match activity {
            Activity::Checkpoint => &mut self.checkpoints,
            Activity::Vacuum => &mut self.vacuums,
            Activity::Compact => &mut self.compactions,
            Activity::Check => &mut self.checks,
            Activity::TransactionCommitted => &mut self.transactions,
            Activity::TransactionDropped => &mut self.transactions_dropped,
            Activity::TransactionScan => &mut self.transaction_scans,
            Activity::Transfer => &mut self.transfers,
            Activity::Conflict => &mut self.conflicts,
            Activity::LargeBatch => &mut self.large_batches,
            Activity::BulkLoad => &mut self.bulk_loads,
            Activity::LongChangeCommitted => &mut self.long_commits,
            Activity::LongChangeRolledBack => &mut self.long_rollbacks,
            Activity::CallInLongChange => &mut self.calls_in_long_changes,
            Activity::StandbySnapshot => &mut self.standby_snapshots,
            Activity::SnapshotBesideScratch => &mut self.snapshots_beside_scratch,
            Activity::SnapshotLost => &mut self.snapshots_lost,
        }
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
            (self.failed_scratch_ios, "  of them aimed at a scratch file"),
            (self.full_disks, "disks with little room"),
            (self.calls_without_space, "calls refused for lack of space"),
            (self.descriptor_limits, "limits on descriptors"),
            (self.calls_without_descriptors, "calls refused for lack of descriptors"),
            (self.lost_writes, "lost writes of pages"),
            (self.zeroed_writes, "zeroed writes of pages"),
            (self.misplaced_writes, "misplaced writes of pages"),
            (self.calls_meeting_damage, "calls that reported the damage"),
            (self.damage_reported, "recoveries that reported the damage"),
            (self.damage_mended, "recoveries that were whole in spite of it"),
            (self.real_kills, "real kills"),
            (self.kills_while_opening, "  of them while starting or recovering"),
            (self.writes, "acknowledged writes"),
            (self.refusals, "refused writes"),
            (self.transactions, "transactions committed"),
            (self.transactions_dropped, "transactions dropped"),
            (self.conflicts, "conflicts"),
            (self.transfers, "transfers begun"),
            (self.transaction_scans, "scans in transactions that write"),
            (self.large_batches, "batches past batch_max"),
            (self.bulk_loads, "bulk loads"),
            (self.long_commits, "explicit long changes committed"),
            (self.long_rollbacks, "explicit long changes rolled back"),
            (self.calls_in_long_changes, "other calls between their steps"),
            (self.recovery_rollbacks, "recoveries that rolled a long change back"),
            (self.standbys_in_long_change, "standbys that recovered in a long change"),
            (self.snapshots, "snapshots compared with the model"),
            (self.standby_snapshots, "  of them on the standby"),
            (self.snapshots_beside_scratch, "  of them with a scratch file in use"),
            (self.snapshots_lost, "reads whose snapshot a fault had struck"),
            (self.durable_reads, "reads that a crash must not take back"),
            (self.sightings, "changes that only a reader vouched for"),
            (self.checkpoints, "checkpoints on request"),
            (self.vacuums, "vacuums"),
            (self.compactions, "compactions"),
            (self.checks, "checks beside writers"),
            (self.backups, "backups"),
            (self.backups_audited, "recoveries of a backup"),
            (self.standbys_audited, "recoveries of a standby"),
            (self.read_only_opens, "read-only opens before a recovery"),
        ];
        rows.iter().try_for_each(|(count, what)| writeln!(f, "{count:>10} {what}"))
    }
}
