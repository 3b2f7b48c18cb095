//! The keys that a join's tables share with a sieve node, and how they reach it.

use std::sync::{Arc, OnceLock, Weak};

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use parking_lot::Mutex;

use super::bits::KeyBits;
use crate::context::with_extension;
use crate::memory::limit_of;
use crate::metrics::Clock;

/// A sieve is only for speed, so it takes no memory from a pool with less than this free.
const FREE_BYTES_MIN: usize = 64 << 20;
/// How often a node yields to tables that are about to give their keys: some milliseconds' worth.
/// Waiting until they do would hang a caller that runs the partitions one by one.
const YIELDS_MAX: u32 = 10_000;

fn has_room(pool: &Arc<dyn MemoryPool>) -> bool {
    limit_of(pool).is_none_or(|limit| limit.saturating_sub(pool.reserved()) >= FREE_BYTES_MIN)
}

/// The sieves of all joins further up. It does not keep them alive.
#[derive(Clone, Default)]
pub struct Attached(Vec<Weak<Sieve>>);

impl Attached {
    fn to(context: &TaskContext) -> Self {
        context.session_config().get_extension().map(Arc::unwrap_or_clone).unwrap_or_default()
    }

    /// Those meant for the node of this identity.
    pub fn for_node(node: &Arc<()>, context: &TaskContext) -> Vec<Weak<Sieve>> {
        let is_meant = |sieve: Arc<Sieve>| Arc::ptr_eq(&sieve.node, node);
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
    pub(super) is_used_throughout: Option<OnceLock<bool>>,
    tables: usize,
    /// The keys so far, and how many tables have given them.
    partial: Mutex<(Option<KeyBits>, usize)>,
    /// `None` once it is certain that all rows will pass.
    whole: OnceLock<Option<KeyBits>>,
    pool: Arc<dyn MemoryPool>,
    reservation: MemoryReservation,
}

impl Sieve {
    /// `None` if the pool is short of memory.
    pub(super) fn new(
        node: &Arc<()>,
        key: usize,
        is_below_aggregate: bool,
        tables: usize,
        context: &TaskContext,
    ) -> Option<Arc<Self>> {
        let pool = context.memory_pool();
        if !has_room(pool) {
            return None;
        }
        Some(Arc::new(Self {
            node: Arc::clone(node),
            key,
            is_used_throughout: is_below_aggregate.then(OnceLock::new),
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
        with_extension(context, attached)
    }

    /// Takes in all rows of one table, whose key columns are `keys`.
    pub async fn fill(&self, batches: &[RecordBatch], keys: &[usize], clock: &mut Clock) {
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let is_granted =
            |&bytes: &usize| has_room(&self.pool) && self.reservation.try_grow(bytes).is_ok();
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

    pub fn is_whole(&self) -> bool {
        matches!(self.whole.get(), Some(Some(_)))
    }

    /// The rows that may have a match, if the sieve is whole. NULLs have none, whatever lies under them.
    pub fn test(&self, keys: &dyn Array) -> Option<BooleanBuffer> {
        let passed = self.whole.get()?.as_ref()?.test(keys);
        Some(keys.nulls().map_or_else(|| passed.clone(), |nulls| &passed & nulls.inner()))
    }

    /// Lets all rows pass, unless the sieve is whole already.
    pub fn give_up(&self) {
        self.whole.get_or_init(|| None);
    }

    /// The tables get their last rows together, so once one has given its keys, the rest are near.
    pub(super) async fn await_tables(&self) {
        for _ in 0..YIELDS_MAX {
            if self.whole.get().is_some() || self.partial.lock().1 == 0 {
                break;
            }
            tokio::task::yield_now().await;
        }
    }
}
