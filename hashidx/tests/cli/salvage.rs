//! `check` and `salvage`, on each kind of damage.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use hashidx::wal::LogOptions;
use hashidx::{DEFAULT_NAME, Durability, HashIndex, IndexOptions, Keys};
use pagecache::fs::{Fault, IoKind, Ios, SimDisk};
use pagecache::{BODY_BYTES, PAGE_BYTES};

use crate::program::{Entries, Ran, Sandbox, sorted, write};

const PRIMARY: u8 = 2;
const OVERFLOW: u8 = 3;
const LEAF: u8 = 9;
const MANY: &[u8] = b"the key with many values";
const NO_CONTROL: &str = "none of the log was replayed: that needs an intact control file";
const SMALL_CACHE_BYTES: usize = 256 << 10;

fn row(number: usize) -> (Vec<u8>, Vec<u8>) {
    (format!("key {number}").into(), format!("<value {number}>").into())
}

fn insert(index: &HashIndex, numbers: Range<usize>) {
    numbers.map(row).for_each(|(key, value)| _ = index.insert(&key, &value).unwrap());
}

/// A closed index in `db` with every kind of page, equal entries, and the traces of removals.
fn eventful() -> (Sandbox, Entries) {
    let sandbox = Sandbox::new();
    let index = sandbox.open("db", 8 << 20, IndexOptions::new().fill_percent(100));
    insert(&index, 0..6000);
    insert(&index, 0..50);
    for number in 10_000..16_000 {
        index.insert(MANY, &row(number).1).unwrap();
        if number == 12_000 {
            index.put(MANY, b"<the first to stay>").unwrap();
        }
    }
    (100..6000).step_by(7).for_each(|number| _ = index.remove(&row(number).0).unwrap());
    index.remove_value(MANY, &row(13_000).1).unwrap();
    index.close().unwrap();
    let entries = sandbox.entries("db");
    (sandbox, entries)
}

fn largest_file(dir: &Path) -> PathBuf {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file()).max_by_key(|path| path.metadata().unwrap().len()).unwrap()
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn pages(sandbox: &Sandbox) -> Vec<Vec<u8>> {
    let bytes = fs::read(largest_file(&sandbox.path("db"))).unwrap();
    bytes.chunks(PAGE_BYTES).map(<[u8]>::to_vec).collect()
}

fn spoil(sandbox: &Sandbox, page: usize) {
    edit(&largest_file(&sandbox.path("db")), |bytes| bytes[page * PAGE_BYTES + 5000] ^= 1);
}

fn holds(page: &[u8], text: &[u8]) -> bool {
    memchr::memmem::find(page, text).is_some()
}

fn kind(page: &[u8]) -> u8 {
    page[PAGE_BYTES - BODY_BYTES]
}

/// Salvages `db` into `new`, and checks that `db` is as it was.
fn salvage(sandbox: &Sandbox) -> (Ran, Entries) {
    let before = sandbox.files("db");
    let ran = sandbox.run("salvage db new").exits(0);
    assert!(sandbox.files("db") == before, "the salvage changed its source");
    (ran, sandbox.entries("new"))
}

#[test]
fn a_sound_index_is_copied_exactly() {
    let (sandbox, all) = eventful();
    let (ran, saved) = salvage(&sandbox);
    ran.says(&format!("copied {} entries", all.len())).says("lost: no entries");
    assert!(saved == all);
}

#[test]
fn the_metapage_a_bitmap_or_a_directory_page_costs_no_entry() {
    for page in 0..3 {
        let (sandbox, all) = eventful();
        spoil(&sandbox, page);
        sandbox.run("check db").exits(1).says(&format!("page {page}"));
        let (ran, saved) = salvage(&sandbox);
        ran.says(&format!("1 damaged page: {page}\n"));
        assert!(saved == all, "page {page}");
    }
}

#[test]
fn a_page_of_entries_costs_only_its_own() {
    for wanted in [PRIMARY, OVERFLOW, LEAF] {
        let (sandbox, all) = eventful();
        let pages = pages(&sandbox);
        // A page with a successor, which only this page leads to.
        let links_on = |page: &[u8]| wanted != PRIMARY || page[28..32] != [0; 4];
        let fits = |page: &Vec<u8>| kind(page) == wanted && links_on(page) && !holds(page, MANY);
        let page = pages.iter().rposition(fits).unwrap();
        spoil(&sandbox, page);
        sandbox.run("check db").exits(1).says(&format!("page {page}"));
        sandbox.run("dump db").exits(2).says("hashidx salvage");

        let (ran, saved) = salvage(&sandbox);
        let mut rest = saved.iter().peekable();
        let mut missing = all.iter().filter(|entry| rest.next_if_eq(entry).is_none());
        assert!(missing.all(|entry| holds(&pages[page], &entry.1)), "kind {wanted} cost more");
        assert_eq!(rest.next(), None, "it is new, or repeated");
        let lost = all.len() - saved.len();
        ran.says(&format!("lost: {lost} entries of {}", all.len()))
            .says(&format!("page: {page}\n"));
    }
}

#[test]
fn values_whose_key_is_lost_are_counted() {
    let (sandbox, all) = eventful();
    let is_home = |page: &Vec<u8>| [PRIMARY, OVERFLOW].contains(&kind(page)) && holds(page, MANY);
    let homes = pages(&sandbox).into_iter().enumerate().filter(|(_, page)| is_home(page));
    homes.for_each(|(page, _)| spoil(&sandbox, page));
    let (ran, saved) = salvage(&sandbox);
    ran.says("values left behind");
    assert!(saved.iter().all(|entry| entry.0 != MANY && all.binary_search(entry).is_ok()));
}

#[test]
fn a_short_file_gives_what_it_has() {
    let (sandbox, all) = eventful();
    edit(&largest_file(&sandbox.path("db")), |bytes| bytes.truncate(12 * PAGE_BYTES + 100));
    sandbox.run("check db").exits(1);
    let (_, saved) = salvage(&sandbox);
    assert!(saved.len() > 1000 && saved.iter().all(|entry| all.binary_search(entry).is_ok()));
}

#[test]
fn a_closed_index_needs_neither_log_nor_control_file() {
    for (lost, report) in [
        (&["log"][..], "the log could not be replayed in full"),
        (&["control", "control.copy"], NO_CONTROL),
    ] {
        let (sandbox, all) = eventful();
        for path in lost.iter().map(|name| sandbox.path("db").join(name)) {
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
        }
        sandbox.run("check db").exits(1);
        sandbox.run("get db a").exits(2).says("hashidx salvage");
        let (ran, saved) = salvage(&sandbox);
        ran.says(report);
        assert!(saved == all, "{lost:?}");
    }
}

/// Kills an index after a checkpoint of 3,000 rows and the removal of some, and 9,000 more rows.
fn killed(cache_bytes: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    let index = sandbox.open("living", cache_bytes, IndexOptions::new());
    insert(&index, 0..3000);
    (0..500).for_each(|number| _ = index.remove(&row(number).0).unwrap());
    index.store().checkpoint().unwrap();
    let synced = index.with_durability(Durability::Sync);
    for start in (3000..12_000).step_by(1000) {
        insert(&index.with_durability(Durability::Buffered), start..start + 999);
        insert(&synced, start + 999..start + 1000);
    }
    sandbox.copy("living", "db");
    sandbox
}

fn spoil_log_at(sandbox: &Sandbox, number: usize) {
    edit(&largest_file(&sandbox.path("db/log")), |bytes| {
        let at = memchr::memmem::find(bytes, &row(number).1).unwrap();
        bytes[at] ^= 1;
    });
}

#[test]
fn the_log_rebuilds_a_damaged_page() {
    let sandbox = killed(8 << 20);
    spoil(&sandbox, 3);
    let (ran, saved) = salvage(&sandbox);
    ran.says("lost: no entries");
    assert!(saved == sorted((500..12_000).map(row)));
}

#[test]
fn a_damaged_log_gives_the_commits_before_the_damage() {
    let sandbox = killed(8 << 20);
    spoil_log_at(&sandbox, 7500);
    sandbox.run("check db").exits(1).says("damaged");
    let (ran, saved) = salvage(&sandbox);
    ran.says("bytes of log");
    let end = 500 + saved.len();
    assert!((7000..=7500).contains(&end) && saved == sorted((500..end).map(row)), "{end}");
}

#[test]
fn without_a_control_file_the_report_says_that_an_intact_log_was_of_no_use() {
    for lost in [&["control", "control.copy"][..], &["control", "control.copy", "log"]] {
        let sandbox = killed(8 << 20);
        for path in lost.iter().map(|name| sandbox.path("db").join(name)) {
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
        }
        let (ran, saved) = salvage(&sandbox);
        ran.says(NO_CONTROL).says("its latest changes are missing").says("lost: unknown");
        assert!(saved == sorted((500..3000).map(row)));
    }
}

#[test]
fn pages_from_different_moments_repeat_and_revive_nothing() {
    let damages: [fn(&Sandbox); 3] = [
        |sandbox| spoil_log_at(sandbox, 7500),
        |sandbox| fs::remove_dir_all(sandbox.path("db/log")).unwrap(),
        |sandbox| {
            ["db/control", "db/control.copy"].iter().for_each(|it| write(&sandbox.path(it), "?"))
        },
    ];
    for damage in damages {
        let sandbox = killed(SMALL_CACHE_BYTES);
        damage(&sandbox);
        let (ran, saved) = salvage(&sandbox);
        ran.says("different moments");
        let all = sorted((500..12_000).map(row));
        assert!(saved.is_sorted_by(|a, b| a < b), "an entry is repeated");
        assert!(saved.iter().all(|entry| all.binary_search(entry).is_ok()));
        assert!(saved.len() > 9000, "{} entries", saved.len());
    }
}

#[test]
fn a_lost_write_revives_nothing_that_a_newer_bucket_has_removed() {
    let sandbox = Sandbox::new();
    let index = sandbox.open("db", 8 << 20, IndexOptions::new());
    insert(&index, 0..100);
    index.store().checkpoint().unwrap();
    let only_bucket = pages(&sandbox).swap_remove(3);
    insert(&index, 100..3000);
    (0..100).for_each(|number| _ = index.remove(&row(number).0).unwrap());
    index.close().unwrap();
    let file = largest_file(&sandbox.path("db"));
    edit(&file, |bytes| bytes[3 * PAGE_BYTES..][..PAGE_BYTES].copy_from_slice(&only_bucket));
    let (_, saved) = salvage(&sandbox);
    // Nothing but the stale page speaks for the first of the dozen or more buckets.
    let revived = (0..100).filter(|&number| saved.binary_search(&row(number)).is_ok()).count();
    assert!(revived < 20, "{revived} entries are back");
}

#[test]
fn every_index_is_copied_with_its_options() {
    let sandbox = Sandbox::new();
    let index = sandbox.open("db", 1 << 20, IndexOptions::new().keys(Keys::HashOnly));
    index.insert(b"a", b"1").unwrap();
    index.close().unwrap();
    sandbox.feed("load db --index other", "b\t2\n").exits(0);
    salvage(&sandbox);
    assert_eq!(sandbox.run("get new a").exits(0).out, "1\n");
    assert_eq!(sandbox.run("dump new --index other").exits(0).out, "b\t2\n");
}

#[test]
fn the_new_index_overwrites_nothing() {
    let sandbox = Sandbox::loaded("a\t1\n");
    sandbox.feed("load taken", "b\t2\n").exits(0);
    let before = sandbox.files("");
    sandbox.run("salvage db taken").exits(2).says("holds other files");
    sandbox.run("salvage db db").exits(2).says("outside");
    sandbox.run("salvage db taken/../db/new").exits(2).says("outside");
    assert!(sandbox.files("") == before);
}

#[test]
fn a_read_error_does_not_stop_it() {
    let disk = SimDisk::new(1);
    let options = hashidx::store_options(1 << 20).file_system(disk.file_system());
    let options = options.log(LogOptions::new().segment_bytes(64 << 10));
    let index = IndexOptions::new().open_in(&options.open("/db").unwrap(), DEFAULT_NAME).unwrap();
    insert(&index.with_durability(Durability::Buffered), 0..3000);
    index.close().unwrap();
    // The whole file at once, and then its first block.
    disk.inject(Ios::of(IoKind::Read).path_contains(".pages").take(2), Fault::Fail);
    let report = hashidx::salvage_on(disk.file_system(), "/db".as_ref(), "/new".as_ref()).unwrap();
    let index = &report.indexes[0];
    assert_eq!((index.copied, index.damaged_pages.len()), (3000, 1));
}
