//! What a soak has done so far.

use std::fmt;
use std::ops::AddAssign;

use crate::model::{Activity, Event, Shortage};

macro_rules! counts {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Debug, Default)]
        pub struct Counts {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl AddAssign<&Self> for Counts {
            fn add_assign(&mut self, other: &Self) {
                $(self.$name += other.$name;)*
            }
        }
    };
}

counts! {
    rounds,
    power_cuts,
    simulated_kills,
    /// The simulated crashes that ended a life. The others struck a fork of its disk.
    lives_crashed,
    recoveries_cut,
    failed_ios,
    full_disks,
    descriptor_limits,
    calls_without_space,
    calls_without_descriptors,
    lost_writes,
    zeroed_writes,
    misplaced_writes,
    calls_meeting_damage,
    damage_mended,
    damage_reported,
    read_only_opens,
    durable_reads,
    sightings,
    real_kills,
    kills_while_opening,
    kills_with_mirror,
    standbys_audited,
    backups_audited,
    writes,
    refusals,
    checkpoints,
    vacuums,
    compactions,
    checks,
    backups,
    transactions,
    transactions_dropped,
    transaction_scans,
    transfers,
    conflicts,
    large_batches,
    bulk_loads,
    long_commits,
    long_rollbacks,
    calls_in_long_changes,
    recovery_rollbacks,
    standbys_in_long_change,
    snapshots,
    standby_snapshots,
    snapshots_beside_scratch,
    snapshots_lost,
    failed_scratch_ios,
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
            (self.kills_with_mirror, "  of them left a mirror"),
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
