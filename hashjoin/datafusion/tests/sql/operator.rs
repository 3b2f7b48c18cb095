//! The operator beside the one that it replaces.

use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::{RecordBatch, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{JoinSide, NullEquality};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExecBuilder, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{Partitioning, collect_partitioned};
use datafusion::prelude::JoinType;
use futures::{FutureExt, TryStreamExt};
use hashjoin_datafusion::SpillingHashJoinExec;

use crate::support::*;

const JOIN_TYPES: [JoinType; 10] = {
    use JoinType::*;
    [Inner, Left, Right, Full, LeftSemi, RightSemi, LeftAnti, RightAnti, LeftMark, RightMark]
};

/// Half of it is too little for the left side.
const SMALL_POOL: usize = 3 * MIB / 2;

fn left() -> Vec<RecordBatch> {
    batches(1, 24_000, 60_000, 16, true)
}

fn right() -> Vec<RecordBatch> {
    batches(2, 1000, 80_000, 4, true)
}

/// `left.id > right.id`
fn filter() -> JoinFilter {
    let fields = ["a", "b"].map(|name| Field::new(name, DataType::Int64, false));
    let (a, b) = (Arc::new(Column::new("a", 0)), Arc::new(Column::new("b", 1)));
    JoinFilter::new(
        Arc::new(BinaryExpr::new(a, Operator::Gt, b)),
        [JoinSide::Left, JoinSide::Right].map(|side| ColumnIndex { index: 0, side }).into(),
        Arc::new(Schema::new(fields.to_vec())),
    )
}

/// Hash-partitioned ahead of time, so that only the join draws on the pool.
async fn hashed(batches: &[RecordBatch]) -> Result<Plan> {
    let input = scan(batches, 1);
    let partitioning = Partitioning::Hash(vec![key(&input)], 2);
    let plan = Arc::new(RepartitionExec::try_new(input, partitioning)?);
    let context = stock(config().with_batch_size(200), unlimited()).task_ctx();
    let partitions = collect_partitioned(plan, context).await?;
    Ok(MemorySourceConfig::try_new_exec(&partitions, batches[0].schema(), None)?)
}

/// Each partition's rows, or all as one if any partition may return the build rows.
async fn outcome(plan: Plan, pool_bytes: Option<usize>, pooled: bool) -> Result<Vec<Vec<String>>> {
    let session = stock(config(), pool_bytes.map_or_else(unlimited, pool));
    let partitions = collect_partitioned(Arc::clone(&plan), session.task_ctx()).await?;
    if plan.is::<SpillingHashJoinExec>() {
        assert_eq!(session.runtime_env().memory_pool.reserved(), 0);
    }
    let partitions = if pooled { vec![partitions.concat()] } else { partitions };
    partitions.iter().map(|batches| Ok(sorted(::tpch::lines(batches)?))).collect()
}

/// Compares with the stock operator, in memory and after a spill. Returns the number of rows.
async fn check(join: HashJoinExecBuilder) -> Result<usize> {
    use JoinType::*;
    let join = join.build()?;
    let pooled = join.mode == PartitionMode::CollectLeft
        && matches!(join.join_type, Left | Full | LeftSemi | LeftAnti | LeftMark);
    let (roomy, tight) = (swapped(&join), swapped(&join));
    let name = format!("{:?} {:?} {:?}", join.mode, join.join_type, join.null_equality);
    let expected = outcome(Arc::new(join), None, pooled).await?;
    assert!(outcome(Arc::clone(&roomy), None, pooled).await? == expected, "{name}");
    assert!(outcome(Arc::clone(&tight), Some(SMALL_POOL), pooled).await? == expected, "{name}");
    assert_eq!(spilled_bytes(&roomy), 0);
    assert!(spilled_bytes(&tight) > 0, "{name}");
    Ok(expected.iter().map(Vec::len).sum())
}

#[tokio::test(flavor = "multi_thread")]
async fn every_join_gives_the_stock_rows_in_the_same_partitions_spilled_or_not() -> Result<()> {
    let (whole, parts, right) = (scan(&left(), 1), hashed(&left()).await?, hashed(&right()).await?);
    let plain = (None, NullEquality::NullEqualsNothing);
    for join_type in JOIN_TYPES {
        for (filter, nulls) in [plain.clone(), (Some(filter()), NullEquality::NullEqualsNull)] {
            for (mode, left) in
                [(PartitionMode::CollectLeft, &whole), (PartitionMode::Partitioned, &parts)]
            {
                let join = join(Arc::clone(left), Arc::clone(&right), join_type)
                    .with_partition_mode(mode)
                    .with_filter(filter.clone())
                    .with_null_equality(nulls);
                assert!(check(join).await? > 0, "{mode:?} {join_type} returns nothing");
            }
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn not_in_returns_rows_only_while_the_list_has_no_null() -> Result<()> {
    let not_in = |nulls| {
        let list = scan(&batches(3, 1000, 80_000, 4, nulls), 2);
        join(scan(&left(), 1), list, JoinType::LeftAnti).with_null_aware(true)
    };
    assert!(check(not_in(false)).await? > 0);
    assert_eq!(check(not_in(true)).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_projection_may_reorder_repeat_and_drop_columns() -> Result<()> {
    let projected = |join_type, columns: &[usize]| {
        join(scan(&left(), 1), scan(&right(), 2), join_type).with_projection(Some(columns.into()))
    };
    assert!(check(projected(JoinType::Inner, &[5, 2, 0, 2])).await? > 0);
    assert!(check(projected(JoinType::LeftMark, &[3, 2, 3, 0])).await? > 0);
    assert!(check(projected(JoinType::LeftMark, &[2])).await? > 0);
    assert!(check(projected(JoinType::Full, &[])).await? > 0);
    Ok(())
}

#[tokio::test]
async fn a_spill_keeps_the_probe_order_even_if_its_column_is_projected_away() -> Result<()> {
    let build = scan(&batches(1, 30_000, 30_000, 600, true), 1);
    // The right side's text sorts as its id does.
    let join =
        join(build, declaring_order(&right())?, JoinType::Right).with_projection(Some(vec![5, 2]));
    let plan = swapped(&join.build()?);
    let rows = rows(&stock(config(), pool(16 * MIB)), &plan).await?;
    assert!(spilled_bytes(&plan) > 0);
    assert!(rows.len() > 1000 && rows.is_sorted_by_key(|row| row[..4].to_owned()));
    Ok(())
}

#[tokio::test]
async fn the_probe_order_is_kept_when_a_spilled_table_has_only_null_keys() -> Result<()> {
    let nulls = RecordBatch::try_from_iter([("key", new_null_array(&DataType::Int64, 10_000))])?;
    for fetch in [None, Some(10)] {
        let build = scan(&vec![nulls.clone(); 30], 1);
        let join = join(build, declaring_order(&right())?, JoinType::RightAnti).with_fetch(fetch);
        let plan = swapped(&join.build()?);
        let rows = rows(&stock(config(), pool(16 * MIB)), &plan).await?;
        assert!(spilled_bytes(&plan) > 0);
        assert_eq!(rows, ::tpch::lines(&right())?[..fetch.unwrap_or(1000)]);
    }
    Ok(())
}

#[tokio::test]
async fn a_limit_stops_one_partition_without_failing_or_misleading_the_others() -> Result<()> {
    let session = stock(config(), unlimited());
    let many = batches(2, 1000, 60_000, 4, false);
    let partitions = [many.clone(), vec![many[0].slice(0, 30)]];
    let probe = MemorySourceConfig::try_new_exec(&partitions, many[0].schema(), None)?;
    let join = join(scan(&left(), 1), probe, JoinType::Left).with_fetch(Some(50)).build()?;
    let plan = swapped(&join);
    let mut rows = Vec::new();
    for partition in 0..2 {
        let batches: Vec<_> = plan.execute(partition, session.task_ctx())?.try_collect().await?;
        rows.push(::tpch::lines(&batches)?);
    }
    assert_eq!(rows[0].len(), 50);
    assert!(!rows[1].is_empty() && rows[1].iter().all(|row| !row.ends_with("NULL")));
    Ok(())
}

#[tokio::test]
async fn a_plan_can_run_again() -> Result<()> {
    let session = stock(config(), unlimited());
    let plan = swapped(&join(scan(&left(), 1), scan(&right(), 2), JoinType::Full).build()?);
    let first = sorted(rows(&session, &plan).await?);
    assert!(first.len() > 4000 && sorted(rows(&session, &plan).await?) == first);
    Ok(())
}

#[tokio::test]
async fn partitions_that_share_marks_refuse_a_new_run_until_the_last_has_finished() -> Result<()> {
    let session = stock(config(), unlimited());
    let join = join(scan(&left(), 1), scan(&right(), 2), JoinType::Left);
    let plan = swapped(&join.build()?);
    drop(plan.execute(0, session.task_ctx())?);
    let _stale = plan.execute(1, session.task_ctx())?;
    let error = plan.execute(0, session.task_ctx()).err().unwrap().to_string();
    assert!(error.contains("reset_state"), "{error}");
    assert!(rows(&session, &plan.reset_state()?).await?.len() >= 24_000);
    Ok(())
}

#[tokio::test]
async fn a_partition_that_shares_no_marks_can_run_again_on_its_own() -> Result<()> {
    let session = stock(config(), unlimited());
    let plan = swapped(&join(scan(&left(), 1), scan(&right(), 2), JoinType::Inner).build()?);
    let run = async || {
        let batches: Vec<_> = plan.execute(0, session.task_ctx())?.try_collect().await?;
        ::tpch::lines(&batches).map(sorted)
    };
    let first = run().await?;
    assert!(!first.is_empty() && run().await? == first);
    Ok(())
}

#[tokio::test]
async fn a_join_whose_inputs_are_always_ready_still_yields() -> Result<()> {
    let session = stock(config(), unlimited());
    // Millions of pairs, from too few batches for the scans to yield.
    let side = |seed| scan(&batches(seed, 3000, 1, 4, false), 1);
    let plan = swapped(&join(side(1), side(2), JoinType::Inner).build()?);
    let mut stream = plan.execute(0, session.task_ctx())?;
    while let Some(batch) = stream.try_next().now_or_never() {
        assert!(batch?.is_some(), "it ran to the end in one go");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_error_of_a_filter_reaches_the_user() -> Result<()> {
    let session = ours(config(), unlimited());
    let sql = "select * from range(100) a left join range(100000) b \
               on a.value = b.value and 1 / (a.value + b.value - 8) > 0";
    let plan = plan(&session, sql).await?;
    assert_eq!(find::<SpillingHashJoinExec>(&plan).len(), 1);
    let error = rows(&session, &plan).await.unwrap_err().to_string();
    assert!(error.contains("Divide by zero"), "{error}");
    Ok(())
}
