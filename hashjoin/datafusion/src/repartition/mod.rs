//! Keeps a `RepartitionExec` from hanging, and from taking the pool that a join needs.
//!
//! When the pool refuses a batch, the producer spills it. In DataFusion 55, two producers that do
//! so at once for one output can leave its reader waiting for ever (apache/datafusion#24883). A
//! join that carries on in a full pool makes that likely. So while the pool is short, the
//! producers take turns.

mod queues;

use std::any::Any;
use std::sync::{Arc, OnceLock};

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext, async_try_stream};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::TryStreamExt;

use self::queues::Queues;
use crate::context::with_pool;
use crate::proxy::{Addition, Proxy};
use crate::stock::Plan;

/// The plan with a guard on each repartitioning.
pub fn guard_all(plan: Plan) -> Result<Plan> {
    plan.transform_up(|node| guard(node).map(Transformed::yes)).data()
}

/// The node with a guard, if it needs one. One that keeps an order has a file for each producer.
fn guard(node: Plan) -> Result<Plan> {
    let stock = node.downcast_ref::<RepartitionExec>().filter(|it| !it.preserve_order());
    let Some(stock) = stock.filter(|_| node.downcast_delegate().is_none()) else { return Ok(node) };
    let input = Proxy::of(Arc::clone(stock.input()), Turnstile);
    let twin = RepartitionExec::try_new(input, stock.partitioning().clone())?;
    Ok(Proxy::of(node, Guard { twin, context: OnceLock::new() }))
}

#[derive(Debug)]
struct Guard {
    /// Runs in the node's place, with a [`Turnstile`] on its input.
    twin: RepartitionExec,
    /// All partitions must have the same [`Queues`]. A repartitioning runs only once.
    context: OnceLock<Arc<TaskContext>>,
}

impl Addition for Guard {
    fn renew(&self, node: Plan) -> Result<Plan> {
        guard(node)
    }

    fn execute(
        &self,
        _: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let pool = context.memory_pool();
        let may_spill = !matches!(pool.memory_limit(), MemoryLimit::Infinite)
            && context.runtime_env().disk_manager.tmp_files_enabled();
        if !may_spill {
            return self.twin.execute(partition, context);
        }
        let guarded = || with_pool(&context, Arc::new(Queues::new(Arc::clone(pool))));
        self.twin.execute(partition, Arc::clone(self.context.get_or_init(guarded)))
    }

    fn metrics(&self, _: &Plan) -> Option<MetricsSet> {
        self.twin.metrics()
    }
}

/// Gives a producer each batch in a turn, which lasts until it asks for the next.
#[derive(Debug)]
struct Turnstile;

impl Addition for Turnstile {
    fn renew(&self, input: Plan) -> Result<Plan> {
        Ok(Proxy::of(input, Self))
    }

    fn execute(
        &self,
        input: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let pool: Arc<dyn Any + Send + Sync> = context.memory_pool().clone();
        let Ok(queues) = pool.downcast::<Queues>() else {
            return input.execute(partition, context);
        };
        let mut batches = input.execute(partition, with_pool(&context, queues.session_pool()))?;
        let in_turns = async_try_stream(|mut out| async move {
            while let Some(batch) = batches.try_next().await? {
                queues.in_turn(async { out.emit(batch).await }).await;
            }
            Ok(())
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), in_turns)))
    }
}
