//! Short queries on partitioned tables, whose time goes into taking and releasing locks.

use anyhow::Result;

use super::cluster::{Cluster, number_after, output};
use crate::harness::{Lazy, Plan, Sample};

const WIDE_PARTITIONS: usize = 140;

pub fn declare(plan: &mut Plan, cluster: &Lazy<Cluster>) {
    let partitions = plan.size().pick(256, 8192, 8192);
    let pruned = partitioned(cluster, "pruned", partitions, "select");
    let server = cluster.clone();
    plan.case("after-bloat/t1")
        .about(format!("a prepared SELECT that prunes all but one of {partitions} partitions"))
        .note(
            "The sixth execution tries a generic plan, which locks every partition. The fresh \
             arm forbids that plan. The symptom is bloated staying behind ever after.",
        )
        .rounds(3)
        .arms([("fresh", "force_custom_plan"), ("bloated", "auto")], move |mode, run| {
            let script = "\\set p 1\nselect * from t where a = :p";
            steady_rate(server.get(run)?, pruned.get(run)?, script, mode)
        });

    let fill = "insert into t select x, x from generate_series(1, 140000) x; \
                create index on t (b); analyze t";
    let (wide, server) = (partitioned(cluster, "wide", WIDE_PARTITIONS, fill), cluster.clone());
    plan.case("wide/t1")
        .about("a prepared SELECT that locks 140 partitions and their indexes")
        .note("The proposal lost 5% here. That is the patch's doing, so no symptom can show.")
        .rounds(3)
        .arm("postgres", move |run| {
            steady_rate(server.get(run)?, wide.get(run)?, "select * from t where b = 1", "auto")
        });
}

/// A database with a table `t` in hash partitions, on which `finish` has run.
fn partitioned(
    cluster: &Lazy<Cluster>,
    name: &'static str,
    partitions: usize,
    finish: &'static str,
) -> Lazy<&'static str> {
    let cluster = cluster.clone();
    let key = if partitions == WIDE_PARTITIONS { "" } else { "primary key" };
    let table = format!("create table t (a int {key}, b int) partition by hash (a)");
    // One transaction for all of them would run out of locks.
    let parts = format!(
        "do $$ begin for n in 0 .. {partitions} - 1 loop
           execute format('create table t%s partition of t
             for values with (modulus {partitions}, remainder %s)', n, n);
           commit;
         end loop; end $$"
    );
    Lazy::new(move |run| {
        cluster.get(run)?.create_database(name, &[&table, &parts, finish]).map(|()| name)
    })
}

/// One client's rate in its last second, when planning for the first time is behind it.
fn steady_rate(cluster: &Cluster, database: &str, script: &str, plans: &str) -> Result<Sample> {
    let mut pgbench = cluster.pgbench(database, script)?;
    pgbench.env("PGOPTIONS", format!("-c plan_cache_mode={plans}"));
    let report = output(pgbench.args(["--time=4", "--progress=1"]))?;
    Ok(Sample::new().higher("ops_per_s", number_after(&report, " s, ")?))
}
