//! TPC-H, with stock DataFusion as the judge.

use std::sync::Arc;

use anyhow::Result;
use datafusion::datasource::MemTable;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::prelude::SessionContext;
use hashjoin_datafusion::SpillingHashJoinExec;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn all_22_queries_give_the_stock_answers() -> Result<()> {
    let database = ::tpch::Database::new(0.02, 2)?;
    // At this scale the planner would choose no partitioned join by itself.
    let partitioned = config()
        .set_usize("datafusion.optimizer.hash_join_single_partition_threshold", 0)
        .set_usize("datafusion.optimizer.hash_join_single_partition_threshold_rows", 0);
    let stock = stock(config(), unlimited());
    let sessions = [ours(config(), unlimited()), ours(partitioned, unlimited())];
    sessions.iter().chain([&stock]).try_for_each(|session| database.register(session))?;

    for number in ::tpch::QUERIES {
        let sql = ::tpch::query(number);
        let expected = rows(&stock, &plan(&stock, &sql).await?).await?;
        assert!(expected.first().is_some_and(|row| row != "NULL"), "query {number} is empty");
        for session in &sessions {
            let plan = plan(session, &sql).await?;
            assert!(find::<HashJoinExec>(&plan).is_empty(), "query {number}");
            assert_eq!(!find::<SpillingHashJoinExec>(&plan).is_empty(), ::tpch::has_join(number));
            assert_eq!(rows(session, &plan).await?, expected, "query {number}");
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn orders_join_lineitem_at_scale_1_in_30_mb_where_the_stock_operator_fails() -> Result<()> {
    let sql = "select count(*), sum(o_custkey), sum(l_partkey), max(o_totalprice) \
               from orders join lineitem on o_orderkey = l_orderkey";
    let orders = table("orders", &["o_orderkey", "o_custkey", "o_totalprice"])?;
    let lineitem = table("lineitem", &["l_orderkey", "l_partkey"])?;
    let run = async |session: SessionContext| {
        session.register_table("orders", orders.clone())?;
        session.register_table("lineitem", lineitem.clone())?;
        let plan = plan(&session, sql).await?;
        anyhow::Ok((rows(&session, &plan).await?, spilled_bytes(&plan)))
    };

    let error = run(stock(config(), pool(30_000_000))).await.unwrap_err().to_string();
    assert!(error.contains("Resources exhausted") && error.contains("HashJoinInput"), "{error}");
    let (expected, _) = run(stock(config(), unlimited())).await?;
    assert!(expected[0].starts_with("6001215|"), "{expected:?}");
    let (answer, spilled_bytes) = run(ours(config(), pool(30_000_000))).await?;
    assert_eq!(answer, expected);
    assert!(spilled_bytes > 30_000_000);
    Ok(())
}

/// Some columns of a table at scale 1.
fn table(name: &str, columns: &[&str]) -> Result<Arc<MemTable>> {
    let batches = ::tpch::generate(name, 1.0, 1, 1)?;
    let schema = batches.schema();
    let columns =
        columns.iter().map(|name| schema.index_of(name)).collect::<Result<Vec<_>, _>>()?;
    let batches = batches.map(|batch| batch?.project(&columns)).collect::<Result<Vec<_>, _>>()?;
    Ok(Arc::new(MemTable::try_new(batches[0].schema(), vec![batches])?))
}
