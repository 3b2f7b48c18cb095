//! The memory pool and the disk manager.

use std::fs;
use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use datafusion::error::DataFusionError;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::prelude::JoinType;
use futures::TryStreamExt;

use crate::support::*;

const ROWS: usize = 20_000;

/// Returns each of its left rows, which take 4 MB.
fn large_join() -> Result<Plan> {
    let (left, right) = (batches(1, ROWS as i64, 1000, 200, true), batches(2, 500, 1000, 4, true));
    Ok(swapped(&join(scan(&left, 1), scan(&right, 1), JoinType::LeftMark).build()?))
}

/// The keys from zero up, and no other column.
fn dense_keys(rows: i64) -> Plan {
    let batch = |first: i64| {
        let keys = Int64Array::from_iter_values(first..rows.min(first + 1000));
        RecordBatch::try_from_iter([("key", Arc::new(keys) as ArrayRef)]).unwrap()
    };
    scan(&(0..rows).step_by(1000).map(batch).collect::<Vec<_>>(), 1)
}

fn no_disk() -> DiskManagerBuilder {
    DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled)
}

async fn exhaustion(runtime: RuntimeEnvBuilder) -> Result<String> {
    let session = stock(config(), runtime);
    let error = rows(&session, &large_join()?).await.unwrap_err();
    assert_eq!(session.runtime_env().memory_pool.reserved(), 0);
    let root = error.downcast_ref::<DataFusionError>().unwrap().find_root();
    assert!(matches!(root, DataFusionError::ResourcesExhausted(_)), "{error}");
    Ok(error.to_string())
}

#[tokio::test]
async fn a_table_is_reserved_while_it_is_probed_and_released_on_cancellation() -> Result<()> {
    let session = stock(config(), pool(100 * MIB));
    let (plan, pool) = (large_join()?, Arc::clone(&session.runtime_env().memory_pool));
    let mut stream = plan.execute(0, session.task_ctx())?;
    stream.try_next().await?;
    assert!((ROWS * 200..ROWS * 400).contains(&pool.reserved()), "{}", pool.reserved());
    drop(stream);
    assert_eq!((pool.reserved(), spilled_bytes(&plan)), (0, 0));
    Ok(())
}

#[tokio::test]
async fn a_join_spills_in_a_fair_pool_too() -> Result<()> {
    let runtime = unlimited().with_memory_pool(Arc::new(FairSpillPool::new(2 * MIB)));
    let plan = large_join()?;
    assert_eq!(rows(&stock(config(), runtime), &plan).await?.len(), ROWS);
    assert!(spilled_bytes(&plan) > ROWS * 200);
    Ok(())
}

#[tokio::test]
async fn a_small_fair_share_fails_no_join_and_spills_none_that_a_quarter_of_the_pool_holds()
-> Result<()> {
    // A share is 160 KiB, and four partitions need 1 MiB to spill.
    let fair: Arc<dyn MemoryPool> = Arc::new(FairSpillPool::new(16 * MIB));
    let idle = |_| MemoryConsumer::new("idle").with_can_spill(true).register(&fair);
    let _others: Vec<_> = (0..100).map(idle).collect();
    let session = stock(config(), unlimited().with_memory_pool(Arc::clone(&fair)));
    for (build_rows, spills) in [(10_000, false), (50_000, false), (100_000, true)] {
        let probe = scan(&batches(2, 800, 10_000, 4, false), 4);
        let plan = swapped(&join(dense_keys(build_rows), probe, JoinType::Inner).build()?);
        assert_eq!(rows(&session, &plan).await?.len(), 800);
        assert_eq!((spilled_bytes(&plan) > 0, fair.reserved()), (spills, 0));
    }
    Ok(())
}

#[tokio::test]
async fn a_row_wider_than_the_budget_is_joined_on_either_side_and_reserved() -> Result<()> {
    let (narrow, mut wide) =
        (batches(1, ROWS as i64, 1000, 200, false), batches(2, 1, 1, 4, false));
    let text = Arc::new(StringViewArray::from_iter_values(["x".repeat(MIB)]));
    let columns = [wide[0].columns()[..2].to_vec(), vec![text]].concat();
    wide[0] = RecordBatch::try_new(wide[0].schema(), columns)?;
    let few = batches(3, 20, 2, 4, false);
    for (left, right) in [([&*narrow, &wide].concat(), &few), (narrow.clone(), &wide)] {
        let join = join(scan(&left, 1), scan(right, 1), JoinType::Inner).build()?;
        // Batches of one row come out while the table is still there.
        let (plan, session) = (swapped(&join), stock(config().with_batch_size(1), pool(2 * MIB)));
        let (mut batches, mut reserved) = (Vec::new(), 0);
        let mut stream = plan.execute(0, session.task_ctx())?;
        while let Some(batch) = stream.try_next().await? {
            batches.push(batch);
            reserved = reserved.max(session.runtime_env().memory_pool.reserved());
        }
        let expected = rows(&stock(config(), unlimited()), &(Arc::new(join) as Plan)).await?;
        assert!(expected.iter().any(|row| row.len() > MIB));
        assert!(sorted(::tpch::lines(&batches)?) == sorted(expected));
        assert!(spilled_bytes(&plan) > MIB && reserved > MIB, "{reserved}");
    }
    Ok(())
}

#[tokio::test]
async fn the_output_of_a_spilled_join_is_small_beside_the_pool_and_pins_no_other_rows() -> Result<()>
{
    const ROW_BYTES: usize = 2000;
    let (build, probe) =
        (batches(1, 10_000, 10_000, ROW_BYTES, false), batches(2, 10_000, 10_000, 4, false));
    let plan = swapped(&join(scan(&build, 1), scan(&probe, 1), JoinType::Left).build()?);
    let session = stock(config(), pool(16 * MIB));
    let output: Vec<_> = plan.execute(0, session.task_ctx())?.try_collect().await?;
    let bytes = || output.iter().map(RecordBatch::get_array_memory_size);
    let rows: usize = output.iter().map(RecordBatch::num_rows).sum();
    assert!(spilled_bytes(&plan) > 0 && bytes().max() < Some(2 * MIB), "{:?}", bytes().max());
    assert!(bytes().sum::<usize>() < 3 * rows * ROW_BYTES);
    Ok(())
}

#[tokio::test]
async fn a_finished_table_keeps_only_the_memory_that_it_uses() -> Result<()> {
    // Without a disk, the pool is too small for the largest layout.
    for runtime in [pool(100 * MIB), pool(3 * MIB).with_disk_manager_builder(no_disk())] {
        let session = stock(config(), runtime);
        let join = join(dense_keys(100_000), dense_keys(100_000), JoinType::Inner);
        let mut stream = swapped(&join.build()?).execute(0, session.task_ctx())?;
        stream.try_next().await?;
        let reserved = session.runtime_env().memory_pool.reserved();
        assert!((800_000..1_200_000).contains(&reserved), "{reserved}");
    }
    Ok(())
}

#[tokio::test]
async fn an_index_is_padded_only_where_the_pool_has_room_and_the_padding_is_reserved() -> Result<()>
{
    let sparse = batches(1, 17_000, i64::MAX, 4, false);
    for (pool_bytes, is_padded) in [(100 * MIB, true), (4 * MIB, false)] {
        let session = stock(config(), pool(pool_bytes));
        let join = join(scan(&sparse, 1), scan(&sparse, 1), JoinType::RightSemi);
        let plan = swapped(&join.build()?);
        let mut stream = plan.execute(0, session.task_ctx())?;
        stream.try_next().await?;
        assert_eq!(session.runtime_env().memory_pool.reserved() > 2 * MIB, is_padded);
        assert_eq!(spilled_bytes(&plan), 0);
    }
    Ok(())
}

#[tokio::test]
async fn short_string_keys_are_copied_only_where_the_pool_has_room() -> Result<()> {
    let rows = batches(1, 100_000, i64::MAX, 8, false);
    let mut reserved = Vec::new();
    for pool_bytes in [100 * MIB, 18 * MIB] {
        let (left, right) = (scan(&rows, 1), scan(&rows, 1));
        let on = vec![(col("text", &left.schema())?, col("text", &right.schema())?)];
        let plan = swapped(&join(left, right, JoinType::RightSemi).with_on(on).build()?);
        let session = stock(config(), pool(pool_bytes));
        let mut stream = plan.execute(0, session.task_ctx())?;
        stream.try_next().await?;
        reserved.push(session.runtime_env().memory_pool.reserved());
        assert_eq!(spilled_bytes(&plan), 0);
    }
    assert!(reserved[0] >= reserved[1] + 100_000 * 32, "{reserved:?}");
    Ok(())
}

#[tokio::test]
async fn spill_files_go_to_the_disk_managers_directory_and_leave_no_name() -> Result<()> {
    let root = tempfile::tempdir()?;
    let session = stock(config(), pool(2 * MIB).with_temp_file_path(root.path()));
    let dir = session.runtime_env().disk_manager.temp_dir_paths().remove(0);
    let plan = large_join()?;
    let mut stream = plan.execute(0, session.task_ctx())?;
    stream.try_next().await?;
    assert!(spilled_bytes(&plan) > 0);
    assert_eq!(fs::read_dir(&dir)?.count(), 0);

    fs::remove_dir(&dir)?;
    let error = rows(&session, &large_join()?).await.unwrap_err().to_string();
    assert!(error.contains(dir.to_str().unwrap()), "{error}");
    Ok(())
}

#[tokio::test]
async fn the_disk_managers_size_limit_holds() -> Result<()> {
    let error = exhaustion(pool(2 * MIB).with_max_temp_directory_size(MIB as u64)).await?;
    assert!(error.contains("max_temp_directory_size"), "{error}");
    Ok(())
}

#[tokio::test]
async fn without_a_disk_a_join_may_fill_the_pool_and_fails_past_it() -> Result<()> {
    let session = stock(config(), pool(7 * MIB).with_disk_manager_builder(no_disk()));
    assert_eq!(rows(&session, &large_join()?).await?.len(), ROWS);
    let error = exhaustion(pool(2 * MIB).with_disk_manager_builder(no_disk())).await?;
    assert!(error.contains("SpillingHashJoin"), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_pool_too_small_even_to_spill_is_a_clear_error() -> Result<()> {
    let error = exhaustion(pool(50_000)).await?;
    assert!(error.contains("SpillingHashJoin"), "{error}");
    Ok(())
}

#[tokio::test]
async fn explain_analyze_shows_rows_memory_and_spills() -> Result<()> {
    let session = ours(config().with_target_partitions(1), pool(2 * MIB));
    let sql = "explain analyze select * from range(90000) a join range(90000) b using (value)";
    let plan = plan(&session, sql).await?;
    assert!(plan.is::<AnalyzeExec>());
    let text = rows(&session, &plan).await?.concat();
    let line = text.lines().find(|line| line.contains("SpillingHashJoinExec: mode=")).unwrap();
    for rows in ["output_rows", "build_input_rows", " input_rows"] {
        assert!(line.contains(&format!("{rows}=90.00 K")), "{line}");
    }
    for name in ["build_mem_used", "spill_count", "spilled_bytes", "build_time", "join_time"] {
        assert!(line.contains(name) && !line.contains(&format!("{name}=0")), "{line}");
    }
    Ok(())
}
