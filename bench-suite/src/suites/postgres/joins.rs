//! Building a hash join's table, at sizes on both sides of the processor's cache.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::cluster::Cluster;
use crate::harness::{Lazy, Plan, Sample};

/// Claims a billion rows and has one, so the planner builds on the table and hardly probes.
const PROBE_SIDE: &str = "create function probes() returns setof int8 rows 1000000000 \
                          language plpgsql as 'begin return next 1; end'";

pub fn declare(plan: &mut Plan, cluster: &Lazy<Cluster>) {
    let (small, large) = (60_000, plan.size().pick(300_000, 3_000_000, 3_000_000));
    let (source, server) = (cluster.clone(), cluster.clone());
    let tables = Lazy::new(move |run| {
        let [small, large] = [small, large].map(|rows| {
            format!("create table t{rows} as select k::int8 from generate_series(1, {rows}) k")
        });
        source.get(run)?.create_database("joins", &[PROBE_SIDE, &small, &large, "vacuum analyze"])
    });
    plan.case("build/t1")
        .about(format!("scan and hash {small} rows, or {large}; an op is a row"))
        .note("The symptom is large falling behind: each row waits for its bucket's cache line.")
        .arms([("small", small), ("large", large)], move |&rows, run| {
            tables.get(run)?;
            build(server.get(run)?, rows)
        });
}

fn build(cluster: &Cluster, rows: usize) -> Result<Sample> {
    let query = format!("select count(*) from probes() p join t{rows} on k = p");
    let explain = format!("explain (analyze, timing off, format json) {query}");
    let settings = "set enable_mergejoin = off; set enable_nestloop = off";
    // The first run warms the connection, and gives the answer.
    let text = cluster.sql("joins", &[settings, &query, &explain])?;
    let (count, plans) = text.split_once('\n').unwrap_or_default();
    ensure!(count == "1", "the join gave {count} rows, not 1");
    let plan = &serde_json::from_str::<Value>(plans)?[0];
    let hash = &plan["Plan"]["Plans"][0]["Plans"][1];
    ensure!(
        hash["Actual Rows"].as_f64() == Some(rows as f64) && hash["Hash Batches"] == 1,
        "the plan does not hash the table in one batch: {plan}"
    );
    let seconds = plan["Execution Time"].as_f64().unwrap_or_default() / 1000.0;
    Ok(Sample::new().higher("ops_per_s", rows as f64 / seconds))
}
