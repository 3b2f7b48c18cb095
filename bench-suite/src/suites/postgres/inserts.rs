//! Concurrent inserts into a hash index and into a btree.

use std::thread;

use anyhow::{Result, ensure};

use super::cluster::Cluster;
use super::preload::{RANDOM_KEY, Table, Template, count_rows};
use super::programs::{number_after, output};
use crate::harness::{Case, Lazy, Plan, Run, Sample, cores};

/// Several times what a core inserts in a second through SQL.
const ROOM_PER_CORE_SECOND: usize = 500_000;
/// The proposal's 64 cores insert no more than this many would at that rate.
const ROOMY_CORES_MAX: usize = 16;

#[derive(Clone, Copy)]
pub struct Inserts {
    pub rows_per_statement: usize,
    pub clients: usize,
    pub seconds: usize,
    /// The rows that an index which must not split was built on.
    pub rows_max: Option<usize>,
}

/// More rows than a run of so many `seconds` inserts.
pub fn room(seconds: usize) -> usize {
    ROOM_PER_CORE_SECOND * cores().min(ROOMY_CORES_MAX) * seconds
}

type Arms = Vec<(String, Lazy<Template>)>;

/// `large_buffers` is like `cluster`, but has 256 MB of log buffers in place of 16.
pub fn declare(plan: &mut Plan, cluster: &Lazy<Cluster>, large_buffers: &Lazy<Cluster>) {
    let size = plan.size();
    let (rows, seconds) = (size.pick(20_000, 2_000_000, 2_000_000), size.pick(1, 2, 2));
    let logged = arms(Table::Logged, cluster, rows, "");
    let tens = |clients| Inserts { rows_per_statement: 10, clients, seconds, rows_max: None };
    for rows_per_statement in [1, 10] {
        for clients in plan.threads(size.pick(&[16], &[1, 16], &[1, 16, 32, 64, 128])) {
            Inserts { rows_per_statement, ..tens(clients) }
                .case(plan, &format!("insert-{rows_per_statement}"), &logged)
                .about(format!("random keys into {rows} rows; an op is a row"));
        }
    }

    let room = room(seconds);
    let unlogged = arms(Table::Unlogged, cluster, rows, "");
    let emptied = arms(Table::Emptied, cluster, room, "");
    let buffers = [logged, arms(Table::Logged, large_buffers, rows, ":256MB")].concat();
    for clients in plan.threads(size.pick(&[16], &[16], &[64])) {
        tens(clients)
            .case(plan, "unlogged", &unlogged)
            .about(format!("10 rows a statement into {rows}, in an UNLOGGED table"))
            .note("Reported for the patched hash index over btree, at 64 clients: 1.82.");
        Inserts { rows_max: Some(room), ..tens(clients) }
            .case(plan, "no-split", &emptied)
            .about(format!("10 rows a statement, into an index of {room} that kept one in 64"))
            .note("Reported for the patched hash index over btree, at 64 clients: 1.07.");
        tens(clients)
            .case(plan, "wal-buffers", &buffers)
            .about(format!("10 rows a statement into {rows}, with wal_buffers of 16 or 256 MB"))
            .note("Reported for 256 MB over 16: 0.68 for the patched hash index, 0.92 for btree.");
    }
    plan.note(
        "The metapage's symptom is hash falling behind btree as clients are added, with a rising \
         buffer_wait_share: the samples of active clients that wait for a buffer's lock.",
    );
}

fn arms(table: Table, cluster: &Lazy<Cluster>, rows: usize, suffix: &str) -> Arms {
    let arm = |method| (format!("{method}{suffix}"), table.template(cluster, method, rows));
    vec![arm("btree"), arm("hash")]
}

impl Inserts {
    fn case<'a>(self, plan: &'a mut Plan, name: &str, arms: &Arms) -> &'a mut Case {
        plan.case(format!("{name}/t{}", self.clients))
            .arms(arms.clone(), move |template, run| self.run(template.get(run)?, run))
    }

    pub fn arm(self, template: &Lazy<Template>) -> impl Fn(&Run) -> Result<Sample> + use<> {
        let template = template.clone();
        move |run| self.run(template.get(run)?, run)
    }

    fn run(self, template: &Template, run: &Run) -> Result<Sample> {
        let cluster = template.cluster.get(run)?;
        let copy = format!("create database inserts template {}", template.name);
        cluster.sql("postgres", &["drop database if exists inserts", &copy, "checkpoint"])?;
        let values = vec![format!("({RANDOM_KEY})"); self.rows_per_statement].join(", ");
        let mut pgbench = cluster.pgbench("inserts", &format!("insert into t values {values};"))?;
        pgbench.arg(format!("--client={}", self.clients)).arg(format!("--time={}", self.seconds));
        pgbench.arg(format!("--jobs={}", self.clients.min(cores())));
        let (report, waiting) = thread::scope(|scope| {
            let sampler = scope.spawn(|| buffer_wait_share(cluster, self.seconds));
            (output(&mut pgbench), sampler.join().expect("the sampler does not panic"))
        });
        let report = report?;

        let statements = number_after(&report, "actually processed:")? as usize;
        let rows = count_rows(cluster, "inserts")?;
        // Or the server would write its pages during the next arm's run.
        cluster.sql("postgres", &["drop database inserts"])?;
        let expected = template.rows + statements * self.rows_per_statement;
        ensure!(rows == expected, "the table holds {rows} rows, not {expected}");
        // A hash index splits by its count of rows alone.
        ensure!(self.rows_max.is_none_or(|max| rows <= max), "{rows} rows outgrew the index");
        let rate = number_after(&report, "tps =")? * self.rows_per_statement as f64;
        Ok(Sample::new().higher("ops_per_s", rate).lower("buffer_wait_share", waiting?))
    }
}

fn buffer_wait_share(cluster: &Cluster, seconds: usize) -> Result<f64> {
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
