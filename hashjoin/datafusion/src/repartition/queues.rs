//! The pool as the queues of one repartitioning see it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use parking_lot::Mutex;
use tokio::sync::RwLock;

/// Queues can always spill, so they get no more than this part of the pool.
const POOL_DIVISOR: usize = 4;

/// Refuses a batch only while no two producers can be spilling.
#[derive(Debug)]
pub struct Queues {
    pool: Arc<dyn MemoryPool>,
    /// Producers hold it for reading until the pool has run short, and for writing from then on.
    turn: RwLock<()>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    is_short: bool,
    /// The producers that hold the turn for reading.
    sharers: usize,
    reserved_bytes: usize,
    /// For each consumer, what it was let off because of sharers: the batches of one turn of each.
    unreserved_bytes: HashMap<usize, usize>,
}

struct Sharer<'a>(&'a Mutex<State>);

impl<'a> Sharer<'a> {
    fn new(state: &'a Mutex<State>) -> Self {
        state.lock().sharers += 1;
        Self(state)
    }
}

impl Drop for Sharer<'_> {
    fn drop(&mut self) {
        self.0.lock().sharers -= 1;
    }
}

impl Queues {
    pub fn new(pool: Arc<dyn MemoryPool>) -> Self {
        Self { pool, turn: RwLock::default(), state: Mutex::default() }
    }

    pub fn session_pool(&self) -> Arc<dyn MemoryPool> {
        Arc::clone(&self.pool)
    }

    /// Whoever has a turn waits only for room in the queues, as all other producers then do.
    pub async fn in_turn(&self, sending: impl Future<Output = ()>) {
        if self.state.lock().is_short {
            let _alone = self.turn.write().await;
            sending.await;
        } else {
            let _shared = self.turn.read().await;
            let _sharer = Sharer::new(&self.state);
            sending.await;
        }
    }
}

impl MemoryPool for Queues {
    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let mut state = self.state.lock();
        let outcome = match self.pool.memory_limit() {
            MemoryLimit::Finite(limit) if state.reserved_bytes + bytes > limit / POOL_DIVISOR => {
                resources_err!("the queues of a repartitioning have their part of the pool")
            }
            _ => self.pool.try_grow(reservation, bytes),
        };
        state.is_short |= outcome.is_err();
        match outcome {
            Ok(()) => state.reserved_bytes += bytes,
            Err(refusal) if state.sharers == 0 => return Err(refusal),
            Err(_) => {
                *state.unreserved_bytes.entry(reservation.consumer().id()).or_default() += bytes
            }
        }
        Ok(())
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.pool.grow(reservation, bytes);
        self.state.lock().reserved_bytes += bytes;
    }

    fn shrink(&self, reservation: &MemoryReservation, mut bytes: usize) {
        let mut state = self.state.lock();
        if let Some(unreserved) = state.unreserved_bytes.get_mut(&reservation.consumer().id()) {
            (*unreserved, bytes) =
                (unreserved.saturating_sub(bytes), bytes.saturating_sub(*unreserved));
        }
        state.reserved_bytes -= bytes;
        self.pool.shrink(reservation, bytes);
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.pool.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.pool.unregister(consumer);
    }

    fn name(&self) -> &str {
        self.pool.name()
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.pool.memory_limit()
    }
}

impl fmt::Display for Queues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.pool, f)
    }
}
