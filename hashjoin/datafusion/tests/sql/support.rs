//! Sessions, inputs and ways of looking at a plan.

use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion::physical_plan::joins::{HashJoinExec, HashJoinExecBuilder, PartitionMode};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::{JoinType, SessionConfig, SessionContext};
use hashjoin_datafusion::{SessionStateBuilderExt, SpillingHashJoinExec};

pub type Plan = Arc<dyn ExecutionPlan>;

pub const MIB: usize = 1 << 20;

pub fn config() -> SessionConfig {
    SessionConfig::new().with_target_partitions(2)
}

pub fn pool(bytes: usize) -> RuntimeEnvBuilder {
    RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0)
}

fn builder(config: SessionConfig, runtime: RuntimeEnvBuilder) -> SessionStateBuilder {
    let builder = SessionStateBuilder::new_with_default_features().with_config(config);
    builder.with_runtime_env(runtime.build_arc().unwrap())
}

pub fn stock(config: SessionConfig, runtime: RuntimeEnvBuilder) -> SessionContext {
    builder(config, runtime).build().into()
}

pub fn ours(config: SessionConfig, runtime: RuntimeEnvBuilder) -> SessionContext {
    builder(config, runtime).with_spilling_hash_join().build().into()
}

pub fn unlimited() -> RuntimeEnvBuilder {
    RuntimeEnvBuilder::new()
}

pub async fn plan(session: &SessionContext, sql: &str) -> Result<Plan> {
    Ok(session.sql(sql).await?.create_physical_plan().await?)
}

pub async fn rows(session: &SessionContext, plan: &Plan) -> Result<Vec<String>> {
    ::tpch::lines(&collect(Arc::clone(plan), session.task_ctx()).await?)
}

pub fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort_unstable();
    rows
}

/// The nodes of one type, parents first.
pub fn find<T: ExecutionPlan>(plan: &Plan) -> Vec<Plan> {
    let own = plan.is::<T>().then(|| Arc::clone(plan));
    own.into_iter().chain(plan.children().into_iter().flat_map(find::<T>)).collect()
}

/// What all our joins in the plan have spilled.
pub fn spilled_bytes(plan: &Plan) -> usize {
    let joins = find::<SpillingHashJoinExec>(plan);
    joins
        .iter()
        .filter_map(|join| join.metrics().as_ref().and_then(MetricsSet::spilled_bytes))
        .sum()
}

/// Batches of an ascending `id`, a `key` below `keys` and a `text` of `text_bytes`. If `nulls`, one
/// key in a hundred is NULL.
pub fn batches(
    seed: u64,
    rows: i64,
    keys: i64,
    text_bytes: usize,
    nulls: bool,
) -> Vec<RecordBatch> {
    let mut random = fastrand::Rng::with_seed(seed);
    let batch = |first: i64| {
        let ids = first..rows.min(first + 200);
        let key = |_| Some(random.i64(0..keys)).filter(|_| !nulls || random.u8(..100) > 0);
        let keys: Int64Array = ids.clone().map(key).collect();
        let texts = ids.clone().map(|id| format!("{id:0text_bytes$}"));
        let columns: [(_, ArrayRef, _); 3] = [
            ("id", Arc::new(Int64Array::from_iter_values(ids)), false),
            ("key", Arc::new(keys), true),
            ("text", Arc::new(StringViewArray::from_iter_values(texts).gc()), false),
        ];
        RecordBatch::try_from_iter_with_nullable(columns).unwrap()
    };
    (0..rows).step_by(200).map(batch).collect()
}

/// Deals the batches out to the partitions.
pub fn scan(batches: &[RecordBatch], partitions: usize) -> Plan {
    let hand = |first| batches.iter().skip(first).step_by(partitions).cloned().collect();
    let hands: Vec<_> = (0..partitions).map(hand).collect();
    MemorySourceConfig::try_new_exec(&hands, batches[0].schema(), None).unwrap()
}

/// One partition, said to be sorted by `id`.
pub fn declaring_order(batches: &[RecordBatch]) -> Result<Plan> {
    let schema = batches[0].schema();
    let order = [PhysicalSortExpr::new_default(col("id", &schema)?)].into();
    let source = MemorySourceConfig::try_new(&[batches.to_vec()], schema, None)?;
    Ok(DataSourceExec::from_data_source(source.try_with_sort_information(vec![order])?))
}

pub fn key(input: &Plan) -> PhysicalExprRef {
    col("key", &input.schema()).unwrap()
}

/// Joins on `key`, with one table for all partitions.
pub fn join(left: Plan, right: Plan, join_type: JoinType) -> HashJoinExecBuilder {
    let on = vec![(key(&left), key(&right))];
    HashJoinExecBuilder::new(left, right, on, join_type)
        .with_partition_mode(PartitionMode::CollectLeft)
}

pub fn swapped(stock: &HashJoinExec) -> Plan {
    Arc::new(SpillingHashJoinExec::try_new(stock).unwrap())
}
