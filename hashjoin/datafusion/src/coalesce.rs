//! Joins small batches of output into full ones, up to the operator's limit.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::BatchCoalescer;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;

use crate::concat::concat;
use crate::dictionaries::has_narrow_keys;

pub struct Coalescer {
    /// `None` for columns on which Arrow's would overflow or panic.
    arrow: Option<BatchCoalescer>,
    waiting: Vec<RecordBatch>,
    waiting_rows: usize,
    full: VecDeque<RecordBatch>,
    batch_rows: usize,
    wanted_rows: usize,
}

impl Coalescer {
    pub fn new(schema: &SchemaRef, batch_rows: usize, fetch: Option<usize>) -> Self {
        let is_safe = !schema.fields().iter().any(|field| has_narrow_keys(field.data_type()));
        let arrow = is_safe.then(|| {
            BatchCoalescer::new(Arc::clone(schema), batch_rows)
                .with_biggest_coalesce_batch_size(Some(batch_rows / 2))
        });
        let (waiting, waiting_rows, full) = Default::default();
        let wanted_rows = fetch.unwrap_or(usize::MAX);
        Self { arrow, waiting, waiting_rows, full, batch_rows, wanted_rows }
    }

    pub fn has_reached_limit(&self) -> bool {
        self.wanted_rows == 0
    }

    pub fn push(&mut self, mut batch: RecordBatch) -> Result<()> {
        if batch.num_rows() > self.wanted_rows {
            batch = batch.slice(0, self.wanted_rows);
        }
        let rows = batch.num_rows();
        self.wanted_rows -= rows;
        if let Some(arrow) = &mut self.arrow {
            return Ok(arrow.push_batch(batch)?);
        }
        if self.waiting_rows + rows > self.batch_rows {
            self.flush()?;
        }
        self.waiting.extend((rows > 0).then_some(batch));
        self.waiting_rows += rows;
        if self.waiting_rows > self.batch_rows / 2 { self.flush() } else { Ok(()) }
    }

    /// Counts the rows that are waiting as a full batch.
    pub fn flush(&mut self) -> Result<()> {
        if let Some(arrow) = &mut self.arrow {
            return Ok(arrow.finish_buffered_batch()?);
        }
        let mut batches = std::mem::take(&mut self.waiting);
        if batches.len() > 1 {
            batches = concat(&batches)?;
        }
        self.full.extend(batches);
        self.waiting_rows = 0;
        Ok(())
    }

    pub fn next_full(&mut self) -> Option<RecordBatch> {
        match &mut self.arrow {
            Some(arrow) => arrow.next_completed_batch(),
            None => self.full.pop_front(),
        }
    }
}
