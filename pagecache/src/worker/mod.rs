//! Background work that has a thread only while there is some, so that idle pools, logs and stores
//! cost none.

mod timer;

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use self::timer::{Alarm, Wake};
use crate::Process;
use crate::sync::native::{Condvar, Mutex};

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
    pub fn start(&self, job: impl FnMut() -> Option<Instant> + Send + 'static) {
        let job = Mutex::new(job);
        self.0.state.lock().job = Some(Arc::new(move || job.lock()()));
    }

    /// Makes the job run again soon. Returns `false` if no thread can be had for it.
    #[must_use = "without a thread, the caller must do the work"]
    pub fn wake(&self) -> bool {
        self.0.schedule()
    }

    /// Like [`Worker::wake`], but starts no thread, and so never allocates.
    pub fn wake_if_running(&self) {
        let mut state = self.0.state.lock();
        if state.thread.is_some() {
            self.0.notify(&mut state);
        }
    }

    /// Lets the job run no more. A run that is under way goes on.
    pub fn stop(&self) {
        let mut state = self.0.state.lock();
        let dropped_unlocked = (state.job.take(), state.alarm.take());
        drop(state);
        self.0.changed.notify_all();
        drop(dropped_unlocked);
    }

    /// Stops the worker and waits for its thread, unless the caller is that thread.
    pub fn join(&self) {
        self.stop();
        let is_other = |it: &mut JoinHandle<()>| it.thread().id() != thread::current().id();
        let thread = self.0.state.lock().thread.take_if(is_other);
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
        let mut state = self.state.lock();
        if state.job.is_none() {
            return true;
        }
        self.notify(&mut state);
        if state.thread.is_none() {
            let this = Arc::clone(self);
            state.thread = Process::spawn(self.name, move || this.run()).ok();
        }
        state.thread.is_some()
    }

    fn notify(&self, state: &mut State) {
        if !mem::replace(&mut state.is_woken, true) {
            self.changed.notify_all();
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
        let mut state = self.state.lock();
        state.alarm = None;
        loop {
            let is_idle = |state: &State| !state.is_woken && state.job.is_some();
            let left = due.map_or(LINGER, |due| due.saturating_duration_since(Instant::now()));
            self.changed.wait_while_for(&mut state, is_idle, left.min(LINGER));
            if !is_idle(&state) || due.is_some_and(|due| due <= Instant::now()) {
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
