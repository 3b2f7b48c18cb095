//! What the build keys have in common, as a predicate on the probe side.

use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Operator};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{InListExpr, lit};
use datafusion::physical_plan::joins::HashJoinExec;
use hashjoin::arrow::batches::compact;

use super::lookup::LookupExpr;
use super::members::Members;
use super::terms::{binary, chain};
use crate::concat::{batch_of, concat_arrays};
use crate::error::convert;
use crate::key_form::stand_in_type;

pub struct Summary {
    rows: usize,
    /// `None` for a key that is joined in another form than the scans see.
    ranges: Vec<Option<(MinAccumulator, MaxAccumulator)>>,
    /// The keys themselves, while they are few and of one column. Statistics and the Bloom filters
    /// of files can be checked against a list, but not against our filter.
    list: Option<Vec<ArrayRef>>,
    list_bytes: usize,
    list_rows_max: usize,
    list_bytes_max: usize,
}

impl Summary {
    pub fn new(stock: &HashJoinExec, config: &ConfigOptions) -> Result<Self> {
        let range = |(key, _): &(PhysicalExprRef, _)| {
            let data_type = key.data_type(&stock.left.schema())?;
            if stand_in_type(&data_type).is_some() {
                return Ok(None);
            }
            let data_type = value_type(&data_type);
            Ok(Some((MinAccumulator::try_new(data_type)?, MaxAccumulator::try_new(data_type)?)))
        };
        let ranges = stock.on.iter().map(range).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            rows: 0,
            list: matches!(ranges[..], [Some(_)]).then(Vec::new),
            ranges,
            list_bytes: 0,
            list_rows_max: config.optimizer.hash_join_inlist_pushdown_max_distinct_values,
            list_bytes_max: config.optimizer.hash_join_inlist_pushdown_max_size,
        })
    }

    pub fn observe(&mut self, keys: &[&ArrayRef]) -> Result<()> {
        self.count(keys[0].len());
        if let Some(list) = &mut self.list {
            // A copy, since a table that spills lets go of its batches.
            list.push(Arc::clone(compact(&batch_of(keys[0])?).map_err(convert)?.column(0)));
            self.weigh_last(1);
        }
        for (range, &key) in self.ranges.iter_mut().zip(keys) {
            let Some((min, max)) = range else { continue };
            min.update_batch(slice::from_ref(key))?;
            max.update_batch(slice::from_ref(key))?;
        }
        Ok(())
    }

    /// Takes in the keys of another table.
    pub fn absorb(&mut self, other: &mut Self) -> Result<()> {
        self.count(other.rows);
        if let Some((list, more)) = self.list.as_mut().zip(other.list.as_mut()) {
            let parts = more.len();
            list.append(more);
            self.weigh_last(parts);
        } else {
            self.list = None;
        }
        let theirs = other.ranges.iter_mut().flatten();
        for ((min, max), (other_min, other_max)) in self.ranges.iter_mut().flatten().zip(theirs) {
            min.update_batch(&[other_min.evaluate()?.to_array()?])?;
            max.update_batch(&[other_max.evaluate()?.to_array()?])?;
        }
        Ok(())
    }

    fn count(&mut self, rows: usize) {
        self.rows += rows;
        self.list.take_if(|_| self.rows > self.list_rows_max);
    }

    /// Gives up the list if its newest `parts` make it too large.
    fn weigh_last(&mut self, parts: usize) {
        let newest = self.list.iter().flat_map(|list| list.iter().rev().take(parts));
        self.list_bytes += newest.map(|part| part.get_buffer_memory_size()).sum::<usize>();
        self.list.take_if(|_| self.list_bytes > self.list_bytes_max);
    }

    /// True of every probe row whose `keys` are not NULL and may be among the `members`.
    pub fn predicate(
        &mut self,
        keys: &[PhysicalExprRef],
        schema: &Schema,
        members: Members,
    ) -> Result<PhysicalExprRef> {
        if self.rows == 0 {
            return Ok(lit(false));
        }
        let mut terms = Vec::new();
        for (range, key) in self.ranges.iter_mut().zip(keys) {
            let Some((min, max)) = range else { continue };
            terms.push(binary(Arc::clone(key), Operator::GtEq, lit(min.evaluate()?)));
            terms.push(binary(Arc::clone(key), Operator::LtEq, lit(max.evaluate()?)));
        }
        terms.push(match self.short_list() {
            Some(list) => {
                Arc::new(InListExpr::try_new_from_array(Arc::clone(&keys[0]), list, false, schema)?)
            }
            None => LookupExpr::of(keys, members),
        });
        Ok(chain(terms, Operator::And))
    }

    fn short_list(&mut self) -> Option<ArrayRef> {
        concat_arrays(&self.list.take()?).ok()?
    }
}

/// The type itself, or that of a dictionary's values.
fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => value_type(values),
        plain => plain,
    }
}
