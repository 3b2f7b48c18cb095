//! The cases of the `wal` crate: appends at each durability level, and reading them back.

mod appends;
mod limits;
mod peer;
mod record;

use std::time::Duration;

use wal::Durability;
use wal::reference::Arm;

use self::appends::Amount;
pub use self::appends::Workload;
pub use self::peer::OtherLog;
use crate::harness::{Case, Plan, Suite};

/// The suite without peers.
pub const SUITE: Suite = Suite::new("wal", "appending 64-byte records to the log", |plan| {
    declare_with(plan, &|_, _| {})
});

const ARMS: [(&str, Option<Arm>); 2] = [("baseline", Some(Arm::Baseline)), ("tuned", None)];

/// Adds arms to a case in which each append waits for a write or a sync.
pub type Peers<'a> = &'a dyn Fn(&mut Case, &Workload);

/// Declares the suite's cases.
pub fn declare_with(plan: &mut Plan, peers: Peers<'_>) {
    let size = plan.size();
    let records = size.pick(200_000, 2_000_000, 8_000_000);
    let time = Duration::from_millis(size.pick(15, 120, 300));
    let counts = size.pick::<&[usize]>(&[1, 16], &[1, 2, 16, 64], &[1, 2, 4, 16, 64, 256]);
    plan.note(
        "No patch to the log was proposed. The hash index patches end at it: with them, 58% of 64 \
         clients wait for its insertion locks. The arms differ in how space is reserved, in \
         that the baseline's appenders write only once the ring is full, and in that its Written \
         commits each need a write, where tuned copies them to a mapped file.",
    );

    for threads in plan.threads(counts) {
        let amount = Amount::Records(records);
        let workload = Workload { durability: Durability::Buffered, threads, amount };
        plan.case(format!("append/t{threads}"))
            .about("Buffered, on tmpfs, timed until all is written")
            .arms(ARMS, move |&arm, run| workload.run(arm, &run.tmpfs_dir()?))
            .arms([("limit:write", false), ("limit:secured", true)], move |&secures, run| {
                limits::large_writes(records, secures, &run.tmpfs_dir()?)
            });
    }
    for threads in plan.threads(counts) {
        let amount = Amount::Time(time);
        let workload = Workload { durability: Durability::Written, threads, amount };
        let case = plan
            .case(format!("written/t{threads}"))
            .about("Written, on tmpfs")
            .arms(ARMS, move |&arm, run| workload.run(arm, &run.tmpfs_dir()?));
        peers(case, &workload);
        if matches!(threads, 1 | 16) {
            plan.case(format!("written-disk/t{threads}"))
                .about("Written, on the disk")
                .arms(ARMS, move |&arm, run| workload.run(arm, &run.disk_dir()?));
        }
    }
    for threads in plan.threads(counts) {
        let workload =
            Workload { durability: Durability::Sync, threads, amount: Amount::Time(time) };
        let case = plan.case(format!("sync/t{threads}"));
        case.about("Sync, on the disk")
            .arms(ARMS, move |&arm, run| workload.run(arm, &run.disk_dir()?));
        if threads == 1 {
            case.arm("limit:fdatasync", move |run| limits::synced_writes(time, &run.disk_dir()?));
        }
        peers(case, &workload);
    }
    plan.case("read")
        .about("read and verify a log on tmpfs")
        .arm("tuned", move |run| appends::read_back(records, &run.tmpfs_dir()?));
}
