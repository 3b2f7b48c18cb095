//! Two installations in turns: the arms `baseline` and `patched` of every case.

use std::path::PathBuf;

use anyhow::Result;

use super::cluster::{Cluster, LARGE_BUFFERS, SETUP, USUAL_BUFFERS};
use super::inserts::{Inserts, room};
use super::joins::{Build, Builds};
use super::locks::{PRUNED, WIDE};
use super::preload::Table;
use super::programs::Programs;
use crate::harness::{Case, Feature, Lazy, Plan, Run, Sample};

const ARMS: [&str; 2] = ["baseline", "patched"];
/// From five rounds on, a ratio leaves out the highest and the lowest.
const ROUNDS: usize = 5;

/// Rows a statement, clients, and the ratio that the proposals reported.
const REPORTED_INSERTS: [(usize, usize, f64); 9] = [
    (1, 1, 1.0),
    (1, 16, 533.0 / 364.0),
    (1, 32, 557.0 / 299.0),
    (1, 64, 604.0 / 273.0),
    (10, 16, 201_624.0 / 14_471.0),
    (10, 32, 227_470.0 / 13_156.0),
    (10, 64, 208_918.0 / 11_493.0),
    (10, 128, 218_516.0 / 9_916.0),
    (10, 256, 200_836.0 / 8_569.0),
];

pub fn declare(plan: &mut Plan, dirs: &[PathBuf; 2]) -> Result<()> {
    let servers = [Programs::under(&dirs[0])?, Programs::under(&dirs[1])?];
    for (arm, programs) in ARMS.iter().zip(&servers) {
        plan.peer(&format!("postgres ({arm})"), programs.version()?, SETUP);
    }
    plan.note(
        "Each installation has servers of its own, with the same settings. Both are driven by the \
         baseline's psql and pgbench. The buffer table's proposal has no SQL workload.",
    );
    let clusters = |wal_buffers| {
        servers.each_ref().map(|server| Cluster::lazy(server, &servers[0], wal_buffers))
    };
    let usual = clusters(USUAL_BUFFERS);
    inserts(plan, &usual, &clusters(LARGE_BUFFERS));
    locks(plan, &usual);
    joins(plan, &usual);
    Ok(())
}

/// Declares a case whose arms `arm` makes from each of a `pair`.
fn case<'a, T, B: FnMut(&Run) -> Result<Sample> + 'static>(
    plan: &'a mut Plan,
    name: &str,
    pair: &[T; 2],
    arm: impl Fn(&T) -> B,
) -> &'a mut Case {
    let rounds = plan.size().pick(2, ROUNDS, ROUNDS);
    let case = plan.case(name).rounds(rounds);
    case.feature = Some(Feature::Comparison);
    ARMS.iter().zip(pair).fold(case, |case, (name, side)| case.arm(*name, arm(side)))
}

fn inserts(plan: &mut Plan, usual: &[Lazy<Cluster>; 2], large_buffers: &[Lazy<Cluster>; 2]) {
    let size = plan.size();
    let (rows, seconds) = (size.pick(20_000, 2_000_000, 2_000_000), size.pick(1, 1, 5));
    let templates = |table: Table, clusters: &[_; 2], method, rows| {
        clusters.each_ref().map(|cluster| table.template(cluster, method, rows))
    };
    let tens = |clients| Inserts { rows_per_statement: 10, clients, seconds, rows_max: None };
    let hash = templates(Table::Logged, usual, "hash", rows);
    for each in [1, 10] {
        for clients in plan.threads(size.pick(&[16], &[16], &[1, 16, 32, 64, 128, 256])) {
            let inserts = Inserts { rows_per_statement: each, ..tens(clients) };
            let case =
                case(plan, &format!("insert-{each}/t{clients}"), &hash, |it| inserts.arm(it))
                    .about(format!("hash index, {each} a statement"));
            if let Some(row) = REPORTED_INSERTS.iter().find(|row| (row.0, row.1) == (each, clients))
            {
                case.proposal("patched", row.2, "on 32 or 64 cores");
            }
        }
    }
    let room = room(seconds);
    for (name, about, templates, rows_max) in [
        ("btree", "a btree, as a control", templates(Table::Logged, usual, "btree", rows), None),
        ("unlogged", "hash index, UNLOGGED", templates(Table::Unlogged, usual, "hash", rows), None),
        (
            "no-split",
            "hash index that was larger",
            templates(Table::Emptied, usual, "hash", room),
            Some(room),
        ),
        (
            "wal-buffers",
            "hash index, 256 MB of wal_buffers",
            templates(Table::Logged, large_buffers, "hash", rows),
            None,
        ),
    ] {
        for clients in plan.threads(size.pick(&[16], &[16], &[32, 64, 128])) {
            let inserts = Inserts { rows_max, ..tens(clients) };
            case(plan, &format!("{name}/t{clients}"), &templates, |it| inserts.arm(it))
                .about(about);
        }
    }
}

fn locks(plan: &mut Plan, clusters: &[Lazy<Cluster>; 2]) {
    let pruned = PRUNED.sized(plan.size());
    for (name, table, about, reported) in [
        ("after-bloat", pruned, "releases locks, after it held thousands", 1.80),
        ("wide", WIDE, "locks 140 partitions", 0.949),
    ] {
        let arm = |cluster: &_| table.create(cluster).arm("auto");
        case(plan, &format!("{name}/t1"), clusters, arm).about(about).proposal(
            "patched",
            reported,
            "one client",
        );
    }
}

fn joins(plan: &mut Plan, clusters: &[Lazy<Cluster>; 2]) {
    let databases = clusters.each_ref().map(Builds::new);
    for build in Build::all(plan.size()) {
        let name = format!("build-{}/t{}", build.name, build.processes());
        case(plan, &name, &databases, |builds| builds.table(build).arm())
            .about(format!("hashes {} rows", build.rows))
            .proposal("patched", 100.0 / (100.0 + build.reported_percent), "on 2 cores");
    }
}
