//! Indexes that the first release wrote, which have no page versions.

use std::path::PathBuf;

use hashidx::{DEFAULT_NAME, Durability, Error, HashIndex};
use pagecache::PAGE_BYTES;
use pagecache::fs::{SimDisk, Survivors};
use wal::{LogOptions, Standby, Store, StoreError, StoreOptions};

use crate::fixtures::{cut_at_every_io, load};
use crate::support::{DIR, Model, Setup, key, sorted_values, value};

const STREAM: &[u8] = include_bytes!("../fixtures/211beab/stream");
const FILE: &str = "/db/1.pages";
const ALL_STEPS: u64 = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fixture {
    Closed,
    Crashed,
    Backup,
    Standby,
}

impl Fixture {
    const ALL: [Self; 4] = [Self::Closed, Self::Crashed, Self::Backup, Self::Standby];

    fn load(self) -> SimDisk {
        load(&format!("211beab/{self:?}").to_lowercase(), DIR)
    }

    fn model(self) -> Model {
        model(match self {
            Self::Backup => 200,
            Self::Standby => 240,
            Self::Closed | Self::Crashed => ALL_STEPS,
        })
    }

    /// Opens it for writing, as what it is.
    fn open(self, disk: &SimDisk) -> Result<Store, StoreError> {
        match self {
            Self::Standby => Ok(options(disk).open_standby(DIR)?.store().clone()),
            _ => options(disk).open(DIR),
        }
    }

    /// Leaves a closed primary, whose log can rebuild no page.
    fn settle(self, disk: &SimDisk) {
        let store = match self {
            Self::Standby => standby(disk).promote(),
            _ => self.open(disk),
        };
        store.unwrap().close().unwrap();
    }
}

/// What the fixtures' history has made after `steps`.
fn model(steps: u64) -> Model {
    let mut model = Model::default();
    for step in 0..steps {
        model.insert(&key(step), &value(step, 48));
        if step % 20 == 0 {
            model.insert(b"hot", &value(step, 400));
        }
        if step % 7 == 6 {
            model.remove(&key(step / 2));
        }
    }
    model
}

fn options(disk: &SimDisk) -> StoreOptions {
    Setup::tuned().cache_pages(32).store_options(disk).create(false)
}

fn standby(disk: &SimDisk) -> Standby {
    options(disk).open_standby(DIR).unwrap()
}

fn index(store: &Store) -> Result<HashIndex, Error> {
    Setup::tuned().index_options().create(false).open_in(store, DEFAULT_NAME)
}

#[track_caller]
fn assert_holds(store: &Store, model: &Model) {
    Setup::tuned().assert_holds(&index(store).unwrap(), model);
}

fn reboot(disk: &SimDisk) -> SimDisk {
    disk.cut_power(Survivors::random());
    disk.restart()
}

fn snapshot(disk: &SimDisk) -> Vec<(Vec<u8>, PathBuf)> {
    let paths = disk.files().into_iter().filter(|path| path.starts_with(DIR));
    paths.map(|path| (disk.contents(&path).unwrap(), path)).collect()
}

/// Grows the index well past its pages, and must lose nothing in a power cut.
fn assert_goes_on(disk: &SimDisk, store: &Store, mut model: Model) {
    let index = index(store).unwrap();
    for number in 1000..1300 {
        index.insert(&key(number), &value(number, 200)).unwrap();
        model.insert(&key(number), &value(number, 200));
    }
    store.wait(store.position(), Durability::Sync).unwrap();
    assert_holds(&options(&reboot(disk)).open(DIR).unwrap(), &model);
}

/// Puts `bytes` in the place of a page, on a fork of a closed index.
fn assert_refuses(disk: &SimDisk, number: usize, bytes: &[u8]) {
    let disk = disk.fork(0);
    disk.damage(FILE, (number * PAGE_BYTES) as u64, bytes).unwrap();
    let store = options(&disk).open(DIR).unwrap();
    match index(&store).and_then(|index| index.check()) {
        Ok(report) => {
            let problem = format!("page {number}: it is not what was last written there");
            assert!(report.problems.iter().any(|it| it.to_string() == problem), "{report:?}");
        }
        Err(Error::Store(StoreError::Pool(pagecache::Error::Stale { page, .. }))) => {
            assert_eq!(page.page().get() as usize, number);
        }
        Err(error) => panic!("page {number}: {error}"),
    }
    assert!(matches!(store.backup("/copy"), Err(StoreError::PageDamaged { .. })));
}

#[test]
fn an_index_of_version_1_is_read_and_backed_up_without_changing_a_byte() {
    for fixture in Fixture::ALL {
        let (disk, model) = (fixture.load(), fixture.model());
        let (before, store) = (snapshot(&disk), options(&disk).read_only(true).open(DIR).unwrap());
        assert_holds(&store, &model);
        store.backup("/copy").unwrap();
        store.close().unwrap();
        assert!(snapshot(&disk) == before, "{fixture:?} has changed");

        let disk = reboot(&disk);
        assert_holds(&options(&disk).read_only(true).open("/copy").unwrap(), &model);
        assert_holds(&options(&disk).open("/copy").unwrap(), &model);
    }
}

#[test]
fn an_index_of_version_1_opens_whole_and_takes_more_entries() {
    for fixture in [Fixture::Closed, Fixture::Crashed, Fixture::Backup] {
        let disk = fixture.load();
        let store = fixture.open(&disk).unwrap();
        assert_holds(&store, &fixture.model());
        assert_goes_on(&disk, &store, fixture.model());
    }
}

#[test]
fn an_index_of_version_1_stays_whole_wherever_its_upgrade_is_cut() {
    for fixture in Fixture::ALL {
        let model = fixture.model();
        let upgrade = |disk: &SimDisk| _ = fixture.open(disk).and_then(|store| store.close());
        cut_at_every_io(&fixture.load(), upgrade, |disk| {
            assert_holds(&options(&disk).read_only(true).open(DIR).unwrap(), &model);
            let store = fixture.open(&disk).unwrap();
            assert_holds(&store, &model);

            let disk = reboot(&disk);
            fixture.settle(&disk);
            assert_holds(&options(&disk).open(DIR).unwrap(), &model);
            assert_refuses(&disk, 3, &[0; PAGE_BYTES]);
        });
    }
}

#[test]
fn every_read_finds_the_values_of_a_list_that_has_not_been_upgraded() {
    let (disk, model) = (Fixture::Closed.load(), Fixture::Closed.model());
    let index = index(&options(&disk).read_only(true).open(DIR).unwrap()).unwrap();
    let listed = model.values(b"hot");
    assert!(index.stats().unwrap().list_pages > 0);
    assert_eq!(sorted_values(&index, b"hot"), listed);
    assert_eq!(index.count(b"hot").unwrap(), listed.len() as u64);
    assert!(listed.iter().all(|value| index.contains_value(b"hot", value).unwrap()));
    assert!(!index.contains_value(b"hot", &value(1, 400)).unwrap());
    assert!(listed.contains(&index.get_range(b"hot", ..).unwrap().unwrap()));
}

#[test]
fn lists_become_trees_and_lose_no_value_wherever_that_is_cut() {
    let sources = [
        (Fixture::Closed.load(), Fixture::Closed.model()),
        (load("version-1", DIR), crate::format::model()),
    ];
    for (disk, model) in sources {
        // A tiny ring writes the log after every step.
        let log = LogOptions::new().segment_bytes(64 << 10).ring_bytes(4 << 10);
        let upgrade = |disk: &SimDisk| {
            let Ok(store) = options(disk).log(log.clone()).open(DIR) else { return };
            _ = index(&store).and_then(|index| index.remove(b"absent"));
            _ = store.close();
        };
        cut_at_every_io(&disk, upgrade, |disk| {
            assert_holds(&options(&disk).read_only(true).open(DIR).unwrap(), &model);
            let (store, mut model) = (options(&disk).open(DIR).unwrap(), model.clone());
            let index = index(&store).unwrap();
            for value in model.values(b"hot").iter().step_by(2).cloned().collect::<Vec<_>>() {
                assert_eq!(index.remove_value(b"hot", &value).unwrap().removed(), 1);
                model.remove_value(b"hot", &value);
            }
            assert_holds(&store, &model);
        });
    }
}

#[test]
fn an_index_of_version_1_opens_and_is_pruned_on_a_disk_too_full_for_its_trees() {
    let (source, mut stopped) = (Fixture::Closed.load(), 0);
    let store = options(&source).open(DIR).unwrap();
    store.kept_log().keys().for_each(|standby| _ = store.release_log(standby).unwrap());
    store.close().unwrap();
    for blocks in 0..16 {
        let (disk, mut model) = (source.fork(0), Fixture::Closed.model());
        disk.set_capacity(disk.used_bytes() + blocks * 4096);
        let index = index(&options(&disk).open(DIR).unwrap()).unwrap();
        stopped += index.stats().unwrap().failed_upkeep;
        for key in (0..ALL_STEPS).step_by(1 + blocks as usize % 2 * 50).map(key) {
            assert_eq!(index.remove(&key).unwrap().removed(), model.remove(&key));
        }
        Setup::tuned().assert_holds(&index, &model);

        assert_eq!(index.remove(b"hot").unwrap().removed(), model.remove(b"hot"));
        Setup::tuned().assert_holds(&index, &model);
        index.compact().unwrap();
        Setup::tuned().assert_holds(&index, &model);
    }
    assert!(stopped > 0, "every upgrade found room");
}

#[test]
fn a_damaged_page_in_an_index_of_version_1_fails_only_the_writes_that_need_it() {
    let source = Fixture::Closed.load();
    let pages = source.contents(FILE).unwrap().len() / PAGE_BYTES;
    // Every write needs the metapage and the directory.
    for page in (0..pages).filter(|page| ![0, 2].contains(page)) {
        let disk = source.fork(0);
        disk.damage(FILE, (page * PAGE_BYTES + 5000) as u64, b"damage").unwrap();
        let index = index(&options(&disk).open(DIR).unwrap()).unwrap();
        let is_stored = |key: &Vec<u8>| match index.put(key, b"new") {
            Ok(_) => index.get(key).unwrap().unwrap() == b"new",
            Err(error) if error.is_damage() => false,
            Err(error) => panic!("page {page}: {error}"),
        };
        assert!((0..ALL_STEPS).map(key).filter(is_stored).count() > 100, "page {page}");
    }
}

#[test]
fn after_the_upgrade_a_zeroed_page_is_an_error() {
    for fixture in Fixture::ALL {
        let disk = fixture.load();
        fixture.settle(&disk);
        let (file, zeros) = (disk.contents(FILE).unwrap(), [0; PAGE_BYTES]);
        let written = file.chunks(PAGE_BYTES).enumerate().filter(|(_, page)| *page != zeros);
        written.for_each(|(number, _)| assert_refuses(&disk, number, &zeros));
    }
}

#[test]
fn after_the_upgrade_an_outdated_page_is_an_error() {
    let (old, disk) = (Fixture::Backup.load().contents(FILE).unwrap(), Fixture::Closed.load());
    Fixture::Closed.settle(&disk);
    let new = disk.contents(FILE).unwrap();
    let pages = old.chunks(PAGE_BYTES).zip(new.chunks(PAGE_BYTES)).enumerate();
    let outdated = Vec::from_iter(pages.filter(|(_, (old, new))| old != new));
    assert!(outdated.len() > 2);
    outdated.into_iter().for_each(|(number, (old, _))| assert_refuses(&disk, number, old));
}

#[test]
fn a_standby_of_version_1_follows_its_upgraded_primary_and_is_promoted() {
    for primary in [Fixture::Closed, Fixture::Crashed] {
        let (primary, mut model) = (primary.open(&primary.load()).unwrap(), primary.model());
        primary.checkpoint().unwrap();
        index(&primary).unwrap().insert(b"new", b"entry").unwrap();
        model.insert(b"new", b"entry");

        let disk = Fixture::Standby.load();
        assert!(matches!(options(&disk).open(DIR), Err(StoreError::IsStandby { .. })));
        let standby = standby(&disk);
        standby.apply(primary.ship(standby.position().unwrap()).unwrap()).unwrap();
        assert_holds(standby.store(), &model);
        assert_goes_on(&disk, &standby.promote().unwrap(), model);
    }
}

#[test]
fn a_stream_that_version_1_shipped_still_applies() {
    for fixture in [Fixture::Backup, Fixture::Standby] {
        let disk = fixture.load();
        let first = standby(&disk);
        first.apply(STREAM).unwrap();
        assert_holds(first.store(), &model(ALL_STEPS));
        let disk = reboot(&disk);
        assert_goes_on(&disk, &standby(&disk).promote().unwrap(), model(ALL_STEPS));
    }
}
