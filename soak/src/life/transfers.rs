//! Transactions that move money between the accounts of a bank, for which all workers contend.

use std::thread;

use anyhow::{Context, Result, ensure};
use hashidx::Transaction;

use super::stores::Life;
use super::worker::Worker;
use crate::model::{Activity, Bank, Effect, Entry, Key};
use crate::plan::{Sabotage, pick};

impl Worker {
    pub(super) fn transfer(&mut self, life: &Life<'_>) -> Result<()> {
        let (bank, has_rival) = (pick(&mut self.rng, Bank::ALL), self.rng.u8(..3) == 0);
        self.transfer_in(life, bank, has_rival)
    }

    /// The rival is another transfer in the middle of this one, so that turns have conflicts too.
    fn transfer_in(&mut self, life: &Life<'_>, bank: Bank, has_rival: bool) -> Result<()> {
        life.count(Activity::Transfer);
        self.run_transaction(life, |worker, txn, attempt| {
            if life.plan.id.sabotage == Some(Sabotage::NoValidation) {
                txn.switch_validation_off();
            }
            // A retry may be a long change, beside which this thread cannot write.
            let has_rival = has_rival && !attempt.is_retry;
            attempt.may_conflict = has_rival || life.plan.has_threads();

            let mut keys = bank.0;
            worker.rng.shuffle(&mut keys);
            let keys = &keys[..pick(&mut worker.rng, [2, 2, 2, 3])];
            let (mut old, pause_after) = (Vec::new(), worker.rng.usize(..keys.len()));
            for (at, &key) in keys.iter().enumerate() {
                old.push(read_account(life, txn, key)?);
                if at == pause_after && has_rival {
                    worker.transfer_in(life, bank, false)?;
                } else if at == pause_after && life.plan.has_threads() {
                    thread::yield_now();
                }
            }
            // Even one that is going to lose must see one state.
            Bank::verify_sums(&old, |key| keys.contains(&key))?;
            old.truncate(2);
            let added = worker.move_money(life, txn, [old[0], old[1]])?;
            Ok(Effect { added, removed: old, is_gradual: false })
        })
    }

    fn move_money(
        &mut self,
        life: &Life<'_>,
        txn: &Transaction<'_>,
        old: [Entry; 2],
    ) -> Result<Vec<Entry>> {
        let [from, to] = old.map(Bank::balance);
        // Values that keep their length are overwritten in place.
        let amount = if self.rng.u8(..4) == 0 { 0 } else { self.rng.usize(..=from) };
        let replace = |(old, balance): (Entry, usize)| {
            let new = self.entry_of(old.key(), Bank::length_for(balance));
            let index = txn.on(&life.primary.indexes[old.key().index()])?;
            index.put(&new.key().bytes(), &new.value())?;
            let found = read_account(life, txn, new.key())?;
            ensure!(found == new, "a transaction has put {new:?}, and reads {found:?}");
            Ok(new)
        };
        old.into_iter().zip([from - amount, to + amount]).map(replace).collect()
    }
}

fn read_account(life: &Life<'_>, txn: &Transaction<'_>, key: Key) -> Result<Entry> {
    let value = txn.on(&life.primary.indexes[key.index()])?.get(&key.bytes())?;
    Entry::parse(&key.bytes(), &value.with_context(|| format!("the account {key:?} is gone"))?)
}
