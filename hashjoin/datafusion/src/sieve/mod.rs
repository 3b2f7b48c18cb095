//! Drops probe rows that cannot match, before other operators spend time on them.
//!
//! The rule puts a [`KeySieveExec`] low on the probe side. The join's tables fill a [`Sieve`],
//! which reaches that node in the task's context, so a plan keeps nothing from one run to the next.
//! Nobody waits for long: until every table has given its keys, all rows pass.

mod bits;
mod exec;
mod sifter;
mod site;

use std::sync::{Arc, OnceLock, Weak};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use parking_lot::Mutex;

use self::bits::KeyBits;
pub use self::exec::KeySieveExec;
use self::site::Site;
use crate::metrics::Clock;

/// A sieve is only for speed, so it takes no memory from a pool with less than this free.
const FREE_BYTES_MIN: usize = 64 << 20;
/// How often a node yields to tables that are about to give their keys: some milliseconds' worth.
/// Waiting until they do would hang a caller that runs the partitions one by one.
const YIELDS_MAX: u32 = 10_000;

/// The join with a sieve on its probe side, if it has a place for one and none yet.
pub fn insert(stock: &HashJoinExec) -> Result<Option<HashJoinExec>> {
    let Some(site) = Site::of(stock).filter(|site| site.sieve().is_none()) else { return Ok(None) };
    let children = vec![Arc::clone(&stock.left), site.with_sieve()?];
    stock.builder().with_new_children(children)?.build().map(Some)
}

/// Whether a join further up has a sieve somewhere in `plan`.
pub fn reaches_into(plan: &Arc<dyn ExecutionPlan>, context: &TaskContext) -> Result<bool> {
    let has_sieve = |node: &KeySieveExec| !Attached::for_node(node, context).is_empty();
    plan.exists(|node| Ok(node.downcast_ref().is_some_and(has_sieve)))
}

fn has_room(pool: &dyn MemoryPool) -> bool {
    let MemoryLimit::Finite(limit) = pool.memory_limit() else { return true };
    limit.saturating_sub(pool.reserved()) >= FREE_BYTES_MIN
}

/// The sieves of all joins further up. It does not keep them alive.
#[derive(Clone, Default)]
struct Attached(Vec<Weak<Sieve>>);

impl Attached {
    fn to(context: &TaskContext) -> Self {
        context.session_config().get_extension().map(Arc::unwrap_or_clone).unwrap_or_default()
    }

    fn for_node(node: &KeySieveExec, context: &TaskContext) -> Vec<Weak<Sieve>> {
        let is_meant = |sieve: Arc<Sieve>| Arc::ptr_eq(&sieve.node, &node.identity);
        let Self(mut sieves) = Self::to(context);
        sieves.retain(|sieve| sieve.upgrade().is_some_and(is_meant));
        sieves
    }
}

/// The keys of all tables, in one run of a join.
#[derive(Debug)]
pub struct Sieve {
    /// Of the node that this is meant for.
    node: Arc<()>,
    /// The position of its key among the join's.
    key: usize,
    /// Below an aggregate, the first batch settles whether the sieve is used on all or on none. An
    /// expression could fail on the aggregate of part of a group, as by dividing by it.
    is_used_throughout: Option<OnceLock<bool>>,
    tables: usize,
    /// The keys so far, and how many tables have given them.
    partial: Mutex<(Option<KeyBits>, usize)>,
    /// `None` once it is certain that all rows will pass.
    whole: OnceLock<Option<KeyBits>>,
    pool: Arc<dyn MemoryPool>,
    reservation: MemoryReservation,
}

impl Sieve {
    /// `None` if the join has no sieve node.
    pub fn new(stock: &HashJoinExec, tables: usize, context: &TaskContext) -> Option<Arc<Self>> {
        let site = Site::of(stock)?;
        let pool = context.memory_pool();
        if !has_room(pool.as_ref()) {
            return None;
        }
        Some(Arc::new(Self {
            node: Arc::clone(&site.sieve()?.identity),
            key: site.key,
            is_used_throughout: site.is_below_aggregate().then(OnceLock::new),
            tables,
            partial: Mutex::default(),
            whole: OnceLock::new(),
            pool: Arc::clone(pool),
            reservation: MemoryConsumer::new("KeySieve").register(pool),
        }))
    }

    /// The context in which to execute the probe side. It does not keep the sieve alive.
    pub fn attach(self: &Arc<Self>, context: &TaskContext) -> Arc<TaskContext> {
        let mut attached = Attached::to(context);
        attached.0.push(Arc::downgrade(self));
        Arc::new(TaskContext::new(
            context.task_id(),
            context.session_id(),
            context.session_config().clone().with_extension(Arc::new(attached)),
            context.scalar_functions().clone(),
            context.higher_order_functions().clone(),
            context.aggregate_functions().clone(),
            context.window_functions().clone(),
            context.runtime_env(),
        ))
    }

    /// Takes in all rows of one table, whose key columns are `keys`.
    pub async fn fill(&self, batches: &[RecordBatch], keys: &[usize], clock: &mut Clock) {
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let is_granted = |&bytes: &usize| {
            has_room(self.pool.as_ref()) && self.reservation.try_grow(bytes).is_ok()
        };
        let Some(bytes) = KeyBits::bytes_for(rows * self.tables).filter(is_granted) else {
            return self.give_up();
        };
        let mut bits = KeyBits::new(bytes);
        for batch in batches {
            clock.step(|| bits.add(batch.column(keys[self.key]))).await;
        }
        let (partial, given) = &mut *self.partial.lock();
        if let Some(others) = partial.take() {
            self.reservation.shrink(bytes.min(others.bytes()));
            bits = bits.union(others);
        }
        *given += 1;
        if *given == self.tables {
            self.whole.get_or_init(|| Some(bits));
        } else {
            *partial = Some(bits);
        }
    }

    /// Lets all rows pass, unless the sieve is whole already.
    pub fn give_up(&self) {
        self.whole.get_or_init(|| None);
    }

    /// The tables get their last rows together, so once one has given its keys, the rest are near.
    async fn await_tables(&self) {
        for _ in 0..YIELDS_MAX {
            if self.whole.get().is_some() || self.partial.lock().1 == 0 {
                break;
            }
            tokio::task::yield_now().await;
        }
    }
}
