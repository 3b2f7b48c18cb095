//! Fills in the dynamic filter that the planner has pushed down to the probe side's scans.

mod bloom;
mod summary;
mod terms;

use std::any::Any;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{NullEquality, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{
    CaseExpr, DynamicFilterPhysicalExpr, IsNullExpr, lit,
};
use datafusion::physical_plan::joins::{HashExpr, HashJoinExec};
use datafusion::physical_plan::repartition::REPARTITION_RANDOM_STATE;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use hashjoin::arrow::Arrow;
use hashjoin::{KeyFilter, Table};
use parking_lot::Mutex;
use summary::Summary;
use terms::{binary, chain};
use tokio::sync::watch;

/// A reporter for each table, or none if no scan listens.
pub fn reporters(
    stock: &HashJoinExec,
    tables: usize,
    config: &ConfigOptions,
) -> Result<Vec<Reporter>> {
    // A plan may be run with other settings than it was made with.
    let is_enabled = config.optimizer.enable_join_dynamic_filter_pushdown;
    let Some(filter) = listened_to_filter(stock)?.filter(|_| is_enabled) else {
        return Ok(Vec::new());
    };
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
        predicates: Mutex::new(vec![None; tables]),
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
    let id = filter.expression_id();
    let is_heard = stock.right.exists(|node| {
        let mut found = false;
        node.apply_expressions(&mut |root| {
            found |= root.exists(|expression| Ok(expression.expression_id() == id))?;
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(found)
    })?;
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
    pub fn observe<'a>(&mut self, keys: impl Iterator<Item = &'a ArrayRef>) -> Result<()> {
        self.summary.observe(keys)
    }

    /// Waits for the other tables too: a scan that starts earlier would prune nothing.
    ///
    /// The scans test a Bloom filter for as long as the caller keeps it.
    pub async fn report(mut self, table: &Table<Arrow>) -> Result<Option<Arc<KeyFilter<Arrow>>>> {
        let Publisher { keys, schema, is_settled, .. } = &*self.publisher;
        let (predicate, key_filter) = self.summary.predicate(table, keys, schema).await?;
        self.publisher.accept(self.table, predicate)?;
        is_settled
            .subscribe()
            .wait_for(|&is_settled| is_settled)
            .await
            .expect("we hold the sender");
        Ok(key_filter)
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        if self.publisher.predicates.lock()[self.table].is_none() {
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
    /// For each table that has reported, a test that all its keys pass.
    predicates: Mutex<Vec<Option<PhysicalExprRef>>>,
    is_settled: watch::Sender<bool>,
}

impl Publisher {
    fn accept(&self, table: usize, predicate: PhysicalExprRef) -> Result<()> {
        let mut predicates = self.predicates.lock();
        predicates[table] = Some(predicate);
        let Some(all) = predicates.iter().cloned().collect() else { return Ok(()) };
        let updated = self.combine(all).and_then(|predicate| self.filter.update(predicate));
        self.settle();
        updated
    }

    fn settle(&self) {
        self.filter.mark_complete();
        self.is_settled.send_replace(true);
    }

    fn combine(&self, predicates: Vec<PhysicalExprRef>) -> Result<PhysicalExprRef> {
        let mut choices = Vec::new();
        for key in &self.keys {
            if self.keeps_nulls && key.nullable(&self.schema)? {
                choices.push(Arc::new(IsNullExpr::new(Arc::clone(key))) as _);
            }
        }
        if self.is_routed_by_hash && predicates.len() > 1 {
            choices.push(self.route(predicates)?);
        } else {
            choices.extend(predicates);
        }
        Ok(chain(choices, Operator::Or))
    }

    /// Tests each row against only the table that the repartitioning will send it to.
    fn route(&self, predicates: Vec<PhysicalExprRef>) -> Result<PhysicalExprRef> {
        let name = "hash_repartition".to_owned();
        let hash = Arc::new(HashExpr::new(self.keys.clone(), REPARTITION_RANDOM_STATE, name));
        let table = binary(hash, Operator::Modulo, lit(predicates.len() as u64));
        let cases = (0u64..).map(lit).zip(predicates).collect();
        Ok(Arc::new(CaseExpr::try_new(Some(table), cases, Some(lit(true)))?))
    }
}
