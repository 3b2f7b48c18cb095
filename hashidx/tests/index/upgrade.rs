//! Indexes that the first release wrote, which have no page versions.

use std::path::PathBuf;

use hashidx::{DEFAULT_NAME, Durability, Error, HashIndex};
use pagecache::PAGE_BYTES;
use pagecache::fs::{SimDisk, Survivors};
use wal::{Standby, Store, StoreError, StoreOptions};

use crate::fixtures::{cut_at_every_io, load};
use crate::support::{DIR, Model, Setup, key, value};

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
