//! The three jobs. Each runs on one thread, keeps no input in memory, and checks its answers.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use hashidx::{Durability, IndexOptions};
use hashjoin::{Join, JoinOptions};
use lockmgr::{FileId, LockError, LockManager, Mode, Tag};
use serde::{Deserialize, Serialize};

/// Enough for the whole index at any size.
const CACHE_BYTES_PER_ENTRY: usize = 64;
const PROBE_BATCH_ROWS: usize = 8192;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Job {
    Index,
    Join,
    Locks,
}

/// The time that a part of a job took.
#[derive(Debug, Serialize, Deserialize)]
pub struct Phase {
    pub name: String,
    pub seconds: f64,
}

impl Job {
    pub const ALL: [Self; 3] = [Self::Index, Self::Join, Self::Locks];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn usual_items(self) -> u64 {
        match self {
            Self::Index => 2_000_000,
            Self::Join => 3_000_000,
            Self::Locks => 100_000,
        }
    }

    pub fn run(self, items: u64, dir: &Path) -> Result<Vec<Phase>> {
        let mut clock = Clock::default();
        match self {
            Self::Index => index(items, dir, &mut clock),
            Self::Join => join(items, &mut clock),
            Self::Locks => locks(items, &mut clock),
        }?;
        Ok(clock.0)
    }
}

#[derive(Default)]
struct Clock(Vec<Phase>);

impl Clock {
    fn time<T>(&mut self, name: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let start = Instant::now();
        let output = work()?;
        self.0.push(Phase { name: name.to_owned(), seconds: start.elapsed().as_secs_f64() });
        Ok(output)
    }
}

/// Distinct for distinct numbers, and without a pattern that a table could exploit.
fn key(number: u64) -> u64 {
    let spread = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (spread ^ spread >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

/// All numbers below `items`, in another order than that of the inserts.
fn shuffled(items: u64) -> impl Iterator<Item = u64> {
    const PRIME: u64 = 2_654_435_761;
    (0..items).map(move |at| at * PRIME % items)
}

fn index(entries: u64, dir: &Path, clock: &mut Clock) -> Result<()> {
    let options = IndexOptions::new().cache_bytes(entries as usize * CACHE_BYTES_PER_ENTRY);
    let index = options.durability(Durability::Buffered).open(dir)?;
    clock.time("insert", || {
        for number in 0..entries {
            index.insert(&key(number).to_le_bytes(), &number.to_le_bytes())?;
        }
        Ok(())
    })?;
    clock.time("look up", || {
        for number in shuffled(entries) {
            let is_right = |value: &[u8]| value == number.to_le_bytes();
            let found = index.get_with(&key(number).to_le_bytes(), is_right)?;
            ensure!(found == Some(true), "entry {number} is wrong or missing");
        }
        Ok(())
    })?;
    let report = clock.time("check", || Ok(index.check()?))?;
    ensure!(report.problems.is_empty() && report.entries == entries, "check found {report:?}");
    clock.time("close", || Ok(index.close()?))
}

fn join(rows: u64, clock: &mut Clock) -> Result<()> {
    let table = clock.time("build", || {
        let mut builder = Join::plain::<u64>(JoinOptions::new())?.builder();
        (0..rows).try_for_each(|number| builder.insert(&key(number), number))?;
        Ok(builder.finish()?)
    })?;
    clock.time("probe", || {
        let (mut prober, mut numbers, mut matched) = (table.prober(), shuffled(rows), 0);
        for _ in (0..rows).step_by(PROBE_BATCH_ROWS) {
            let values: Vec<u64> = numbers.by_ref().take(PROBE_BATCH_ROWS).collect();
            let keys: Vec<u64> = values.iter().copied().map(key).collect();
            prober.push_slice(&keys, &values)?;
            while let Some(matches) = prober.next_batch()? {
                ensure!(matches.iter().all(|row| row.left == row.right), "wrong rows were joined");
                matched += matches.len() as u64;
            }
        }
        ensure!(matched == rows, "{matched} of {rows} rows found their match");
        Ok(())
    })
}

fn locks(locks: u64, clock: &mut Clock) -> Result<()> {
    let manager = LockManager::new();
    let (mut holder, mut rival) = (manager.handle(), manager.handle());
    let tags = || (0..locks).map(|number| Tag::key(FileId::new(1), key(number)));
    let mut txn = holder.begin();
    clock.time("acquire", || Ok(tags().try_for_each(|tag| txn.lock(tag, Mode::Exclusive))?))?;
    clock.time("refuse", || {
        let mut txn = rival.begin();
        let is_held =
            |tag| matches!(txn.try_lock(tag, Mode::Exclusive), Err(LockError::WouldBlock));
        ensure!(tags().all(is_held), "a lock was granted twice");
        Ok(())
    })?;
    clock.time("release", || {
        txn.commit();
        Ok(())
    })?;
    ensure!(manager.snapshot().locks().is_empty(), "locks outlived their transaction");
    Ok(())
}
