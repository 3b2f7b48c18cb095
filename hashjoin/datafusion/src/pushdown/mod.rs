//! Fills in the dynamic filter that the planner has pushed down to the probe side's scans.

mod lookup;
mod members;
mod routes;
mod summary;
mod terms;

use std::any::Any;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{NullEquality, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{DynamicFilterPhysicalExpr, IsNullExpr, lit};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use hashjoin::Table;
use hashjoin::arrow::Arrow;
pub use members::LazyFilter;
use members::{Members, TableKeys};
use parking_lot::Mutex;
pub use routes::cut_doubtful;
use summary::Summary;
use terms::chain;
use tokio::sync::watch;

use crate::sieve::Sieve;
use crate::stock::StockOf;

/// A reporter for each table, or none if no scan listens.
pub fn reporters(
    stock: &HashJoinExec,
    stock_of: StockOf,
    tables: usize,
    config: &ConfigOptions,
) -> Result<Vec<Reporter>> {
    // A plan may be run with other settings than it was made with.
    let is_enabled = config.optimizer.enable_join_dynamic_filter_pushdown;
    let Some(filter) = listened_to_filter(stock)?.filter(|_| is_enabled) else {
        return Ok(Vec::new());
    };
    // The rule cuts such a filter off, but a join may have been swapped by hand.
    if routes::is_doubtful(&stock.right, &(Arc::clone(&filter) as _), stock_of)? {
        return Ok(Vec::new());
    }
    let is_hashed = |side: &Arc<dyn ExecutionPlan>| {
        matches!(side.output_partitioning(), Partitioning::Hash(..))
    };
    let publisher = Arc::new(Publisher {
        filter,
        keys: stock.on.iter().map(|(_, key)| Arc::clone(key)).collect(),
        schema: stock.right.schema(),
        keeps_nulls: stock.null_aware || stock.null_equality == NullEquality::NullEqualsNull,
        // Files that are partitioned by value also count as hashed, with this setting.
        is_routed_by_hash: config.optimizer.preserve_file_partitions == 0
            && stock.children().into_iter().all(is_hashed),
        reports: Mutex::new(Reports {
            summary: Summary::new(stock, config)?,
            filters: vec![None; tables],
        }),
        is_settled: watch::Sender::new(false),
    });
    let reporter = |table| {
        let summary = Summary::new(stock, config)?;
        Ok(Reporter { publisher: Arc::clone(&publisher), table, summary })
    };
    (0..tables).map(reporter).collect()
}

/// Lets the scans read everything again, whatever an earlier run has told them.
pub fn withdraw(stock: &HashJoinExec) -> Result<()> {
    listened_to_filter(stock)?.map_or(Ok(()), |filter| filter.update(lit(true)))
}

fn listened_to_filter(stock: &HashJoinExec) -> Result<Option<Arc<DynamicFilterPhysicalExpr>>> {
    let Some(filter) = stock.dynamic_expressions_produced().pop() else { return Ok(None) };
    let is_heard = routes::hears(&stock.right, &filter)?;
    Ok((filter as Arc<dyn Any + Send + Sync>).downcast().ok().filter(|_| is_heard))
}

/// Tells the scans which keys one table has. If it is dropped before that, they read everything.
pub struct Reporter {
    publisher: Arc<Publisher>,
    table: usize,
    summary: Summary,
}

impl Reporter {
    /// Takes in the key columns of a build batch.
    pub fn observe(&mut self, keys: &[&ArrayRef]) -> Result<()> {
        self.summary.observe(keys)
    }

    /// Waits for the other tables too: a scan that starts earlier would prune nothing.
    ///
    /// The scans can test the table's Bloom filter for as long as the caller keeps it.
    pub async fn report(
        mut self,
        table: &Table<Arrow>,
        sieve: Option<&Arc<Sieve>>,
    ) -> Result<Arc<LazyFilter>> {
        let filter = Arc::new(LazyFilter::of(table));
        self.publisher.accept(self.table, &mut self.summary, &filter, sieve)?;
        let mut is_settled = self.publisher.is_settled.subscribe();
        is_settled.wait_for(|&is_settled| is_settled).await.expect("we hold the sender");
        Ok(filter)
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        if self.publisher.reports.lock().filters[self.table].is_none() {
            self.publisher.settle();
        }
    }
}

struct Publisher {
    filter: Arc<DynamicFilterPhysicalExpr>,
    /// Of the probe side, like the schema.
    keys: Vec<PhysicalExprRef>,
    schema: SchemaRef,
    keeps_nulls: bool,
    is_routed_by_hash: bool,
    reports: Mutex<Reports>,
    is_settled: watch::Sender<bool>,
}

/// Of the tables that have reported.
struct Reports {
    summary: Summary,
    filters: Vec<Option<TableKeys>>,
}

impl Publisher {
    fn accept(
        &self,
        table: usize,
        keys: &mut Summary,
        filter: &Arc<LazyFilter>,
        sieve: Option<&Arc<Sieve>>,
    ) -> Result<()> {
        let Reports { summary, filters } = &mut *self.reports.lock();
        summary.absorb(keys)?;
        filters[table] = Some(TableKeys::of(filter));
        let Some(filters) = filters.iter().cloned().collect::<Option<Vec<_>>>() else {
            return Ok(());
        };
        let members = match sieve.filter(|sieve| sieve.is_whole() && self.keys.len() == 1) {
            Some(sieve) => Members::Sieve(Arc::downgrade(sieve)),
            None if self.is_routed_by_hash && filters.len() > 1 => Members::Routed(filters),
            None => Members::AnyTable(filters),
        };
        let updated = self.publish(summary, members);
        self.settle();
        updated
    }

    fn publish(&self, summary: &mut Summary, members: Members) -> Result<()> {
        let mut choices = Vec::new();
        for key in &self.keys {
            if self.keeps_nulls && key.nullable(&self.schema)? {
                choices.push(Arc::new(IsNullExpr::new(Arc::clone(key))) as _);
            }
        }
        choices.push(summary.predicate(&self.keys, &self.schema, members)?);
        self.filter.update(chain(choices, Operator::Or))
    }

    fn settle(&self) {
        self.filter.mark_complete();
        self.is_settled.send_replace(true);
    }
}
