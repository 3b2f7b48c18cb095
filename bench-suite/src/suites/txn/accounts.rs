//! Accounts, and the transfers between them.
//!
//! An account is a row of `Rows::Random`, whose value is its balance. Balances wrap around, so
//! no transfer is refused, and the order of transfers does not matter.

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::suites::hashidx::scramble;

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

#[inline]
pub(super) fn word(bytes: &[u8]) -> u64 {
    bytes.try_into().map_or(0, u64::from_le_bytes)
}
