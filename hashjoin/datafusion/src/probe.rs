//! The output of one partition.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext, async_try_stream};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::TryStreamExt;
use futures::future::BoxFuture;
use hashjoin::arrow::Arrow;
use hashjoin::{Error, Prober, Side, Step};

use crate::build::Built;
use crate::coalesce::Coalescer;
use crate::emitter::Emitter;
use crate::error::convert;
use crate::memory::Allowance;
use crate::metrics::{Clock, Metrics};
use crate::order::Sort;
use crate::recipe::Recipe;
use crate::spill::SpillDisk;

/// One partition of the right input, and what it takes to join it.
pub struct Probe {
    pub recipe: Arc<Recipe>,
    pub input: SendableRecordBatchStream,
    /// The partition's place among those that probe the same table.
    pub place: usize,
    pub partition: usize,
    pub partitions: usize,
    pub disk: SpillDisk,
    pub metrics: Metrics,
    pub context: Arc<TaskContext>,
}

impl Probe {
    pub fn stream(
        self,
        built: BoxFuture<'static, Result<Arc<Built>>>,
    ) -> SendableRecordBatchStream {
        let schema = Arc::clone(&self.recipe.schema);
        let batches = async_try_stream(|out| async move { self.deliver(built.await?, out).await });
        Box::pin(RecordBatchStreamAdapter::new(schema, batches))
    }

    /// Puts the joined rows in order, in the operator's columns and in full batches.
    async fn deliver(self, built: Arc<Built>, mut out: Emitter) -> Result<()> {
        let (recipe, metrics) = (Arc::clone(&self.recipe), self.metrics.clone());
        let (numbering, stats) = (built.numbering, built.table.stats());
        if stats.build_rows == 0 && recipe.join_type.empty_build_side_produces_empty_result() {
            built.team.close();
            return Ok(());
        }
        let mut batches = Coalescer::new(
            "SpillingHashJoinOutput",
            &recipe.schema,
            self.partitions,
            &self.context,
        );
        // A spilled table lets go of each chunk of its rows in turn.
        let push = if built.is_spilled { Coalescer::push_part } else { Coalescer::push };
        let (schema, dictionaries) = (built.join.schema(), Arc::clone(&built.dictionaries));
        let sort = (numbering.probe && built.is_spilled).then(|| self.sort(&built));
        let joined = async_try_stream(|out| self.join(built, out));
        let mut joined: SendableRecordBatchStream =
            Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&schema), joined));
        if let Some(sort) = sort {
            let sorted = async_try_stream(|out| sort.run(joined, out));
            joined = Box::pin(RecordBatchStreamAdapter::new(schema, sorted));
        }

        let mut clock = metrics.join_clock();
        let mut wanted_rows = recipe.fetch.unwrap_or(usize::MAX);
        while let Some(mut batch) = joined.try_next().await? {
            if batch.num_rows() > wanted_rows {
                batch = batch.slice(0, wanted_rows);
            }
            wanted_rows -= batch.num_rows();
            let arranged = || recipe.arrange(&batch, numbering, &dictionaries);
            clock.step(|| push(&mut batches, arranged()?)).await?;
            drop(batch);
            if wanted_rows == 0 {
                break;
            }
            batches.emit_full(&metrics.baseline, &mut out).await;
        }
        // The table's memory goes back to the pool before the consumer needs it for the last rows.
        drop((joined, dictionaries));
        batches.flush()?;
        batches.emit_full(&metrics.baseline, &mut out).await;
        Ok(())
    }

    fn sort(&self, built: &Built) -> Sort {
        Sort {
            numbers: built.numbering.columns(),
            fetch: self.recipe.fetch,
            budget_bytes: built.prober_bytes / 2,
            batch_rows: self.context.session_config().batch_size(),
            allowance: Allowance::new(
                "SpillingHashJoinSort",
                &self.context,
                self.partition,
                self.partitions,
            ),
            disk: self.disk.clone(),
            clock: self.metrics.join_clock(),
        }
    }

    async fn join(self, built: Arc<Built>, mut out: Emitter) -> Result<()> {
        let Self { recipe, mut input, place, metrics, .. } = self;
        let mut clock = metrics.join_clock();
        let mut lease = Lease::new(&built, place);
        let mut rows = 0;
        while let Some(batch) = input.try_next().await? {
            let prepare = || {
                let batch = recipe.probe.widen(&batch)?;
                // Without a spill, the probe rows keep the dictionaries that they came with.
                if built.is_spilled {
                    built.dictionaries.observe(Side::Right, &batch)?;
                }
                if built.numbering.probe {
                    recipe.probe.number(&batch, &mut rows)
                } else {
                    Ok(batch)
                }
            };
            let batch = clock.step(prepare).await?;
            metrics.input_rows.add(batch.num_rows());
            let prober = lease.prober.as_mut().expect("it is taken only to close");
            let outcome = match prober.push(batch) {
                Ok(()) => drain(|| prober.step(), &built, &mut clock, &mut out).await,
                refused => refused,
            };
            if let Err(error) = outcome {
                return fail(error);
            }
        }
        drop(input);

        let prober = lease.prober.take().expect("it is taken only here");
        match clock.step(|| prober.close()).await {
            Ok(Some(mut rest)) => {
                built.team.close();
                drain(|| rest.step(), &built, &mut clock, &mut out).await.or_else(fail)
            }
            Ok(None) => Ok(()),
            Err(error) => fail(error),
        }
    }
}

/// Of a team that fails, only the partition with the cause reports it, so that the user sees that.
fn fail(error: Error) -> Result<()> {
    if matches!(error, Error::Abandoned) { Ok(()) } else { Err(convert(error)) }
}

async fn drain(
    mut step: impl FnMut() -> Result<Step<RecordBatch>, Error>,
    built: &Built,
    clock: &mut Clock,
    out: &mut Emitter,
) -> Result<(), Error> {
    loop {
        let outcome = clock.step(&mut step).await?;
        built.cover_wide_rows();
        match outcome {
            Step::Output(batch) => out.emit(batch).await,
            Step::Working => {}
            Step::Done => return Ok(()),
        }
    }
}

/// A partition's prober. A member of a team that stops early, as under a limit, goes back
/// unfinished: the others carry on, and nobody takes its unread rows for missing ones.
struct Lease<'a> {
    prober: Option<Prober<Arrow>>,
    built: &'a Built,
    place: usize,
}

impl<'a> Lease<'a> {
    fn new(built: &'a Built, place: usize) -> Self {
        let prober = match built.forks.get(place) {
            Some(fork) => fork.lock().take(),
            // A pass of its own keeps its rows in this partition, even after a spill.
            None => Some(built.table.prober()),
        };
        Self { prober, built, place }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if let Some(fork) = self.built.forks.get(self.place) {
            *fork.lock() = self.prober.take();
        }
    }
}
