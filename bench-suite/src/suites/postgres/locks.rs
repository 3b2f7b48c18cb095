//! Short queries on partitioned tables, whose time goes into taking and releasing locks.

use anyhow::{Result, bail, ensure};

use super::cluster::Cluster;
use super::programs::{number_after, output};
use crate::harness::{Lazy, Plan, Run, Sample, Size};

/// Ends a query in a `pgbench` script, which then fails unless it gave the one row with `a` and `b`
/// both 1. The client checks, so the server gets only the query.
const EXPECT_ONE_ROW: &str = r"\gset
\if :a != 1 or :b != 1
\set wrong_answer 1 / 0
\endif";

/// The first run is long enough unless the machine is busy.
const SECONDS: [u32; 3] = [3, 10, 30];
/// Well above the five executions that come before the generic plan.
const STEADY_RATE_MIN: f64 = 10.0;

/// A table `t` in hash partitions, in a database of its own, and the query that is timed on it.
#[derive(Clone, Copy)]
pub struct Partitioned {
    database: &'static str,
    columns: &'static str,
    partitions: usize,
    fill: &'static str,
    query: &'static str,
}

pub const PRUNED: Partitioned = Partitioned {
    database: "pruned",
    columns: "a int primary key, b int, c int",
    partitions: 8192,
    // The proposal leaves this table empty, but then there is no answer to check.
    fill: "insert into t values (1, 1, 1)",
    query: "\\set p 1\nselect * from t where a = :p",
};

pub const WIDE: Partitioned = Partitioned {
    database: "wide",
    columns: "a int, b int",
    partitions: 140,
    fill: "create index on t (b); \
           insert into t select x, x from generate_series(1, 140000) x; analyze t",
    query: "select * from t where b = 1",
};

pub fn declare(plan: &mut Plan, cluster: &Lazy<Cluster>) {
    let partitions = PRUNED.sized(plan.size()).partitions;
    let pruned = PRUNED.sized(plan.size()).create(cluster);
    plan.case("after-bloat/t1")
        .about(format!("a prepared SELECT that prunes all but one of {partitions} partitions"))
        .note(
            "The sixth execution tries a generic plan, which locks every partition. The fresh \
             arm forbids that plan. The symptom is bloated staying behind ever after.",
        )
        .arm("fresh", pruned.arm("force_custom_plan"))
        .arm("bloated", pruned.arm("auto"));

    plan.case("wide/t1")
        .about("a prepared SELECT that locks 140 partitions and their indexes")
        .note("The proposal lost 5% here. That is the patch's doing, so no symptom can show.")
        .arm("postgres", WIDE.create(cluster).arm("auto"));
}

impl Partitioned {
    pub fn sized(self, size: Size) -> Self {
        Self {
            partitions: size.pick(self.partitions.min(256), self.partitions, self.partitions),
            ..self
        }
    }

    pub fn create(self, cluster: &Lazy<Cluster>) -> Created {
        let (server, Self { database, columns, partitions, fill, .. }) = (cluster.clone(), self);
        let table = format!("create table t ({columns}) partition by hash (a)");
        // One transaction for all of them would run out of locks. Each new partition is checked
        // against all others, which takes minutes unless they are hidden until the end.
        let parts = format!(
            "do $$ begin for n in 0 .. {partitions} - 1 loop
               execute format('create table t%s partition of t
                 for values with (modulus {partitions}, remainder %s)', n, n);
               update pg_inherits set inhparent = 0 where inhparent = 't'::regclass;
               commit;
             end loop;
             update pg_inherits set inhparent = 't'::regclass where inhparent = 0; end $$"
        );
        let table = Lazy::new(move |run| {
            let cluster = server.get(run)?;
            cluster.create_database(database, &[&table, &parts])?;
            // A new connection, which has not cached the table without its partitions.
            let count = "select count(*) from pg_partition_tree('t') where isleaf";
            let found = cluster.sql(database, &[fill, count])?;
            ensure!(found == partitions.to_string(), "{found} of {partitions} partitions exist");
            Ok(self)
        });
        Created { cluster: cluster.clone(), table }
    }

    /// One client's rate in its last second, when planning for the first time is behind it.
    fn steady_rate(&self, cluster: &Cluster, plans: &str) -> Result<Sample> {
        let script = format!("{} {EXPECT_ONE_ROW}", self.query);
        for seconds in SECONDS {
            let mut pgbench = cluster.pgbench(self.database, &script)?;
            pgbench.env("PGOPTIONS", format!("-c plan_cache_mode={plans}"));
            let report = output(pgbench.arg(format!("--time={seconds}")).arg("--progress=1"))?;
            let lines = report.lines().filter(|line| line.starts_with("progress:"));
            let rates = lines.map(|line| number_after(line, " s, ")).collect::<Result<Vec<_>>>()?;
            if let [.., before, last] = rates[..]
                && before > STEADY_RATE_MIN
            {
                return Ok(Sample::new().higher("ops_per_s", last));
            }
        }
        bail!("the query never reached a steady rate")
    }
}

/// A partitioned table in one cluster.
#[derive(Clone)]
pub struct Created {
    cluster: Lazy<Cluster>,
    table: Lazy<Partitioned>,
}

impl Created {
    /// Times its query, with `plans` as the `plan_cache_mode`.
    pub fn arm(&self, plans: &'static str) -> impl Fn(&Run) -> Result<Sample> + use<> {
        let Self { cluster, table } = self.clone();
        move |run| table.get(run)?.steady_rate(cluster.get(run)?, plans)
    }
}
