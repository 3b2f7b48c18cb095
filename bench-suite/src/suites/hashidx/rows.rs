//! The keys and values, each computed from its number.

use crate::harness::Keys;

const LONG_KEY_BYTES: usize = 100;

/// A buffer for one key and its value.
#[derive(Clone, Debug, Default)]
pub struct Row<V = [u8; 8]> {
    /// The key.
    pub key: Vec<u8>,
    /// The value.
    pub value: V,
}

impl<V> AsRef<[u8]> for Row<V> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.key
    }
}

/// A numbered sequence of rows.
#[derive(Clone, Debug)]
pub enum Rows {
    /// Distinct, random 8-byte keys.
    Random,
    /// Distinct, random 100-byte keys.
    Long,
    /// Distinct values under one key.
    OneKey,
    /// The user's keys. Equal keys get equal values, so a store may keep one or all of them.
    Given(Keys),
}

impl Rows {
    /// Makes `row` the row with this `number`.
    #[inline]
    pub fn fill(&self, number: usize, row: &mut Row) {
        let mut word = scramble(number as u64);
        row.key.clear();
        match self {
            Self::Random => row.key.extend_from_slice(&word.to_le_bytes()),
            Self::Long => {
                while row.key.len() < LONG_KEY_BYTES {
                    row.key.extend_from_slice(&word.to_le_bytes());
                    word = scramble(word);
                }
                row.key.truncate(LONG_KEY_BYTES);
            }
            Self::OneKey => row.key.extend_from_slice(b"one key"),
            Self::Given(keys) => {
                row.key.extend_from_slice(keys.get(number));
                word = row.key.iter().fold(0, |sum: u64, &byte| sum.rotate_left(7) ^ byte as u64);
            }
        }
        row.value = scramble(word).to_le_bytes();
    }

    /// Makes `batch` the rows from `first` on.
    #[inline]
    pub fn fill_all(&self, first: usize, batch: &mut [Row]) {
        batch.iter_mut().zip(first..).for_each(|(row, number)| self.fill(number, row));
    }
}

/// A bijection, so distinct numbers give distinct keys.
#[inline]
pub(crate) fn scramble(word: u64) -> u64 {
    let word = word.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let word = (word ^ word >> 32).wrapping_mul(0xD6E8_FEB8_6659_FD93);
    word ^ word >> 32
}
