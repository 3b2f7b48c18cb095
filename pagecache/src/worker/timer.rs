//! The one thread that waits on behalf of all workers that have none.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crate::process::{PerProcess, Process};
use crate::sync::native::{Condvar, Mutex};

/// How long to wait before trying again to start a worker's thread.
const RETRY: Duration = Duration::from_millis(100);

/// When to wake a worker, and that worker's address, which tells equal times apart.
type Key = (Instant, usize);

/// What an alarm wakes.
pub(super) trait Wake: Send + Sync {
    /// Returns `false` if no thread can be had, so that the timer tries again.
    fn wake(self: Arc<Self>) -> bool;
}

#[derive(Default)]
struct Timer {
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
        let mut state = timer.state.lock();
        if !state.has_thread {
            Process::spawn("dbparts-timer", || timer.run()).ok()?;
            state.has_thread = true;
        }
        state.alarms.insert(key, worker);
        timer.changed.notify_all();
        Some(Self(key))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        let timer = Timer::of_this_process();
        timer.state.lock().alarms.remove(&self.0);
        timer.changed.notify_all();
    }
}

impl Timer {
    /// A forked child gets a new timer, as its parent's has no thread there and may be locked.
    fn of_this_process() -> &'static Self {
        static TIMER: PerProcess<Timer> = PerProcess::new();
        TIMER.get(Self::default)
    }

    fn run(&self) {
        let mut state = self.state.lock();
        while let Some(first) = state.alarms.first_entry() {
            let (due, address) = *first.key();
            if let Some(left) = due.checked_duration_since(Instant::now()) {
                self.changed.wait_for(&mut state, left);
                continue;
            }
            let worker = first.remove();
            drop(state);
            let is_woken = worker.upgrade().is_none_or(|worker| worker.wake());
            state = self.state.lock();
            if !is_woken {
                state.alarms.insert((Instant::now() + RETRY, address), worker);
            }
        }
        state.has_thread = false;
    }
}
