//! A store is its directory, and destroys nothing that it cannot prove its own.

use std::io::ErrorKind;

use pagecache::fs::{Access, Fault, FileSystem, IoKind, Ios, SimDisk, Survivors};
use wal::{Logging, StoreError};

use crate::support::*;

#[test]
fn the_root_of_a_volume_counts_as_empty() {
    for (name, is_empty) in [
        ("lost+found", true),
        ("System Volume Information", true),
        (".Trashes", true),
        ("x", false),
    ] {
        let disk = SimDisk::new(1);
        disk.create_dir("/volume".as_ref()).unwrap();
        disk.create_dir(format!("/volume/{name}").as_ref()).unwrap();
        assert_eq!(options(&disk).open("/volume").is_ok(), is_empty, "{name}");
    }
}

#[test]
fn a_store_stays_with_its_directory_when_another_takes_its_path() {
    let (disk, moved, its_file) = new_store(4);
    disk.move_dir(DIR, "/home/moved").unwrap();
    let (other, other_file) = store_with(&options(&disk), 4);
    for round in 0..400 {
        add(&moved, &its_file, &[(round % 4, 1)]).unwrap();
        add(&other, &other_file, &[(round % 4, 2)]).unwrap();
        if round % 150 == 0 {
            moved.checkpoint().unwrap();
        }
    }
    moved.create_file("newer", KIND, Logging::Logged).unwrap();
    moved.backup("/copy").unwrap();

    let disk = reboot(&disk, Survivors::none());
    for (dir, sum, files) in [("/home/moved", 100, 2), ("/copy", 100, 2), (DIR, 200, 1)] {
        let store = options(&disk).open(dir).unwrap();
        assert_eq!((get(&store.file("main").unwrap(), 3), store.files().len()), (sum, files));
    }
}

#[test]
fn a_store_stays_the_only_writer_whatever_happens_to_the_names_in_its_directory() {
    let (disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 7)]).unwrap();
    store.checkpoint().unwrap();
    // As a tool does that replaces each file with a copy.
    for (path, bytes) in snapshot(&disk, DIR) {
        disk.remove(path.as_ref()).unwrap();
        put_file(&disk, &path, &bytes);
    }
    assert_fails!(options(&disk).open(DIR), StoreError::Locked { .. });

    put_file(&disk, &data_path(&file), &[0; 8192]);
    store.backup("/copy").unwrap();
    assert_eq!(get(&options(&disk).open("/copy").unwrap().files()[0], 0), 7);
}

#[test]
fn no_pool_can_write_the_files_of_an_open_store() {
    let (disk, store, file) = new_store(1);
    let pool = pool(4).file_system(disk.file_system()).build().unwrap();
    let open = || pool.open_file(file.id(), data_path(&file), Access::Write);
    assert_fails!(open(), pagecache::Error::Locked { .. });
    store.close().unwrap();
    open().unwrap();
}

#[test]
fn no_store_is_created_over_a_foreign_control_file() {
    let starts_with_zeros = [&[0; 100][..], b"settings"].concat();
    for bytes in [&b"some text"[..], &starts_with_zeros, &[0; 4096]] {
        for name in ["control", "control.copy", "log/control.0", "log"] {
            let disk = disk_with_dir();
            if name.contains('/') {
                disk.create_dir("/home/db/log".as_ref()).unwrap();
            }
            put_file(&disk, &format!("{DIR}/{name}"), bytes);
            assert_fails!(refusal(&disk), StoreError::NotEmpty { .. });
        }
    }
}

#[test]
fn an_empty_directory_for_the_log_is_no_obstacle() {
    let disk = disk_with_dir();
    for dir in ["/home/db/log", "/copy", "/copy/log"] {
        disk.create_dir(dir.as_ref()).unwrap();
    }
    store_with(&options(&disk), 1).0.backup("/copy").unwrap();
}

#[test]
fn foreign_files_with_the_names_of_data_files_are_left_alone() {
    for is_closed in [true, false] {
        let (disk, store, _file) = new_store(1);
        if is_closed {
            store.close().unwrap();
        }
        let disk = disk.restart();
        let foreign = [("2", &b"minutes"[..]), ("4", &[0; 8192]), ("2024", b"accounts")];
        let foreign = foreign.map(|(id, bytes)| (format!("{DIR}/{id}.pages"), bytes));
        foreign.iter().for_each(|(path, bytes)| put_file(&disk, path, bytes));

        let (store, _file) = open(&disk);
        for name in ["a", "b", "c"] {
            let file = store.create_file(name, KIND, Logging::Logged).unwrap();
            file.grow_to(1).unwrap();
            add(&store, &file, &[(0, 1)]).unwrap();
        }
        let disk = disk.restart();
        assert!(open(&disk).0.files()[1..].iter().all(|file| get(file, 0) == 1));
        assert!(foreign.iter().all(|(path, bytes)| disk.contents(path).unwrap() == *bytes));
    }
}

#[test]
fn a_removed_file_that_could_not_be_deleted_goes_at_the_next_open() {
    let (disk, store, file) = new_store(1);
    disk.inject(Ios::of(IoKind::Remove).path_contains(".pages").nth(0), Fault::Fail);
    store.remove_file(&file).unwrap();
    store.close().unwrap();
    assert!(disk.contents(data_path(&file)).is_ok());
    options(&disk).open(DIR).unwrap();
    assert!(disk.contents(data_path(&file)).is_err());
}

fn is_data(path: &str) -> bool {
    path.ends_with(".pages")
}

fn put_back(disk: &SimDisk, older: &[(String, Vec<u8>)], is_kept: impl Fn(&str) -> bool) {
    let newer = snapshot(disk, DIR).into_iter().filter(|(path, _)| !is_kept(path));
    newer.for_each(|(path, _)| disk.remove(path.as_ref()).unwrap());
    let older = older.iter().filter(|(path, _)| !is_kept(path));
    older.for_each(|(path, bytes)| put_file(disk, path, bytes));
}

#[test]
fn older_control_files_and_log_cost_no_newer_data() {
    for (keeps_versions, makes_file) in [(true, true), (false, true), (false, false)] {
        let (disk, store, file) = new_store(1);
        add(&store, &file, &[(0, 1)]).unwrap();
        store.close().unwrap();
        let older = snapshot(&disk, DIR);

        let (store, mut file) = open(&disk);
        if makes_file {
            file = store.create_file("second", KIND, Logging::Logged).unwrap();
        }
        file.grow_to(3).unwrap();
        add(&store, &file, &[(2, 1)]).unwrap();
        store.close().unwrap();
        let is_kept = |path: &str| is_data(path) || keeps_versions && path.ends_with(".versions");
        put_back(&disk, &older, is_kept);

        assert_fails!(refusal(&disk), StoreError::PageAhead { .. });
    }
}

#[test]
fn control_files_and_log_of_a_running_store_cost_no_newer_data() {
    for (is_listed, changed) in [(false, 0), (false, 299), (true, 299)] {
        let (disk, store, file) = new_store(1);
        if is_listed {
            store.checkpoint().unwrap();
        }
        file.grow_to(300).unwrap();
        (0..300).for_each(|number| _ = add(&store, &file, &[(number, 1)]).unwrap());
        let older = snapshot(&disk, DIR);
        add(&store, &file, &[(changed, 1)]).unwrap();
        store.close().unwrap();
        put_back(&disk, &older, is_data);

        assert_fails!(refusal(&disk), StoreError::PageAhead { .. });
        assert!(options(&disk).salvage(DIR).unwrap().lost_log_bytes > 0);
    }
}

#[test]
fn a_salvage_that_sets_a_newer_file_aside_reports_a_loss() {
    let (disk, store, _file) = new_store(1);
    store.close().unwrap();
    let (older, (store, _file)) = (snapshot(&disk, DIR), open(&disk));
    let second = store.create_file("second", KIND, Logging::Logged).unwrap();
    second.grow_to(1).unwrap();
    add(&store, &second, &[(0, 1)]).unwrap();
    store.close().unwrap();
    let pages = disk.contents(data_path(&second)).unwrap();
    put_back(&disk, &older, is_data);

    assert!(options(&disk).salvage(DIR).unwrap().lost_log_bytes > 0);
    assert_eq!(snapshot(&disk, ".aside")[0].1, pages);
}

#[test]
fn a_directory_or_a_private_file_with_the_name_of_a_data_file_is_left_alone() {
    let (disk, store, _file) = new_store(1);
    store.close().unwrap();
    disk.create_dir("/home/db/2.pages".as_ref()).unwrap();
    put_file(&disk, "/home/db/3.pages", b"private");
    let denied = Fault::FailWith(ErrorKind::PermissionDenied);
    disk.inject(Ios::of(IoKind::Open).path_contains("3.pages"), denied);

    let (store, _file) = open(&disk);
    assert_eq!(store.create_file("next", KIND, Logging::Logged).unwrap().id().get(), 4);
    assert_eq!(disk.contents("/home/db/3.pages").unwrap(), b"private");
}

#[test]
fn no_store_is_created_over_the_pages_or_the_log_of_another() {
    let (used, store, file) = new_store(1);
    (0..3).for_each(|_| _ = stir(&store, &file, 0, &[1; 8000]).unwrap());
    for part in [".pages", "/log/"] {
        let disk = disk_with_dir();
        disk.create_dir("/home/db/log".as_ref()).unwrap();
        snapshot(&used, part).iter().for_each(|(path, bytes)| put_file(&disk, path, bytes));
        assert_fails!(refusal(&disk), StoreError::NotEmpty { .. });
    }
}

#[test]
fn two_files_with_the_names_of_the_control_files_pass_only_for_a_torn_creation() {
    let new = SimDisk::new(0);
    new.inject(Ios::of(IoKind::Write).path_contains("/db/control"), Fault::Fail);
    options(&new).open(DIR).unwrap_err();
    new.heal();
    let (zeros, text) = (&[0; 100][..], &b"some text"[..]);
    for (has_log, first, second, is_torn) in [
        (false, text, &[][..], false),
        (false, &[], text, false),
        (false, text, zeros, false),
        (true, text, text, false),
        (true, &[0; 1 << 16], zeros, false),
        (true, text, zeros, true),
    ] {
        let disk = if has_log { new.fork(0) } else { disk_with_dir() };
        put_file(&disk, "/home/db/control", first);
        put_file(&disk, "/home/db/control.copy", second);
        if is_torn {
            options(&disk).open(DIR).unwrap();
        } else {
            assert_fails!(refusal(&disk), StoreError::NotEmpty { .. });
        }
    }
}

#[test]
fn an_unlisted_file_with_pages_goes_only_if_a_crash_can_have_left_it() {
    for (logging, is_closed, is_deleted) in [
        (Logging::Unlogged, false, true),
        (Logging::Unlogged, true, false),
        (Logging::Logged, false, false),
    ] {
        let (other_disk, other, _file) = new_store(1);
        let second = other.create_file("second", KIND, logging).unwrap();
        second.grow_to(1).unwrap();
        add(&other, &second, &[(0, 1)]).unwrap();
        other.close().unwrap();

        // Its log is longer than the other's, so the page is not ahead of it.
        let (disk, store, file) = new_store(1);
        stir(&store, &file, 0, &[1; 1000]).unwrap();
        if is_closed {
            store.close().unwrap();
        }
        let (disk, path) = (disk.restart(), data_path(&second));
        put_file(&disk, &path, &other_disk.contents(&path).unwrap());
        open(&disk);
        assert_eq!(disk.contents(&path).is_err(), is_deleted, "{logging:?}, {is_closed}");
    }
}

#[test]
fn a_failed_read_of_an_unlisted_file_fails_the_open() {
    let (disk, store, _file) = new_store(1);
    store.close().unwrap();
    put_file(&disk, "/home/db/2.pages", b"may be newer than the log");
    disk.inject(Ios::of(IoKind::Read).path_contains("2.pages"), Fault::Fail);
    assert_fails!(refusal(&disk), StoreError::Io { .. });
}

#[test]
fn control_files_from_a_close_do_not_pass_for_those_of_a_later_run() {
    let (disk, store, _file) = new_store(1);
    store.close().unwrap();
    let (older, (store, file)) = (snapshot(&disk, DIR), open(&disk));
    add(&store, &file, &[(0, 1)]).unwrap();
    let disk = disk.restart();
    put_back(&disk, &older, |path| !path.contains("/db/control"));
    assert_fails!(refusal(&disk), StoreError::LogMismatch { .. });
}
