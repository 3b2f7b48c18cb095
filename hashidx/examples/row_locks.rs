//! Two-phase locking over an index, with `lockmgr`: clerks take parcels of several items from one stock.
//!
//! `cargo run -p dbparts-hashidx --example row_locks`
//!
//! The index's own transactions run again after a conflict. Locks suit work that is long or must not
//! run twice, as it waits before it starts. They work only if every writer takes them.

use std::thread;

use anyhow::{Result, ensure};
use hashidx::{Durability, TypedIndex};
use lockmgr::{FileId, Handle, LockError, LockManager, Mode, Tag};

type Item = u64;

/// Any number will do: it only tells this table's locks from those of others.
const STOCK: FileId = FileId::new(1);
const ITEMS: Item = 12;
const UNITS_EACH: u64 = 100;
const CLERKS: u64 = 8;

struct Warehouse {
    /// `Buffered`, so that nobody waits for the disk while holding locks.
    stock: TypedIndex<Item, u64>,
    locks: LockManager,
}

impl Warehouse {
    /// Takes one unit of each item, or nothing if one has run out.
    fn take(&self, clerk: &mut Handle, items: &[Item]) -> Result<bool> {
        let taken = loop {
            let mut locks = clerk.begin();
            let locked = locks.lock(Tag::relation(STOCK), Mode::RowExclusive).and_then(|()| {
                items
                    .iter()
                    .try_for_each(|&item| locks.lock(Tag::key(STOCK, item), Mode::Exclusive))
            });
            match locked {
                Ok(()) => break self.take_locked(items)?,
                // The victim has written nothing. It releases its locks here, and starts again.
                Err(LockError::Deadlock { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        };
        self.confirm(taken)
    }

    fn take_locked(&self, items: &[Item]) -> Result<bool> {
        // The transaction makes the writes atomic. Under the locks it cannot conflict.
        let txn = self.stock.begin();
        let stock = self.stock.in_transaction(&txn)?;
        for &item in items {
            let Some(left) = stock.get(item)?.unwrap_or(0).checked_sub(1) else { return Ok(false) };
            stock.put(item, left)?;
        }
        txn.commit()?;
        Ok(true)
    }

    /// Counts under one lock on the table, which waits for all clerks and keeps them out.
    fn units(&self, clerk: &mut Handle) -> Result<u64> {
        let mut locks = clerk.begin();
        locks.lock(Tag::relation(STOCK), Mode::Share)?;
        let units = self.stock.get_many(0..ITEMS)?.into_iter().flatten().sum();
        locks.commit();
        self.confirm(units)
    }

    /// Gives an answer only once it is on the disk. Releasing the locks before this is safe, as the
    /// log has one order: a crash cannot keep a commit and lose one whose writes it read.
    fn confirm<T>(&self, answer: T) -> Result<T> {
        let store = self.stock.store();
        store.wait(store.position(), Durability::Sync)?;
        Ok(answer)
    }

    /// Packs random parcels, whose items are locked in no order, and returns the units taken.
    fn work(&self, seed: u64) -> Result<u64> {
        let (mut clerk, mut rng, mut taken) =
            (self.locks.handle(), fastrand::Rng::with_seed(seed), 0);
        for _ in 0..60 {
            let items = [(); 3].map(|()| rng.u64(..ITEMS));
            if self.take(&mut clerk, &items)? {
                taken += items.len() as u64;
            }
        }
        Ok(taken)
    }
}

fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let stock = TypedIndex::open(&dir)?.with_durability(Durability::Buffered);
    let warehouse = &Warehouse { stock, locks: LockManager::new() };
    for item in 0..ITEMS {
        warehouse.stock.put(item, UNITS_EACH)?;
    }

    let taken = thread::scope(|scope| {
        let clerks: Vec<_> =
            (0..CLERKS).map(|seed| scope.spawn(move || warehouse.work(seed))).collect();
        clerks.into_iter().map(|clerk| clerk.join().expect("a clerk panicked")).sum::<Result<u64>>()
    })?;

    let (left, stats) = (warehouse.units(&mut warehouse.locks.handle())?, warehouse.locks.stats());
    println!(
        "{taken} units taken, {left} left; {} waits, {} deadlocks",
        stats.waits, stats.deadlocks
    );
    ensure!(taken > 0 && taken + left == ITEMS * UNITS_EACH, "an update was lost");
    Ok(warehouse.stock.close()?)
}

#[test]
fn no_unit_is_lost_or_taken_twice() -> Result<()> {
    main()
}
