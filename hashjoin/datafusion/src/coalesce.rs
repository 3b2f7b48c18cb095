//! Joins small batches into full ones, as far as the pool has room for the rows that wait.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::BatchCoalescer;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::metrics::{BaselineMetrics, RecordOutput};
use hashjoin::arrow::batches::unpin;

use crate::concat::concat;
use crate::dictionaries::has_narrow_keys;
use crate::emitter::Emitter;
use crate::error::convert;
use crate::memory::limit_of;

/// The rows that wait in all partitions of an operator take at most this part of the pool.
const POOL_DIVISOR: usize = 32;
const WAITING_BYTES_MAX: usize = 8 << 20;
/// What Arrow sets aside for a value that has no fixed width.
const VIEW_BYTES: usize = 16;

pub struct Coalescer {
    waiting: Waiting,
    waiting_rows: usize,
    full: VecDeque<RecordBatch>,
    batch_rows: usize,
    bytes_max: usize,
    reservation: MemoryReservation,
}

enum Waiting {
    Copied(BatchCoalescer),
    /// With their bytes. For columns on which Arrow's coalescer would overflow or panic.
    Listed(Vec<RecordBatch>, usize),
}

impl Coalescer {
    /// For one of an operator's `partitions`.
    pub fn new(name: &str, schema: &SchemaRef, partitions: usize, context: &TaskContext) -> Self {
        let share = limit_of(context.memory_pool()).map(|limit| limit / POOL_DIVISOR / partitions);
        let bytes_max = share.unwrap_or(usize::MAX).min(WAITING_BYTES_MAX);
        let types = || schema.fields().iter().map(|field| field.data_type());
        let row_bytes: usize = types().map(|of| of.primitive_width().unwrap_or(VIEW_BYTES)).sum();
        let batch_rows =
            (bytes_max / 2 / row_bytes.max(1)).min(context.session_config().batch_size()).max(1);
        let waiting = if types().any(has_narrow_keys) {
            Waiting::Listed(Vec::new(), 0)
        } else {
            Waiting::Copied(BatchCoalescer::new(Arc::clone(schema), batch_rows))
        };
        let reservation = MemoryConsumer::new(name).register(context.memory_pool());
        Self { waiting, waiting_rows: 0, full: VecDeque::new(), batch_rows, bytes_max, reservation }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let is_full = self.is_full(batch.num_rows());
        if is_full || self.waiting_rows + batch.num_rows() > self.batch_rows {
            self.flush()?;
        }
        if is_full {
            self.full.push_back(batch);
            return Ok(());
        }
        self.waiting_rows += batch.num_rows();
        let bytes = self.waiting.add(batch)?;
        if bytes > self.bytes_max || self.reservation.try_resize(bytes).is_err() {
            self.flush()?;
        }
        Ok(())
    }

    /// Like [`Coalescer::push`], for rows that must not keep alive the others that they lie among.
    pub fn push_part(&mut self, batch: RecordBatch) -> Result<()> {
        let is_copied =
            matches!(self.waiting, Waiting::Copied(_)) && !self.is_full(batch.num_rows());
        self.push(if is_copied { batch } else { unpin(&batch).map_err(convert)? })
    }

    /// Counts the rows that are waiting as a full batch.
    pub fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.waiting_rows) > 0 {
            self.full.extend(self.waiting.take(self.batch_rows)?);
            self.reservation.free();
        }
        Ok(())
    }

    pub async fn emit_full(&mut self, metrics: &BaselineMetrics, out: &mut Emitter) {
        while let Some(batch) = self.full.pop_front() {
            out.emit(batch.record_output(metrics)).await;
        }
    }

    fn is_full(&self, rows: usize) -> bool {
        rows > self.batch_rows / 2
    }
}

impl Waiting {
    /// Returns the bytes of all that waits.
    fn add(&mut self, batch: RecordBatch) -> Result<usize> {
        match self {
            Self::Copied(arrow) => Ok(arrow.push_batch(batch).map(|()| arrow.size())?),
            Self::Listed(batches, bytes) => {
                *bytes += batch.get_array_memory_size();
                batches.push(batch);
                Ok(*bytes)
            }
        }
    }

    fn take(&mut self, batch_rows: usize) -> Result<Vec<RecordBatch>> {
        match self {
            Self::Copied(arrow) => {
                arrow.finish_buffered_batch()?;
                // Arrow's buffers for strings grow ahead of the rows, and stay at that size.
                let batch = arrow.next_completed_batch().map(|batch| unpin(&batch));
                *arrow = BatchCoalescer::new(arrow.schema(), batch_rows);
                Ok(Vec::from_iter(batch.transpose().map_err(convert)?))
            }
            Self::Listed(batches, bytes) => {
                *bytes = 0;
                let batches = std::mem::take(batches);
                if batches.len() > 1 { concat(&batches) } else { Ok(batches) }
            }
        }
    }
}
