//! Dynamic filters, down to Parquet scans.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::{common, displayable};
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec as encode;
use futures::TryStreamExt;
use hashjoin_datafusion::{SpillingHashJoinExec, SpillingJoinCodec};

use crate::support::*;

const FACTS: usize = 100_000;

/// `facts` has each key below [`FACTS`] in order, but NULL for 0. `few` has multiples of 10,
/// `many` of 100, and both have NULL.
async fn write_tables(dir: &Path) -> Result<()> {
    let session = stock(config().with_target_partitions(1), unlimited());
    for (name, range) in [
        ("facts", format!("0, {FACTS}")),
        ("few", "0, 100, 10".into()),
        ("many", "0, 500000, 100".into()),
    ] {
        let sql = format!(
            "copy (select nullif(value, 0) k, 'k' || value s, repeat('x', 400) pad from range({range})) \
             to '{}/{name}.parquet' options ('format.max_row_group_size' 10000)",
            dir.display()
        );
        session.sql(&sql).await?.collect().await?;
    }
    Ok(())
}

async fn with_tables(session: SessionContext, dir: &Path) -> Result<SessionContext> {
    for name in ["facts", "few", "many"] {
        let path = dir.join(format!("{name}.parquet"));
        session.register_parquet(name, path.to_string_lossy(), ParquetReadOptions::new()).await?;
    }
    Ok(session)
}

fn filtering(is_partitioned: bool) -> SessionConfig {
    let threshold = if is_partitioned { 0 } else { 1 << 30 };
    config()
        .with_batch_size(500)
        .set_bool("datafusion.execution.parquet.pushdown_filters", true)
        .set_usize("datafusion.optimizer.hash_join_single_partition_threshold", threshold)
        .set_usize("datafusion.optimizer.hash_join_single_partition_threshold_rows", threshold)
}

#[tokio::test(flavor = "multi_thread")]
async fn scans_skip_rows_that_cannot_match_and_no_others() -> Result<()> {
    let dir = tempfile::tempdir()?;
    write_tables(dir.path()).await?;
    let cases = [
        ("few", "a.k = b.k", 9, "IN (SET)", false),
        ("few", "a.k is not distinct from b.k", 10, "IS NULL", false),
        ("many", "a.k = b.k and a.s = b.s", 999, "bloom_lookup", false),
        ("many", "a.s = b.s", 1000, "bloom_lookup", false),
        ("many", "a.k = b.k", 999, "sieve_lookup", false),
        ("many", "a.k = b.k", 999, "bloom_lookup", true),
    ];
    for is_partitioned in [false, true] {
        for (build, on, matches, predicate, spills) in cases {
            // In a greedy pool, a repartitioning that runs ahead can take all before a table starts.
            let small = || unlimited().with_memory_pool(Arc::new(FairSpillPool::new(3 * MIB)));
            let runtime = if spills { small() } else { unlimited() };
            let session = with_tables(ours(filtering(is_partitioned), runtime), dir.path()).await?;
            // The concatenation gives each row its own copy of the padding.
            let left = format!("(select k, s, pad || s as pad from {build}) a");
            let sql = format!("select a.pad from {left} join facts b on {on}");
            let plan = plan(&session, &sql).await?;
            let rows = rows(&session, &plan).await?;

            let text = displayable(plan.as_ref()).indent(false).to_string();
            let metrics = find::<SpillingHashJoinExec>(&plan)[0].metrics().unwrap();
            let probed = metrics.sum_by_name("input_rows").unwrap().as_usize();
            assert_eq!(rows.len(), matches, "{text}");
            assert!(probed <= 4 * matches, "{probed} rows were probed by {text}");
            assert!(text.contains(predicate), "{text}");
            assert_eq!(text.contains("mode=Partitioned"), is_partitioned, "{text}");
            assert_eq!(spilled_bytes(&plan) > 0, spills, "{text}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_reader_is_not_asked_to_skip_rows_that_lie_thickly_among_the_matches() -> Result<()> {
    let dir = tempfile::tempdir()?;
    write_tables(dir.path()).await?;
    let config = filtering(false).with_target_partitions(1);
    let config = config.set_bool("datafusion.optimizer.join_reordering", false);
    let session = with_tables(ours(config, unlimited()), dir.path()).await?;
    let sql = "select k from (select value k from range(1, 100000, 3)) a join facts b using (k)";
    let plan = plan(&session, sql).await?;
    assert_eq!(rows(&session, &plan).await?.len(), 33_333);
    let metrics = find::<SpillingHashJoinExec>(&plan)[0].metrics().unwrap();
    assert_eq!(metrics.sum_by_name("input_rows").unwrap().as_usize(), 99_997);
    assert!(displayable(plan.as_ref()).indent(false).to_string().contains("bloom_lookup"));
    Ok(())
}

#[tokio::test]
async fn the_rows_of_an_empty_table_are_skipped_after_its_partition_has_ended() -> Result<()> {
    let dir = tempfile::tempdir()?;
    write_tables(dir.path()).await?;
    let config = filtering(true).with_target_partitions(8);
    let session = with_tables(ours(config, unlimited()), dir.path()).await?;
    let sql = "select b.k from (select 'k' || (1 + k % 200 * 9 / 100) s from many) a join facts b using (s)";
    let plan = plan(&session, sql).await?;
    assert_eq!(rows(&session, &plan).await?.len(), 4999);
    let metrics = find::<DataSourceExec>(&plan)[1].metrics().unwrap();
    assert!(metrics.output_rows() < Some(10), "{metrics}");
    Ok(())
}

#[tokio::test]
async fn a_list_of_keys_is_kept_only_within_its_limit_in_bytes() -> Result<()> {
    let dir = tempfile::tempdir()?;
    write_tables(dir.path()).await?;
    for (bytes_max, is_listed) in [(MIB, true), (30_000, false)] {
        let config = filtering(true)
            .set_usize("datafusion.optimizer.hash_join_inlist_pushdown_max_distinct_values", 9999)
            .set_usize("datafusion.optimizer.hash_join_inlist_pushdown_max_size", bytes_max);
        let session = with_tables(ours(config, unlimited()), dir.path()).await?;
        let plan = plan(&session, "select a.k from many a join facts b using (k)").await?;
        assert_eq!(rows(&session, &plan).await?.len(), 999);
        let text = displayable(plan.as_ref()).indent(false).to_string();
        assert_eq!(text.contains("IN (SET)"), is_listed);
    }
    Ok(())
}

#[tokio::test]
async fn a_plan_that_is_reset_forgets_the_keys_of_its_last_run() -> Result<()> {
    let dir = tempfile::tempdir()?;
    write_tables(dir.path()).await?;
    let session = with_tables(ours(filtering(false), unlimited()), dir.path()).await?;
    let plan = plan(&session, "select a.k from few a join facts b using (k)").await?;
    let has_keys =
        |plan: &Plan| displayable(plan.as_ref()).indent(false).to_string().contains("IN (SET)");
    rows(&session, &plan).await?;
    assert!(has_keys(&plan));
    assert!(!has_keys(&reset_plan_states(plan)?));
    Ok(())
}

#[tokio::test]
async fn no_scan_is_filtered_by_another_column_of_the_same_name() -> Result<()> {
    let dir = tempfile::tempdir()?;
    write_tables(dir.path()).await?;
    let in_order =
        |config: SessionConfig| config.set_bool("datafusion.optimizer.join_reordering", false);
    let plain =
        in_order(config()).set_bool("datafusion.optimizer.enable_dynamic_filter_pushdown", false);
    let judge = with_tables(stock(plain, unlimited()), dir.path()).await?;
    for sql in [
        "select a.k, b.k from few c left join (many a join facts b on a.k = b.k + 90) on c.k = b.k",
        "select a.k from few c join (facts a left semi join facts b on a.k = b.k - 500 and a.s <> b.s) \
         on c.k = a.k",
    ] {
        let expected = sorted(rows(&judge, &plan(&judge, sql).await?).await?);
        for is_partitioned in [false, true] {
            let session = ours(in_order(filtering(is_partitioned)), unlimited());
            let session = with_tables(session, dir.path()).await?;
            assert_eq!(
                sorted(rows(&session, &plan(&session, sql).await?).await?),
                expected,
                "{sql}"
            );
        }
        let session =
            with_tables(stock(in_order(filtering(true)), unlimited()), dir.path()).await?;
        let by_hand = plan(&session, sql).await?.transform_up(|node| {
            Ok(Transformed::yes(node.downcast_ref().map(swapped).unwrap_or(node)))
        })?;
        assert_eq!(sorted(rows(&session, &by_hand.data).await?), expected, "{sql}");
        assert!(!expected.is_empty(), "{sql}");
    }
    Ok(())
}

#[tokio::test]
async fn a_partition_that_is_dropped_does_not_keep_the_others_waiting() -> Result<()> {
    let dir = tempfile::tempdir()?;
    write_tables(dir.path()).await?;
    let session = with_tables(ours(filtering(true), unlimited()), dir.path()).await?;
    let plan = plan(&session, "select a.k from many a join facts b using (k)").await?;
    drop(plan.execute(0, session.task_ctx())?);
    let rest = common::collect(plan.execute(1, session.task_ctx())?);
    let rows = ::tpch::lines(&rest.await?)?.len();
    assert!((400..600).contains(&rows), "{rows}");
    Ok(())
}

#[tokio::test]
async fn with_the_setting_off_at_run_time_partitions_can_run_one_by_one() -> Result<()> {
    let dir = tempfile::tempdir()?;
    write_tables(dir.path()).await?;
    let session = with_tables(ours(filtering(true), unlimited()), dir.path()).await?;
    let plan = plan(&session, "select a.k from many a join facts b using (k)").await?;
    let setting = "datafusion.optimizer.enable_join_dynamic_filter_pushdown";
    let context = ours(filtering(true).set_bool(setting, false), unlimited()).task_ctx();
    let mut rows = 0;
    for partition in 0..2 {
        let batches = common::collect(plan.execute(partition, Arc::clone(&context))?);
        let batches = tokio::time::timeout(Duration::from_secs(60), batches).await??;
        rows += ::tpch::lines(&batches)?.len();
    }
    assert_eq!(rows, 999);
    Ok(())
}

#[tokio::test]
async fn a_bloom_filter_goes_with_its_table_and_does_not_stop_a_plan_being_encoded() -> Result<()> {
    let dir = tempfile::tempdir()?;
    write_tables(dir.path()).await?;
    let config = filtering(false).with_target_partitions(1);
    let session = with_tables(ours(config, unlimited()), dir.path()).await?;
    let plan = plan(&session, "select a.k from many a join facts b using (k)").await?;
    let filter = find::<SpillingHashJoinExec>(&plan)[0].dynamic_expressions_produced().remove(0);
    let absent = Arc::new(Int64Array::from_iter_values((1..=100).map(|key| key * 100 + 1)));
    let absent = RecordBatch::try_from_iter([("k", absent as ArrayRef)])?;
    let passed =
        || anyhow::Ok(filter.evaluate(&absent)?.into_array(100)?.as_boolean().true_count());

    let mut stream = plan.execute(0, session.task_ctx())?;
    stream.try_next().await?;
    assert!(passed()? < 20);
    encode(Arc::clone(&plan), &SpillingJoinCodec::default())?;
    drop(stream);
    assert_eq!(passed()?, 100);
    Ok(())
}
