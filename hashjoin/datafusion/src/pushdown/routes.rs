//! The way from a dynamic filter's producer to the scans that hear it.
//!
//! DataFusion 55 follows a filter's columns down by their names. Where two share one, as `a.id` and
//! `b.id` do, a scan may prune by the wrong column (apache/datafusion#25244 and #25296). Whether
//! rows are then lost depends on timing, so such a filter is cut off from its scans.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;

use crate::stock::{Plan, StockOf};

/// Whether the node, or one below it, uses the filter.
pub fn hears(plan: &Plan, filter: &PhysicalExprRef) -> Result<bool> {
    let is_it = |other: &PhysicalExprRef| Ok(other.expression_id() == filter.expression_id());
    plan.exists(|node| {
        let mut found = false;
        node.apply_expressions(&mut |root| {
            found |= root.exists(is_it)?;
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(found)
    })
}

/// Whether the filter may have gone astray within `input`, a child of its producer.
pub fn is_doubtful(input: &Plan, filter: &PhysicalExprRef, stock_of: StockOf) -> Result<bool> {
    Route { filter, stock_of }.is_doubtful(input, &names_in(filter))
}

/// Replaces each producer whose filter may have gone astray with one that nobody hears.
pub fn cut_doubtful(plan: Plan, stock_of: StockOf) -> Result<Plan> {
    let cut = |node: Plan| {
        for filter in node.dynamic_expressions_produced() {
            for child in node.children() {
                if is_doubtful(child, &filter, stock_of)? {
                    return unheard(node).map(Transformed::yes);
                }
            }
        }
        Ok(Transformed::no(node))
    };
    plan.transform_up(cut).data()
}

fn unheard(producer: Plan) -> Result<Plan> {
    // An aggregate keeps its filter when it is reset.
    let Some(old) = producer.downcast_ref::<AggregateExec>() else { return producer.reset_state() };
    let (functions, filters) = (old.aggr_expr().to_vec(), old.filter_expr().to_vec());
    let (groups, input) = (old.group_expr().clone(), Arc::clone(old.input()));
    let new =
        AggregateExec::try_new(*old.mode(), groups, functions, filters, input, old.input_schema())?;
    Ok(Arc::new(new.with_limit_options(old.limit_options())))
}

struct Route<'a> {
    filter: &'a PhysicalExprRef,
    stock_of: StockOf,
}

impl Route<'_> {
    /// `names` are those of the filter's columns in the node's output.
    fn is_doubtful(&self, node: &Plan, names: &[String]) -> Result<bool> {
        if !hears(node, self.filter)? {
            return Ok(false);
        }
        let schema = node.schema();
        let is_shared =
            |name: &String| schema.fields().iter().filter(|it| it.name() == name).count() > 1;
        if names.iter().any(is_shared) || self.may_rename(node, names)? {
            return Ok(true);
        }
        let mut names = names.to_vec();
        if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            let sources = projection.expr().iter().filter(|it| names.contains(&it.alias));
            names = sources.flat_map(|it| names_in(&it.expr)).collect();
        }
        let mut children = node.children().into_iter();
        children.try_fold(false, |found, child| Ok(found || self.is_doubtful(child, &names)?))
    }

    /// Whether the filter goes on to an input where one of the names may mean something else.
    fn may_rename(&self, node: &Plan, names: &[String]) -> Result<bool> {
        if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            let mut groups = aggregate.group_expr().expr().iter();
            return Ok(groups.any(|(group, name)| names.contains(name) && !is_named(group, name)));
        }
        let Some(join) = (self.stock_of)(node).or(node.downcast_ref::<HashJoinExec>()) else {
            return Ok(false);
        };
        // A semi join passes a filter of its keys to the side that it does not return, too.
        let other = match join.join_type {
            JoinType::LeftSemi => &join.right,
            JoinType::RightSemi => &join.left,
            _ => return Ok(false),
        };
        let is_key_of_both = |name: &String| {
            join.on.iter().any(|(left, right)| is_named(left, name) && is_named(right, name))
        };
        Ok(hears(other, self.filter)? && !names.iter().all(is_key_of_both))
    }
}

fn names_in(expression: &PhysicalExprRef) -> Vec<String> {
    collect_columns(expression).iter().map(|column| column.name().to_owned()).collect()
}

fn is_named(expression: &PhysicalExprRef, name: &str) -> bool {
    expression.downcast_ref::<Column>().is_some_and(|column| column.name() == name)
}
