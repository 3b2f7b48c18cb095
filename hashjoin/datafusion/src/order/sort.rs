//! An external merge sort by row numbers.
//!
//! DataFusion's sort will not start without 10 MiB of the pool, and its kernels overflow or panic on
//! dictionaries with narrow keys.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{SchemaRef, UInt64Type};
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use hashjoin::arrow::batches::{compact, copy_rows};

use super::runs::{Run, RunWriter};
use crate::emitter::Emitter;
use crate::error::convert;
use crate::memory::Allowance;
use crate::metrics::Clock;
use crate::spill::SpillDisk;

const BUDGET_BYTES_MIN: usize = 128 << 10;
/// Sorting this much is still a short step.
const BUDGET_BYTES_MAX: usize = 16 << 20;
/// Smaller blocks cost more in calls than in bytes.
const BLOCK_BYTES_MIN: usize = 16 << 10;
const MERGE_RUNS_MAX: usize = 32;

/// A row's numbers. The second is zero if there is only one.
type Key = [u64; 2];

/// A batch, and a row in it.
type Place = (usize, usize);

pub struct Sort {
    /// How many columns of numbers the rows start with.
    pub numbers: usize,
    /// How many of the first rows are wanted.
    pub fetch: Option<usize>,
    /// What it may take if the pool agrees.
    pub budget_bytes: usize,
    pub batch_rows: usize,
    pub allowance: Allowance,
    pub disk: SpillDisk,
    pub clock: Clock,
}

/// Batches that rows are picked from.
#[derive(Default)]
struct Sources {
    batches: Vec<RecordBatch>,
    /// Of each batch.
    bytes: Vec<usize>,
}

impl Sources {
    fn row_bytes(&self, batch: usize) -> usize {
        self.bytes[batch].div_ceil(self.batches[batch].num_rows())
    }
}

/// Where sorted rows go.
enum Sink<'a> {
    File(&'a mut RunWriter),
    Output(&'a mut Emitter),
}

impl Sort {
    pub async fn run(
        mut self,
        mut rows: SendableRecordBatchStream,
        mut out: Emitter,
    ) -> Result<()> {
        let (schema, mut held, mut held_bytes) = (rows.schema(), Sources::default(), 0);
        let (mut writer, mut runs) = (None, Vec::new());
        self.reserve();
        while let Some(batch) = rows.try_next().await? {
            // The batch may pin blocks that the join is through with.
            let batch = self.clock.step(|| compact(&batch)).await.map_err(convert)?;
            let bytes = batch.get_array_memory_size();
            held_bytes += bytes + batch.num_rows() * size_of::<(Key, Place)>();
            held.bytes.push(bytes);
            held.batches.push(batch);
            self.allowance.overdraw(held_bytes);
            if held_bytes > self.budget_bytes / 4 * 3 {
                let writer = match &mut writer {
                    Some(writer) => writer,
                    none => none.insert(RunWriter::new(&self.disk)?),
                };
                self.sort(std::mem::take(&mut held), Sink::File(writer)).await?;
                runs.push(writer.end_run());
                held_bytes = 0;
            }
        }
        drop(rows);
        let Some(mut writer) = writer else { return self.sort(held, Sink::Output(&mut out)).await };
        self.sort(held, Sink::File(&mut writer)).await?;
        runs.push(writer.end_run());

        let runs_max = self.budget_bytes / 2 / self.block_bytes();
        while runs.len() > runs_max {
            writer = RunWriter::new(&self.disk)?;
            let mut shorter = std::mem::take(&mut runs);
            while !shorter.is_empty() {
                let some = shorter.split_off(shorter.len().saturating_sub(runs_max));
                self.merge(&schema, some, Sink::File(&mut writer)).await?;
                runs.push(writer.end_run());
            }
        }
        self.merge(&schema, runs, Sink::Output(&mut out)).await
    }

    fn reserve(&mut self) {
        let mut budget = self.budget_bytes.min(BUDGET_BYTES_MAX);
        while budget > BUDGET_BYTES_MIN && !self.allowance.request(budget) {
            budget /= 2;
        }
        self.budget_bytes = budget.max(BUDGET_BYTES_MIN);
    }

    fn block_bytes(&self) -> usize {
        (self.budget_bytes / 2 / MERGE_RUNS_MAX).max(BLOCK_BYTES_MIN)
    }

    /// A probe row without a match has no build number, and no other row to be compared by it.
    fn key(&self, batch: &RecordBatch, row: usize) -> Key {
        let number = |column| batch.column(column).as_primitive::<UInt64Type>().values()[row];
        [number(0), if self.numbers > 1 { number(1) } else { 0 }]
    }

    async fn sort(&mut self, held: Sources, mut sink: Sink<'_>) -> Result<()> {
        let mut rows = Vec::with_capacity(held.batches.iter().map(RecordBatch::num_rows).sum());
        for (at, batch) in held.batches.iter().enumerate() {
            rows.extend((0..batch.num_rows()).map(|row| (self.key(batch, row), (at, row))));
        }
        self.clock.step(|| rows.sort_unstable_by_key(|&(key, _)| key)).await;
        rows.truncate(self.fetch.unwrap_or(usize::MAX));
        let (mut places, mut bytes) = (Vec::new(), 0);
        for (_, place) in rows {
            places.push(place);
            bytes += held.row_bytes(place.0);
            if self.is_block(&places, bytes) {
                self.send(&held, &mut places, &mut sink).await?;
                bytes = 0;
            }
        }
        self.send(&held, &mut places, &mut sink).await
    }

    async fn merge(
        &mut self,
        schema: &SchemaRef,
        runs: Vec<Run>,
        mut sink: Sink<'_>,
    ) -> Result<()> {
        let (mut blocks, mut heads, mut open) = (Sources::default(), BinaryHeap::new(), Vec::new());
        for mut run in runs {
            if let Some((batch, bytes)) = self.clock.step(|| run.read(schema)).await? {
                heads.push(Reverse((self.key(&batch, 0), (open.len(), 0))));
                blocks.batches.push(batch);
                blocks.bytes.push(bytes);
                open.push(run);
            }
        }
        let (mut places, mut bytes) = (Vec::new(), 0);
        for _ in 0..self.fetch.unwrap_or(usize::MAX) {
            let Some(Reverse((_, (at, mut row)))) = heads.pop() else { break };
            places.push((at, row));
            bytes += blocks.row_bytes(at);
            row += 1;
            let is_spent = row == blocks.batches[at].num_rows();
            if is_spent || self.is_block(&places, bytes) {
                self.allowance.overdraw(blocks.bytes.iter().sum::<usize>() + bytes);
                self.send(&blocks, &mut places, &mut sink).await?;
                bytes = 0;
            }
            if is_spent {
                let next = self.clock.step(|| open[at].read(schema)).await?;
                let empty = || (RecordBatch::new_empty(Arc::clone(schema)), 0);
                ((blocks.batches[at], blocks.bytes[at]), row) = (next.unwrap_or_else(empty), 0);
            }
            if row < blocks.batches[at].num_rows() {
                heads.push(Reverse((self.key(&blocks.batches[at], row), (at, row))));
            }
        }
        self.send(&blocks, &mut places, &mut sink).await
    }

    fn is_block(&self, places: &[Place], bytes: usize) -> bool {
        places.len() >= self.batch_rows || bytes >= self.block_bytes()
    }

    /// Empties `places` into the sink.
    async fn send(
        &mut self,
        sources: &Sources,
        places: &mut Vec<Place>,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let copies = self.clock.step(|| copy_rows(&sources.batches, places)).await;
        places.clear();
        for batch in copies.map_err(convert)? {
            match sink {
                Sink::File(writer) => self.clock.step(|| writer.write(&batch)).await?,
                Sink::Output(out) => out.emit(batch).await,
            }
        }
        Ok(())
    }
}
