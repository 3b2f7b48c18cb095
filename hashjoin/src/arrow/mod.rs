//! Joins of Arrow record batches. The Arrow crates whose types appear here are re-exported.
//!
//! ```
//! use std::sync::Arc;
//!
//! use hashjoin::arrow::JoinSpec;
//! use hashjoin::arrow::arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
//! use hashjoin::{Error, JoinKind, JoinOptions};
//!
//! let ids = |ids: &[i64]| Arc::new(Int64Array::from(ids.to_vec())) as ArrayRef;
//! let names = Arc::new(StringArray::from(vec!["Ada", "Grace"])) as ArrayRef;
//! let users = RecordBatch::try_from_iter([("id", ids(&[1, 2])), ("name", names)])?;
//! let orders = RecordBatch::try_from_iter([("user", ids(&[2, 2, 7]))])?;
//!
//! let join = JoinSpec::new(users.schema(), orders.schema())
//!     .on(0, 0)
//!     .plan(JoinOptions::new().kind(JoinKind::Full).budget_bytes(64 << 20))?;
//! let batches: Result<Vec<_>, Error> = join.stream([Ok(users)], [Ok(orders)]).collect();
//! assert_eq!(batches?.iter().map(RecordBatch::num_rows).sum::<usize>(), 4);
//! # Ok::<(), Error>(())
//! ```

pub mod batches;
mod spec;

pub use spec::JoinSpec;
pub use {arrow_array, arrow_buffer, arrow_schema};

pub use crate::format::arrow::Arrow;
