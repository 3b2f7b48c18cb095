//! Links, modes and the limit on descriptors.

use std::fs::{self, Permissions};
use std::iter;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use hashidx::wal::{LogError, StoreError};
use hashidx::{Error, HashIndex};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::tempdir;

use crate::{ALONE, overwrite};

#[test]
fn the_log_can_be_a_link_to_an_empty_directory() {
    let _alone = ALONE.lock();
    let (dir, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    symlink(elsewhere.path(), dir.path().join("log")).unwrap();
    HashIndex::open(dir.path()).unwrap().insert(b"key", b"value").unwrap();
    assert!(elsewhere.path().join("control.0").exists());
    assert!(HashIndex::open(dir.path()).unwrap().contains(b"key").unwrap());
}

#[test]
fn new_directories_and_copies_are_private() {
    let _alone = ALONE.lock();
    let dir = tempdir().unwrap();
    let path = |name| dir.path().join(name);
    for name in ["open-backup", "open-salvage"] {
        fs::create_dir(path(name)).unwrap();
        fs::set_permissions(path(name), Permissions::from_mode(0o755)).unwrap();
    }
    let index = HashIndex::open(path("new/index")).unwrap();
    for name in ["backup", "open-backup"] {
        index.store().backup(path(name)).unwrap();
    }
    index.close().unwrap();
    for name in ["salvage", "open-salvage"] {
        hashidx::salvage(path("new/index"), path(name)).unwrap();
    }
    for name in ["new", "new/index", "backup", "open-backup", "salvage", "open-salvage"] {
        assert_eq!(fs::metadata(path(name)).unwrap().mode() & 0o777, 0o700, "{name}");
    }
}

#[test]
fn without_descriptors_only_the_write_that_needs_one_fails() {
    let _alone = ALONE.lock();
    let dir = tempdir().unwrap();
    let index = HashIndex::open(dir.path()).unwrap();
    index.insert(b"key", b"value").unwrap();

    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: Some(64), ..limit }).unwrap();
    let hoard: Vec<_> = iter::from_fn(|| fs::File::open(dir.path()).ok()).collect();
    let (written, read) = (overwrite(&index, 10_000), index.get(b"key"));
    drop(hoard);
    setrlimit(Resource::Nofile, limit).unwrap();

    assert!(matches!(written, Err(Error::Store(StoreError::Log(LogError::Io { .. })))));
    assert_eq!(read.unwrap().unwrap(), b"value");
    overwrite(&index, 100).unwrap();
    index.close().unwrap();
}
