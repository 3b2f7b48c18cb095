//! What is left of a store can be read and copied, and stays as it is.

use pagecache::fs::{Access, Caching, Fault, FileSystem, IoKind, Ios, Sharing, SimDisk};
use pagecache::{FileId, PAGE_BYTES, PageId};
use wal::{Logging, StoreError};

use crate::support::*;

/// Each control file, and the other one.
const COPIES: [[&str; 2]; 2] =
    [["/home/db/control", "/home/db/control.copy"], ["/home/db/control.copy", "/home/db/control"]];

#[test]
fn raw_files_show_the_disk_without_the_log_or_the_control_files() {
    let (disk, store, file) = new_store(3);
    let other = store.create_file("other", KIND, Logging::Logged).unwrap();
    add(&store, &file, &[(0, 1), (1, 2), (2, 3)]).unwrap();
    store.checkpoint().unwrap();
    add(&store, &file, &[(0, 10)]).unwrap();
    let disk = disk.restart();
    disk.flip_byte(data_path(&file), PAGE_BYTES as u64 + 500).unwrap();
    for (path, _) in snapshot(&disk, "/db/control") {
        disk.remove(path.as_ref()).unwrap();
    }
    let changes = disk.count(Ios::changes());

    let damaged = options(&disk).open_damaged(DIR).unwrap();
    assert_eq!(damaged.file_ids(), [file.id(), other.id()]);
    let raw = damaged.raw_file(file.id()).unwrap();
    assert_eq!(raw.page_count(), 3);
    assert_eq!([0, 2].map(|number| number_in(&raw.read(page(number)).unwrap())), [1, 3]);
    assert_fails!(raw.read(page(1)), StoreError::Pool(pagecache::Error::Checksum { .. }));
    assert_fails!(raw.read(page(3)), StoreError::Pool(_));
    assert_eq!(damaged.raw_file(FileId::new(9)).unwrap().page_count(), 0);
    assert_eq!(disk.count(Ios::changes()), changes);
}

#[test]
fn a_damaged_store_and_a_writer_keep_each_other_out() {
    let (disk, store, _file) = new_store(1);
    assert_fails!(options(&disk).open_damaged(DIR), StoreError::Locked { .. });
    store.close().unwrap();
    let damaged = options(&disk).open_damaged(DIR).unwrap();
    assert_fails!(options(&disk).open(DIR), StoreError::Locked { .. });
    options(&disk).read_only(true).open(DIR).unwrap();
    drop(damaged);
    open(&disk);
}

#[test]
fn a_store_with_one_control_file_left_is_still_locked() {
    for [_, lost] in COPIES {
        let (disk, store, _file) = new_store(1);
        disk.remove(lost.as_ref()).unwrap();
        assert_fails!(options(&disk).open_damaged(DIR), StoreError::Locked { .. });
        assert_fails!(options(&disk).salvage(DIR), StoreError::Locked { .. });
        store.close().unwrap();

        let damaged = options(&disk).open_damaged(DIR).unwrap();
        assert_fails!(options(&disk).open(DIR), StoreError::Locked { .. });
        assert_fails!(options(&disk).salvage(DIR), StoreError::Locked { .. });
        drop(damaged);
        open(&disk);
    }
}

/// Programs of the first release lock a store's control files, and not its directory.
#[test]
fn a_damaged_store_locks_whichever_control_file_opens() {
    for ([left, lost], is_removed) in COPIES.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let (disk, store, _file) = new_store(1);
        store.close().unwrap();
        let copy = disk.open(left.as_ref(), Access::Write, Caching::Cached).unwrap();
        if is_removed {
            disk.remove(lost.as_ref()).unwrap();
        } else {
            let opens = Ios::of(IoKind::Open).path_contains(lost);
            // One name is the start of the other.
            let opens = if left.starts_with(lost) { opens.path_lacks(left) } else { opens };
            disk.inject(opens, Fault::Fail);
            assert_fails!(
                options(&disk).read_only(true).open(DIR),
                StoreError::Io { action: "open", .. }
            );
        }

        let damaged = options(&disk).open_damaged(DIR).unwrap();
        assert!(!copy.try_lock(Sharing::Exclusive).unwrap(), "{left} is not locked");
        drop(damaged);
        assert!(copy.try_lock(Sharing::Exclusive).unwrap());
        assert_fails!(options(&disk).open_damaged(DIR), StoreError::Locked { .. });
    }
}

#[test]
fn only_a_directory_with_a_trace_of_a_store_is_a_damaged_one() {
    assert_fails!(options(&SimDisk::new(0)).open_damaged(DIR), StoreError::NotAStore { .. });
    for (name, is_trace) in [("control", false), ("control.copy", true), ("1.pages", true)] {
        let disk = disk_with_dir();
        put_file(&disk, &format!("{DIR}/{name}"), b"anything");
        match options(&disk).open_damaged(DIR) {
            Ok(_) => assert!(is_trace, "{name}"),
            Err(error) => assert!(!is_trace && matches!(error, StoreError::NotAStore { .. })),
        }
    }
}

#[test]
fn a_damaged_store_was_closed_only_if_its_log_says_so() {
    let was_closed = |disk: &SimDisk| options(disk).open_damaged(DIR).unwrap().was_closed();
    let (disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 1)]).unwrap();
    assert!(!was_closed(&disk.fork(0).restart()));
    store.close().unwrap();
    assert!(was_closed(&disk));
    snapshot(&disk, "/log/").iter().for_each(|(path, _)| disk.remove(path.as_ref()).unwrap());
    assert!(!was_closed(&disk));
}

#[test]
fn a_copy_has_every_byte_of_the_store_and_no_foreign_file() {
    // The file is copied in more than one piece.
    let (disk, store, file) = new_store(130);
    add(&store, &file, &[(0, 1), (129, 2)]).unwrap();
    store.checkpoint().unwrap();
    add(&store, &file, &[(1, 3)]).unwrap();
    let (disk, scratch) = (disk.restart(), disk_with_dir());
    let own = snapshot(&disk, DIR);
    put_file(&disk, "/home/db/notes.txt", b"mine");

    let damaged = options(&disk).open_damaged(DIR).unwrap();
    damaged.copy_to(&scratch.open_dir(DIR.as_ref()).unwrap()).unwrap();
    assert!(snapshot(&scratch, DIR) == own);
    assert_fails!(damaged.copy_to(&scratch.open_dir(DIR.as_ref()).unwrap()), StoreError::Io { .. });
    let (_store, file) = open(&scratch);
    assert_eq!([0, 1, 129].map(|number| get(&file, number)), [1, 3, 2]);
}

#[test]
fn an_unreadable_sector_becomes_one_damaged_page_of_the_copy() {
    let (disk, store, file) = new_store(3);
    add(&store, &file, &[(0, 1), (2, 3)]).unwrap();
    store.close().unwrap();
    let (damaged, scratch) = (options(&disk).open_damaged(DIR).unwrap(), disk_with_dir());
    // The whole file, and then its third sector, which lies in a page of zeros.
    for nth in [0, 3] {
        disk.inject(Ios::of(IoKind::Read).path_contains(".pages").nth(nth), Fault::Fail);
    }
    damaged.copy_to(&scratch.open_dir(DIR.as_ref()).unwrap()).unwrap();

    let report = options(&scratch).salvage(DIR).unwrap();
    assert_eq!(report.damaged_pages, [PageId::new(file.id(), page(1))]);
    let (_store, file) = open(&scratch);
    assert_eq!([get(&file, 0), get(&file, 2)], [1, 3]);
}
