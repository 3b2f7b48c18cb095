//! Real files beside what a whole process shares: the current directory, children, descriptors,
//! threads and memory. All settings are the defaults.

#[cfg(target_os = "linux")]
mod cost;
#[cfg(target_os = "linux")]
mod forks;
#[cfg(unix)]
mod unix;

use std::sync::Mutex;
use std::{env, fs};

use hashidx::{Durability, Error, HashIndex};
use tempfile::tempdir;

/// Held by every test, since each disturbs the whole process.
static ALONE: Mutex<()> = Mutex::new(());

/// Logs about 2 KB for each of `rounds`.
fn overwrite(index: &HashIndex, rounds: u32) -> Result<(), Error> {
    let index = index.with_durability(Durability::Buffered);
    (0..rounds).try_for_each(|round| index.put(b"large", &[round as u8; 2000]).map(drop))
}

#[test]
fn an_index_opened_by_a_relative_path_ignores_the_current_directory() {
    let _alone = ALONE.lock();
    let (first, second, home) =
        (tempdir().unwrap(), tempdir().unwrap(), env::current_dir().unwrap());
    let [mine, other] = [(&first, b"mine"), (&second, b"else")].map(|(dir, owner)| {
        env::set_current_dir(dir).unwrap();
        let index = HashIndex::open("orders.idx").unwrap();
        index.insert(b"owner", owner).unwrap();
        index
    });
    overwrite(&mine, 10_000).unwrap();
    mine.store().backup("copy").unwrap();
    [mine, other].iter().for_each(|index| index.close().unwrap());
    env::set_current_dir(home).unwrap();

    let dirs = [
        (&first, "orders.idx", b"mine"),
        (&second, "copy", b"mine"),
        (&second, "orders.idx", b"else"),
    ];
    for (parent, name, owner) in dirs {
        let index = HashIndex::open(parent.path().join(name)).unwrap();
        assert_eq!(index.get(b"owner").unwrap().unwrap(), owner);
        assert_eq!(index.contains(b"large").unwrap(), owner == b"mine");
    }
}

/// Windows refuses both while any thread still has the directory or one of its files open.
#[test]
fn a_directory_can_be_moved_and_removed_as_soon_as_its_index_is_dropped() {
    let _alone = ALONE.lock();
    let parent = tempdir().unwrap();
    let (here, there) = (parent.path().join("here"), parent.path().join("there"));
    for rounds in [0, 1, 100, 10_000] {
        overwrite(&HashIndex::open(&here).unwrap(), rounds).unwrap();
        fs::rename(&here, &there).unwrap();
        assert_eq!(HashIndex::open(&there).unwrap().len().unwrap(), rounds.min(1).into());
        fs::remove_dir_all(&there).unwrap();
    }
}
