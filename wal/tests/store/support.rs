//! Small stores on a simulated disk, and a handler whose ops are not idempotent.

use std::thread;
use std::time::{Duration, Instant};

use pagecache::fs::{Access, Caching, FileSystem, Ios, SimDisk, Survivors};
use pagecache::{BODY_BYTES, Body, PAGE_BYTES, PageNo, PoolOptions};
use wal::{
    BadOp, Change, Durability, FileKind, LogOptions, Logging, Lsn, Redo, Store, StoreError,
    StoreFile, StoreOptions, Tally,
};

pub const DIR: &str = "/home/db";
pub const KIND: FileKind = FileKind::new(700);
pub const TOTAL: Tally = Tally::new(0);
pub const WATCHDOG: Duration = Duration::from_secs(60);
/// Time for another thread to get as far as it can. No test fails if it needs longer.
pub const A_WHILE: Duration = Duration::from_millis(20);

/// Asserts that a result is an error of the given shape.
macro_rules! assert_fails {
    ($result:expr, $error:pat $(if $guard:expr)?) => {
        match $result {
            Err($error) $(if $guard)? => {}
            other => panic!("expected {}, got {:?}", stringify!($error), other.map(drop)),
        }
    };
}
pub(crate) use assert_fails;

/// Applying an op twice, out of order or to a torn page gives another page.
pub struct Stir;

impl Stir {
    pub const PANIC: &[u8] = b"panic";
    pub const BAD: &[u8] = b"bad";
}

impl Redo for Stir {
    fn apply(&self, op: &[u8], page: &mut Body, source: Option<&Body>) -> Result<(), BadOp> {
        page[9] ^= 1;
        assert_ne!(op, Self::PANIC, "the handler was told to panic");
        if op == Self::BAD {
            return Err(BadOp::new("told to refuse"));
        }
        for &byte in op {
            for at in (usize::from(byte)..BODY_BYTES).step_by(1021) {
                let other = source.map_or(0, |source| source[at] ^ source[9]);
                page[at] = page[at].wrapping_mul(31).wrapping_add(byte ^ other).wrapping_add(1);
            }
        }
        Ok(())
    }

    fn name(&self, _op: &[u8]) -> &'static str {
        "stir"
    }
}

pub fn pool(frames: usize) -> PoolOptions {
    PoolOptions::new().memory_bytes(frames * PAGE_BYTES)
}

pub fn log() -> LogOptions {
    LogOptions::new().segment_bytes(8192).ring_bytes(4096).spare_segments(1)
}

/// Six frames, short segments and no threads.
pub fn options(disk: &SimDisk) -> StoreOptions {
    let options = StoreOptions::new().file_system(disk.file_system()).background(false);
    options.pool(pool(6)).log(log()).redo(KIND, Stir)
}

/// A new store with one file, called `main`.
pub fn store_with(options: &StoreOptions, pages: u32) -> (Store, StoreFile) {
    let store = options.open(DIR).unwrap();
    let file = store.create_file("main", KIND, Logging::Logged).unwrap();
    file.grow_to(pages).unwrap();
    (store, file)
}

pub fn new_store(pages: u32) -> (SimDisk, Store, StoreFile) {
    let disk = SimDisk::new(1);
    let (store, file) = store_with(&options(&disk), pages);
    (disk, store, file)
}

/// A disk on which [`DIR`] is empty.
pub fn disk_with_dir() -> SimDisk {
    let disk = SimDisk::new(0);
    ["/home", DIR].iter().for_each(|dir| disk.create_dir(dir.as_ref()).unwrap());
    disk
}

pub fn open(disk: &SimDisk) -> (Store, StoreFile) {
    let store = options(disk).open(DIR).unwrap();
    let file = store.file("main").unwrap();
    (store, file)
}

pub fn reboot(disk: &SimDisk, survivors: Survivors) -> SimDisk {
    disk.cut_power(survivors);
    disk.restart()
}

pub fn page(number: u32) -> PageNo {
    PageNo::new(number)
}

pub fn number_in(body: &Body) -> i64 {
    i64::from_le_bytes(*body.last_chunk().unwrap())
}

/// The number that a page holds in its last bytes.
pub fn get(file: &StoreFile, number: u32) -> i64 {
    number_in(&file.read(page(number)).unwrap())
}

/// Adds to the numbers of some pages, and to [`TOTAL`], in one commit.
pub fn add(store: &Store, file: &StoreFile, amounts: &[(u32, i64)]) -> Result<Lsn, StoreError> {
    add_in(store.change(), file, amounts)
}

fn add_in<'a>(
    mut change: Change<'a>,
    file: &'a StoreFile,
    amounts: &[(u32, i64)],
) -> Result<Lsn, StoreError> {
    for &(number, amount) in amounts {
        let held = change.latch(file, page(number))?;
        let sum = number_in(change.page(held)) + amount;
        change.write(held, BODY_BYTES - 8, &sum.to_le_bytes());
        change.tally(file, TOTAL, amount);
    }
    change.commit()
}

/// Like [`add`] for one page, in a change of the handle's own: a step, if it is a long change's.
pub fn bump(file: &StoreFile, number: u32, amount: i64) -> Result<Lsn, StoreError> {
    add_in(file.change(), file, &[(number, amount)])
}

pub fn stir(store: &Store, file: &StoreFile, number: u32, op: &[u8]) -> Result<Lsn, StoreError> {
    let mut change = store.change();
    let held = change.latch(file, page(number))?;
    change.stage(held, &[op]);
    change.commit()
}

pub fn buffered(store: &Store) -> Store {
    store.with_durability(Durability::Buffered)
}

pub fn data_path(file: &StoreFile) -> String {
    format!("{DIR}/{}.pages", file.id())
}

/// Every file on the disk whose path contains `text`, with its bytes.
pub fn snapshot(disk: &SimDisk, text: &str) -> Vec<(String, Vec<u8>)> {
    let paths = disk.files().into_iter().map(|path| path.display().to_string());
    let chosen = paths.filter(|path| path.contains(text));
    chosen.map(|path| (path.clone(), disk.contents(path).unwrap())).collect()
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < WATCHDOG, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Makes `bytes` the contents of the file at `path`.
pub fn put_file(disk: &SimDisk, path: &str, bytes: &[u8]) {
    let file = disk.open(path.as_ref(), Access::Create, Caching::Cached).unwrap();
    file.set_size(0).unwrap();
    file.write_all_at(bytes, 0).unwrap();
}

/// The result of an open that has changed nothing.
#[track_caller]
pub fn refusal(disk: &SimDisk) -> Result<(), StoreError> {
    let (before, changes) = (snapshot(disk, DIR), disk.count(Ios::changes()));
    let result = options(disk).open(DIR).map(drop);
    assert!(snapshot(disk, DIR) == before, "files changed before {result:?}");
    assert_eq!(disk.count(Ios::changes()), changes, "writes came before {result:?}");
    result
}
