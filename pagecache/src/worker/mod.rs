//! Background work that has a thread only while there is some, so that idle pools, logs and stores
//! cost none.
//!
//! Idle threads wait on the standard library's primitives. Those of `parking_lot` would list them in
//! a table that a forked child inherits, where the entries point to stacks that it uses again.

mod timer;

use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use self::timer::{Alarm, UNPOISONED, Wake};

/// How long a thread waits for more work before it ends.
const LINGER: Duration = Duration::from_millis(500);

/// Does what is due, and returns when it should next run unless woken sooner.
type Job = dyn Fn() -> Option<Instant> + Send + Sync;

/// Runs one job on a thread of its own, which starts on demand.
pub struct Worker(Arc<Inner>);

struct Inner {
    name: &'static str,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// `None` before the start and after the stop.
    job: Option<Arc<Job>>,
    is_woken: bool,
    /// Whether the thread sleeps. Only then is a notification worth its system call.
    is_waiting: bool,
    /// `None` once the thread has decided to end.
    thread: Option<JoinHandle<()>>,
    alarm: Option<Alarm>,
}

impl Worker {
    /// A worker without a job, whose thread will have this name.
    pub fn new(name: &'static str) -> Self {
        Self(Arc::new(Inner { name, state: Mutex::default(), changed: Condvar::new() }))
    }

    /// Gives the worker its job, which it keeps until it is stopped. The job does not run yet.
    pub fn start(&self, job: impl Fn() -> Option<Instant> + Send + Sync + 'static) {
        self.0.state.lock().expect(UNPOISONED).job = Some(Arc::new(job));
    }

    /// Makes the job run again soon. Returns `false` if no thread can be had for it.
    #[must_use = "without a thread, the caller must do the work"]
    pub fn wake(&self) -> bool {
        self.0.schedule()
    }

    /// Like [`Worker::wake`], but starts no thread, and so never allocates.
    pub fn wake_if_running(&self) {
        let mut state = self.0.state.lock().expect(UNPOISONED);
        if state.thread.is_some() {
            self.0.notify(&mut state);
        }
    }

    /// Lets the job run no more. A run that is under way goes on.
    pub fn stop(&self) {
        let mut state = self.0.state.lock().expect(UNPOISONED);
        let dropped_unlocked = (state.job.take(), state.alarm.take());
        drop(state);
        self.0.changed.notify_one();
        drop(dropped_unlocked);
    }

    /// Stops the worker and waits for its thread, unless the caller is that thread.
    pub fn join(&self) {
        self.stop();
        let is_other = |it: &mut JoinHandle<()>| it.thread().id() != thread::current().id();
        let thread = self.0.state.lock().expect(UNPOISONED).thread.take_if(is_other);
        if let Some(thread) = thread {
            // A job reports its own panic.
            _ = thread.join();
        }
    }
}

impl Wake for Inner {
    fn wake(self: Arc<Self>) -> bool {
        self.schedule()
    }
}

impl Inner {
    fn schedule(self: &Arc<Self>) -> bool {
        let mut state = self.state.lock().expect(UNPOISONED);
        if state.job.is_none() {
            return true;
        }
        self.notify(&mut state);
        if state.thread.is_none() {
            let (builder, this) = (thread::Builder::new(), Arc::clone(self));
            state.thread = builder.name(self.name.into()).spawn(move || this.run()).ok();
        }
        state.thread.is_some()
    }

    fn notify(&self, state: &mut State) {
        if !mem::replace(&mut state.is_woken, true) && state.is_waiting {
            self.changed.notify_one();
        }
    }

    fn run(self: Arc<Self>) {
        let mut due = None;
        while let Some(job) = self.next_run(due) {
            due = job();
        }
    }

    /// Waits until the job is woken or `due`. If that takes long, leaves it to the timer.
    fn next_run(self: &Arc<Self>, due: Option<Instant>) -> Option<Arc<Job>> {
        let mut state = self.state.lock().expect(UNPOISONED);
        state.alarm = None;
        loop {
            let is_idle = |state: &mut State| !state.is_woken && state.job.is_some();
            let left = due.map_or(LINGER, |due| due.saturating_duration_since(Instant::now()));
            state.is_waiting = true;
            (state, _) = self
                .changed
                .wait_timeout_while(state, left.min(LINGER), is_idle)
                .expect(UNPOISONED);
            state.is_waiting = false;
            if !is_idle(&mut state) || due.is_some_and(|due| due <= Instant::now()) {
                state.is_woken = false;
                return state.job.clone();
            }
            state.alarm = due.and_then(|due| Alarm::set(due, Arc::<Self>::downgrade(self)));
            if due.is_none() || state.alarm.is_some() {
                state.thread = None;
                return None;
            }
        }
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Worker").field(&self.0.name).finish()
    }
}
