//! How fast the queries run, from memory and from Parquet.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use datafusion::arrow::array::RecordBatch;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::{SessionConfig, SessionContext};
use dbparts_bench::harness::{Lazy, Plan, Run, Sample, ScratchDir, Timed, time};
use tokio::runtime::Runtime;

use crate::arm::{ARMS, Join};

#[derive(Clone)]
enum Source {
    Memory { scale: f64 },
    Parquet { files: Lazy<ScratchDir>, pushes_filters: bool },
}

pub fn declare(plan: &mut Plan, scale: f64, files: &Lazy<ScratchDir>) {
    let parquet = |pushes_filters| Source::Parquet { files: files.clone(), pushes_filters };
    for (name, about, source) in [
        ("tpch", "from memory", Source::Memory { scale }),
        ("parquet", "from Parquet", parquet(false)),
        ("parquet-pushdown", "from Parquet, with pushdown_filters", parquet(true)),
    ] {
        for threads in plan.threads(&[2]) {
            let source = source.clone();
            let engine = Lazy::new(move |run| Engine::new(&source, threads, run));
            let shared = engine.clone();
            let case = plan
                .case(format!("{name}/t{threads}"))
                .about(format!("geometric mean over the 20 queries that join, {about}"))
                .arms(ARMS, move |&join, run| {
                    let engine = shared.get(run)?;
                    geometric_mean(|query| engine.run(query, join))
                });
            if name == "parquet" {
                let shared = engine.clone();
                case.note("limit:scan only reads the columns of each query, and drops them.").arm(
                    "limit:scan",
                    move |run| {
                        let engine = shared.get(run)?;
                        geometric_mean(|query| engine.scan(query))
                    },
                );
            }
            for query in tpch::QUERIES.filter(|&query| tpch::has_join(query)) {
                let engine = engine.clone();
                plan.case(format!("{name}/q{query:02}/t{threads}"))
                    .about(format!("one query, {about}"))
                    .arms(ARMS, move |&join, run| {
                        Ok(Sample::rate(1, engine.get(run)?.run(query, join)?))
                    });
            }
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
    fn new(source: &Source, threads: usize, run: &Run) -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(threads).build()?;
        let mut config = SessionConfig::new().with_target_partitions(threads);
        config.options_mut().execution.parquet.pushdown_filters =
            matches!(source, Source::Parquet { pushes_filters: true, .. });
        let sessions = [Join::Stock, Join::Ours]
            .map(|join| join.session(SessionStateBuilder::new().with_config(config.clone())));
        match source {
            Source::Memory { scale } => {
                let database = tpch::Database::new(*scale, threads)?;
                sessions.iter().try_for_each(|session| database.register(session))?;
            }
            Source::Parquet { files, .. } => {
                for session in &sessions {
                    runtime.block_on(tpch::register_parquet(files.get(run)?, session))?;
                }
            }
        }
        let [stock, ours] = sessions;
        Ok(Self { runtime, stock, ours, answers: RefCell::default() })
    }

    /// Runs the leaves of the query's plan, one after the other.
    fn scan(&self, query: usize) -> Result<Duration> {
        let (plan, mut elapsed) = (self.plan(&self.stock, query)?, Duration::ZERO);
        let mut nodes = vec![&plan];
        while let Some(node) = nodes.pop() {
            nodes.extend(node.children());
            if node.children().is_empty() {
                let nothing = FilterExec::try_new(lit(false), Arc::clone(node))?;
                elapsed += self.collect(&self.stock, Arc::new(nothing))?.elapsed.wall;
            }
        }
        Ok(elapsed)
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
        let timed = self.collect(session, self.plan(session, query)?)?;
        let mut answer = tpch::lines(&timed.output)?;
        answer.sort_unstable();
        Ok((timed.elapsed.wall, answer))
    }

    fn plan(&self, session: &SessionContext, query: usize) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = async { session.sql(&tpch::query(query)).await?.create_physical_plan().await };
        Ok(self.runtime.block_on(plan)?)
    }

    /// On a worker, so that the calling thread is not one thread more.
    fn collect(
        &self,
        session: &SessionContext,
        plan: Arc<dyn ExecutionPlan>,
    ) -> Result<Timed<Vec<RecordBatch>>> {
        let rows = collect(plan, session.task_ctx());
        time(|| Ok(self.runtime.block_on(self.runtime.spawn(rows))??))
    }
}

fn geometric_mean(measure: impl Fn(usize) -> Result<Duration>) -> Result<Sample> {
    let queries = tpch::QUERIES.filter(|&query| tpch::has_join(query));
    let logs = queries.map(|query| Ok(measure(query)?.as_secs_f64().ln()));
    let logs = logs.collect::<Result<Vec<_>>>()?;
    let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
    Ok(Sample::rate(1, Duration::from_secs_f64(mean)))
}
