//! What one table's keys have in common, as a predicate on the probe side.

use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::config::ConfigOptions;
use datafusion::error::DataFusionError;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Operator};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{InListExpr, lit};
use datafusion::physical_plan::joins::HashJoinExec;
use hashjoin::arrow::Arrow;
use hashjoin::arrow::batches::compact;
use hashjoin::{KeyFilter, Table};

use super::bloom::BloomExpr;
use super::terms::{binary, chain};
use crate::concat::{batch_of, concat_arrays};
use crate::error::convert;
use crate::key_form::stand_in_type;

pub struct Summary {
    /// `None` for a key that is joined in another form than the scans see.
    ranges: Vec<Option<(MinAccumulator, MaxAccumulator)>>,
    /// The keys themselves, while they are few and of one column. Statistics and the Bloom filters
    /// of files can be checked against a list, but not against our filter.
    list: Option<Vec<ArrayRef>>,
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
            list: matches!(ranges[..], [Some(_)]).then(Vec::new),
            ranges,
            list_rows_max: config.optimizer.hash_join_inlist_pushdown_max_distinct_values,
            list_bytes_max: config.optimizer.hash_join_inlist_pushdown_max_size,
        })
    }

    pub fn observe<'a>(&mut self, keys: impl Iterator<Item = &'a ArrayRef>) -> Result<()> {
        for (range, key) in self.ranges.iter_mut().zip(keys) {
            let Some((min, max)) = range else { continue };
            min.update_batch(slice::from_ref(key))?;
            max.update_batch(slice::from_ref(key))?;
            let rows = |list: &[ArrayRef]| list.iter().map(|part| part.len()).sum::<usize>();
            self.list.take_if(|list| rows(list) + key.len() > self.list_rows_max);
            if let Some(list) = &mut self.list {
                // A copy, since a table that spills lets go of its batches.
                list.push(Arc::clone(compact(&batch_of(key)?).map_err(convert)?.column(0)));
            }
        }
        Ok(())
    }

    /// True of every probe row whose `keys` are not NULL and may be in the table. With it
    /// comes the Bloom filter that it refers to, if any.
    pub async fn predicate(
        &mut self,
        table: &Table<Arrow>,
        keys: &[PhysicalExprRef],
        schema: &Schema,
    ) -> Result<(PhysicalExprRef, Option<Arc<KeyFilter<Arrow>>>)> {
        if table.stats().build_rows == 0 {
            return Ok((lit(false), None));
        }
        let (mut terms, mut key_filter) = (Vec::new(), None);
        for (range, key) in self.ranges.iter_mut().zip(keys) {
            let Some((min, max)) = range else { continue };
            terms.push(binary(Arc::clone(key), Operator::GtEq, lit(min.evaluate()?)));
            terms.push(binary(Arc::clone(key), Operator::LtEq, lit(max.evaluate()?)));
        }
        if let Some(list) = self.short_list() {
            let key = Arc::clone(&keys[0]);
            terms.push(Arc::new(InListExpr::try_new_from_array(key, list, false, schema)?));
        } else {
            // The filter takes a pass over the whole table, too long for an async task.
            let table = table.clone();
            let filter =
                SpawnedTask::spawn_blocking(move || table.key_filter()).join_unwind().await;
            let filter = filter.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?;
            key_filter = filter.map_err(convert)?.map(Arc::new);
            terms.extend(key_filter.as_ref().map(|filter| BloomExpr::of(keys, filter)));
        }
        Ok((chain(terms, Operator::And), key_filter))
    }

    fn short_list(&mut self) -> Option<ArrayRef> {
        let parts = self.list.take()?;
        let list = concat_arrays(&parts).ok()??;
        (list.get_array_memory_size() <= self.list_bytes_max).then_some(list)
    }
}

/// The type itself, or that of a dictionary's values.
fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => value_type(values),
        plain => plain,
    }
}
