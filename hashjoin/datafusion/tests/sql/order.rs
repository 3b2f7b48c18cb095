//! The order of the output, wherever a plan may rely on it.

use std::sync::Arc;

use anyhow::Result;
use datafusion::datasource::MemTable;
use datafusion::physical_plan::Partitioning;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::prelude::{JoinType, SessionConfig, SessionContext, col};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec as decode,
    physical_plan_to_bytes_with_extension_codec as encode,
};
use hashjoin_datafusion::SpillingJoinCodec;

use crate::support::*;

const SCATTERED: &str = "(select value * 7 % 300000 k from range(100000))";

fn one_partition() -> SessionConfig {
    config().with_target_partitions(1)
}

/// Runs a plan of ours in which a join must spill, and compares the rows in their order.
async fn check(session: &SessionContext, plan: &Plan, expected: &[String]) -> Result<()> {
    let rows = rows(session, plan).await?;
    assert!(!rows.is_empty() && spilled_bytes(plan) > 0);
    assert_eq!(rows.iter().zip(expected).find(|(row, due)| row != due), None);
    assert_eq!((rows.len(), session.runtime_env().memory_pool.reserved()), (expected.len(), 0));
    Ok(())
}

async fn check_sql(sql: &str, prepare: impl Fn(&SessionContext) -> Result<()>) -> Result<()> {
    let (ours, stock) = (ours(one_partition(), pool(4 * MIB)), stock(one_partition(), unlimited()));
    prepare(&ours).and(prepare(&stock))?;
    let expected = rows(&stock, &plan(&stock, sql).await?).await?;
    check(&ours, &plan(&ours, sql).await?, &expected).await
}

#[tokio::test]
async fn a_spill_keeps_an_order_that_only_the_equivalence_properties_tell() -> Result<()> {
    let sql = format!("select b.value from {SCATTERED} a join range(300000) b on k = b.value");
    check_sql(&format!("{sql} order by 1 limit 3"), |_| Ok(())).await?;
    check_sql(&format!("{sql} order by 1"), |_| Ok(())).await
}

#[tokio::test]
async fn a_spill_keeps_the_declared_order_of_a_table_in_a_pool_too_small_for_a_sort() -> Result<()>
{
    let register = |session: &SessionContext| {
        let batches = batches(2, 110_000, 300_000, 4, false);
        let table = MemTable::try_new(batches[0].schema(), vec![batches])?;
        let table = table.with_sort_order(vec![vec![col("id").sort(true, false)]]);
        Ok(session.register_table("b", Arc::new(table)).map(drop)?)
    };
    check_sql(&format!("select text from {SCATTERED} a join b on k = key order by id"), register)
        .await
}

#[tokio::test]
async fn a_decoded_plan_keeps_the_order_that_its_scan_no_longer_declares() -> Result<()> {
    let sql = format!(
        "select b.value from {SCATTERED} a join range(300000) b on k = b.value order by 1 limit 3"
    );
    let (session, codec) = (ours(one_partition(), pool(4 * MIB)), SpillingJoinCodec::default());
    let bytes = encode(plan(&session, &sql).await?, &codec)?;
    let received = decode(&bytes, &session.task_ctx(), &codec)?;
    check(&session, &received, &["0", "5", "6"].map(String::from)).await
}

#[tokio::test]
async fn rows_come_in_the_stock_order_of_both_sides_though_neither_declares_one() -> Result<()> {
    use JoinType::*;
    let (left, right) = (batches(1, 24_000, 3000, 16, false), batches(2, 4000, 3000, 4, false));
    let right = [right, batches(3, 400, i64::MAX, 4, false)].concat();
    let (roomy, tight) = (stock(config(), unlimited()), stock(config(), pool(MIB)));
    for join_type in [Inner, Right, RightSemi, RightAnti, RightMark] {
        for fetch in [None, Some(300)] {
            // Sorted ids make the stock operator keep unmatched rows in their places.
            let join = |right| join(scan(&left, 1), right, join_type).with_fetch(fetch).build();
            let declared = join(declaring_order(&right)?)?;
            let expected = rows(&roomy, &(Arc::new(declared) as Plan)).await?;
            let join = join(scan(&right, 1))?;
            assert!(rows(&roomy, &swapped(&join)).await? == expected, "{join_type}");
            check(&tight, &swapped(&join), &expected).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_join_of_two_sorted_inputs_spills_and_keeps_the_order_of_both() -> Result<()> {
    let left = declaring_order(&batches(1, 24_000, 20, 16, false))?;
    let join =
        join(left, declaring_order(&batches(2, 30, 20, 4, false))?, JoinType::Inner).build()?;
    let plan = swapped(&join);
    let expected = rows(&stock(config(), unlimited()), &(Arc::new(join) as Plan)).await?;
    check(&stock(config(), pool(MIB)), &plan, &expected).await
}

#[tokio::test]
async fn rows_of_mixed_partitions_are_not_sorted_after_a_spill() -> Result<()> {
    let session = stock(config(), pool(MIB));
    let (left, right) = (batches(1, 24_000, 3000, 16, false), batches(2, 2000, 3000, 4, false));
    let spilled = async |partitions| {
        let dealt =
            RepartitionExec::try_new(scan(&right, 1), Partitioning::RoundRobinBatch(partitions))?;
        let right = Arc::new(CoalescePartitionsExec::new(Arc::new(dealt)));
        let plan = swapped(&join(scan(&left, 1), right, JoinType::Inner).build()?);
        rows(&session, &plan).await.map(|_| spilled_bytes(&plan))
    };
    assert!(spilled(2).await? + MIB < spilled(1).await?);
    Ok(())
}

#[tokio::test]
async fn a_spilled_join_restores_no_order_that_the_aggregate_above_it_cannot_see() -> Result<()> {
    let config = || config().with_target_partitions(1);
    let (stock, ours) = (stock(config(), unlimited()), ours(config(), pool(4 * MIB)));
    let mut spilled = Vec::new();
    for selected in ["sum(b.value)", "first_value(b.value)", "last_value(b.value order by b.value)"]
    {
        let sql = format!(
            "select {selected} from (select value * 7 % 300000 k from range(100000)) a \
             join range(300000) b on k = b.value where k + b.value > 9"
        );
        let (our_plan, stock_plan) = (plan(&ours, &sql).await?, plan(&stock, &sql).await?);
        assert_eq!(rows(&ours, &our_plan).await?, rows(&stock, &stock_plan).await?, "{sql}");
        spilled.push(spilled_bytes(&our_plan));
    }
    assert!(0 < spilled[0] && spilled[0] < spilled[1] / 2, "{spilled:?}");
    Ok(())
}
