//! Seeded random joins, with stock DataFusion in an unlimited pool as the judge.
//!
//! A seed makes three tables and [`QUERIES_PER_SEED`] queries, each with settings of its own. It
//! does not fix the order in which threads run.

mod answer;
mod columns;
mod query;
mod settings;
mod tables;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::DataFusionError;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionContext;
use fastrand::Rng;
use hashjoin_datafusion::SpillingHashJoinExec;

use crate::answer::Answer;
use crate::query::Query;
use crate::settings::Settings;
use crate::tables::Tables;

type Plan = Arc<dyn ExecutionPlan>;

/// How many queries share a set of tables.
pub const QUERIES_PER_SEED: usize = 10;
const PATIENCE: Duration = Duration::from_secs(120);

/// What became of the queries.
#[derive(Debug, Default)]
pub struct Tally {
    /// Those on which both operators agreed.
    pub agreed: usize,
    /// Of those, how many had rows.
    pub with_rows: usize,
    /// Of those that agreed, how many spilled in a join.
    pub spilled: usize,
    /// Those that ran out of memory, by the start of the message.
    pub exhausted: BTreeMap<String, usize>,
    /// Those on which one of DataFusion's own operators failed, likewise.
    pub unanswered: BTreeMap<String, usize>,
    /// Those that stock DataFusion gets wrong too, as when its planner drops a sort that is needed.
    pub wrong_in_stock_too: Vec<String>,
    /// A description of each that went wrong.
    pub faults: Vec<String>,
}

/// Checks the queries of each seed.
pub fn run(seeds: impl IntoIterator<Item = u64>) -> Result<Tally> {
    let (runtime, mut tally) = (tokio::runtime::Runtime::new()?, Tally::default());
    for seed in seeds {
        let rng = &mut Rng::with_seed(seed);
        let tables = Tables::random(rng).with_context(|| format!("seed {seed}"))?;
        for _ in 0..QUERIES_PER_SEED {
            let query = Query::random(rng, &tables);
            let settings = Settings::random(rng, !query.order.is_empty());
            if let Err(fault) = runtime.block_on(tally.check(&tables, &query, &settings)) {
                let sql = query.sql();
                tally
                    .faults
                    .push(format!("seed {seed}: {fault:#}\n{sql}\n{settings:?}\n{tables:?}"));
            }
        }
    }
    Ok(tally)
}

impl Tally {
    async fn check(&mut self, tables: &Tables, query: &Query, settings: &Settings) -> Result<()> {
        let (judge, ours) = (Settings::judge(), settings.ours()?);
        let expected = match answer(&judge, tables, &query.unordered_sql()).await {
            Ok(expected) => expected.sorted(&query.order),
            Err(error) => {
                count(&mut self.unanswered, &error);
                return Ok(());
            }
        };
        let plan = plan(&ours, tables, &query.sql()).await?;
        let rows = match execute(&ours, &plan).await {
            Ok(rows) => rows,
            Err(error) => return self.excuse(error, &plan),
        };
        if let Err(fault) = rows.check(&expected, query) {
            let stock = answer(&settings.stock(), tables, &query.sql()).await;
            if stock.is_ok_and(|stock| stock.check(&expected, query).is_err()) {
                self.wrong_in_stock_too.push(query.sql());
                return Ok(());
            }
            return Err(fault);
        }
        ensure!(!plan.exists(|node| Ok(node.is::<HashJoinExec>()))?, "a join was left alone");
        self.agreed += 1;
        self.with_rows += usize::from(!rows.is_empty());
        self.spilled += usize::from(has_spilled(&plan)?);
        drop(plan);
        await_empty_pool(&ours).await
    }

    fn excuse(&mut self, error: anyhow::Error, plan: &Plan) -> Result<()> {
        if is_exhaustion(&error) {
            count(&mut self.exhausted, &error);
        } else if is_overflow(&error) && plan.exists(|node| Ok(overflows_dictionaries(node)))? {
            count(&mut self.unanswered, &error);
        } else {
            return Err(error);
        }
        Ok(())
    }
}

async fn answer(session: &SessionContext, tables: &Tables, sql: &str) -> Result<Answer> {
    execute(session, &plan(session, tables, sql).await?).await
}

async fn plan(session: &SessionContext, tables: &Tables, sql: &str) -> Result<Plan> {
    tables.register(session).await?;
    Ok(session.sql(sql).await?.create_physical_plan().await?)
}

/// A panic or a hang is an error like any other.
async fn execute(session: &SessionContext, plan: &Plan) -> Result<Answer> {
    let task = tokio::spawn(collect(Arc::clone(plan), session.task_ctx()));
    Answer::of(&tokio::time::timeout(PATIENCE, task).await.context("it hangs")???)
}

/// These of DataFusion's operators may do so or not, by where their input's batches happen to end.
fn overflows_dictionaries(node: &Plan) -> bool {
    ["Sort", "Repartition", "Filter"].iter().any(|name| node.name().starts_with(name))
}

fn is_exhaustion(error: &anyhow::Error) -> bool {
    let root = error.downcast_ref().map(DataFusionError::find_root);
    matches!(root, Some(DataFusionError::ResourcesExhausted(_)))
}

fn is_overflow(error: &anyhow::Error) -> bool {
    let text = format!("{error:#}");
    text.contains("DictionaryKeyOverflow") || text.contains("Dictionary key bigger")
}

fn count(causes: &mut BTreeMap<String, usize>, error: &anyhow::Error) {
    let cause = error.to_string().chars().filter(|c| !c.is_ascii_digit()).take(90).collect();
    *causes.entry(cause).or_default() += 1;
}

fn has_spilled(plan: &Plan) -> Result<bool> {
    let mut bytes = 0;
    plan.apply(|node| {
        let metrics = node.metrics().filter(|_| node.is::<SpillingHashJoinExec>());
        bytes += metrics.and_then(|metrics| metrics.spilled_bytes()).unwrap_or(0);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(bytes > 0)
}

/// Tasks that a limit has cancelled take a moment to end.
async fn await_empty_pool(session: &SessionContext) -> Result<()> {
    let emptied = async {
        while session.runtime_env().memory_pool.reserved() > 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(PATIENCE, emptied).await.context("memory stays reserved")
}
