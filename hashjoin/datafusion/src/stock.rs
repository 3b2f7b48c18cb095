//! Lets code that walks a plan treat our operator as the join that it stands in for.

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;

pub type Plan = Arc<dyn ExecutionPlan>;

/// Gives the stock join that a node stands in for, if the node is our operator.
pub type StockOf = fn(&Plan) -> Option<&HashJoinExec>;
