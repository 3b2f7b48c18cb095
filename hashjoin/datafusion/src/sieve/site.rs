//! Where a sieve goes: as far down the probe side as the key's column can be followed.

use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::replace_children_if_necessary;

use super::KeySieveExec;
use crate::proxy::Proxy;
use crate::stock::{Plan, StockOf};

/// The way from a join's probe input to the place of its sieve.
pub struct Site<'a> {
    /// The position of the sieve's key among the join's.
    pub key: usize,
    /// The nodes on the way, each with the position of the child that the way goes on to.
    way: Vec<(&'a Plan, usize)>,
    end: Place<'a>,
}

/// A column of a node's output.
#[derive(Clone, Copy)]
struct Place<'a> {
    node: &'a Plan,
    column: usize,
}

impl<'a> Site<'a> {
    /// For the first integer key whose sieve would spare some node work. `None` also if the join
    /// needs probe rows without a match.
    pub fn of(join: &'a HashJoinExec, stock_of: StockOf) -> Option<Self> {
        use JoinType as T;
        let may_drop = matches!(
            join.join_type,
            T::Inner | T::Left | T::LeftSemi | T::RightSemi | T::LeftAnti | T::LeftMark
        ) && join.null_equality == NullEquality::NullEqualsNothing
            && !join.null_aware;
        let site = |(key, (build, probe)): (usize, &(PhysicalExprRef, PhysicalExprRef))| {
            let data_type = probe.data_type(&join.right.schema()).ok()?;
            let is_alike = build.data_type(&join.left.schema()).ok()? == data_type;
            let column = column_of(probe).filter(|_| is_alike && data_type.is_integer())?;
            let site = Self::follow(key, Place { node: &join.right, column }, stock_of);
            site.way.iter().any(|(node, _)| !node.is::<KeySieveExec>()).then_some(site)
        };
        may_drop.then(|| join.on.iter().enumerate().find_map(site))?
    }

    fn follow(key: usize, mut end: Place<'a>, stock_of: StockOf) -> Self {
        let mut way = Vec::new();
        while let Some((child, column)) = end.source(stock_of).filter(|_| end.sieve().is_none()) {
            way.push((end.node, child));
            end = Place { node: end.node.children()[child], column };
        }
        Self { key, way, end }
    }

    /// The node that is already there. Joins on the same column share one.
    pub fn sieve(&self) -> Option<&'a KeySieveExec> {
        self.end.sieve()
    }

    pub fn is_below_aggregate(&self) -> bool {
        self.way.iter().any(|(node, _)| node.is::<AggregateExec>())
    }

    /// The join's probe input, with a new node at the end of the way.
    pub fn with_sieve(&self) -> Result<Plan> {
        let Place { node, column } = self.end;
        let column = Column::new(node.schema().field(column).name(), column);
        let sieve: Plan = Arc::new(KeySieveExec::new(Arc::clone(node), column));
        self.way.iter().try_rfold(sieve, |below, &(node, child)| {
            let mut children: Vec<_> = node.children().into_iter().cloned().collect();
            children[child] = below;
            replace_children_if_necessary(Arc::clone(node), children)
        })
    }
}

impl<'a> Place<'a> {
    fn sieve(self) -> Option<&'a KeySieveExec> {
        self.node.downcast_ref::<KeySieveExec>().filter(|sieve| sieve.column.index() == self.column)
    }

    /// The child, and its column, that this column is a copy of, provided that dropping a value
    /// there changes no output row with another value.
    fn source(self, stock_of: StockOf) -> Option<(usize, usize)> {
        let Self { node, column } = self;
        // A limit would let other rows in, and a wrapper may do anything.
        if node.fetch().is_some() || Proxy::is_foreign(node) {
            return None;
        }
        if let Some(stock) = stock_of(node) {
            return join_source(stock, column);
        }
        let column = if let Some(filter) = node.downcast_ref::<FilterExec>() {
            filter.projection().as_ref().map_or(column, |columns| columns[column])
        } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
            column_of(&projection.expr()[column].expr)?
        } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
            let groups = aggregate.group_expr();
            let is_plain = groups.is_single() && aggregate.limit_options().is_none();
            column_of(&groups.expr().get(column).filter(|_| is_plain)?.0)?
        } else {
            let moves_rows = node.is::<RepartitionExec>() || node.is::<CoalescePartitionsExec>();
            (moves_rows || node.is::<KeySieveExec>()).then_some(column)?
        };
        Some((0, column))
    }
}

/// Never the side whose missing rows the join replaces with NULLs or with a false mark.
fn join_source(join: &HashJoinExec, column: usize) -> Option<(usize, usize)> {
    use JoinType as T;
    let column = join.projection.as_ref().map_or(column, |columns| columns[column]);
    let [left, right] = [&join.left, &join.right].map(|side| side.schema().fields().len());
    match join.join_type {
        _ if join.null_aware => None,
        T::Inner | T::Left | T::LeftSemi | T::LeftAnti | T::LeftMark if column < left => {
            Some((0, column))
        }
        T::Inner | T::Right if column >= left => Some((1, column - left)),
        T::RightSemi | T::RightAnti | T::RightMark if column < right => Some((1, column)),
        _ => None,
    }
}

fn column_of(expression: &PhysicalExprRef) -> Option<usize> {
    expression.downcast_ref().map(Column::index)
}
