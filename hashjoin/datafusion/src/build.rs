//! Makes a table of the left input.
//!
//! Batches are held as they are while the pool allows. If it refuses one, the table gets a budget
//! and spills whatever does not fit. So a join that fits pays nothing for being able to spill.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::EmptyRecordBatchStream;
use futures::TryStreamExt;
use hashjoin::arrow::Arrow;
use hashjoin::{Builder, Error, Join, Prober, Side, Table};
use parking_lot::Mutex;

use crate::dictionaries::Dictionaries;
use crate::error::convert;
use crate::memory::Allowance;
use crate::metrics::{Clock, Metrics};
use crate::pushdown::{LazyFilter, Reporter};
use crate::recipe::{Numbering, Recipe};
use crate::sieve::Sieve;
use crate::spill::SpillDisk;
use crate::team::TeamStatus;

/// What the largest layout of a table takes for a row, beside the row itself.
const INDEX_ROW_BYTES: usize = 42;
/// What the encoded form of a key column may take for a row.
const KEY_ROW_BYTES: usize = 8;
/// What an index may take beyond that, to be faster: at least, for each row, and at most.
const PADDING_BYTES_MIN: usize = 64 << 10;
const PADDING_ROW_BYTES: usize = 272;
const PADDING_BYTES_MAX: usize = 4 << 20;
/// And for each row, if its one key is wider than a word.
const KEY_COPY_BYTES: usize = 32;
/// An input batch may have any size, and a step must be short.
const STEP_ROWS: usize = 1 << 16;

/// A table that is yet to be made.
pub struct Build {
    pub recipe: Arc<Recipe>,
    pub input: SendableRecordBatchStream,
    pub allowance: Allowance,
    pub disk: SpillDisk,
    pub dictionaries: Arc<Dictionaries>,
    pub reporter: Option<Reporter>,
    pub sieve: Option<Arc<Sieve>>,
    pub metrics: Metrics,
    /// How many partitions will probe the table.
    pub probers: usize,
    pub team: TeamStatus,
    pub batch_rows: usize,
}

/// A finished table, and the memory that it stands on.
pub struct Built {
    pub table: Table<Arrow>,
    pub join: Join<Arrow>,
    pub numbering: Numbering,
    pub is_spilled: bool,
    /// What the table has reserved for each partition that probes it.
    pub prober_bytes: usize,
    pub dictionaries: Arc<Dictionaries>,
    /// One for each partition if they must probe as a team, and otherwise none.
    pub forks: Vec<Mutex<Option<Prober<Arrow>>>>,
    pub team: TeamStatus,
    /// The probe side has these two only for as long as their memory is reserved.
    _key_filter: Option<Arc<LazyFilter>>,
    _sieve: Option<Arc<Sieve>>,
    allowance: Allowance,
}

impl Built {
    /// Reserves what rows too wide for the budget have taken beyond it.
    pub fn cover_wide_rows(&self) {
        if self.is_spilled {
            self.allowance.overdraw(self.table.stats().peak_memory_bytes);
        }
    }
}

/// The first batches of the input.
#[derive(Default)]
struct Held {
    batches: Vec<RecordBatch>,
    rows: usize,
    /// Of their buffers and their encoded keys.
    bytes: usize,
    is_whole_input: bool,
}

impl Build {
    pub async fn run(mut self) -> Result<Arc<Built>> {
        let mut clock = self.metrics.build_clock();
        let held = self.hold(&mut clock).await?;
        let numbering =
            if held.is_whole_input { Numbering::default() } else { self.recipe.numbering };
        let (join, table) = if held.is_whole_input {
            if let Some(sieve) = &self.sieve {
                sieve.fill(&held.batches, &self.recipe.build.keys, &mut clock).await;
            }
            self.index(held, &mut clock).await?
        } else {
            self.sieve.iter().for_each(|sieve| sieve.give_up());
            self.spill(held, &mut clock).await?
        };

        let key_filter = match self.reporter {
            Some(reporter) => Some(reporter.report(&table, self.sieve.as_ref()).await?),
            None => None,
        };
        let members = if self.recipe.tracks_build_rows() { self.probers } else { 0 };
        Ok(Arc::new(Built {
            forks: forks(&table, members),
            is_spilled: table.footprint().is_none(),
            table,
            join,
            numbering,
            prober_bytes: self.allowance.bytes() / self.probers,
            dictionaries: self.dictionaries,
            team: self.team,
            _key_filter: key_filter,
            _sieve: self.sieve,
            allowance: self.allowance,
        }))
    }

    /// Takes batches until the input ends, or until it is time to spill.
    async fn hold(&mut self, clock: &mut Clock) -> Result<Held> {
        let (mut held, mut buffers) = (Held::default(), RecordBatchMemoryCounter::new());
        let key_bytes = KEY_ROW_BYTES * self.recipe.build.keys.len();
        while let Some(batch) = self.next_batch(clock).await? {
            held.rows += batch.num_rows();
            held.bytes += buffers.count_batch(&batch) + batch.num_rows() * key_bytes;
            held.batches.push(batch);
            if !self.allowance.can_spill() {
                // With no other way out, the index gets to ask for its real size later.
                self.allowance.ensure(held.bytes)?;
            } else if !self.may_hold(held.bytes + held.rows * INDEX_ROW_BYTES) {
                return Ok(held);
            }
        }
        Ok(Held { is_whole_input: true, ..held })
    }

    /// A table smaller than the least budget would take more memory by spilling.
    fn may_hold(&self, bytes: usize) -> bool {
        self.allowance.request(bytes)
            || self.plan_within(bytes).is_err() && self.allowance.ensure(bytes).is_ok()
    }

    async fn next_batch(&mut self, clock: &mut Clock) -> Result<Option<RecordBatch>> {
        let Some(batch) = self.input.try_next().await? else {
            // The input may hold memory until it is dropped.
            self.input = Box::pin(EmptyRecordBatchStream::new(self.input.schema()));
            return Ok(None);
        };
        self.metrics.build_input_rows.add(batch.num_rows());
        let (input, reporter) = (&self.recipe.build, &mut self.reporter);
        let widen = || {
            let batch = input.widen(&batch)?;
            self.dictionaries.observe(Side::Left, &batch)?;
            let keys: Vec<_> = input.keys.iter().map(|&key| batch.column(key)).collect();
            reporter.as_mut().map(|reporter| reporter.observe(&keys)).transpose()?;
            Ok(Some(batch))
        };
        clock.step(widen).await
    }

    /// Makes a table of an input that fits.
    async fn index(
        &mut self,
        held: Held,
        clock: &mut Clock,
    ) -> Result<(Join<Arrow>, Table<Arrow>)> {
        let copied_rows = if self.recipe.build.has_one_wide_key() { held.rows } else { 0 };
        let padding_bytes = PADDING_BYTES_MAX
            .min(PADDING_BYTES_MIN + held.rows * PADDING_ROW_BYTES)
            + copied_rows * KEY_COPY_BYTES;
        let is_roomy = self.allowance.request(self.allowance.bytes() + padding_bytes);
        let options = self.recipe.options().batch_rows(self.batch_rows).pads_index(is_roomy);
        let join = self.recipe.plan(options, Numbering::default()).map_err(convert)?;
        let mut builder = join.builder();
        for batch in held.batches {
            push(&mut builder, &batch, clock).await?;
        }
        let allowance = &self.allowance;
        let reserve = |index_bytes| allowance.ensure(held.bytes + index_bytes);
        let table = link(builder, reserve, clock).await?;
        let footprint = table.footprint().expect("it has no budget");
        // Rows that are kept pin their batches' buffers in full.
        let rows_bytes = if footprint.rows_bytes > 0 { held.bytes } else { 0 };
        self.settle(footprint.index_bytes + rows_bytes)?;
        Ok((join, table))
    }

    /// Makes a table within a budget. It may still fit, if the batches were mostly slack.
    async fn spill(
        &mut self,
        held: Held,
        clock: &mut Clock,
    ) -> Result<(Join<Arrow>, Table<Arrow>)> {
        let mut budget = self.allowance.budget();
        if let Err(Error::BudgetTooSmall { needed_bytes, .. }) = self.plan_within(budget) {
            self.allowance.ensure(needed_bytes)?;
            budget = needed_bytes;
        }
        let join = self.plan_within(budget).map_err(convert)?;
        self.metrics.build_mem_used.set_max(self.allowance.bytes());

        let (mut builder, recipe, mut rows) = (join.builder(), Arc::clone(&self.recipe), 0);
        let mut number = |batch| {
            if recipe.numbering.build { recipe.build.number(&batch, &mut rows) } else { Ok(batch) }
        };
        let granted = self.allowance.bytes();
        for (batch, later_bytes) in with_later_bytes(held.batches) {
            push(&mut builder, &number(batch)?, clock).await?;
            // The last batch was refused, and is no more ours than any other on its way in.
            let bytes = budget.max(later_bytes.min(granted) + builder.stats().peak_memory_bytes);
            self.allowance.overdraw(bytes);
            self.allowance.shrink_to(bytes);
        }
        self.allowance.shrink_to(budget);
        while let Some(batch) = self.next_batch(clock).await? {
            push(&mut builder, &number(batch)?, clock).await?;
            self.allowance.overdraw(builder.stats().peak_memory_bytes);
        }
        let table = link(builder, |_| Ok(()), clock).await?;
        match table.footprint() {
            Some(footprint) => self.settle(footprint.index_bytes + footprint.rows_bytes)?,
            None => self.allowance.overdraw(table.stats().peak_memory_bytes),
        }
        self.metrics.build_mem_used.set_max(self.allowance.bytes());
        Ok((join, table))
    }

    fn plan_within(&self, budget: usize) -> Result<Join<Arrow>, Error> {
        let options = (self.recipe.options().batch_rows(self.batch_rows))
            .threads(self.probers)
            .budget_bytes(budget)
            .admits_wide_rows(true)
            .file_system(Arc::new(self.disk.clone()));
        self.recipe.plan(options, self.recipe.numbering)
    }

    /// Holds just `bytes` from now on.
    fn settle(&self, bytes: usize) -> Result<()> {
        self.allowance.ensure(bytes)?;
        self.metrics.build_mem_used.set_max(self.allowance.bytes());
        self.allowance.shrink_to(bytes);
        Ok(())
    }
}

/// Each batch, with the bytes that those after it keep alive.
fn with_later_bytes(batches: Vec<RecordBatch>) -> impl Iterator<Item = (RecordBatch, usize)> {
    let mut buffers = RecordBatchMemoryCounter::new();
    let count = |batch: RecordBatch| {
        let later_bytes = buffers.memory_usage();
        buffers.count_batch(&batch);
        (batch, later_bytes)
    };
    Vec::from_iter(batches.into_iter().rev().map(count)).into_iter().rev()
}

async fn push(builder: &mut Builder<Arrow>, batch: &RecordBatch, clock: &mut Clock) -> Result<()> {
    for start in (0..batch.num_rows()).step_by(STEP_ROWS) {
        let rows = batch.slice(start, STEP_ROWS.min(batch.num_rows() - start));
        clock.step(|| builder.push(rows)).await.map_err(convert)?;
    }
    Ok(())
}

/// `reserve` is told the size of the index before each step fills it.
async fn link(
    builder: Builder<Arrow>,
    reserve: impl Fn(usize) -> Result<()>,
    clock: &mut Clock,
) -> Result<Table<Arrow>> {
    let linker = clock.step(|| builder.close()).await.map_err(convert)?;
    let mut linker = linker.expect("the builder has no forks");
    loop {
        reserve(linker.index_bytes())?;
        if !clock.step(|| linker.step_mut()).await.map_err(convert)? {
            return linker.finish().map_err(convert);
        }
    }
}

fn forks(table: &Table<Arrow>, count: usize) -> Vec<Mutex<Option<Prober<Arrow>>>> {
    let first = (count > 0).then(|| table.prober());
    let others: Vec<_> = first.iter().flat_map(|first| (1..count).map(|_| first.fork())).collect();
    first.into_iter().chain(others).map(|fork| Mutex::new(Some(fork))).collect()
}
