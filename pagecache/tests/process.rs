//! Real files beside what a whole process shares: children, descriptors and the current directory.
#![cfg(unix)]
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, iter, thread};

use pagecache::fs::{Access, Caching, File, FileSystem, OsFileSystem, Sharing};
use pagecache::{Error, FileId, Pool, PoolOptions};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::tempdir;

/// Held by every test, since each disturbs the whole process.
static ALONE: Mutex<()> = Mutex::new(());

fn lock(dir: &Path) -> Option<Box<dyn File>> {
    let file = OsFileSystem.open(&dir.join("lock"), Access::Create, Caching::Cached).unwrap();
    file.try_lock(Sharing::Exclusive).unwrap().then_some(file)
}

/// A command whose process calls `work` between `fork` and `exec`.
fn forking(work: impl FnMut() -> io::Result<()> + Send + Sync + 'static) -> Command {
    let mut command = Command::new("true");
    // SAFETY: the callers only make system calls and free memory, which the C library allows in a
    // forked child.
    unsafe { command.pre_exec(work) };
    command
}

fn pool_with_new_file(path: impl AsRef<Path>) -> Pool {
    let pool = PoolOptions::new().memory_bytes(1 << 20).build().unwrap();
    pool.open_file(FileId::new(0), path, Access::CreateNew).unwrap();
    pool
}

#[test]
fn a_forked_child_does_not_release_its_parents_lock() {
    let _alone = ALONE.lock();
    let dir = tempdir().unwrap();
    let mut held = lock(dir.path());
    let mut child = forking(move || {
        drop(held.take());
        Ok(())
    });
    assert!(child.status().unwrap().success());
    assert!(lock(dir.path()).is_none());
    drop(child);
    assert!(lock(dir.path()).is_some());
}

#[test]
fn a_forked_child_does_not_keep_its_parents_lock_alive() {
    let _alone = ALONE.lock();
    let dir = tempdir().unwrap();
    let held = lock(dir.path()).unwrap();
    let (mut has_forked, mut forked) = io::pipe().unwrap();
    let (mut may_go_on, mut go_on) = io::pipe().unwrap();
    let mut child = forking(move || forked.write_all(b"!").and(may_go_on.read_exact(&mut [0])));
    let child = thread::spawn(move || child.status());

    has_forked.read_exact(&mut [0]).unwrap();
    drop(held);
    let is_free = lock(dir.path()).is_some();
    go_on.write_all(b"!").unwrap();
    assert!(child.join().unwrap().unwrap().success() && is_free);
}

#[cfg(target_os = "linux")]
#[test]
fn another_program_inherits_no_file() {
    let _alone = ALONE.lock();
    let dir = tempdir().unwrap();
    let _files = (lock(dir.path()).unwrap(), OsFileSystem.scratch(dir.path()).unwrap());
    let files_of = |process: &str| {
        let listing = Command::new("ls").args(["-l", &format!("/proc/{process}/fd")]).output();
        String::from_utf8(listing.unwrap().stdout)
            .unwrap()
            .matches(dir.path().to_str().unwrap())
            .count()
    };
    assert_eq!((files_of(&std::process::id().to_string()), files_of("self")), (2, 0));
}

#[test]
fn running_out_of_descriptors_leaves_a_pool_usable() {
    let _alone = ALONE.lock();
    let dir = tempdir().unwrap();
    let pool = pool_with_new_file(dir.path().join("first"));
    let open_second = || pool.open_file(FileId::new(1), dir.path().join("second"), Access::Create);

    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: Some(64), ..limit }).unwrap();
    let hoard: Vec<_> = iter::from_fn(|| fs::File::open(dir.path()).ok()).collect();
    let outcomes = [open_second(), pool.flush()];
    drop(hoard);
    setrlimit(Resource::Nofile, limit).unwrap();

    assert!(matches!(outcomes, [Err(Error::Io { .. }), Ok(())]), "{outcomes:?}");
    open_second().unwrap();
    pool.flush().unwrap();
}

#[test]
fn a_flush_finds_its_directory_after_the_current_one_has_changed() {
    let _alone = ALONE.lock();
    let (dir, home) = (tempdir().unwrap(), env::current_dir().unwrap());
    fs::create_dir(dir.path().join("relative")).unwrap();
    env::set_current_dir(dir.path()).unwrap();
    let pool = pool_with_new_file("relative/pages");
    env::set_current_dir(home).unwrap();
    pool.flush().unwrap();
}
