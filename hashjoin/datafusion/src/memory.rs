//! How much of the pool a table takes.
//!
//! A finished table cannot give memory back, and neither can most other operators. So a table that
//! could spill leaves room: it takes at most half of what the others leave, and the tables of one
//! operator together at most three quarters of the pool.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use parking_lot::Mutex;

/// `None` if the pool has no limit, or does not tell it.
pub fn limit_of(pool: &Arc<dyn MemoryPool>) -> Option<usize> {
    let MemoryLimit::Finite(limit) = pool.memory_limit() else { return None };
    Some(limit)
}

/// One table's reservations.
#[derive(Debug)]
pub struct Allowance {
    pool: Arc<dyn MemoryPool>,
    main: MemoryReservation,
    /// For where `main` is refused. A fair pool caps each consumer that can spill, however much of
    /// it is free.
    essential: Mutex<MemoryReservation>,
    tables: usize,
}

impl Allowance {
    /// For one of an operator's `tables`, or for the sort of one of its partitions.
    pub fn new(name: &str, context: &TaskContext, table: usize, tables: usize) -> Self {
        let pool = Arc::clone(context.memory_pool());
        let main = MemoryConsumer::new(format!("{name}[{table}]"))
            .with_can_spill(context.runtime_env().disk_manager.tmp_files_enabled())
            .register(&pool);
        let essential = MemoryConsumer::new(format!("{name}Essential[{table}]"));
        Self { essential: Mutex::new(essential.register(&pool)), pool, main, tables }
    }

    pub fn bytes(&self) -> usize {
        self.main.size() + self.essential.lock().size()
    }

    pub fn can_spill(&self) -> bool {
        self.main.consumer().can_spill()
    }

    /// Holds at least `bytes` from now on, if that is fair and the pool agrees.
    pub fn request(&self, bytes: usize) -> bool {
        let is_fair = || self.share().is_none_or(|share| bytes <= share);
        let missing = bytes.saturating_sub(self.bytes());
        // A fair pool gives as much to an idle repartitioning as to a table, which is often too little.
        let is_modest =
            || limit_of(&self.pool).is_some_and(|limit| bytes <= limit / 4 / self.tables);
        let grow_essential = || is_modest() && self.essential.lock().try_grow(missing).is_ok();
        missing == 0 || is_fair() && (self.main.try_grow(missing).is_ok() || grow_essential())
    }

    /// Holds at least `bytes`, whether that is fair or not.
    pub fn ensure(&self, bytes: usize) -> Result<()> {
        match bytes.saturating_sub(self.bytes()) {
            0 => Ok(()),
            missing => {
                self.main.try_grow(missing).or_else(|_| self.essential.lock().try_grow(missing))
            }
        }
    }

    /// Holds at least `bytes`, even past the pool's limit: they are in use already.
    pub fn overdraw(&self, bytes: usize) {
        let essential = self.essential.lock();
        essential.resize(essential.size().max(bytes.saturating_sub(self.main.size())));
    }

    /// Chooses the budget of a table that spills, and holds at least that much from now on. It is
    /// half a share, because a table that spills gains little from more.
    pub fn budget(&self) -> usize {
        let mut budget = self.share().unwrap_or(self.bytes()) / 2;
        while !self.request(budget) {
            budget /= 2;
        }
        budget
    }

    pub fn shrink_to(&self, bytes: usize) {
        self.main.resize(bytes.min(self.main.size()));
        let essential = self.essential.lock();
        essential.resize(essential.size().min(bytes - self.main.size()));
    }

    fn share(&self) -> Option<usize> {
        let limit = limit_of(&self.pool)?;
        let others = self.pool.reserved().saturating_sub(self.bytes());
        Some((limit.saturating_sub(others) / 2).min(limit / 4 * 3 / self.tables))
    }
}
