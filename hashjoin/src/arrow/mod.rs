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

mod assemble;
pub mod batches;
mod codec;
mod dictionary;
mod gather;
mod kernel;
mod key_column;
mod keys;
mod lanes;
mod narrow;
mod nested;
mod packing;
mod short_keys;
mod spacers;
mod spec;
mod weight;

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::SchemaRef;
pub use kernel::Arrow;
pub use spec::JoinSpec;
pub use {arrow_array, arrow_buffer, arrow_schema};

use crate::role::Role;
use crate::{Error, Join, KeyFilter, Result};

impl Join<Arrow> {
    /// The schema of the output.
    pub fn schema(&self) -> SchemaRef {
        self.plan.format.output.schema.clone()
    }
}

impl KeyFilter<Arrow> {
    /// For each row of the probe side's key columns, false if it surely has no match.
    ///
    /// # Errors
    ///
    /// [`Error::SchemaMismatch`], with the position among the keys, unless `keys` are the key
    /// columns in their planned order and types, and of one length.
    pub fn may_contain(&self, keys: &[ArrayRef]) -> Result<BooleanArray> {
        let format = &self.context.format;
        let input = &format.inputs[Role::Probe];
        let fits = |key: usize| {
            keys.get(key).zip(input.keys.get(key)).is_some_and(|(array, &slot)| {
                array.data_type() == input.data_type(slot) && array.len() == keys[0].len()
            })
        };
        if let Some(column) = (0..keys.len().max(input.keys.len())).find(|&key| !fits(key)) {
            return Err(Error::SchemaMismatch { side: input.side, column });
        }
        let keys = format.coder.encode(keys.iter());
        let passes = |row| self.bloom.may_contain(keys.words[row]);
        let passed = BooleanBuffer::collect_bool(keys.words.len(), passes);
        Ok(keys.live.map_or_else(|| passed.clone(), |live| &passed & live.inner()).into())
    }

    /// The least and the greatest value of the key at this position, as an array of two. NULL
    /// keys are left out, even where they can match.
    ///
    /// There is a range for integers, dates, times and decimals of up to 128 bits, in the type of
    /// the build column or of its dictionary's values. It is `None` for other types, and if the
    /// table has no such key but NULL.
    pub fn range(&self, key: usize) -> Option<ArrayRef> {
        let input = &self.context.format.inputs[Role::Build];
        let (min, max) = self.keys.get(key)?.0?;
        key_column::bounds(input.data_type(input.keys[key]), [min, max])
    }
}
