//! Accounts, the transfers between them, and the sums that check those.
//!
//! An account is a row of [`Rows::Random`], whose value is its balance. Balances wrap around, so
//! no transfer is refused, and the order of transfers does not matter.

use anyhow::{Context, Result};
use fastrand::Rng;

use super::Snapshot;
use crate::suites::hashidx::{Row, Rows, scramble};

/// Two postings to different accounts, whose amounts cancel.
pub type Transfer = [Posting; 2];

/// What a transfer does to one account.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Posting {
    /// The account.
    pub key: [u8; 8],
    /// What its little-endian balance gains.
    pub amount: u64,
}

impl Posting {
    /// The account's new value, given its old one. The caller's checks notice a malformed one.
    #[inline]
    pub fn apply(&self, value: &[u8]) -> [u8; 8] {
        word(value).wrapping_add(self.amount).to_le_bytes()
    }

    /// Like [`apply`](Self::apply), for the result of a lookup.
    #[inline]
    pub fn apply_to(&self, value: Option<impl AsRef<[u8]>>) -> Result<[u8; 8]> {
        Ok(self.apply(value.context("an account is missing")?.as_ref()))
    }
}

/// A transfer between two of so many `accounts`.
#[inline]
pub(super) fn draw(accounts: usize, random: &mut Rng) -> Transfer {
    let from = random.usize(..accounts);
    let (to, amount) = ((from + random.usize(1..accounts)) % accounts, random.u64(1..=100));
    let posting = |number, amount| Posting { key: scramble(number as u64).to_le_bytes(), amount };
    [posting(from, amount.wrapping_neg()), posting(to, amount)]
}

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

#[inline]
fn word(bytes: &[u8]) -> u64 {
    bytes.try_into().map_or(0, u64::from_le_bytes)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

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
