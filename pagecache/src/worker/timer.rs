//! The one thread that waits on behalf of all workers that have none.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::atomic::AtomicCell;

use crate::Process;

/// How long to wait before trying again to start a worker's thread.
const RETRY: Duration = Duration::from_millis(100);

pub(super) const UNPOISONED: &str = "no job runs under the lock of a worker or the timer";

/// When to wake a worker, and that worker's address, which tells equal times apart.
type Key = (Instant, usize);

/// What an alarm wakes.
pub(super) trait Wake: Send + Sync {
    /// Returns `false` if no thread can be had, so that the timer tries again.
    fn wake(self: Arc<Self>) -> bool;
}

struct Timer {
    process: Process,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    alarms: BTreeMap<Key, Weak<dyn Wake>>,
    has_thread: bool,
}

/// A request to wake a worker. Dropping it withdraws the request.
pub(super) struct Alarm(Key);

impl Alarm {
    /// `None` if the timer can get no thread.
    pub(super) fn set(due: Instant, worker: Weak<dyn Wake>) -> Option<Self> {
        let (timer, key) = (Timer::of_this_process(), (due, worker.as_ptr().addr()));
        let mut state = timer.state.lock().expect(UNPOISONED);
        if !state.has_thread {
            thread::Builder::new().name("dbparts-timer".into()).spawn(|| timer.run()).ok()?;
            state.has_thread = true;
        }
        state.alarms.insert(key, worker);
        timer.changed.notify_one();
        Some(Self(key))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        let timer = Timer::of_this_process();
        timer.state.lock().expect(UNPOISONED).alarms.remove(&self.0);
        timer.changed.notify_one();
    }
}

impl Timer {
    /// A forked child gets a new timer, as its parent's has no thread there and may be locked.
    fn of_this_process() -> &'static Self {
        static TIMER: AtomicCell<Option<&'static Timer>> = AtomicCell::new(None);
        TIMER.load().filter(|timer| timer.process.is_current()).unwrap_or_else(|| {
            let (state, changed) = Default::default();
            let timer = &*Box::leak(Box::new(Self { process: Process::current(), state, changed }));
            // The loser of a race serves its alarms all the same, but they cannot be withdrawn.
            TIMER.store(Some(timer));
            timer
        })
    }

    fn run(&self) {
        let mut state = self.state.lock().expect(UNPOISONED);
        while let Some(first) = state.alarms.first_entry() {
            let (due, address) = *first.key();
            if let Some(left) = due.checked_duration_since(Instant::now()) {
                (state, _) = self.changed.wait_timeout(state, left).expect(UNPOISONED);
                continue;
            }
            let worker = first.remove();
            drop(state);
            let is_woken = worker.upgrade().is_none_or(|worker| worker.wake());
            state = self.state.lock().expect(UNPOISONED);
            if !is_woken {
                state.alarms.insert((Instant::now() + RETRY, address), worker);
            }
        }
        state.has_thread = false;
    }
}
