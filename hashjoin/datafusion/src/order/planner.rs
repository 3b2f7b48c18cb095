//! What the operator says about order to a rule that runs after ours.
//!
//! DataFusion pushes a sort through an operator that it does not know as if the output were all
//! columns of the inputs, in order. Where that is not so, it would sort by the wrong column.

use datafusion::common::JoinSide;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, build_join_schema};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::order_sources;
use crate::stock::{Plan, StockOf};

/// The stock operator's answer, unless a sort could then be pushed to the wrong column.
///
/// A sort that is already below must not look useless. It is safe to declare that its order is kept:
/// if another is wanted above, DataFusion drops that sort first, and then asks again.
pub fn maintains_input_order(stock: &HashJoinExec, stock_of: StockOf) -> Vec<bool> {
    let is_safe =
        || has_probe_columns_in_place(stock) || has_droppable_sort(&stock.right, stock_of);
    vec![false, ExecutionPlan::maintains_input_order(stock)[1] && is_safe()]
}

/// Whether each output column that DataFusion would take for a probe column is that column.
fn has_probe_columns_in_place(stock: &HashJoinExec) -> bool {
    let (left, right) = (stock.left.schema(), stock.right.schema());
    let (_, all) = build_join_schema(&left, &right, &stock.join_type);
    let source = |at: usize| stock.projection.as_ref().map_or(at, |projection| projection[at]);
    (left.fields().len()..stock.schema().fields().len())
        .zip(0..right.fields().len())
        .all(|(at, index)| all[source(at)] == ColumnIndex { index, side: JoinSide::Right })
}

/// Whether the node's order comes from a sort that DataFusion would drop if it saw no use for it.
fn has_droppable_sort(node: &Plan, stock_of: StockOf) -> bool {
    if node.is::<SortExec>() {
        return node.fetch().is_none();
    }
    let needs_order = node.required_input_ordering().iter().any(Option::is_some)
        && !node.is::<SortPreservingMergeExec>();
    let is_limit = node.is::<GlobalLimitExec>() || node.is::<LocalLimitExec>();
    !needs_order
        && !is_limit
        && order_sources(node, stock_of)
            .into_iter()
            .any(|child| has_droppable_sort(child, stock_of))
}
