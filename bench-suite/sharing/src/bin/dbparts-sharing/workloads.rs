//! The operations that are counted, and the checks of their answers.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use hashidx::{DEFAULT_NAME, HashIndex, IndexOptions};
use lockmgr::{FileId, LockManager, Mode, Tag};

use crate::arm::Arm;
use crate::turns::Worker;

/// Each lookup writes its page's latch, so the count of the hottest latch falls as the index grows.
const ROWS: u64 = 500_000;
const BALANCE: u64 = 1 << 32;
const LOAD_MEMORY_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Workload {
    Insert,
    Get,
    Transfer,
    WeakLocks,
    RowLocks,
}

/// What the threads work on.
pub trait Subject {
    fn worker(&self, thread: usize) -> Worker<'_>;

    /// Checks what the workers left.
    fn check(&self) -> Result<()>;
}

impl Workload {
    pub fn set_up(self, arm: Arm, threads: usize, dir: &Path) -> Result<Box<dyn Subject>> {
        let accounts = |operation| Accounts::load(arm, threads, dir, operation).map(Box::new);
        Ok(match self {
            Self::Insert => accounts(insert)?,
            Self::Get => accounts(get)?,
            Self::Transfer => accounts(transfer)?,
            Self::WeakLocks => {
                Box::new(Locks { manager: arm.locks().build()?, pick: relation, each: 2 })
            }
            Self::RowLocks => {
                Box::new(Locks { manager: arm.locks().build()?, pick: row, each: 10 })
            }
        })
    }
}

type Operation = fn(&HashIndex, &mut Rng) -> Result<()>;

struct Accounts {
    index: HashIndex,
    operation: Operation,
}

impl Accounts {
    fn load(arm: Arm, threads: usize, dir: &Path, operation: Operation) -> Result<Self> {
        let store = arm.store(threads).open(dir)?;
        let loader = IndexOptions::new().seed(1).open_in(&store, DEFAULT_NAME)?;
        let mut load = loader.bulk_load(LOAD_MEMORY_BYTES);
        (0..ROWS).try_for_each(|key| load.push(&key.to_le_bytes(), &BALANCE.to_le_bytes()))?;
        load.finish()?;
        drop(loader);
        Ok(Self { index: arm.index().open_in(&store, DEFAULT_NAME)?, operation })
    }
}

impl Subject for Accounts {
    fn worker(&self, thread: usize) -> Worker<'_> {
        // A handle of its own, which on the patched arm stands for a PostgreSQL backend.
        let (index, mut random) = (self.index.clone(), Rng::with_seed(thread as u64));
        Box::new(move || (self.operation)(&index, &mut random))
    }

    fn check(&self) -> Result<()> {
        let (mut scan, mut sum) = (self.index.scan(), 0);
        while let Some((_, value)) = scan.try_next()? {
            sum += balance(value);
        }
        ensure!(sum == ROWS * BALANCE, "the accounts hold {sum}");
        Ok(())
    }
}

fn balance(value: &[u8]) -> u64 {
    value.try_into().map_or(0, u64::from_le_bytes)
}

/// Opens an empty account.
fn insert(index: &HashIndex, random: &mut Rng) -> Result<()> {
    index.insert(&random.u64(ROWS..).to_le_bytes(), &[0; 8])?;
    Ok(())
}

fn get(index: &HashIndex, random: &mut Rng) -> Result<()> {
    let found = index.get_with(&random.u64(..ROWS).to_le_bytes(), balance)?;
    ensure!(found == Some(BALANCE), "a lookup gave {found:?}");
    Ok(())
}

fn transfer(index: &HashIndex, random: &mut Rng) -> Result<()> {
    let postings = [-1, 1].map(|amount| (random.u64(..ROWS).to_le_bytes(), amount));
    let posted = index.transact(|txn| {
        for (key, amount) in &postings {
            let Some(balance) = txn.get_with(key, balance)? else { return Ok(None) };
            txn.put(key, &balance.wrapping_add_signed(*amount).to_le_bytes())?;
        }
        hashidx::Result::Ok(Some(()))
    })?;
    posted.context("an account is missing")
}

struct Locks {
    manager: LockManager,
    /// Chooses a transaction's lock of the given number.
    pick: fn(u32, &mut Rng) -> (Tag, Mode),
    each: u32,
}

impl Subject for Locks {
    fn worker(&self, thread: usize) -> Worker<'_> {
        let (mut handle, mut random) = (self.manager.handle(), Rng::with_seed(thread as u64));
        Box::new(move || {
            let mut txn = handle.begin();
            for (tag, mode) in (0..self.each).map(|number| (self.pick)(number, &mut random)) {
                txn.lock(tag, mode)?;
            }
            txn.commit();
            Ok(())
        })
    }

    fn check(&self) -> Result<()> {
        let left = self.manager.snapshot().locks().len();
        ensure!(left == 0, "{left} locks outlived their transactions");
        Ok(())
    }
}

fn relation(number: u32, _: &mut Rng) -> (Tag, Mode) {
    (Tag::relation(FileId::new(number)), Mode::AccessShare)
}

fn row(_: u32, random: &mut Rng) -> (Tag, Mode) {
    (Tag::key(FileId::new(0), random.u64(..)), Mode::Exclusive)
}
