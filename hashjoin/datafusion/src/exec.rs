//! The operator.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, exec_err, internal_err};
use datafusion::error::{DataFusionError, SharedResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, PlanProperties, StatisticsArgs,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::build::{Build, Built};
use crate::dictionaries::Dictionaries;
use crate::left_alone::LeftAlone;
use crate::memory::Allowance;
use crate::metrics::Metrics;
use crate::order::planner;
use crate::probe::Probe;
use crate::pushdown::{self, Reporter};
use crate::recipe::{Numbering, Recipe};
use crate::sieve::{self, Sieve};
use crate::spill::{DiskUsage, SpillDisk};
use crate::stock::Plan;
use crate::team::TeamStatus;

/// A hash join that spills to disk when the memory pool runs short.
///
/// It has the inputs, schema, partitioning, ordering and statistics of the `HashJoinExec` that it
/// was made from. The rule drops the ordering where an aggregate above has no use for it.
pub struct SpillingHashJoinExec {
    /// Never executed.
    stock: HashJoinExec,
    recipe: Arc<Recipe>,
    /// In place of the stock ones, if the operator keeps no order.
    unordered: Option<Arc<PlanProperties>>,
    metrics: ExecutionPlanMetricsSet,
    disk_usage: DiskUsage,
    run: Mutex<Run>,
}

/// The latest execution of the partitions.
#[derive(Default)]
struct Run {
    /// What they have not collected yet. So the plan holds on to no table once all have started,
    /// and a partition that finds nothing here starts another run.
    tickets: Vec<Option<Ticket>>,
    team: TeamStatus,
}

/// A partition's way to its table.
struct Ticket {
    table: Claim,
    sieve: Option<Arc<Sieve>>,
}

enum Claim {
    Shared(Shared<BoxFuture<'static, SharedResult<Arc<Built>>>>),
    Own(Option<Reporter>),
}

impl SpillingHashJoinExec {
    /// An operator that can stand in for `stock`.
    ///
    /// # Errors
    ///
    /// If the join is one of those that [stay with the stock operator](crate#limits).
    pub fn try_new(stock: &HashJoinExec) -> Result<Self> {
        let recipe = Recipe::new(stock, Self::stock_of)?;
        Ok(Self::with(stock.builder().build()?, recipe, None))
    }

    fn with(stock: HashJoinExec, recipe: Recipe, unordered: Option<Arc<PlanProperties>>) -> Self {
        let (metrics, disk_usage, run) = Default::default();
        Self { stock, recipe: Arc::new(recipe), unordered, metrics, disk_usage, run }
    }

    /// If the node is a join that would sort after a spill, one that does not. Otherwise the node.
    pub(crate) fn unordered(node: Plan) -> Result<Plan> {
        let Some(join) = node.downcast_ref::<Self>().filter(|it| it.recipe.numbering.probe) else {
            return Ok(node);
        };
        let mut recipe = Recipe::new(&join.stock, Self::stock_of)?;
        recipe.numbering = Numbering::default();
        let mut equivalences = node.equivalence_properties().clone();
        equivalences.clear_orderings();
        let properties = PlanProperties::clone(node.properties()).with_eq_properties(equivalences);
        Ok(Arc::new(Self::with(join.stock.builder().build()?, recipe, Some(Arc::new(properties)))))
    }

    /// The join that this one stands in for: its keys, type, filter and so on.
    pub fn stock(&self) -> &HashJoinExec {
        &self.stock
    }

    pub(crate) fn stock_of(node: &Arc<dyn ExecutionPlan>) -> Option<&HashJoinExec> {
        node.downcast_ref::<Self>().map(Self::stock)
    }

    /// A changed join may no longer be supported, and then stays as it is.
    pub(crate) fn or_stock(stock: HashJoinExec) -> Arc<dyn ExecutionPlan> {
        match Self::try_new(&stock) {
            Ok(ours) => Arc::new(ours),
            Err(refusal) => LeftAlone::refused(&refusal, Arc::new(stock)),
        }
    }

    fn partitions(&self) -> usize {
        self.stock.right.output_partitioning().partition_count()
    }

    fn tables(&self) -> usize {
        if self.stock.mode == PartitionMode::Partitioned { self.partitions() } else { 1 }
    }

    fn ticket(
        &self,
        partition: usize,
        metrics: &Metrics,
        context: &Arc<TaskContext>,
    ) -> Result<Ticket> {
        let mut run = self.run.lock();
        if let Some(ticket) = run.tickets.get_mut(partition).and_then(Option::take) {
            return Ok(ticket);
        }
        // Partitions do not say which run they belong to, so two open teams would mix.
        if run.team.is_open() {
            return exec_err!(
                "partition {partition} of a {} join cannot run again while another partition has \
                 not finished; call reset_state on the plan first",
                self.stock.join_type
            );
        }
        let is_repeat = !std::mem::take(&mut run.tickets).is_empty();
        if is_repeat {
            pushdown::withdraw(&self.stock)?;
        }
        let mut reporters = if is_repeat && self.tables() > 1 {
            // For the same reason, tables that waited for each other might wait for ever.
            Vec::new().into_iter()
        } else {
            let config = context.session_config().options();
            pushdown::reporters(&self.stock, Self::stock_of, self.tables(), config)?.into_iter()
        };
        let all = 0..self.partitions();
        let sieve = sieve::for_run(&self.stock, Self::stock_of, self.tables(), context);
        let ticket = |table| Some(Ticket { table, sieve: sieve.clone() });
        run.tickets = if self.stock.mode == PartitionMode::Partitioned {
            all.map(|_| ticket(Claim::Own(reporters.next()))).collect()
        } else {
            let mut build = self.build(0, reporters.next(), sieve.clone(), metrics, context)?;
            if self.recipe.tracks_build_rows() && self.partitions() > 1 {
                run.team = TeamStatus::open();
                build.team = run.team.clone();
            }
            let built = build.run().map_err(Arc::new).boxed().shared();
            all.map(|_| ticket(Claim::Shared(built.clone()))).collect()
        };
        Ok(run.tickets[partition].take().expect("just issued"))
    }

    fn build(
        &self,
        table: usize,
        reporter: Option<Reporter>,
        sieve: Option<Arc<Sieve>>,
        metrics: &Metrics,
        context: &Arc<TaskContext>,
    ) -> Result<Build> {
        Ok(Build {
            recipe: Arc::clone(&self.recipe),
            input: self.build_input(table, Arc::clone(context))?,
            allowance: Allowance::new("SpillingHashJoin", context, table, self.tables()),
            disk: self.disk(metrics, context),
            dictionaries: Arc::new(Dictionaries::new(
                self.recipe.selected(),
                self.tables(),
                context,
            )),
            reporter,
            sieve,
            metrics: metrics.clone(),
            probers: self.partitions() / self.tables(),
            team: TeamStatus::default(),
            batch_rows: context.session_config().batch_size(),
        })
    }

    fn disk(&self, metrics: &Metrics, context: &TaskContext) -> SpillDisk {
        SpillDisk {
            manager: Arc::clone(&context.runtime_env().disk_manager),
            usage: Arc::clone(&self.disk_usage),
            metrics: metrics.clone(),
        }
    }

    /// The input of a shared table starts to run as soon as it is executed. So if a join further
    /// up has a sieve in it, it is executed only when that join asks for rows.
    fn build_input(
        &self,
        table: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let left = Arc::clone(&self.stock.left);
        if self.tables() > 1 || !sieve::reaches_into(&left, &context)? {
            return left.execute(table, context);
        }
        let schema = left.schema();
        let batches = stream::once(async move { left.execute(table, context) }).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }
}

impl ExecutionPlan for SpillingHashJoinExec {
    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (left, right) =
            (self.stock.left.output_partitioning().partition_count(), self.partitions());
        if left != self.tables() || partition >= right {
            let mode = self.stock.mode;
            return internal_err!(
                "a {mode:?} join of {left} and {right} partitions cannot run partition {partition}"
            );
        }
        let metrics = Metrics::new(&self.metrics, partition);
        let Ticket { table, sieve } = self.ticket(partition, &metrics, &context)?;
        let probe_context =
            sieve.as_ref().map_or_else(|| Arc::clone(&context), |sieve| sieve.attach(&context));
        let (built, place) = match table {
            Claim::Shared(built) => (built.map_err(DataFusionError::Shared).boxed(), partition),
            Claim::Own(reporter) => {
                (self.build(partition, reporter, sieve, &metrics, &context)?.run().boxed(), 0)
            }
        };
        let input = self.stock.right.execute(partition, probe_context)?;
        let (recipe, disk) = (Arc::clone(&self.recipe), self.disk(&metrics, &context));
        let probe =
            Probe { recipe, input, place, partition, partitions: right, disk, metrics, context };
        Ok(probe.stream(built))
    }

    fn name(&self) -> &str {
        Self::static_name()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.stock.builder().with_new_children(children)?.build().map(Self::or_stock)
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        // The new join forgets the filter, but the scans would keep it.
        pushdown::withdraw(&self.stock)?;
        self.stock.builder().reset_state().build().map(Self::or_stock)
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Arc<dyn ExecutionPlan>> {
        self.stock.builder().with_fetch(limit).build().ok().map(Self::or_stock)
    }

    fn fetch(&self) -> Option<usize> {
        self.stock.fetch()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.unordered.as_ref().unwrap_or(self.stock.properties())
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.stock.children()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.stock.input_distribution_requirements()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        if self.unordered.is_some() {
            return vec![false; 2];
        }
        planner::maintains_input_order(&self.stock, Self::stock_of)
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.stock.apply_expressions(f)
    }

    fn dynamic_expressions_produced(&self) -> Vec<PhysicalExprRef> {
        self.stock.dynamic_expressions_produced()
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.stock.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        input_stats: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.stock.statistics_from_inputs(input_stats, args)
    }
}

impl DisplayAs for SpillingHashJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The stock operator starts these formats with its name.
        if matches!(format, DisplayFormatType::Default | DisplayFormatType::Verbose) {
            f.write_str("Spilling")?;
        }
        self.stock.fmt_as(format, f)
    }
}

impl fmt::Debug for SpillingHashJoinExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(self.name()).field(&self.stock).finish()
    }
}
