//! The stores of a round: where they lie, how they are created, and reading all of one.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use hashidx::{CheckReport, HashIndex, IndexOptions, Problem, Scan, Values};
use pagecache::fs::FileSystem;
use wal::{Store, StoreError};

use crate::model::{Bank, Contents, Entry, INDEXES, Key, LifeNo, Position};
use crate::plan::Plan;

pub const PRIMARY: &str = "primary";
pub const STANDBY: &str = "standby";
pub const BACKUP: &str = "backup";

const INDEX_NAMES: [&str; INDEXES] = ["large", "small"];
/// Where an index's metapage says which bits of a hash count. No option sets that.
const HASH_MASK_OFFSET: usize = 24;

/// The directory under `root` for the one backup that `life` may take.
pub fn backup_dir(root: &Path, life: LifeNo) -> PathBuf {
    root.join(format!("{BACKUP}-{}", life.0))
}

/// Creates a primary that holds only the accounts, and its standby, under `root`.
pub fn create(plan: &Plan, fs: Arc<dyn FileSystem>, root: &Path) -> Result<()> {
    let store = plan.store_options(fs).create(true).open(root.join(PRIMARY))?;
    for name in INDEX_NAMES {
        plan.index_options().open_in(&store, name)?;
        let file = store.file(name).expect("it was just created");
        let mut change = store.change();
        let metapage = change.latch(&file, pagecache::PageNo::new(0))?;
        change.write(metapage, HASH_MASK_OFFSET, &plan.hash_mask.to_le_bytes());
        change.commit()?;
    }
    let database = Database::of(&store)?;
    for entry in Bank::opening_entries() {
        database.indexes[entry.key().index()].insert(&entry.key().bytes(), &entry.value())?;
    }
    store.keep_log(STANDBY, store.position())?;
    store.backup(root.join(STANDBY))?;
    Ok(store.close()?)
}

/// The indexes of one open store.
pub struct Database {
    pub indexes: [HashIndex; INDEXES],
}

impl Database {
    pub fn of(store: &Store) -> Result<Self, hashidx::Error> {
        let open = |name| IndexOptions::new().create(false).open_in(store, name);
        let [large, small] = INDEX_NAMES.map(open);
        Ok(Self { indexes: [large?, small?] })
    }

    pub fn store(&self) -> &Store {
        self.indexes[0].store()
    }

    /// Checks and reads a store that nobody has changed since it was opened.
    pub fn contents(&self) -> Result<Contents> {
        let mut entries = Vec::new();
        for (number, index) in self.indexes.iter().enumerate() {
            let (report, found) = (check(index)?, scan(index.scan())?);
            ensure!(report.is_complete, "check is incomplete: {report:?}");
            let counts = [found.len() as u64, report.entries, index.len()?];
            ensure!(counts == [counts[0]; 3], "scan, check and len count {counts:?} entries");
            let stray = found.iter().find(|entry| entry.key().index() != number);
            ensure!(stray.is_none(), "{stray:?} is in the wrong index");
            entries.extend(found);
        }
        entries.sort_unstable();
        Ok(Contents { position: self.opened_at(), entries })
    }

    /// Removes everything. A page that was leaked then stays, and one with two owners is freed twice.
    pub fn expect_all_pages_returned(&self) -> Result<()> {
        for index in &self.indexes {
            index.retain(|_, _| false)?;
            index.compact()?;
            let (report, stats) = (check(index)?, index.stats()?);
            let held = stats.overflow_pages + stats.list_pages + stats.value_pages;
            ensure!(report.is_complete && held == 0, "an emptied index has {stats:?}");
        }
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        self.indexes.iter().try_for_each(|index| check(index).map(drop))
    }

    /// A problem on a page that can be read means that the index has taken in bad bytes.
    pub fn expect_only_unreadable_pages_reported(&self) -> Result<()> {
        for (index, name) in self.indexes.iter().zip(INDEX_NAMES) {
            let file = self.store().file(name).expect("the index is open");
            for problem in index.check()?.problems {
                let read = file.read(problem.page).map(drop);
                ensure!(
                    matches!(&read, Err(StoreError::Pool(it)) if it.damaged_page().is_some()),
                    "check finds {problem}, but reading that page gives {read:?}"
                );
            }
        }
        Ok(())
    }

    /// Where recovery ended. A background checkpoint may have logged its marker since.
    pub fn opened_at(&self) -> Position {
        let store = self.store();
        loop {
            let (end, logged_bytes) = (store.position(), store.stats().log_bytes);
            if store.position() == end {
                return Position(end.get() - logged_bytes);
            }
        }
    }
}

/// What `check` has found.
#[derive(Debug)]
pub struct CheckFailed(Vec<Problem>);

impl fmt::Display for CheckFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "check fails: {:?}", self.0)
    }
}

impl std::error::Error for CheckFailed {}

pub fn check(index: &HashIndex) -> Result<CheckReport> {
    passed(index.check()?)
}

pub fn passed(report: CheckReport) -> Result<CheckReport> {
    if report.problems.is_empty() { Ok(report) } else { Err(CheckFailed(report.problems).into()) }
}

pub fn values(index: &HashIndex, key: Key) -> Result<Vec<Entry>> {
    parse_values(key, index.values(&key.bytes())?)
}

pub fn parse_values(key: Key, values: Values) -> Result<Vec<Entry>> {
    let key = key.bytes();
    values.map(|value| Entry::parse(&key, &value?)).collect()
}

pub fn scan(mut scan: Scan) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    while let Some((key, value)) = scan.try_next()? {
        entries.push(Entry::parse(key, value)?);
    }
    Ok(entries)
}
