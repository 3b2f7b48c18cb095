//! Finds the joins whose order surely cannot matter, so that they need not restore it.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{InputOrderMode, replace_children_if_necessary};

use crate::proxy::Proxy;
use crate::stock::{Plan, StockOf};

/// Others, such as `array_agg` and `first_value`, show the order even if none was asked for.
const ORDER_BLIND_FUNCTIONS: [&str; 5] = ["avg", "count", "max", "min", "sum"];

type Relax = fn(Plan) -> Result<Plan>;

/// Replaces each node whose order cannot matter with what `relax` makes of it.
pub fn relax_order(plan: Plan, stock_of: StockOf, relax: Relax) -> Result<Plan> {
    visit(plan, true, stock_of, relax)
}

fn visit(node: Plan, matters: bool, stock_of: StockOf, relax: Relax) -> Result<Plan> {
    let matters_below = node.fetch().is_some()
        || Proxy::is_foreign(&node)
        || !is_blind_aggregate(&node) && (matters || !only_passes_order_on(&node, stock_of));
    let below = |child| visit(Arc::clone(child), matters_below, stock_of, relax);
    let children = node.children().into_iter().map(below).collect::<Result<_>>()?;
    let node = replace_children_if_necessary(node, children)?;
    if matters_below { Ok(node) } else { relax(node) }
}

fn is_blind_aggregate(node: &Plan) -> bool {
    node.downcast_ref::<AggregateExec>().is_some_and(|aggregate| {
        let mut functions = aggregate.aggr_expr().iter();
        *aggregate.input_order_mode() == InputOrderMode::Linear
            && aggregate.limit_options().is_none()
            && functions.all(|it| ORDER_BLIND_FUNCTIONS.contains(&it.fun().name()))
    })
}

fn only_passes_order_on(node: &Plan, stock_of: StockOf) -> bool {
    stock_of(node).is_some()
        || node.is::<ProjectionExec>()
        || node.is::<FilterExec>()
        || node.is::<CoalescePartitionsExec>()
        || node.downcast_ref::<RepartitionExec>().is_some_and(|it| !it.preserve_order())
}
