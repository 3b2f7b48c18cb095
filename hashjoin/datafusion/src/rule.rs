//! Swaps the stock operator for ours.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};

use crate::{SpillingHashJoinExec, sieve};

/// Adds the join to a session.
pub trait SessionStateBuilderExt {
    /// Appends [`SpillingJoinRule`] to the physical optimizer's rules.
    #[must_use]
    fn with_spilling_hash_join(self) -> Self;
}

impl SessionStateBuilderExt for SessionStateBuilder {
    fn with_spilling_hash_join(self) -> Self {
        self.with_physical_optimizer_rule(Arc::new(SpillingJoinRule::new()))
    }
}

/// Replaces each supported `HashJoinExec` with a [`SpillingHashJoinExec`], and puts a
/// [`KeySieveExec`](crate::KeySieveExec) on its probe side where that can save work.
///
/// It belongs after every rule that looks for a `HashJoinExec`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SpillingJoinRule;

impl SpillingJoinRule {
    /// The rule has no settings.
    pub fn new() -> Self {
        Self
    }
}

impl PhysicalOptimizerRule for SpillingJoinRule {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        // Ballista's planner runs later, and must recognise a shared table to distribute it safely.
        let is_distributed = config.extensions.iter().any(|(prefix, _)| prefix == "ballista");
        let plan =
            swap_joins(plan, |join| !is_distributed || join.mode == PartitionMode::Partitioned)?;
        // Ballista cuts a plan at each repartitioning, which would part a sieve from its join.
        if is_distributed || !config.optimizer.enable_join_dynamic_filter_pushdown {
            return Ok(plan);
        }
        add_sieves(plan)
    }

    fn name(&self) -> &str {
        "SpillingJoinRule"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

pub(crate) fn swap_joins(
    plan: Arc<dyn ExecutionPlan>,
    is_wanted: impl Fn(&HashJoinExec) -> bool,
) -> Result<Arc<dyn ExecutionPlan>> {
    let swap = |node: Arc<dyn ExecutionPlan>| {
        // A wrapper that merely passes for a join would be lost in the swap.
        let stock = node.downcast_ref().filter(|_| node.downcast_delegate().is_none());
        Ok(match stock.filter(|join| is_wanted(join)).map(SpillingHashJoinExec::try_new) {
            Some(Ok(ours)) => Transformed::yes(Arc::new(ours) as _),
            Some(Err(_)) | None => Transformed::no(node),
        })
    };
    plan.transform_up(swap).data()
}

fn add_sieves(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let add = |node: Arc<dyn ExecutionPlan>| {
        let stock_of = SpillingHashJoinExec::stock_of;
        Ok(
            match stock_of(&node).map(|stock| sieve::insert(stock, stock_of)).transpose()?.flatten()
            {
                Some(stock) => Transformed::yes(SpillingHashJoinExec::or_stock(stock)),
                None => Transformed::no(node),
            },
        )
    };
    plan.transform_up(add).data()
}
