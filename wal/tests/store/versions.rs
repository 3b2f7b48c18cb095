//! A page is the one that was last written, or an error.

use pagecache::fs::{Fault, FileSystem, IoKind, Ios, SimDisk, Survivors};
use pagecache::{PAGE_BYTES, PageId};
use wal::{Logging, StoreError};

use crate::support::*;

const DATA: &str = "/home/db/1.pages";

/// A closed store whose pages 0 to 2 hold 2 and whose page 3 is blank, and its file from when they
/// held 1.
fn store_and_older_file(logging: Logging) -> (SimDisk, Vec<u8>) {
    let disk = SimDisk::new(0);
    options(&disk)
        .open(DIR)
        .unwrap()
        .create_file("main", KIND, logging)
        .unwrap()
        .grow_to(4)
        .unwrap();
    let [older, _] = [(); 2].map(|()| {
        let (store, file) = open(&disk);
        add(&store, &file, &[(0, 1), (1, 1), (2, 1)]).unwrap();
        store.close().unwrap();
        disk.contents(DATA).unwrap()
    });
    (disk, older)
}

#[track_caller]
fn assert_is_reported_everywhere(disk: &SimDisk, number: u32) {
    for read_only in [true, false] {
        let store = options(disk).read_only(read_only).open(DIR).unwrap();
        let file = store.file("main").unwrap();
        let id = PageId::new(file.id(), page(number));
        assert_fails!(file.read(page(number)), StoreError::Pool(error) if error.damaged_page() == Some(id));
        assert_fails!(store.backup(format!("/copy-{read_only}")), StoreError::PageDamaged { .. });
    }
    let damaged = options(disk).salvage(DIR).unwrap().damaged_pages;
    assert!(damaged.iter().any(|id| id.page() == page(number)), "{damaged:?}");
}

fn versions_path(disk: &SimDisk) -> String {
    snapshot(disk, "/db/")
        .into_iter()
        .map(|(path, _)| path)
        .find(|it| it.ends_with(".versions"))
        .unwrap()
}

#[test]
fn an_older_page_is_an_error() {
    let (disk, older) = store_and_older_file(Logging::Logged);
    disk.damage(DATA, PAGE_BYTES as u64, &older[PAGE_BYTES..][..PAGE_BYTES]).unwrap();
    assert_eq!([0, 2, 3].map(|number| get(&open(&disk).1, number)), [2, 2, 0]);
    assert_is_reported_everywhere(&disk, 1);
}

#[test]
fn an_older_copy_of_a_file_is_an_error() {
    let (disk, older) = store_and_older_file(Logging::Logged);
    put_file(&disk, DATA, &older);
    assert_is_reported_everywhere(&disk, 2);
}

#[test]
fn an_older_page_of_an_unlogged_file_is_an_error() {
    let (disk, older) = store_and_older_file(Logging::Unlogged);
    put_file(&disk, DATA, &older);
    assert_fails!(open(&disk).1.read(page(0)), StoreError::Pool(pagecache::Error::Stale { .. }));
}

#[test]
fn a_zeroed_page_is_an_error_until_it_is_blanked() {
    let (disk, _) = store_and_older_file(Logging::Logged);
    disk.damage(DATA, 0, &[0; PAGE_BYTES]).unwrap();
    assert_is_reported_everywhere(&disk, 0);

    let (store, file) = open(&disk);
    let mut change = store.change();
    change.latch_blank(&file, page(0)).unwrap();
    change.commit().unwrap();
    store.close().unwrap();
    assert_eq!(get(&open(&disk).1, 0), 0);
}

#[test]
fn a_write_that_the_disk_spoils_in_silence_is_an_error() {
    for fault in [Fault::LoseWrite, Fault::WriteZeros, Fault::MisplaceWrite] {
        let (disk, _) = store_and_older_file(Logging::Logged);
        let (store, file) = open(&disk);
        add(&store, &file, &[(1, 1)]).unwrap();
        disk.inject(Ios::of(IoKind::Write).path_contains(".pages").nth(0), fault);
        store.close().unwrap();
        assert_is_reported_everywhere(&disk, 1);
    }
}

#[test]
fn the_log_mends_a_lost_write_until_the_next_checkpoint() {
    let (disk, store, file) = new_store(2);
    add(&store, &file, &[(0, 1), (1, 1)]).unwrap();
    disk.inject(Ios::of(IoKind::Write).path_contains(".pages").nth(0), Fault::LoseWrite);
    store.pool().flush().unwrap();
    store.backup("/copy").unwrap();
    assert_eq!(get(&options(&disk).open("/copy").unwrap().files()[0], 1), 1);
    assert_eq!(get(&open(&reboot(&disk, Survivors::all())).1, 1), 1);
}

#[test]
fn either_copy_of_the_versions_is_enough_and_is_copied_back() {
    let (disk, _) = store_and_older_file(Logging::Logged);
    for offset in [9, 4096 + 9, 0, 4096 + 4095] {
        disk.flip_byte(versions_path(&disk), offset).unwrap();
        assert_eq!(get(&open(&disk).1, 0), 2);
    }
}

#[test]
fn lost_versions_are_refused_and_a_salvage_makes_them_anew() {
    let (disk, _) = store_and_older_file(Logging::Logged);
    disk.remove(versions_path(&disk).as_ref()).unwrap();
    assert_fails!(refusal(&disk), StoreError::VersionsDamaged { .. });

    let report = options(&disk).salvage(DIR).unwrap();
    assert!(report.has_lost_versions && !report.is_whole() && report.damaged_pages.is_empty());
    assert_eq!(get(&open(&disk).1, 0), 2);
    disk.damage(DATA, 0, &[0; PAGE_BYTES]).unwrap();
    assert_is_reported_everywhere(&disk, 0);
}

#[test]
fn an_older_file_is_refused_even_with_the_versions_of_its_time() {
    let (disk, _) = store_and_older_file(Logging::Logged);
    let older = [snapshot(&disk, ".pages"), snapshot(&disk, ".versions")].concat();
    let (store, file) = open(&disk);
    add(&store, &file, &[(0, 1)]).unwrap();
    store.close().unwrap();
    older.iter().for_each(|(path, bytes)| put_file(&disk, path, bytes));
    assert_fails!(refusal(&disk), StoreError::VersionsDamaged { .. });
}

#[test]
fn the_cost_of_versions_follows_the_pages_in_use() {
    let (disk, store, file) = new_store(50_000);
    store.checkpoint().unwrap();
    let size = || disk.contents(versions_path(&disk)).unwrap().len();
    assert!((400_000..410_000).contains(&size()), "{}", size());

    let writes = || disk.count(Ios::of(IoKind::Write).path_contains(".versions"));
    let before = writes();
    add(&store, &file, &[(7, 1), (40_000, 1)]).unwrap();
    store.checkpoint().unwrap();
    assert_eq!(writes() - before, 4, "two blocks, twice");

    file.truncate(8).unwrap();
    store.checkpoint().unwrap();
    assert_eq!(size(), 8192);
    file.grow_to(50_000).unwrap();
    assert_eq!([7, 40_000].map(|number| get(&file, number)), [1, 0]);
}

#[test]
fn versions_that_are_made_anew_cover_every_page_of_a_long_file() {
    let (disk, store, file) = new_store(300);
    let numbers = [0, 127, 128, 255, 256, 299];
    numbers.iter().for_each(|&number| _ = add(&store, &file, &[(number, 1)]).unwrap());
    store.close().unwrap();
    disk.remove(versions_path(&disk).as_ref()).unwrap();
    assert_eq!(options(&disk).salvage(DIR).unwrap().damaged_pages, []);
    for number in numbers {
        disk.damage(DATA, u64::from(number) * PAGE_BYTES as u64, &[0; PAGE_BYTES]).unwrap();
    }
    assert_eq!(options(&disk).salvage(DIR).unwrap().damaged_pages.len(), numbers.len());
}
