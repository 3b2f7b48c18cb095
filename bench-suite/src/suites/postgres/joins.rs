//! The seven builds of a hash join's table that the proposal timed.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::cluster::Cluster;
use crate::harness::{Lazy, Plan, Run, Sample, Size};

const DATABASE: &str = "joins";
const PADDING_BYTES: usize = 100;
const DUPLICATED_KEYS: usize = 1000;
const WORKERS: usize = 2;

/// Claims many rows and has one, so the planner builds on the other table and hardly probes.
const PROBE_SIDE: [&str; 3] = [
    "create table probes with (parallel_workers = 2) as select 1::int8 p",
    "analyze probes",
    "update pg_class set reltuples = 3e7 where relname = 'probes'",
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Unique,
    Wide,
    Underestimated,
    Duplicates,
    Parallel,
}

#[derive(Clone, Copy)]
pub struct Build {
    pub name: &'static str,
    pub rows: usize,
    kind: Kind,
    /// The change in time that the proposal reported.
    pub reported_percent: f64,
}

/// The database of one cluster that holds the tables.
pub struct Builds {
    cluster: Lazy<Cluster>,
    database: Lazy<()>,
}

impl Builds {
    pub fn new(cluster: &Lazy<Cluster>) -> Self {
        let server = cluster.clone();
        let database =
            Lazy::new(move |run| server.get(run)?.create_database(DATABASE, &PROBE_SIDE));
        Self { cluster: cluster.clone(), database }
    }

    pub fn table(&self, build: Build) -> BuildSide {
        let (cluster, database) = (self.cluster.clone(), self.database.clone());
        let table = Lazy::new(move |run| {
            database.get(run)?;
            build.create(cluster.get(run)?).map(|()| build)
        });
        BuildSide { cluster: self.cluster.clone(), table }
    }
}

/// The table of one build in one cluster.
#[derive(Clone)]
pub struct BuildSide {
    cluster: Lazy<Cluster>,
    table: Lazy<Build>,
}

impl BuildSide {
    pub fn arm(&self) -> impl Fn(&Run) -> Result<Sample> + use<> {
        let Self { cluster, table } = self.clone();
        move |run| table.get(run)?.measure(cluster.get(run)?)
    }
}

pub fn declare(plan: &mut Plan, cluster: &Lazy<Cluster>) {
    let (builds, database) = (Build::all(plan.size()), Builds::new(cluster));
    let (middle, large) = (builds[1].rows, builds[2].rows);
    let [serial @ .., parallel] = builds.map(|build| (build.name, database.table(build)));
    let (unique, measure) = (serial[2].clone(), |side: &BuildSide, run: &Run| side.arm()(run));
    plan.case("build/t1")
        .about(format!("scan and hash 60000 rows, {middle}, or else {large}; an op is a row"))
        .note(format!(
            "Wide rows carry {PADDING_BYTES} bytes more, underestimated expects a thirtieth of its \
             rows, and duplicates has {DUPLICATED_KEYS} keys. The symptom is large falling behind \
             small and duplicates: each row waits for its bucket's cache line."
        ))
        .arms(serial, measure);
    plan.case(format!("build/t{WORKERS}"))
        .about(format!("{large} rows, in one process or in a Parallel Hash of {WORKERS} workers"))
        .arms([unique, parallel], measure);
}

impl Build {
    pub fn all(size: Size) -> [Self; 7] {
        let (middle, large) =
            (size.pick(120_000, 300_000, 300_000), size.pick(300_000, 3_000_000, 3_000_000));
        [
            ("small", 60_000, Kind::Unique, 0.7),
            ("middle", middle, Kind::Unique, -6.5),
            ("large", large, Kind::Unique, -36.0),
            ("wide", large, Kind::Wide, -23.9),
            ("underestimated", large, Kind::Underestimated, -6.4),
            ("duplicates", large, Kind::Duplicates, 0.7),
            ("parallel", large, Kind::Parallel, -30.3),
        ]
        .map(|(name, rows, kind, reported_percent)| Self {
            name,
            rows,
            kind,
            reported_percent,
        })
    }

    pub fn processes(self) -> usize {
        if self.kind == Kind::Parallel { WORKERS } else { 1 }
    }

    fn keys(self) -> usize {
        if self.kind == Kind::Duplicates { DUPLICATED_KEYS } else { self.rows }
    }

    fn create(self, cluster: &Cluster) -> Result<()> {
        let Self { name, rows, kind, .. } = self;
        let padding = if kind == Kind::Wide {
            format!(", repeat('x', {PADDING_BYTES}) pad")
        } else {
            String::new()
        };
        let select = |rows: usize, keys: usize| {
            format!("select n::int8 % {keys} k {padding} from generate_series(1, {rows}) n")
        };
        let claimed = if kind == Kind::Underestimated { rows / 30 } else { rows };
        let statements = [
            // The statistics are of unique keys, or the planner would refuse to hash duplicates.
            &format!(
                "create table {name} with (parallel_workers = {WORKERS}) as {}",
                select(100, 100)
            ),
            &format!("analyze {name}"),
            &format!("truncate {name}"),
            &format!("insert into {name} {}", select(rows, self.keys())),
            &format!("vacuum freeze {name}"),
            &format!("update pg_class set reltuples = {claimed} where relname = '{name}'"),
        ];
        cluster.sql(DATABASE, &statements.map(String::as_str)).map(drop)
    }

    fn measure(self, cluster: &Cluster) -> Result<Sample> {
        let workers = if self.kind == Kind::Parallel { WORKERS } else { 0 };
        let settings = format!(
            "set enable_mergejoin = off; set enable_nestloop = off; \
             set max_parallel_workers_per_gather = {workers}"
        );
        let counted = if self.kind == Kind::Wide { "pad" } else { "*" };
        let query = format!("select count({counted}) from probes join {} on k = p", self.name);
        let explain = format!("explain (analyze, timing off, format json) {query}");
        // The first run warms the connection, and gives the answer.
        let text = cluster.sql(DATABASE, &[&settings, &query, &explain])?;
        let (count, plans) = text.split_once('\n').unwrap_or_default();
        let expected = self.rows / self.keys();
        ensure!(count == expected.to_string(), "the join gave {count} rows, not {expected}");

        let plan = &serde_json::from_str::<Value>(plans)?[0];
        let is_meant = find_hash(&plan["Plan"]).is_some_and(|hash| self.matches(hash));
        ensure!(is_meant, "the plan is not of this build, in one batch: {plan}");
        let millis = plan["Execution Time"].as_f64().context("the plan has no time")?;
        Ok(Sample::new().higher("ops_per_s", self.rows as f64 * 1000.0 / millis))
    }

    /// Whether a plan's `hash` node did what the build's name says.
    fn matches(self, hash: &Value) -> bool {
        let number = |field: &str| hash[field].as_f64().unwrap_or_default();
        let (rows, processes) = (self.rows as f64, number("Actual Loops"));
        // The rows are a rounded mean over the processes.
        (number("Actual Rows") * processes - rows).abs() < processes
            && number("Hash Batches") == 1.0
            && match self.kind {
                Kind::Unique | Kind::Duplicates => true,
                Kind::Wide => number("Peak Memory Usage") * 1024.0 > rows * PADDING_BYTES as f64,
                Kind::Underestimated => number("Hash Buckets") > number("Original Hash Buckets"),
                Kind::Parallel => hash["Parallel Aware"] == true,
            }
    }
}

fn find_hash(node: &Value) -> Option<&Value> {
    if node["Node Type"] == "Hash" {
        return Some(node);
    }
    node["Plans"].as_array()?.iter().find_map(find_hash)
}
