//! Which of some keys a join's tables may have.

use std::sync::{Arc, OnceLock, Weak};

use datafusion::arrow::array::{ArrayRef, BooleanBufferBuilder, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::take_arrays;
use datafusion::common::Result;
use datafusion::common::hash_utils::create_hashes;
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;
use hashjoin::arrow::Arrow;
use hashjoin::{KeyFilter, Table};

use crate::error::convert;
use crate::key_form::comparable;
use crate::sieve::Sieve;

/// A table's Bloom filter. It is made on first use, since most scans test no rows.
pub struct LazyFilter {
    table: Table<Arrow>,
    filter: OnceLock<Option<KeyFilter<Arrow>>>,
}

impl LazyFilter {
    pub fn of(table: &Table<Arrow>) -> Self {
        Self { table: table.clone(), filter: OnceLock::new() }
    }

    /// Without memory for the filter, every row passes.
    fn get(&self) -> Option<&KeyFilter<Arrow>> {
        self.filter.get_or_init(|| self.table.key_filter().ok().flatten()).as_ref()
    }
}

#[derive(Clone)]
pub enum TableKeys {
    /// Its partition ends at once, and the scans must go on dropping its rows.
    Empty,
    Filter(Weak<LazyFilter>),
}

impl TableKeys {
    pub fn of(filter: &Arc<LazyFilter>) -> Self {
        match filter.table.stats().build_rows {
            0 => Self::Empty,
            _ => Self::Filter(Arc::downgrade(filter)),
        }
    }
}

/// A plan outlives its tables and their reservations. From then on every row passes.
pub enum Members {
    /// Of a join on one key.
    Sieve(Weak<Sieve>),
    /// The tables, any of which a row may go to.
    AnyTable(Vec<TableKeys>),
    /// The same, where a repartitioning by hash chooses the table.
    Routed(Vec<TableKeys>),
}

impl Members {
    /// A reader gains only if it can skip long runs, so this test is worth making if it passes no
    /// more than one row in so many. A sieve also drops the rows just above the scan, at less cost.
    pub fn worthwhile_rarity(&self) -> usize {
        if matches!(self, Self::Sieve(_)) { 64 } else { 16 }
    }

    /// False for the rows whose keys are surely absent.
    pub fn test(&self, keys: &[ArrayRef]) -> Result<BooleanBuffer> {
        let rows = keys[0].len();
        match self {
            Self::Sieve(sieve) => {
                let passed = sieve.upgrade().and_then(|sieve| sieve.test(&keys[0]));
                Ok(passed.unwrap_or_else(|| BooleanBuffer::new_set(rows)))
            }
            Self::AnyTable(filters) => {
                let add = |passed, filter| Ok(&passed | &test_table(filter, keys)?);
                filters.iter().try_fold(BooleanBuffer::new_unset(rows), add)
            }
            Self::Routed(filters) => test_routed(filters, keys),
        }
    }
}

fn test_table(table: &TableKeys, keys: &[ArrayRef]) -> Result<BooleanBuffer> {
    let TableKeys::Filter(filter) = table else {
        return Ok(BooleanBuffer::new_unset(keys[0].len()));
    };
    let filter = filter.upgrade();
    let Some(filter) = filter.as_deref().and_then(LazyFilter::get) else {
        return Ok(BooleanBuffer::new_set(keys[0].len()));
    };
    let keys = keys.iter().cloned().map(comparable).collect::<Result<Vec<_>>>()?;
    Ok(filter.may_contain(&keys).map_err(convert)?.into_parts().0)
}

fn test_routed(filters: &[TableKeys], keys: &[ArrayRef]) -> Result<BooleanBuffer> {
    let (mut hashes, mut routes) = (vec![0; keys[0].len()], vec![Vec::new(); filters.len()]);
    create_hashes(keys, REPARTITION_RANDOM_STATE.random_state(), &mut hashes)?;
    for (row, hash) in (0u32..).zip(&hashes) {
        routes[(hash % filters.len() as u64) as usize].push(row);
    }
    let mut passed = BooleanBufferBuilder::new(hashes.len());
    passed.append_n(hashes.len(), false);
    for (filter, rows) in filters.iter().zip(routes.into_iter().map(UInt32Array::from)) {
        for at in test_table(filter, &take_arrays(keys, &rows, None)?)?.set_indices() {
            passed.set_bit(rows.value(at) as usize, true);
        }
    }
    Ok(passed.finish())
}
