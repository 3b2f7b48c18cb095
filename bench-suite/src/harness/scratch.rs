//! Scratch directories, which never outlive the command.

use std::io::{self, ErrorKind, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, process};

use anyhow::{Context, Result};
use tempfile::TempDir;

const TMPFS: &str = "/dev/shm";
/// Containers often have a `/dev/shm` of only 64 MiB.
const TMPFS_FREE_BYTES_MIN: u64 = 2 << 30;
const EXIT_INTERRUPTED: i32 = 130;

/// The directories under which all scratch data lies.
static ROOTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// What the harness offers to a running arm.
#[derive(Debug)]
pub struct Run {
    disk: PathBuf,
    tmpfs: Option<PathBuf>,
}

impl Run {
    /// A new, empty directory in memory. It is on the disk if the machine has no roomy tmpfs, and
    /// then the report says so.
    pub fn tmpfs_dir(&self) -> Result<ScratchDir> {
        ScratchDir::new(self.tmpfs.as_ref().unwrap_or(&self.disk))
    }

    /// A new, empty directory under `--dir`, for cases that time syncs.
    pub fn disk_dir(&self) -> Result<ScratchDir> {
        ScratchDir::new(&self.disk)
    }
}

/// A directory that is removed on drop. It dereferences to its [`Path`].
#[derive(Debug)]
pub struct ScratchDir(TempDir);

impl ScratchDir {
    fn new(root: &Path) -> Result<Self> {
        let dir = tempfile::Builder::new().prefix("run-").tempdir_in(root);
        dir.map(Self).context("cannot create a scratch directory")
    }
}

impl Deref for ScratchDir {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.path()
    }
}

impl AsRef<Path> for ScratchDir {
    fn as_ref(&self) -> &Path {
        self
    }
}

/// Removes all of the process's scratch data when it is dropped, or a signal ends the process.
#[derive(Debug)]
pub(crate) struct Scratch(Run);

impl Scratch {
    pub fn create(dir: &Path) -> Result<Self> {
        ctrlc::set_handler(|| {
            // The lock is held to the end, so `settle` never returns after an interrupt.
            let mut roots = lock_roots();
            super::server::stop_all();
            remove_all(&mut roots);
            process::exit(EXIT_INTERRUPTED);
        })
        .context("cannot catch Ctrl-C")?;
        let disk = create_root(dir).with_context(|| {
            format!("cannot write to {}; choose another place with --dir", dir.display())
        })?;
        let roomy = rustix::fs::statvfs(TMPFS)
            .is_ok_and(|fs| fs.f_bavail.saturating_mul(fs.f_frsize) >= TMPFS_FREE_BYTES_MIN);
        let tmpfs = if roomy { create_root(Path::new(TMPFS)).ok() } else { None };
        Ok(Self(Run { disk, tmpfs }))
    }

    pub fn run(&self) -> &Run {
        &self.0
    }

    pub fn has_tmpfs(&self) -> bool {
        self.0.tmpfs.is_some()
    }

    /// Blocks if the process is being interrupted: an arm that lost its files has not failed.
    pub fn settle(&self) {
        drop(lock_roots());
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove_all(&mut lock_roots());
    }
}

fn lock_roots() -> MutexGuard<'static, Vec<PathBuf>> {
    ROOTS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn create_root(parent: &Path) -> io::Result<PathBuf> {
    let parent = parent.canonicalize()?;
    let mut roots = lock_roots();
    let root = tempfile::Builder::new().prefix("dbparts-scratch-").tempdir_in(parent)?.keep();
    roots.push(root.clone());
    Ok(root)
}

fn remove_all(roots: &mut Vec<PathBuf>) {
    // After an interrupt the arms still run, and may create files as fast as they are removed.
    const ATTEMPTS: usize = 1000;
    for root in roots.drain(..) {
        let gone = || fs::remove_dir_all(&root).is_err_and(|e| e.kind() == ErrorKind::NotFound);
        if !(0..ATTEMPTS).any(|_| gone()) {
            let _ = writeln!(io::stderr(), "warning: cannot remove {}", root.display());
        }
    }
}
