//! The methods that the handles have for record batches alone.

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::SchemaRef;

use super::{Join, KeyFilter};
use crate::format::arrow::{Arrow, key_column};
use crate::role::Role;
use crate::{Error, Result};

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
