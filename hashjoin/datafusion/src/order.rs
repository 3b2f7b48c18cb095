//! Restores the order of the probe rows after a spill, with DataFusion's own sort.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use parking_lot::Mutex;

/// Sorts by the first column, the row number. The plan's own sort keys would not do, because the
/// join's projection may have dropped them.
pub fn restore(
    rows: SendableRecordBatchStream,
    fetch: Option<usize>,
    context: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let schema = rows.schema();
    let number = PhysicalSortExpr::new_default(Arc::new(Column::new(schema.field(0).name(), 0)));
    let source = Arc::new(Once { schema: Arc::clone(&schema), rows: Mutex::new(Some(rows)) });
    let source = StreamingTableExec::try_new(schema, vec![source], None, [], false, None)?;
    // A sort with a limit cannot spill, so it gets only a small one.
    let fetch = fetch.filter(|rows| (1..=context.session_config().batch_size()).contains(rows));
    SortExec::new([number].into(), Arc::new(source)).with_fetch(fetch).execute(0, context)
}

struct Once {
    schema: SchemaRef,
    rows: Mutex<Option<SendableRecordBatchStream>>,
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        self.rows.lock().take().expect("the sort is executed once")
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Once").finish_non_exhaustive()
    }
}
