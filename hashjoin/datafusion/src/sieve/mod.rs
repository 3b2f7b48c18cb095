//! Drops probe rows that cannot match, before other operators spend time on them.
//!
//! The rule puts a [`KeySieveExec`] low on the probe side. The join's tables fill a [`Sieve`],
//! which reaches that node in the task's context, so a plan keeps nothing from one run to the next.
//! Nobody waits for long: until every table has given its keys, all rows pass.

mod bits;
mod exec;
mod keys;
mod sifter;
mod site;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;

pub use self::exec::KeySieveExec;
use self::keys::Attached;
pub use self::keys::Sieve;
use self::site::Site;
use crate::stock::StockOf;

/// The join with a sieve on its probe side, if it has a place for one and none yet.
pub fn insert(stock: &HashJoinExec, stock_of: StockOf) -> Result<Option<HashJoinExec>> {
    let Some(site) = Site::of(stock, stock_of).filter(|site| site.sieve().is_none()) else {
        return Ok(None);
    };
    let children = vec![Arc::clone(&stock.left), site.with_sieve()?];
    stock.builder().with_new_children(children)?.build().map(Some)
}

/// An empty sieve for one run of the join. `None` if it has no sieve node, or memory is short.
pub fn for_run(
    stock: &HashJoinExec,
    stock_of: StockOf,
    tables: usize,
    context: &TaskContext,
) -> Option<Arc<Sieve>> {
    let site = Site::of(stock, stock_of)?;
    Sieve::new(&site.sieve()?.identity, site.key, site.is_below_aggregate(), tables, context)
}

/// Whether a join further up has a sieve somewhere in `plan`.
pub fn reaches_into(plan: &Arc<dyn ExecutionPlan>, context: &TaskContext) -> Result<bool> {
    let has_sieve = |node: &KeySieveExec| !Attached::for_node(&node.identity, context).is_empty();
    plan.exists(|node| Ok(node.downcast_ref().is_some_and(has_sieve)))
}
