//! Child processes, which never outlive the command.

use std::io;
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

/// PostgreSQL stops at once on this signal, and unlike on `KILL` takes its own children along.
const STOP: Signal = Signal::QUIT;

static RUNNING: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// A process that is stopped on drop, or when a signal ends ours.
#[derive(Debug)]
pub(crate) struct Server(Child);

impl Server {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let mut running = lock_running();
        let child = command.spawn()?;
        running.push(Pid::from_child(&child));
        Ok(Self(child))
    }

    pub fn has_exited(&mut self) -> io::Result<bool> {
        let mut running = lock_running();
        let has_exited = self.0.try_wait()?.is_some();
        // Once it is reaped, its id may go to another process.
        running.retain(|&pid| !has_exited || pid != Pid::from_child(&self.0));
        Ok(has_exited)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let own = Pid::from_child(&self.0);
        lock_running().extract_if(.., |pid| *pid == own).for_each(stop);
    }
}

pub(super) fn stop_all() {
    lock_running().drain(..).for_each(stop);
}

fn stop(pid: Pid) {
    if kill_process(pid, STOP).is_ok() {
        _ = waitpid(Some(pid), WaitOptions::empty());
    }
}

fn lock_running() -> MutexGuard<'static, Vec<Pid>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}
