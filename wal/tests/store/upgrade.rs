//! Stores that the first release wrote, which have no page versions.

use pagecache::fs::{Access, Caching, Fault, FileSystem, IoKind, Ios, SimDisk, Survivors};
use pagecache::{Error, PAGE_BYTES};
use wal::{FileKind, Logging, Store, StoreError, StoreFile, Tally};

use crate::fixtures::{cut_at_every_io, load};
use crate::support::*;
use crate::workload::moments;

const CLOSED: &str = "211beab/store-closed";
const CRASHED: &str = "211beab/store-crashed";
const MAIN: &str = "/home/db/1.pages";

/// Each file's name, the number in each of its pages, and its first and last tally.
type Contents = Vec<(String, Vec<i64>, [i64; 2])>;

fn contents(store: &Store) -> Contents {
    let of_file = |file: &StoreFile| {
        let numbers = (0..file.page_count()).map(|number| get(file, number)).collect();
        (file.name().into(), numbers, [TOTAL, Tally::new(3)].map(|tally| file.tally(tally)))
    };
    store.files().iter().map(of_file).collect()
}

fn expected(has_crashed: bool) -> Contents {
    let (numbers, tallies) = if has_crashed { (vec![], [0, 0]) } else { (vec![0, 7], [7, -1]) };
    vec![
        ("main".into(), vec![10, 22, 0, 40, 0, 60], [182, -6]),
        ("unlogged".into(), numbers, tallies),
        ("late".into(), vec![3], [3, -1]),
    ]
}

fn upgrade(disk: &SimDisk) -> Result<(), StoreError> {
    options(disk).open(DIR)?.close()
}

fn read_only(disk: &SimDisk, dir: &str) -> Store {
    options(disk).read_only(true).open(dir).unwrap()
}

/// Puts `bytes` in the place of a page of `main`, on a fork of a closed store.
fn assert_refuses(disk: &SimDisk, number: u32, bytes: &[u8]) {
    let disk = disk.fork(0);
    disk.damage(MAIN, u64::from(number) * PAGE_BYTES as u64, bytes).unwrap();
    let (store, file) = open(&disk);
    assert_fails!(
        file.read(page(number)),
        StoreError::Pool(Error::Stale { page: at, .. }) if at.page() == page(number)
    );
    assert_fails!(store.backup("/copy"), StoreError::PageDamaged { .. });
}

#[test]
fn a_store_of_version_1_is_read_and_backed_up_without_changing_a_byte() {
    for name in [CLOSED, CRASHED] {
        let disk = load(name, DIR);
        let (before, store) = (snapshot(&disk, DIR), read_only(&disk, DIR));
        assert_eq!(contents(&store), expected(name == CRASHED));
        store.backup("/copy").unwrap();
        store.close().unwrap();
        assert!(snapshot(&disk, DIR) == before, "{name} has changed");

        let disk = reboot(&disk, Survivors::none());
        assert_eq!(contents(&read_only(&disk, "/copy")), expected(true));
        assert_eq!(contents(&options(&disk).open("/copy").unwrap()), expected(true));
    }
}

#[test]
fn a_store_of_version_1_opens_whole_and_takes_commits_and_files() {
    for name in [CLOSED, CRASHED] {
        let disk = load(name, DIR);
        let (store, main) = open(&disk);
        assert_eq!(contents(&store), expected(name == CRASHED));
        let new = store.create_file("new", FileKind::PLAIN, Logging::Logged).unwrap();
        new.grow_to(1).unwrap();
        add(&store, &new, &[(0, 5)]).unwrap();
        add(&store, &main, &[(0, -1), (2, 1)]).unwrap();

        let mut expected = expected(true);
        expected[0].1 = vec![9, 22, 1, 40, 0, 60];
        expected.push(("new".into(), vec![5], [5, 0]));
        assert_eq!(contents(&open(&reboot(&disk, Survivors::none())).0), expected);
    }
}

#[test]
fn a_store_of_version_1_stays_whole_wherever_its_upgrade_is_cut() {
    for name in [CLOSED, CRASHED] {
        let check = |disk: SimDisk| {
            // A cut after the store has been marked as running is a crash to the unlogged file.
            let found = contents(&read_only(&disk, DIR));
            assert!([expected(name == CRASHED), expected(true)].contains(&found), "{found:?}");
            let (store, _) = open(&disk);
            assert_eq!(contents(&store), found);

            let disk = reboot(&disk, Survivors::random());
            let (store, _) = open(&disk);
            assert_eq!(contents(&store), expected(true));
            store.close().unwrap();
            assert_refuses(&disk, 3, &[0; PAGE_BYTES]);
        };
        cut_at_every_io(&load(name, DIR), |disk| _ = upgrade(disk), check);
    }
}

#[test]
fn after_the_upgrade_a_zeroed_page_is_an_error() {
    for name in [CLOSED, CRASHED] {
        let disk = load(name, DIR);
        upgrade(&disk).unwrap();
        [0, 1, 3, 5].into_iter().for_each(|at| assert_refuses(&disk, at, &[0; PAGE_BYTES]));
    }
}

#[test]
fn after_the_upgrade_an_outdated_page_is_an_error() {
    let disk = load(CLOSED, DIR);
    let (old, (store, file)) = (disk.contents(MAIN).unwrap(), open(&disk));
    add(&store, &file, &[(0, 1)]).unwrap();
    store.close().unwrap();
    assert_refuses(&disk, 0, &old[..PAGE_BYTES]);
}

#[test]
fn an_upgrade_on_a_full_disk_uses_the_logs_spare_space_or_leaves_the_version_alone() {
    for name in [CLOSED, CRASHED] {
        let disk = load(name, DIR);
        let control = snapshot(&disk, "/db/control");
        disk.set_capacity(disk.used_bytes());
        assert!(upgrade(&disk).unwrap_err().is_disk_full());
        // A recovery may get as far as the files that it makes afresh.
        assert!(name == CRASHED || snapshot(&disk, "/db/control") == control);
        assert_eq!(disk.contents(format!("{DIR}/log/control.0")).unwrap()[8], 1);
        assert_eq!(contents(&read_only(&disk, DIR)), expected(name == CRASHED));

        // With its default options, the first release kept whole segments in reserve.
        let disk = load(name, DIR);
        let spare = "/home/db/log/0000000000100000.seg".as_ref();
        disk.open(spare, Access::CreateNew, Caching::Cached).unwrap().allocate(0, 1 << 20).unwrap();
        disk.set_capacity(disk.used_bytes());
        assert_eq!(contents(&open(&disk).0), expected(name == CRASHED));
    }
}

#[test]
fn an_unreadable_page_does_not_stop_the_upgrade() {
    let disk = load(CLOSED, DIR);
    // The whole file, and then its first page alone.
    disk.inject(Ios::of(IoKind::Read).path_contains(MAIN).take(2), Fault::Fail);
    upgrade(&disk).unwrap();
    assert_eq!(contents(&read_only(&disk, DIR)), expected(false));
    assert_refuses(&disk, 1, &[0; PAGE_BYTES]);

    let disk = load(CLOSED, DIR);
    disk.inject(Ios::of(IoKind::Read).path_contains(MAIN), Fault::Fail);
    upgrade(&disk).unwrap();
    disk.heal();
    assert_eq!(contents(&read_only(&disk, DIR)), expected(false));
}

#[test]
fn an_interrupted_salvage_of_version_1_does_not_hide_a_short_file() {
    let disk = load(CLOSED, DIR);
    disk.open(MAIN.as_ref(), Access::Write, Caching::Cached).unwrap().set_size(8192).unwrap();
    let moments = moments(&disk, || (), || _ = options(&disk).salvage(DIR).unwrap());
    let opens = |(disk, ()): &(SimDisk, ())| options(&disk.restart()).open(DIR).is_ok();
    let opened = Vec::from_iter(moments.iter().map(opens));
    assert!(opened.is_sorted() && !opened[0] && opened[opened.len() - 1], "{opened:?}");
}

#[test]
fn a_page_from_beyond_the_end_of_the_log_takes_no_change() {
    // Without page versions, only its position gives it away.
    let (later, disk) = (load(CLOSED, DIR), load(CLOSED, DIR));
    let (store, file) = open(&later);
    add(&store, &file, &[(0, 1)]).unwrap();
    store.close().unwrap();
    disk.damage(MAIN, 0, &later.contents(MAIN).unwrap()).unwrap();

    let (store, file) = open(&disk);
    assert_fails!(add(&store, &file, &[(0, 1)]), StoreError::PageAhead { .. });
    add(&store, &file, &[(1, 1)]).unwrap();
}
