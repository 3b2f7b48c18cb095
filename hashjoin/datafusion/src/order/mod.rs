//! The order of the output: that of the probe rows, and for one probe row that of the build rows.
//!
//! A table in memory gives this order by itself. Before a spill the rows are numbered, and after it
//! they are sorted by their numbers. The plan's own sort keys would not do: they may be gone.

mod demand;
pub mod planner;
mod runs;
mod sort;

use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
pub use demand::relax_order;
pub use sort::Sort;

use crate::stock::{Plan, StockOf};

/// False only if the rows surely come in no order, because partitions are mixed on their way.
///
/// That a node declares no order proves nothing. Once the planner has dropped a sort, it may
/// project the sorted column away, and a decoded scan may have forgotten that it is sorted.
pub fn may_be_ordered(node: &Plan, stock_of: StockOf) -> bool {
    if !node.equivalence_properties().oeq_class().is_empty() {
        return true;
    }
    let (children, sources) = (node.children(), order_sources(node, stock_of));
    let is_ordered = |child: &Plan| may_be_ordered(child, stock_of);
    if !sources.is_empty() {
        return sources.into_iter().any(is_ordered);
    }
    let mixes = (node.is::<RepartitionExec>() || node.is::<CoalescePartitionsExec>())
        && children[0].output_partitioning().partition_count() > 1;
    !mixes && (children.is_empty() || children.into_iter().any(is_ordered))
}

/// The children whose order the node keeps.
fn order_sources(node: &Plan, stock_of: StockOf) -> Vec<&Plan> {
    let is_kept = match stock_of(node) {
        Some(stock) => ExecutionPlan::maintains_input_order(stock),
        None => node.maintains_input_order(),
    };
    node.children()
        .into_iter()
        .zip(is_kept)
        .filter(|(_, is_kept)| *is_kept)
        .map(|it| it.0)
        .collect()
}
