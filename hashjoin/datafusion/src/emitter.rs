//! Where a stream's batches go.

use datafusion::arrow::array::RecordBatch;
use datafusion::error::DataFusionError;
use datafusion::execution::TryEmitter;

pub type Emitter = TryEmitter<RecordBatch, DataFusionError>;
