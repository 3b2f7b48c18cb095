//! Probe rows that are dropped before other operators work on them.

use std::sync::Arc;

use anyhow::Result;
use datafusion::datasource::MemTable;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::common::collect;
use datafusion::physical_plan::{displayable, execute_stream_partitioned};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec as decode,
    physical_plan_to_bytes_with_extension_codec as encode,
};
use futures::future::try_join_all;
use hashjoin_datafusion::{KeySieveExec, SpillingHashJoinExec, SpillingJoinCodec};

use crate::support::*;

const FACTS: usize = 60_000;

fn partitioned() -> SessionConfig {
    config()
        .with_batch_size(200)
        .set_usize("datafusion.optimizer.hash_join_single_partition_threshold", 0)
        .set_usize("datafusion.optimizer.hash_join_single_partition_threshold_rows", 0)
}

/// About one in twenty of `facts` has a key of `few`. Both have NULL keys.
fn with_tables(session: SessionContext) -> Result<SessionContext> {
    for (name, seed, rows) in [("few", 1, 1000), ("facts", 2, FACTS as i64)] {
        let batches = batches(seed, rows, 20_000, 4, true);
        let table = MemTable::try_new(batches[0].schema(), vec![batches])?;
        session.register_table(name, Arc::new(table))?;
    }
    Ok(session)
}

/// The rows that each sieve has passed.
fn passed(plan: &Plan) -> Vec<usize> {
    let rows = |sieve: &Plan| sieve.metrics().unwrap().output_rows().unwrap();
    find::<KeySieveExec>(plan).iter().map(rows).collect()
}

#[tokio::test]
async fn a_sieve_drops_most_rows_without_a_match_and_only_where_the_answer_allows() -> Result<()> {
    let ours = with_tables(ours(partitioned(), unlimited()))?;
    let stock = with_tables(stock(partitioned(), unlimited()))?;
    for (from, sieves) in [
        ("few a join facts b on a.key = b.key", 1),
        ("few a left join facts b on a.key = b.key and a.id < b.id", 1),
        ("few a where not exists (select 1 from facts b where a.key = b.key)", 1),
        ("few a join facts b on a.key = b.key join facts c on b.id = c.id", 2),
        ("few a join facts b on a.id * -1234567890123 + 1234567890128 = b.key", 1),
        ("few a right join facts b on a.key = b.key", 0),
        ("few a full join facts b on a.key = b.key", 0),
        ("few a join facts b on a.key is not distinct from b.key", 0),
        ("few a join facts b on a.text = b.text", 0),
    ] {
        let sql = format!("select count(*), sum(a.id) from {from}");
        let (our_plan, stock_plan) = (plan(&ours, &sql).await?, plan(&stock, &sql).await?);
        assert_eq!(rows(&ours, &our_plan).await?, rows(&stock, &stock_plan).await?, "{sql}");
        let (passed, text) = (passed(&our_plan), displayable(our_plan.as_ref()).indent(false));
        assert_eq!(passed.len(), sieves, "{text}");
        assert!(passed.iter().all(|&rows| rows < FACTS / 2), "{passed:?} of {text}");
        assert_eq!(ours.runtime_env().memory_pool.reserved(), 0);
    }
    Ok(())
}

/// Checks `few` joined to the column `key` of `probe` against the stock operator, and returns the
/// rows that each sieve has passed.
async fn passed_below(config: SessionConfig, probe: &str) -> Result<Vec<usize>> {
    let config = config.set_bool("datafusion.optimizer.join_reordering", false);
    let ours = with_tables(ours(config.clone(), unlimited()))?;
    let stock = with_tables(stock(config, unlimited()))?;
    let sql = format!("select a.id, b.* from few a join ({probe}) b on a.key = b.key");
    let (our_plan, stock_plan) = (plan(&ours, &sql).await?, plan(&stock, &sql).await?);
    let expected = sorted(rows(&stock, &stock_plan).await?);
    assert!(!expected.is_empty(), "{sql}");
    assert_eq!(sorted(rows(&ours, &our_plan).await?), expected, "{sql}");
    assert_eq!(ours.runtime_env().memory_pool.reserved(), 0);
    Ok(passed(&our_plan))
}

#[tokio::test]
async fn a_sieve_works_below_filters_aggregates_and_either_side_of_other_joins() -> Result<()> {
    for probe in [
        "select id + 1, key from facts where text like '%1%'",
        "select sum(id), key from facts group by key",
        "select count(*), key from facts group by id % 2, key having min(id) > 9",
        "select c.id, d.key from facts c join facts d on c.id = d.id",
        "select c.key, d.id from facts c join facts d on c.id = d.id",
        "select c.key, d.id from facts c left join facts d on c.id = d.key",
        "select c.id, d.key from facts c right join facts d on c.key = d.id",
        "select key from facts c where not exists (select 1 from facts d where c.id = d.key)",
        "select key from facts c where id < 9 or exists (select 1 from facts d where c.id = d.key)",
    ] {
        for config in [config().with_batch_size(200), partitioned()] {
            let passed = passed_below(config, probe).await?;
            assert!(passed.iter().any(|&rows| rows < FACTS / 10), "{passed:?} in {probe}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_sieve_stays_above_whatever_lets_one_key_change_the_rows_of_another() -> Result<()> {
    for probe in [
        "select id, key from facts order by id limit 5000",
        "select distinct key from facts order by key limit 5000",
        "select key, row_number() over (order by id) from facts",
        "select max(key) as key from facts group by id % 9000",
        "select key + 1 as key from facts",
        "select coalesce(key, 7) as key, count(*) from facts group by rollup (key)",
        "select c.id, d.key from facts c left join facts d on c.id = d.id",
        "select c.key, d.id from facts c full join facts d on c.id = d.key",
    ] {
        for config in [config().with_batch_size(200), partitioned()] {
            passed_below(config, probe).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_sieve_never_leaves_an_aggregate_part_of_a_group() -> Result<()> {
    // The first batch matches throughout, which sends a sieve to rest; later ones do not match.
    let session = ours(partitioned(), unlimited());
    let batches = batches(1, 20_000, 1, 4, false);
    let table = |rows| MemTable::try_new(batches[0].schema(), vec![rows]);
    session.register_table("first", Arc::new(table(batches[..1].to_vec())?))?;
    let twice = batches.iter().chain(batches.iter().rev()).cloned().collect();
    session.register_table("twice", Arc::new(table(twice)?))?;
    let sql = "select sum(b.one) from first a join \
               (select id, 1 / (count(*) - 1) as one from twice group by id) b on a.id = b.id";
    let plan = plan(&session, sql).await?;
    assert_eq!(rows(&session, &plan).await?, ["200"]);
    assert_eq!(passed(&plan), [40_000]);
    Ok(())
}

#[tokio::test]
async fn a_sieve_is_idle_when_memory_is_short_or_dynamic_filters_are_off() -> Result<()> {
    let sql = "select count(*) from few a join facts b on a.key = b.key";
    let off =
        partitioned().set_bool("datafusion.optimizer.enable_join_dynamic_filter_pushdown", false);
    for (session, expected) in
        [(ours(partitioned(), pool(16 * MIB)), vec![FACTS]), (ours(off, unlimited()), vec![])]
    {
        let session = with_tables(session)?;
        let plan = plan(&session, sql).await?;
        rows(&session, &plan).await?;
        assert_eq!(passed(&plan), expected);
    }
    Ok(())
}

#[tokio::test]
async fn a_sieve_is_idle_when_memory_runs_short_after_the_join_has_started() -> Result<()> {
    let session = with_tables(ours(partitioned(), pool(80 * MIB)))?;
    let plan = plan(&session, "select b.id from few a join facts b on a.key = b.key").await?;
    let join = &find::<SpillingHashJoinExec>(&plan)[0];
    let streams = execute_stream_partitioned(Arc::clone(join), session.task_ctx())?;
    let rival = MemoryConsumer::new("rival").register(&session.runtime_env().memory_pool);
    rival.try_grow(64 * MIB)?;
    try_join_all(streams.into_iter().map(collect)).await?;
    assert_eq!(passed(&plan), [FACTS]);
    Ok(())
}

#[tokio::test]
async fn sieved_rows_do_not_keep_the_strings_of_dropped_ones_alive() -> Result<()> {
    const TEXT_BYTES: usize = 200;
    let session = ours(partitioned().with_batch_size(8192), unlimited());
    for (name, seed, rows) in [("few", 1, 1000), ("facts", 2, FACTS as i64)] {
        let batches = batches(seed, rows, 20_000, TEXT_BYTES, true);
        let table = MemTable::try_new(batches[0].schema(), vec![batches])?;
        session.register_table(name, Arc::new(table))?;
    }
    let plan = plan(&session, "select b.text from few a join facts b on a.key = b.key").await?;
    datafusion::physical_plan::collect(Arc::clone(&plan), session.task_ctx()).await?;
    let metrics = find::<KeySieveExec>(&plan)[0].metrics().unwrap();
    let bytes = metrics.sum(|it| it.value().name() == "output_bytes").unwrap().as_usize();
    assert!((FACTS * TEXT_BYTES / 40..FACTS * TEXT_BYTES / 4).contains(&bytes), "{bytes}");
    Ok(())
}

#[tokio::test]
async fn a_decoded_sieve_still_drops_rows() -> Result<()> {
    let session = with_tables(ours(partitioned(), unlimited()))?;
    let codec = SpillingJoinCodec::default();
    let sent = plan(&session, "select sum(b.id) from few a join facts b on a.key = b.key").await?;
    let received = decode(&encode(Arc::clone(&sent), &codec)?, &session.task_ctx(), &codec)?;
    assert_eq!(rows(&session, &received).await?, rows(&session, &sent).await?);
    assert!(matches!(passed(&received)[..], [rows] if rows < FACTS / 2));
    Ok(())
}
