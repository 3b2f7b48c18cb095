//! 64 tellers move money between accounts, deadlock, retry, and never lose a cent.

mod bank;

use bank::Bank;
use lockmgr::{LockError, LockManager};

const TELLERS: usize = 64;
const TRANSFERS_EACH: usize = 500;

fn main() -> Result<(), LockError> {
    let locks = LockManager::new();
    let bank = Bank::new(locks.clone());
    bank.work(TELLERS, TRANSFERS_EACH)?;

    let (total, stats) = (bank.audit(&mut locks.handle())?, locks.stats());
    println!("{} transfers by {TELLERS} tellers", TELLERS * TRANSFERS_EACH);
    println!(
        "{} waits, {} deadlocks, {} reorderings",
        stats.waits, stats.deadlocks, stats.reorderings
    );
    println!("opened with {}, closed with {total}", Bank::TOTAL);
    Ok(())
}
