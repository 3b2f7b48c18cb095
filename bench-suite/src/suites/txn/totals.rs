//! The sums that check transfers.

use anyhow::Result;

use super::accounts::word;
use super::{Snapshot, Transfer};
use crate::suites::hashidx::{Row, Rows};

/// Wrapping sums over all accounts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Totals {
    pub accounts: usize,
    pub balances: u64,
    /// Of each balance times its key. A transfer that is lost whole, or done twice, shows only here.
    pub weighted: u64,
}

impl Totals {
    /// Those of so many `accounts` before any transfer.
    pub fn opening(accounts: usize) -> Self {
        let (mut totals, mut row) = (Self::default(), Row::default());
        for number in 0..accounts {
            Rows::Random.fill(number, &mut row);
            totals.count(&row.key, &row.value);
        }
        totals
    }

    pub fn of(snapshot: &impl Snapshot) -> Result<Self> {
        let mut totals = Self::default();
        snapshot.scan(|key, value| totals.count(key, value))?;
        Ok(totals)
    }

    #[inline]
    fn count(&mut self, key: &[u8], value: &[u8]) {
        self.accounts += 1;
        self.balances = self.balances.wrapping_add(word(value));
        self.weighted = self.weighted.wrapping_add(word(key).wrapping_mul(word(value)));
    }
}

/// What `transfer` adds to [`Totals::weighted`].
#[inline]
pub(super) fn weight(transfer: &Transfer) -> u64 {
    let [from, to] = transfer.map(|it| word(&it.key).wrapping_mul(it.amount));
    from.wrapping_add(to)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use fastrand::Rng;

    use super::super::accounts::draw;
    use super::*;

    #[test]
    fn a_transfer_changes_only_the_weighted_total_and_that_by_its_weight() {
        let (mut accounts, mut row) = (HashMap::new(), Row::default());
        for number in 0..3 {
            Rows::Random.fill(number, &mut row);
            accounts.insert(row.key.clone(), row.value);
        }
        let (mut expected, mut random) = (Totals::opening(3), Rng::with_seed(1));
        for _ in 0..100 {
            let (transfer, mut totals) = (draw(3, &mut random), Totals::default());
            for posting in &transfer {
                let value = accounts.get_mut(&posting.key[..]).unwrap();
                *value = posting.apply(value);
            }
            accounts.iter().for_each(|(key, value)| totals.count(key, value));
            assert_ne!(totals, expected);
            expected.weighted = expected.weighted.wrapping_add(weight(&transfer));
            assert_eq!(totals, expected);
        }
    }
}
