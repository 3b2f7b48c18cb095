//! The cases of the `lockmgr` crate. An op is a transaction, or in a crowd a waiter.

mod crowd;
mod peer;
mod workload;

use std::time::Duration;

use lockmgr::reference::Arm;

use self::crowd::{Crowd, Formation};
pub use self::peer::{Locker, OtherLocks, Request};
use self::workload::Shape;
pub use self::workload::Workload;
use crate::harness::{Case, Patch, Plan, Size, Suite};

/// The suite without peers.
pub const SUITE: Suite = Suite::new("lockmgr", "transactions that take locks and commit", |plan| {
    declare_with(plan, &|_, _| {})
});

/// Without an arm, the manager is the one that users get.
const ARMS: [(&str, Option<Arm>); 3] =
    [("baseline", Some(Arm::Baseline)), ("patched", Some(Arm::Patched)), ("tuned", None)];

const GROUPED: (&str, Option<Arm>) = ("patched:grouped", Some(Arm::PatchedGrouped));

/// A table and its index.
const SMALL: Shape = Shape::Relations(2);
/// A table, its 140 partitions, and an index on each.
const WIDE: Shape = Shape::Relations(281);
const BLOAT_LOCKS: u32 = 8192;

/// Adds arms to a case.
pub type Peers<'a> = &'a dyn Fn(&mut Case, &Workload);

/// Declares the suite's cases.
pub fn declare_with(plan: &mut Plan, peers: Peers<'_>) {
    let duration = Duration::from_millis(plan.size().pick(12, 30, 150));
    let workload = |shape, threads| Workload { shape, threads, duration, locks_before: 0 };

    let small = workload(SMALL, 1);
    case(plan, "small", small).about("2 weak locks");
    case(plan, "after-bloat", Workload { locks_before: BLOAT_LOCKS, ..small })
        .arm("tuned:no-bloat", move |_| small.throughput(None))
        .beside("small/t1")
        .stands_for(Patch::new("Lock release", "walks its owner's list, and no table", 1.80))
        .about("2 weak locks, after one transaction of 8,192")
        .proposal("patched", 1.80, "a whole SELECT that prunes 8,192 partitions, one client");
    let wide = workload(WIDE, 1);
    contest(plan, "wide", wide, peers)
        .arm("baseline:large-fast-path", move |_| wide.throughput(Some(Arm::BaselineLargeFastPath)))
        .about("281 weak locks: a table, 140 partitions and their indexes")
        .proposal("patched", 0.949, "a whole SELECT on 140 partitions, one client");
    for threads in plan.threads(plan.size().pick(&[1, 2], &[1, 2], &[1, 2, 4, 16, 64])) {
        let case = contest(plan, "hot", workload(SMALL, threads), peers)
            .about("every thread takes the same 2 weak locks");
        if threads > 1 {
            case.beside("hot/t1");
        }
    }
    for threads in plan.threads(plan.size().pick(&[1, 16], &[1, 2, 16], &[1, 2, 4, 16, 64, 256])) {
        contest(plan, "rows", workload(Shape::Rows, threads), peers).about(
            "10 exclusive locks on random rows out of 10M; a deadlock's victim is not counted",
        );
    }
    crowds(plan, "queue", Formation::Queue, "queue on one row whose holder waits");
    crowds(plan, "chain", Formation::Chain, "each hold a row, and queue for that of the last");

    for threads in plan.threads(&[1, 2]) {
        grouping(plan, "grouping-281", workload(WIDE, threads));
    }
    if plan.size() == Size::Full {
        for locks in [16, 64, 1024, BLOAT_LOCKS] {
            grouping(plan, &format!("grouping-{locks}"), workload(Shape::Relations(locks), 1));
        }
        case(plan, "huge", workload(Shape::Relations(1_000_000), 1))
            .about("a million weak locks")
            .rounds(3);
    }
    plan.note(
        "The proposed patch lost 5% on 140 partitions, for no known reason. The grouping cases \
         take it apart: patched:grouped differs from baseline only in walking the owner's list \
         instead of scanning the local table, and from patched only in taking each latch once \
         for a commit instead of once for a lock.",
    );
}

fn case<'a>(plan: &'a mut Plan, name: &str, workload: Workload) -> &'a mut Case {
    let rounds = plan.size().pick(3, 17, 9);
    plan.case(format!("{name}/t{}", workload.threads))
        .rounds(rounds)
        .arms(ARMS, move |&arm, _| workload.throughput(arm))
}

fn contest<'a>(
    plan: &'a mut Plan,
    name: &str,
    workload: Workload,
    peers: Peers<'_>,
) -> &'a mut Case {
    let case = case(plan, name, workload);
    peers(case, &workload);
    case
}

/// The arms share their queues and their search, so only the default one runs.
fn crowds(plan: &mut Plan, name: &str, formation: Formation, what: &str) {
    let rounds = plan.size().pick(2, 9, 17);
    for waiters in [1000, 10_000] {
        let case = plan
            .case(format!("{name}-{waiters}/t1"))
            .rounds(rounds)
            .about(format!("{waiters} futures {what}; an op is one that queues"))
            .arm("tuned", move |_| Crowd { formation, waiters }.throughput());
        if waiters > 1000 {
            case.beside(&format!("{name}-1000/t1"));
        }
    }
}

fn grouping(plan: &mut Plan, name: &str, workload: Workload) {
    let [baseline, patched, tuned] = ARMS;
    // The differences are smaller than a machine's drift, so the arms take turns quickly.
    let workload = Workload { duration: Duration::from_millis(5), ..workload };
    let rounds = plan.size().pick(5, 101, 101);
    plan.case(format!("{name}/t{}", workload.threads))
        .rounds(rounds)
        .about("weak locks, with the time to take them and to commit shown apart")
        .arms([baseline, patched, GROUPED, tuned], move |&arm, _| workload.phases(arm));
}
