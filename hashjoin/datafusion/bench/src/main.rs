//! The `datafusion` suite: TPC-H from memory, with DataFusion's hash join and with ours.

use std::cell::RefCell;
use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};
use dbparts_bench::harness::{Lazy, Plan, Sample, Suite, time};
use hashjoin_datafusion::SessionStateBuilderExt;
use tokio::runtime::Runtime;

/// What DataFusion's own benchmarks and command line use.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SUITE: Suite = Suite::new("datafusion", "TPC-H inside DataFusion", declare);

#[derive(Clone, Copy)]
enum Join {
    Stock,
    Ours,
}

const ARMS: [(&str, Join); 2] = [("peer:datafusion", Join::Stock), ("tuned", Join::Ours)];

fn main() -> ExitCode {
    dbparts_bench::main(&[SUITE])
}

fn declare(plan: &mut Plan) {
    let scale = plan.size().pick(0.05, 1.0, 1.0);
    plan.note(format!(
        "Scale {scale}, from memory. Both arms run one plan; planning is not timed."
    ));
    for threads in plan.threads(&[2]) {
        let engine = Lazy::new(move |_| Engine::new(scale, threads));
        let shared = engine.clone();
        plan.case(format!("tpch/t{threads}"))
            .about("geometric mean over the 20 queries that join")
            .arms(ARMS, move |&join, run| shared.get(run)?.geometric_mean(join));
        for query in tpch::QUERIES {
            let engine = engine.clone();
            plan.case(format!("q{query:02}/t{threads}"))
                .about(if tpch::has_join(query) { "one query" } else { "one query, with no join" })
                .arms(ARMS, move |&join, run| {
                    Ok(Sample::rate(1, engine.get(run)?.run(query, join)?))
                });
        }
    }
}

struct Engine {
    runtime: Runtime,
    stock: SessionContext,
    ours: SessionContext,
    /// The stock operator's, sorted.
    answers: RefCell<HashMap<usize, Vec<String>>>,
}

impl Engine {
    fn new(scale: f64, threads: usize) -> Result<Self> {
        let database = tpch::Database::new(scale, threads)?;
        let config = SessionConfig::new().with_target_partitions(threads);
        let builder =
            || SessionStateBuilder::new_with_default_features().with_config(config.clone());
        let stock = SessionContext::from(builder().build());
        let ours = SessionContext::from(builder().with_spilling_hash_join().build());
        database.register(&stock)?;
        database.register(&ours)?;
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(threads).build()?;
        Ok(Self { runtime, stock, ours, answers: RefCell::default() })
    }

    fn geometric_mean(&self, join: Join) -> Result<Sample> {
        let queries = tpch::QUERIES.filter(|&query| tpch::has_join(query));
        let logs = queries.map(|query| Ok(self.run(query, join)?.as_secs_f64().ln()));
        let logs = logs.collect::<Result<Vec<_>>>()?;
        let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
        Ok(Sample::rate(1, Duration::from_secs_f64(mean)))
    }

    /// The first call for a query also runs it off the clock, for the right answer and to warm up.
    fn run(&self, query: usize, join: Join) -> Result<Duration> {
        let mut answers = self.answers.borrow_mut();
        let expected = match answers.get(&query) {
            Some(answer) => answer,
            None => answers.entry(query).or_insert(self.execute(query, Join::Stock)?.1),
        };
        let (elapsed, answer) = self.execute(query, join)?;
        ensure!(answer == *expected, "query {query} does not give the stock operator's answer");
        Ok(elapsed)
    }

    fn execute(&self, query: usize, join: Join) -> Result<(Duration, Vec<String>)> {
        let session = match join {
            Join::Stock => &self.stock,
            Join::Ours => &self.ours,
        };
        let plan = async { session.sql(&tpch::query(query)).await?.create_physical_plan().await };
        let plan = self.runtime.block_on(plan)?;
        // On a worker, so that the calling thread is not one thread more.
        let rows = collect(plan, session.task_ctx());
        let timed = time(|| Ok(self.runtime.block_on(self.runtime.spawn(rows))??))?;
        let mut answer = tpch::lines(&timed.output)?;
        answer.sort_unstable();
        Ok((timed.elapsed.wall, answer))
    }
}
