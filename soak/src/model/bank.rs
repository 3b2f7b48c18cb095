//! Accounts that all writers contend for. Transfers keep the sum of each bank as it was.
//!
//! An account is a key with one value, whose length tells its balance.

use anyhow::{Result, ensure};

use super::{Entry, Key, Length, LifeNo, WriterId};

const OPENING_BALANCE: usize = 100;
const FOUNDER: WriterId = WriterId(u8::MAX);

#[derive(Clone, Copy, Debug)]
pub struct Bank(pub [Key; 3]);

impl Bank {
    /// One in each index, and one across both.
    pub const ALL: [Self; 3] = [Self::of([0, 1, 2]), Self::of([3, 7, 11]), Self::of([4, 5, 15])];

    const fn of([a, b, c]: [u16; 3]) -> Self {
        Self([Key::account(a), Key::account(b), Key::account(c)])
    }

    pub fn accounts() -> impl Iterator<Item = Key> {
        Self::ALL.into_iter().flat_map(|bank| bank.0)
    }

    /// What a new store holds.
    pub fn opening_entries() -> impl Iterator<Item = Entry> {
        let length = Self::length_for(OPENING_BALANCE);
        Self::accounts().map(move |key| Entry::new(key, FOUNDER, LifeNo(0), 0, length))
    }

    pub fn length_for(balance: usize) -> Length {
        Length::about(size_of::<Entry>() + balance)
    }

    pub fn balance(entry: Entry) -> usize {
        entry.value_bytes() - size_of::<Entry>()
    }

    /// Fails unless each bank that `entries` show in full has its sum.
    pub fn verify_sums(entries: &[Entry], is_shown: impl Fn(Key) -> bool) -> Result<()> {
        for Self(keys) in Self::ALL.into_iter().filter(|bank| bank.0.into_iter().all(&is_shown)) {
            let found = Vec::from_iter(entries.iter().filter(|it| keys.contains(&it.key())));
            let sum: usize = found.iter().map(|&&entry| Self::balance(entry)).sum();
            ensure!(
                found.len() == keys.len() && sum == keys.len() * OPENING_BALANCE,
                "transfers are not serializable: {found:?} add up to {sum}"
            );
        }
        Ok(())
    }
}
