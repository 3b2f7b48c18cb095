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

/// After this many turns without a refusal, the producers work side by side again.
const CALM_TURNS: u32 = 256;

/// Refuses a batch only while no two producers can be spilling.
#[derive(Debug)]
pub struct Queues {
    pool: Arc<dyn MemoryPool>,
    /// Producers hold it for writing while the pool is short, and otherwise for reading.
    turn: RwLock<()>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// How many more turns are taken alone.
    lone_turns: u32,
    /// The producers that hold the turn for reading.
    sharers: usize,
    reserved_bytes: usize,
    /// For each consumer, what it was let off because of sharers: the batch that each had in hand.
    /// To overdraw the pool for those would fail every other operator.
    unreserved_bytes: HashMap<usize, usize>,
}

impl State {
    fn take_lone_turn(&mut self) -> bool {
        let is_due = self.lone_turns > 0;
        self.lone_turns -= u32::from(is_due);
        is_due
    }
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
        if self.state.lock().take_lone_turn() {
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
            // Queues can spill at little cost, so they leave the rest to those that cannot.
            MemoryLimit::Finite(limit)
                if state.reserved_bytes + bytes > limit / 4
                    && self.pool.reserved() + bytes > limit / 2 =>
            {
                resources_err!("the queues of a repartitioning have their part of the pool")
            }
            _ => self.pool.try_grow(reservation, bytes),
        };
        if outcome.is_err() {
            state.lone_turns = CALM_TURNS;
        }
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
