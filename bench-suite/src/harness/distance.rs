//! How far apart two cores are. The host of a virtual machine moves them now and then, and the
//! cost of a contended latch changes with them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::utils::CachePadded;

use super::cores;

const ROUND_TRIPS: u32 = 500;
/// The first waits for the other thread to start, and any may be interrupted.
const BATCHES: usize = 4;
/// Two threads that share a core would take a time slice for each transfer.
const PATIENCE: Duration = Duration::from_millis(20);
/// Reading the clock takes about as long as a transfer.
const TRIES_PER_READING: usize = 1000;

/// The time that a cache line takes from one core to another. None unless two cores are free.
pub(crate) fn transfer_time() -> Option<Duration> {
    if cores() < 2 {
        return None;
    }
    // Relaxed throughout: the flags guard no other memory.
    let [is_theirs, is_over]: [CachePadded<AtomicBool>; 2] = Default::default();
    let pass = |from| is_theirs.compare_exchange(from, !from, Relaxed, Relaxed).is_ok();
    let deadline = Instant::now() + PATIENCE;
    let pass_in_time = || {
        while !(0..TRIES_PER_READING).any(|_| pass(false)) {
            if Instant::now() > deadline {
                return false;
            }
        }
        true
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                pass(true);
            }
        });
        let batch = |_| {
            let start = Instant::now();
            (0..ROUND_TRIPS).all(|_| pass_in_time()).then(|| start.elapsed() / (2 * ROUND_TRIPS))
        };
        let fastest = (0..BATCHES).map_while(batch).min();
        is_over.store(true, Relaxed);
        fastest
    })
}
