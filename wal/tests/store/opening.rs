//! Creation, locks, read-only opens, progress and listings.

use std::sync::{Arc, Mutex};

use pagecache::fs::{Ios, SimDisk};
use wal::{FileKind, Logging, Store, StoreError, StoreOptions};

use crate::support::*;

#[test]
fn a_second_writer_is_refused_until_the_first_closes() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("not/yet/there");
    let store = Store::open(&dir).unwrap();
    let file = store.create_file("main", FileKind::PLAIN, Logging::Logged).unwrap();
    file.grow_to(1).unwrap();
    add(&store, &file, &[(0, 8)]).unwrap();
    assert_fails!(Store::open(&dir), StoreError::Locked { .. });
    assert_fails!(StoreOptions::new().read_only(true).open(&dir), StoreError::Locked { .. });

    store.close().unwrap();
    store.close().unwrap();
    assert_fails!(file.read(page(0)), StoreError::Closed);
    assert_fails!(add(&store, &file, &[(0, 1)]), StoreError::Closed);
    assert_fails!(file.grow_to(2), StoreError::Closed);
    let store = Store::open(&dir).unwrap();
    assert_eq!((get(&store.file("main").unwrap(), 0), store.stats().records_replayed), (8, 0));
}

#[test]
fn no_store_is_created_unasked_or_among_other_files() {
    let scratch = tempfile::tempdir().unwrap();
    let (missing, options) = (scratch.path().join("missing"), StoreOptions::new());
    assert_fails!(options.clone().create(false).open(&missing), StoreError::NotAStore { .. });
    assert_fails!(options.clone().read_only(true).open(&missing), StoreError::NotAStore { .. });
    assert_fails!(options.open_standby(&missing), StoreError::NotAStore { .. });
    assert_fails!(options.salvage(&missing), StoreError::NotAStore { .. });
    assert!(!missing.exists());

    for name in ["notes.txt", "control", "log"] {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join(name);
        std::fs::write(&path, "mine").unwrap();
        assert_fails!(options.open(scratch.path()), StoreError::NotEmpty { .. });
        assert_fails!(options.open(&path), StoreError::Io { .. });
        assert_eq!(std::fs::read_dir(scratch.path()).unwrap().count(), 1);
        assert_eq!(std::fs::read(&path).unwrap(), b"mine");
    }
}

#[test]
fn readers_share_a_closed_store_and_write_nothing() {
    let (disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 8)]).unwrap();
    drop((store, file));
    let changes = disk.count(Ios::changes());

    let [store, other] = [(); 2].map(|()| options(&disk).read_only(true).open(DIR).unwrap());
    let file = store.file("main").unwrap();
    assert_eq!([get(&file, 0), other.files()[0].tally(TOTAL)], [8, 8]);
    assert!(!store.is_writable());
    assert_fails!(add(&store, &file, &[(0, 1)]), StoreError::ReadOnly);
    assert_fails!(file.grow_to(2), StoreError::ReadOnly);
    assert_fails!(store.remove_file(&file), StoreError::ReadOnly);
    assert_fails!(store.checkpoint(), StoreError::ReadOnly);
    store.close().unwrap();
    assert_eq!(disk.count(Ios::changes()), changes);
    assert_fails!(options(&disk).open(DIR), StoreError::Locked { .. });
}

#[test]
fn recovery_without_the_handler_fails_and_can_be_retried() {
    let (disk, store, file) = new_store(1);
    stir(&store, &file, 0, b"op").unwrap();
    let expected = *file.read(page(0)).unwrap();
    let disk = disk.restart();
    let bare = StoreOptions::new().file_system(disk.file_system()).pool(pool(6));
    assert_fails!(bare.open(DIR), StoreError::NoRedo { kind: KIND, .. });
    assert_eq!(*open(&disk).1.read(page(0)).unwrap(), expected);
}

#[test]
fn recovery_reports_its_progress() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&options(&disk).log(log().segment_bytes(1 << 20)), 1);
    stir(&store, &file, 0, b"op").unwrap();
    store.checkpoint().unwrap();
    for _ in 0..500 {
        let mut change = store.change();
        let held = change.latch(&file, page(0)).unwrap();
        change.write(held, 0, &[1; 8000]);
        change.commit().unwrap();
    }
    let total = store.stats().recovery_bytes;
    let reports = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&reports);
    let options = options(&disk.restart()).on_progress(move |progress| {
        assert_eq!(progress.total_bytes, total);
        sink.lock().unwrap().push(progress.replayed_bytes);
    });
    assert_eq!(options.open(DIR).unwrap().stats().records_replayed, 500);
    let reports = reports.lock().unwrap();
    assert!((4..=6).contains(&reports.len()) && reports.is_sorted(), "{reports:?}");
    assert_eq!((reports[0], *reports.last().unwrap()), (0, total));
}

#[test]
fn the_log_of_a_crashed_store_can_be_listed_without_changing_it() {
    let (disk, store, file) = new_store(3);
    stir(&store, &file, 2, b"12345").unwrap();
    let end = add(&store, &file, &[(2, 1)]).unwrap();
    let disk = disk.restart();
    let before = snapshot(&disk, "/");

    let records: Vec<_> = options(&disk).records(DIR).unwrap().map(Result::unwrap).collect();
    let entries = records.iter().flat_map(|record| &record.entries);
    assert!(entries.clone().all(|entry| entry.file == Some(file.id())));
    let entries: Vec<_> = entries.map(|entry| (entry.name, entry.page, entry.bytes)).collect();
    let at = Some(page(2));
    let shapes = [("create", None, 9), ("grow", None, 3)];
    let changes = [("image", at, 5), ("stir", at, 6), ("write", at, 12), ("tally", None, 1)];
    assert_eq!(entries, [&shapes[..], &changes].concat());
    assert_eq!(records.iter().map(wal::RecordInfo::bytes).sum::<u64>(), end.get());
    assert_eq!(snapshot(&disk, "/"), before);
}

#[test]
fn a_new_store_is_created_only_where_there_is_no_file() {
    for disk in [SimDisk::new(0), disk_with_dir()] {
        let store = options(&disk).create(false).create_new(DIR).unwrap();
        store.create_file("main", KIND, Logging::Logged).unwrap();
        store.close().unwrap();
        let before = snapshot(&disk, DIR);
        assert_fails!(options(&disk).create_new(DIR), StoreError::NotEmpty { .. });
        assert!(snapshot(&disk, DIR) == before);
    }
    let disk = disk_with_dir();
    put_file(&disk, "/home/db/notes.txt", b"mine");
    assert_fails!(options(&disk).create_new(DIR), StoreError::NotEmpty { .. });
    assert_eq!(disk.files().len(), 1);
}

#[cfg(unix)]
#[test]
fn a_new_store_is_its_owners_alone_and_a_refused_directory_keeps_its_mode() {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    for (name, mode) in [("log", 0o700), ("photos", 0o755)] {
        let scratch = tempfile::tempdir().unwrap();
        let dirs = [scratch.path().to_owned(), scratch.path().join(name)];
        fs::create_dir(&dirs[1]).unwrap();
        dirs.iter()
            .for_each(|dir| fs::set_permissions(dir, fs::Permissions::from_mode(0o755)).unwrap());
        assert_eq!(StoreOptions::new().create_new(&dirs[0]).is_ok(), name == "log");
        assert_eq!(
            dirs.map(|dir| fs::metadata(dir).unwrap().permissions().mode() & 0o777),
            [mode; 2]
        );
    }
}
