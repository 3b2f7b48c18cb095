//! A bank whose balances are protected by nothing but the lock manager.

use std::sync::Barrier;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use lockmgr::{FileId, Handle, LockError, LockManager, Mode, Tag};

const TABLE: FileId = FileId::new(1);
const ACCOUNTS: usize = 48;
const OPENING_BALANCE: i64 = 1000;
const TRANSFERS_PER_AUDIT: usize = 50;

pub struct Bank {
    locks: LockManager,
    /// Only loaded and stored, like bytes in a page, so a missing lock would lose money. Relaxed,
    /// because the locks order the accesses.
    balances: [AtomicI64; ACCOUNTS],
}

fn row(account: usize) -> Tag {
    Tag::key(TABLE, account as u64)
}

/// Runs `transaction` until it is not a deadlock's victim.
fn retry<T>(mut transaction: impl FnMut() -> Result<T, LockError>) -> Result<T, LockError> {
    loop {
        match transaction() {
            Err(LockError::Deadlock { .. }) => thread::yield_now(),
            result => return result,
        }
    }
}

impl Bank {
    pub const TOTAL: i64 = ACCOUNTS as i64 * OPENING_BALANCE;

    pub fn new(locks: LockManager) -> Self {
        Self { locks, balances: std::array::from_fn(|_| AtomicI64::new(OPENING_BALANCE)) }
    }

    /// Has each teller make random transfers on a thread of its own, and audit now and then.
    pub fn work(&self, tellers: usize, transfers: usize) -> Result<(), LockError> {
        let opening = &Barrier::new(tellers);
        thread::scope(|scope| {
            let threads: Vec<_> = (0..tellers as u64)
                .map(|seed| scope.spawn(move || self.teller(seed, transfers, opening)))
                .collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("a teller panicked"))
        })
    }

    fn teller(&self, seed: u64, transfers: usize, opening: &Barrier) -> Result<(), LockError> {
        let mut handle = self.locks.handle();
        let mut rng = fastrand::Rng::with_seed(seed);
        // All tellers meet in the middle of their first transfer, so the day opens with deadlocks.
        let mut opening = Some(opening);
        for number in 1..=transfers {
            let from = rng.usize(..ACCOUNTS);
            let to = (from + rng.usize(1..ACCOUNTS)) % ACCOUNTS;
            let amount = rng.i64(1..100);
            retry(|| self.transfer(&mut handle, (from, to), amount, opening.take()))?;
            if number % TRANSFERS_PER_AUDIT == 0 {
                assert_eq!(retry(|| self.audit(&mut handle))?, Self::TOTAL, "money was lost");
            }
        }
        Ok(())
    }

    /// Invites deadlocks twice over: it upgrades a shared lock, and it locks rows in no order.
    /// On an error the transaction is dropped, which releases its locks before anything is written.
    fn transfer(
        &self,
        handle: &mut Handle,
        (from, to): (usize, usize),
        amount: i64,
        meeting: Option<&Barrier>,
    ) -> Result<(), LockError> {
        let mut txn = handle.begin();
        txn.lock(Tag::relation(TABLE), Mode::RowExclusive)?;
        txn.lock(row(from), Mode::Share)?;
        let balance = self.balances[from].load(Relaxed);
        if let Some(meeting) = meeting {
            meeting.wait();
        }
        let amount = amount.min(balance);
        txn.lock(row(from), Mode::Exclusive)?;
        txn.lock(row(to), Mode::Exclusive)?;
        self.balances[from].store(balance - amount, Relaxed);
        self.balances[to].store(self.balances[to].load(Relaxed) + amount, Relaxed);
        txn.commit();
        Ok(())
    }

    /// Adds up the balances under one lock on the table, which keeps every transfer out.
    pub fn audit(&self, handle: &mut Handle) -> Result<i64, LockError> {
        let mut txn = handle.begin();
        txn.lock(Tag::relation(TABLE), Mode::Share)?;
        Ok(self.balances.iter().map(|balance| balance.load(Relaxed)).sum())
    }
}
