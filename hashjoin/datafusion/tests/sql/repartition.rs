//! DataFusion's repartitioning beside a join, in a pool that runs short.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use datafusion::datasource::MemTable;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec as decode,
    physical_plan_to_bytes_with_extension_codec as encode,
};
use hashjoin_datafusion::SpillingJoinCodec;

use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_repartitioning_that_spills_does_not_hang() -> Result<()> {
    let batches = batches(1, 8000, 8000, 400, false);
    let table = Arc::new(MemTable::try_new(batches[0].schema(), vec![batches; 4])?);
    let config = config()
        .with_batch_size(2000)
        .set_usize("datafusion.optimizer.hash_join_single_partition_threshold", 0)
        .set_usize("datafusion.optimizer.hash_join_single_partition_threshold_rows", 0);
    for round in 0..8 {
        let session = ours(config.clone(), pool(2 * MIB));
        session.register_table("t", table.clone())?;
        let sql = "select count(*), max(a.text) = max(b.text) from t a join t b using (id)";
        let mut plan = plan(&session, sql).await?;
        if round % 2 == 1 {
            let codec = SpillingJoinCodec::default();
            plan = decode(&encode(plan, &codec)?, &session.task_ctx(), &codec)?;
        }
        let rows = tokio::time::timeout(Duration::from_secs(60), rows(&session, &plan));
        assert_eq!(rows.await.context("it hangs")??, ["128000|true"]);
        let spilled = |node: &Plan| node.metrics().unwrap().spilled_bytes() > Some(0);
        assert!(find::<RepartitionExec>(&plan).iter().all(spilled));
    }
    Ok(())
}
