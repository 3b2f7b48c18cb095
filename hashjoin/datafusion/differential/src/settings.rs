//! How a query is planned and run.

use std::sync::Arc;

use anyhow::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use fastrand::Rng;
use hashjoin_datafusion::SessionStateBuilderExt;

use crate::columns::pick;

#[derive(Debug)]
pub struct Settings {
    partitions: usize,
    batch_rows: usize,
    pool: Pool,
    partitions_every_join: bool,
    reorders_joins: bool,
    keeps_existing_order: bool,
    pushes_filters: bool,
}

#[derive(Clone, Copy, Debug)]
enum Pool {
    Unlimited,
    Greedy(usize),
    Fair(usize),
}

impl Settings {
    pub fn random(rng: &mut Rng, sorts: bool) -> Self {
        // DataFusion's sort takes gigabytes to merge tiny batches of nested views.
        let few_rows = if sorts { 200 } else { 7 };
        let partitions = pick(rng, &[1, 1, 1, 2, 2, 3, 8]);
        let bytes = partitions * pick(rng, &[640 << 10, 640 << 10, 1 << 20, 2 << 20, 100 << 20]);
        Self {
            partitions,
            batch_rows: pick(rng, &[few_rows, 100, 1000, 8192, 8192]),
            pool: pick(
                rng,
                &[Pool::Unlimited, Pool::Greedy(bytes), Pool::Greedy(bytes), Pool::Fair(bytes)],
            ),
            partitions_every_join: rng.bool(),
            reorders_joins: rng.u8(..3) == 0,
            keeps_existing_order: rng.bool(),
            pushes_filters: rng.bool(),
        }
    }

    /// Stock DataFusion at its plainest. It drops no row early, so a dynamic filter that drops too
    /// many shows.
    pub fn judge() -> SessionContext {
        let config = SessionConfig::new()
            .with_target_partitions(1)
            .set_bool("datafusion.optimizer.enable_dynamic_filter_pushdown", false);
        SessionContext::new_with_config(config)
    }

    /// Without the limit on memory.
    pub fn stock(&self) -> SessionContext {
        SessionContext::new_with_config(self.config())
    }

    pub fn ours(&self) -> Result<SessionContext> {
        let runtime = match (self.pool, RuntimeEnvBuilder::new()) {
            (Pool::Unlimited, runtime) => runtime,
            (Pool::Greedy(bytes), runtime) => runtime.with_memory_limit(bytes, 1.0),
            (Pool::Fair(bytes), runtime) => {
                runtime.with_memory_pool(Arc::new(FairSpillPool::new(bytes)))
            }
        };
        let builder = SessionStateBuilder::new_with_default_features().with_config(self.config());
        Ok(builder.with_runtime_env(runtime.build_arc()?).with_spilling_hash_join().build().into())
    }

    fn config(&self) -> SessionConfig {
        let mut config = SessionConfig::new()
            .with_target_partitions(self.partitions)
            .with_batch_size(self.batch_rows);
        let options = config.options_mut();
        options.optimizer.join_reordering = self.reorders_joins;
        options.optimizer.prefer_existing_sort = self.keeps_existing_order;
        options.optimizer.repartition_file_min_size = 0;
        options.execution.parquet.pushdown_filters = self.pushes_filters;
        // By default a sort would not start in these pools.
        options.execution.sort_spill_reservation_bytes = 64 << 10;
        if self.partitions_every_join {
            options.optimizer.hash_join_single_partition_threshold = 0;
            options.optimizer.hash_join_single_partition_threshold_rows = 0;
        }
        config
    }
}
