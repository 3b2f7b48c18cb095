//! Swaps the stock operator for ours.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};

use crate::left_alone::LeftAlone;
use crate::order::relax_order;
use crate::proxy::Proxy;
use crate::stock::Plan;
use crate::{SpillingHashJoinExec, pushdown, repartition, sieve};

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
        // Ballista cuts a plan at each repartitioning, which would part a sieve from its join.
        if config.extensions.iter().any(|(prefix, _)| prefix == "ballista") {
            return swap_joins(plan, Tables::Partitioned);
        }
        let mut plan = swap_joins(plan, Tables::All)?;
        if config.optimizer.enable_join_dynamic_filter_pushdown {
            plan = add_sieves(plan)?;
        }
        // Last, since a join that gets new inputs keeps its order again.
        relax_order(
            guard_if_ours(plan)?,
            SpillingHashJoinExec::stock_of,
            SpillingHashJoinExec::unordered,
        )
    }

    fn name(&self) -> &str {
        "SpillingJoinRule"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Whose joins are swapped.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tables {
    All,
    /// Ballista's planner runs later, and must recognise a shared table to distribute it safely.
    Partitioned,
}

pub(crate) fn swap_joins(plan: Plan, tables: Tables) -> Result<Plan> {
    if !plan.exists(|node| Ok(node.is::<HashJoinExec>()))? {
        return Ok(plan);
    }
    let plan = pushdown::cut_doubtful(plan, SpillingHashJoinExec::stock_of)?;
    let swap = |node: Plan| {
        let Some(stock) = node.downcast_ref::<HashJoinExec>() else {
            return Ok(Transformed::no(node));
        };
        let bare = Arc::clone(Proxy::peel(&node));
        Ok(Transformed::yes(if Proxy::is_foreign(&node) {
            LeftAlone::because("the node that wraps it would be lost", bare)
        } else if tables == Tables::Partitioned && stock.mode != PartitionMode::Partitioned {
            LeftAlone::because("Ballista distributes it first; executors may still swap it", bare)
        } else {
            match SpillingHashJoinExec::try_new(stock) {
                Ok(ours) => Arc::new(ours),
                Err(refusal) => LeftAlone::refused(&refusal, bare),
            }
        }))
    };
    plan.transform_up(swap).data()
}

/// A plan without a join of ours stays as it is.
pub(crate) fn guard_if_ours(plan: Plan) -> Result<Plan> {
    let has_ours = plan.exists(|node| Ok(node.is::<SpillingHashJoinExec>()))?;
    if has_ours { repartition::guard_all(plan) } else { Ok(plan) }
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
