//! A node that passes for one of DataFusion's, in downcasts and codecs too, and adds one thing.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{OrderingRequirements, PhysicalExprRef};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements,
    PlanProperties, StatisticsArgs, replace_children_if_necessary,
};

use crate::stock::Plan;

/// What a [`Proxy`] adds to its node.
pub trait Addition: fmt::Debug + Send + Sync + 'static {
    /// A proxy with the same addition, for a changed node.
    fn renew(&self, node: Plan) -> Result<Plan>;

    fn execute(
        &self,
        node: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        node.execute(partition, context)
    }

    fn metrics(&self, node: &Plan) -> Option<MetricsSet> {
        node.metrics()
    }

    /// A name and a value to end the node's line in `EXPLAIN`.
    fn remark(&self) -> Option<(&str, &str)> {
        None
    }
}

#[derive(Debug)]
pub struct Proxy {
    node: Plan,
    addition: Box<dyn Addition>,
}

impl Proxy {
    pub fn of(node: Plan, addition: impl Addition) -> Plan {
        Arc::new(Self { node, addition: Box::new(addition) })
    }

    /// The node itself, or the one that it is a proxy of.
    pub fn peel(node: &Plan) -> &Plan {
        let proxy = (node.as_ref() as &dyn Any).downcast_ref::<Self>();
        proxy.map_or(node, |proxy| &proxy.node)
    }

    /// Whether the node passes for another, and is somebody else's. Such a one may do anything.
    pub fn is_foreign(node: &Plan) -> bool {
        Self::peel(node).downcast_delegate().is_some()
    }
}

impl ExecutionPlan for Proxy {
    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.addition.execute(&self.node, partition, context)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.addition.metrics(&self.node)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        self.addition.renew(replace_children_if_necessary(Arc::clone(&self.node), children)?)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        self.addition.renew(Arc::clone(&self.node).reset_state()?)
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Plan> {
        self.addition.renew(self.node.with_fetch(limit)?).ok()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.node.as_ref())
    }

    fn name(&self) -> &str {
        self.node.name()
    }

    fn fetch(&self) -> Option<usize> {
        self.node.fetch()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.node.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.node.children()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.node.input_distribution_requirements()
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        self.node.required_input_ordering()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        self.node.maintains_input_order()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        self.node.benefits_from_input_partitioning()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.node.apply_expressions(f)
    }

    fn dynamic_expressions_produced(&self) -> Vec<PhysicalExprRef> {
        self.node.dynamic_expressions_produced()
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.node.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        input_stats: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.node.statistics_from_inputs(input_stats, args)
    }
}

impl DisplayAs for Proxy {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.fmt_as(format, f)?;
        match (self.addition.remark(), format) {
            (None, _) => Ok(()),
            (Some((name, value)), DisplayFormatType::TreeRender) => writeln!(f, "{name}={value}"),
            (Some((name, value)), _) => write!(f, ", {name}=[{value}]"),
        }
    }
}
