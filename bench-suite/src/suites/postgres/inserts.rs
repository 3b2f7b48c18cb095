//! Concurrent inserts into a hash index and into a btree.

use std::thread;

use anyhow::{Result, ensure};

use super::cluster::{Cluster, number_after, output};
use crate::harness::{Lazy, Plan, Sample, cores};

const RANDOM_KEY: &str = "(random() * 9e18)::int8";

#[derive(Clone, Copy)]
struct Inserts {
    preloaded: usize,
    rows_per_statement: usize,
    clients: usize,
    seconds: u32,
}

pub fn declare(plan: &mut Plan, cluster: &Lazy<Cluster>) {
    let size = plan.size();
    let (preloaded, seconds) = (size.pick(20_000, 2_000_000, 2_000_000), size.pick(1, 2, 2));
    let arms = ["btree", "hash"].map(|method| {
        let cluster = cluster.clone();
        (method, Lazy::new(move |run| preload(cluster.get(run)?, method, preloaded)))
    });
    for rows_per_statement in [1, 10] {
        for clients in plan.threads(size.pick(&[16], &[1, 16], &[1, 16, 64])) {
            let inserts = Inserts { preloaded, rows_per_statement, clients, seconds };
            let cluster = cluster.clone();
            plan.case(format!("insert-{rows_per_statement}/t{clients}"))
                .about(format!("random keys into {preloaded} rows; an op is a row"))
                .rounds(size.pick(2, 3, 3))
                .arms(arms.clone(), move |template, run| {
                    inserts.run(cluster.get(run)?, template.get(run)?)
                });
        }
    }
    plan.note(
        "The metapage's symptom is hash falling behind btree as clients are added, with a rising \
         buffer_wait_share: the samples of active clients that wait for a buffer's lock.",
    );
}

/// Returns the name of a database to copy for each run.
fn preload(cluster: &Cluster, method: &str, rows: usize) -> Result<String> {
    let name = format!("preloaded_{method}");
    let table = format!("create table t as select {RANDOM_KEY} k from generate_series(1, {rows})");
    let index = format!("create index on t using {method} (k)");
    cluster.create_database(&name, &[&table, &index, "vacuum freeze t"]).map(|()| name)
}

impl Inserts {
    fn run(self, cluster: &Cluster, template: &str) -> Result<Sample> {
        let copy = format!("create database inserts template {template}");
        cluster.sql("postgres", &["drop database if exists inserts", &copy, "checkpoint"])?;
        let values = vec![format!("({RANDOM_KEY})"); self.rows_per_statement].join(", ");
        let mut pgbench = cluster.pgbench("inserts", &format!("insert into t values {values}"))?;
        pgbench.arg(format!("--client={}", self.clients)).arg(format!("--time={}", self.seconds));
        pgbench.arg(format!("--jobs={}", self.clients.min(cores())));
        let (report, waiting) = thread::scope(|scope| {
            let sampler = scope.spawn(|| buffer_wait_share(cluster, self.seconds));
            (output(&mut pgbench), sampler.join().expect("the sampler does not panic"))
        });
        let report = report?;

        let statements = number_after(&report, "actually processed:")? as usize;
        let rows: usize = cluster.sql("inserts", &["select count(*) from t"])?.parse()?;
        let expected = self.preloaded + statements * self.rows_per_statement;
        ensure!(rows == expected, "the table holds {rows} rows, not {expected}");
        let rate = number_after(&report, "tps =")? * self.rows_per_statement as f64;
        Ok(Sample::new().higher("ops_per_s", rate).lower("buffer_wait_share", waiting?))
    }
}

fn buffer_wait_share(cluster: &Cluster, seconds: u32) -> Result<f64> {
    // The wait is called BufferContent from version 13 to 18, and has a type of its own after.
    let sampler = format!(
        "do $$ declare active int := 0; waiting int := 0; begin
           while clock_timestamp() < now() + interval '{seconds} s' loop
             perform pg_sleep(0.02), pg_stat_clear_snapshot();
             select active + count(*), waiting + count(*) filter (
                 where wait_event in ('BufferContent', 'buffer_content') or wait_event_type = 'Buffer')
               into active, waiting
               from pg_stat_activity where application_name = 'pgbench' and state = 'active';
           end loop;
           raise info 'share: %', waiting::float8 / greatest(active, 1);
         end $$"
    );
    number_after(&cluster.sql("postgres", &[&sampler])?, "share:")
}
