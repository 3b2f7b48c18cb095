//! Builds predicates from terms.

use std::sync::Arc;

use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, lit};

pub fn binary(
    left: PhysicalExprRef,
    operator: Operator,
    right: PhysicalExprRef,
) -> PhysicalExprRef {
    Arc::new(BinaryExpr::new(left, operator, right))
}

pub fn chain(terms: Vec<PhysicalExprRef>, operator: Operator) -> PhysicalExprRef {
    let chained = terms.into_iter().reduce(|left, right| binary(left, operator, right));
    chained.unwrap_or_else(|| lit(operator == Operator::And))
}
