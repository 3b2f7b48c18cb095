//! The node that applies a sieve.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext, async_try_stream};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    PlanProperties, StatisticsArgs,
};
use futures::TryStreamExt;
use futures::future::join_all;

use super::keys::Attached;
use super::sifter::Sifter;
use crate::coalesce::Coalescer;

/// Drops rows that a join above it would find no match for. Without such a join it drops none.
#[derive(Debug)]
pub struct KeySieveExec {
    input: Arc<dyn ExecutionPlan>,
    pub(crate) column: Column,
    /// Tells this node's sieves from those of other nodes.
    pub(super) identity: Arc<()>,
    metrics: ExecutionPlanMetricsSet,
}

impl KeySieveExec {
    pub(crate) fn new(input: Arc<dyn ExecutionPlan>, column: Column) -> Self {
        Self { input, column, identity: Arc::default(), metrics: ExecutionPlanMetricsSet::new() }
    }
}

/// The rows that pass; `None` for all.
fn sift(batch: &RecordBatch, column: usize, sifters: &mut [Sifter]) -> Result<Option<RecordBatch>> {
    let masks = sifters.iter_mut().filter_map(|sifter| sifter.sift(batch.column(column)));
    let passed = masks.reduce(|passed, others| &passed & &others);
    Ok(passed.map(|passed| filter_record_batch(batch, &BooleanArray::from(passed))).transpose()?)
}

impl ExecutionPlan for KeySieveExec {
    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (sieves, column) = (Attached::for_node(&self.identity, &context), self.column.index());
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let partitions = self.input.output_partitioning().partition_count();
        let mut passed = Coalescer::new("KeySieveOutput", &self.schema(), partitions, &context);
        let mut input = self.input.execute(partition, context)?;
        let batches = async_try_stream(move |mut out| async move {
            let mut sifters = join_all(sieves.into_iter().map(Sifter::start)).await;
            while let Some(batch) = input.try_next().await? {
                let timer = metrics.elapsed_compute().timer();
                let part = sift(&batch, column, &mut sifters)?;
                let whole = part.is_none().then_some(batch);
                match part {
                    Some(part) => passed.push_part(part)?,
                    None => passed.flush()?,
                }
                timer.done();
                passed.emit_full(&metrics, &mut out).await;
                if let Some(batch) = whole {
                    // Counting its bytes too would slow a plain scan by a twentieth.
                    metrics.record_output(batch.num_rows());
                    metrics.output_batches().add(1);
                    out.emit(batch).await;
                }
            }
            passed.flush()?;
            passed.emit_full(&metrics, &mut out).await;
            Ok(())
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn name(&self) -> &str {
        Self::static_name()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = <[_; 1]>::try_from(children)
            .map_err(|_| internal_datafusion_err!("a key sieve has one input"))?;
        Ok(Arc::new(Self::new(input, self.column.clone())))
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        input_stats: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::clone(&input_stats[0]).to_inexact()))
    }
}

impl DisplayAs for KeySieveExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if matches!(format, DisplayFormatType::Default | DisplayFormatType::Verbose) {
            f.write_str("KeySieveExec: ")?;
        }
        write!(f, "key={}", self.column)
    }
}
