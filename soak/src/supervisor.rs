//! Running work that may hang, panic or be interrupted, and leaving no file or process behind.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, fmt, fs, panic, thread};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;

const TICK: Duration = Duration::from_millis(50);
/// Counted in ticks, so that time in which the process was stopped does not count.
const PATIENCE_TICKS: u32 = 6000;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static PANICKED: AtomicBool = AtomicBool::new(false);

/// The error after Ctrl-C or `SIGTERM`.
#[derive(Debug)]
pub struct Interrupted;

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("interrupted")
    }
}

/// The error of all work that was running when any thread panicked.
#[derive(Debug)]
pub struct Panicked;

impl fmt::Display for Panicked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a thread panicked")
    }
}

/// Dropping it ends the child process and removes the scratch directory.
pub struct Supervisor(Arc<Scratch>);

/// Lets all supervisors hear of Ctrl-C and of panics.
pub fn install_handlers() -> Result<()> {
    // A panic in one of a store's own threads reaches its callers as no more than an error.
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        PANICKED.store(true, SeqCst);
        print(panic);
    }));
    ctrlc::set_handler(|| INTERRUPTED.store(true, SeqCst)).context("cannot catch Ctrl-C")
}

impl Supervisor {
    pub fn start(parent_dir: &Path) -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("dbparts-soak-").tempdir_in(parent_dir);
        let dir = dir.with_context(|| {
            format!("cannot write to {}; choose another place with --dir", parent_dir.display())
        })?;
        Ok(Self(Arc::new(Scratch { path: dir.keep(), slot: Mutex::new(Slot::Empty) })))
    }

    /// Runs `work` on a thread, which is abandoned if it does not return.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Scratch) -> T + Send + 'static,
    ) -> Result<T> {
        let ((sender, receiver), scratch) = (mpsc::channel(), Arc::clone(&self.0));
        thread::spawn(move || _ = sender.send(work(&scratch)));
        for _ in 0..PATIENCE_TICKS {
            let received = receiver.recv_timeout(TICK);
            ensure!(!INTERRUPTED.load(SeqCst), Interrupted);
            ensure!(!PANICKED.load(SeqCst), Panicked);
            if !matches!(received, Err(RecvTimeoutError::Timeout)) {
                return Ok(received?);
            }
        }
        bail!("it hangs: no end after {:?}", TICK * PATIENCE_TICKS)
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        if let Slot::Running(mut child) = std::mem::replace(&mut *self.0.slot.lock(), Slot::Closed)
        {
            _ = (child.kill(), child.wait());
        }
        if let Err(error) = fs::remove_dir_all(&self.0.path) {
            eprintln!("warning: cannot remove {}: {error}", self.0.path.display());
        }
    }
}

/// A directory, and one child process at a time. Only the child may create files there: then none
/// appears while the directory is being removed.
pub struct Scratch {
    path: PathBuf,
    slot: Mutex<Slot>,
}

enum Slot {
    Empty,
    Running(Child),
    Closed,
}

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Starts this program again, with the arguments that `add_args` gives it.
    pub fn spawn(&self, add_args: impl FnOnce(&mut Command)) -> Result<ChildStdout> {
        let mut command = Command::new(env::current_exe()?);
        // In a group of its own it is spared Ctrl-C, and so ends only as we choose.
        add_args(command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()));
        let mut slot = self.slot.lock();
        ensure!(matches!(*slot, Slot::Empty), "no process may start now");
        let mut child = command.spawn().context("cannot start a process")?;
        let output = child.stdout.take().expect("it is piped");
        *slot = Slot::Running(child);
        Ok(output)
    }

    /// Sends the child `SIGKILL`, and says how it ended.
    pub fn kill(&self) -> Result<ExitStatus> {
        let mut slot = self.slot.lock();
        let Slot::Running(child) = &mut *slot else { bail!("no process is running") };
        child.kill()?;
        let status = child.wait()?;
        *slot = Slot::Empty;
        Ok(status)
    }
}
