//! What only real directories can show, on any system.

use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use pagecache::fs::{Access, FileSystem, OsFileSystem, Sharing};
use tempfile::tempdir;

use crate::open;

#[test]
fn an_open_directory_is_never_taken_for_one_that_gets_its_path() {
    let parent = tempdir().unwrap();
    let (path, elsewhere) = (parent.path().join("d"), parent.path().join("elsewhere"));
    OsFileSystem.create_dir(&path).unwrap();
    let dir = OsFileSystem.open_dir(&path).unwrap();

    let has_moved = fs::rename(&path, &elsewhere).and_then(|()| fs::create_dir(&path)).is_ok();
    assert_eq!(has_moved, cfg!(unix));
    open(&*dir, "f", Access::CreateNew);
    assert!(if has_moved { &elsewhere } else { &path }.join("f").exists());
    drop(dir);
    fs::rename(&path, parent.path().join("free")).unwrap();
}

#[test]
fn a_path_can_be_longer_than_260_characters() {
    let parent = tempdir().unwrap();
    let mut path = parent.path().to_owned();
    for _ in 0..5 {
        path.push("long".repeat(20));
        OsFileSystem.create_dir(&path).unwrap();
    }
    let dir = OsFileSystem.open_dir(&path).unwrap();
    dir.make_private().unwrap();
    assert!(dir.try_lock(Sharing::Exclusive).unwrap() && dir.free_bytes().unwrap() > 0);
    for name in ["f", "gone"] {
        open(&*dir, name, Access::CreateNew);
    }
    dir.rename("f".as_ref(), "g".as_ref()).unwrap();
    dir.remove("gone".as_ref()).unwrap();
    dir.sync_dir("../..".as_ref()).unwrap();
    assert_eq!(OsFileSystem.list(&path).unwrap(), ["g"]);
}

#[test]
fn the_locks_and_scratch_files_of_a_process_last_until_it_is_killed() {
    const NAME: &str = "real::the_locks_and_scratch_files_of_a_process_last_until_it_is_killed";
    const CHILD_DIR: &str = "PAGECACHE_TEST_DIR";
    let lock = |path: PathBuf, sharing| {
        let dir = OsFileSystem.open_dir(&path).unwrap();
        let file = open(&*dir, "f", Access::Create);
        ([dir.try_lock(sharing).unwrap(), file.try_lock(sharing).unwrap()], dir, file)
    };
    if let Some(path) = env::var_os(CHILD_DIR) {
        let (held, dir, _file) = lock(path.into(), Sharing::Exclusive);
        let _scratch = dir.scratch("".as_ref()).unwrap();
        println!("holding {held:?}");
        // Ends if the parent does.
        return io::stdin().lines().for_each(drop);
    }

    let dir = tempdir().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", NAME, "--nocapture"]).env(CHILD_DIR, dir.path());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let is_holding = lines.any(|line| line.unwrap().contains("holding [true, true]"));
    let beside = [Sharing::Shared, Sharing::Exclusive].map(|it| lock(dir.path().into(), it).0);
    child.kill().unwrap();
    child.wait().unwrap();

    assert!(is_holding && beside == [[false; 2]; 2], "{beside:?}");
    assert_eq!(lock(dir.path().into(), Sharing::Exclusive).0, [true; 2]);
    assert_eq!(OsFileSystem.list(dir.path()).unwrap(), ["f"]);
}
