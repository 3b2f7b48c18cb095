//! What one table's keys have in common, as a predicate on the probe side.

use std::slice;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::Schema;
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
use hashjoin::{KeyFilter, Table};

use super::bloom::BloomExpr;
use super::terms::{binary, chain};
use crate::concat::concat_arrays;
use crate::error::convert;
use crate::recipe::value_type;

pub struct Summary {
    ranges: Vec<(MinAccumulator, MaxAccumulator)>,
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
            let data_type = value_type(&data_type);
            Ok((MinAccumulator::try_new(data_type)?, MaxAccumulator::try_new(data_type)?))
        };
        Ok(Self {
            ranges: stock.on.iter().map(range).collect::<Result<_>>()?,
            list: (stock.on.len() == 1).then(Vec::new),
            list_rows_max: config.optimizer.hash_join_inlist_pushdown_max_distinct_values,
            list_bytes_max: config.optimizer.hash_join_inlist_pushdown_max_size,
        })
    }

    pub fn observe<'a>(&mut self, keys: impl Iterator<Item = &'a ArrayRef>) -> Result<()> {
        for ((min, max), key) in self.ranges.iter_mut().zip(keys) {
            min.update_batch(slice::from_ref(key))?;
            max.update_batch(slice::from_ref(key))?;
            self.list.iter_mut().for_each(|list| list.push(Arc::clone(key)));
        }
        let rows = |list: &[ArrayRef]| list.iter().map(|part| part.len()).sum::<usize>();
        self.list.take_if(|list| rows(list) > self.list_rows_max);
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
        for ((min, max), key) in self.ranges.iter_mut().zip(keys) {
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
