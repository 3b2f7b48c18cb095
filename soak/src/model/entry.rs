//! Keys and values that say who wrote them, so that the model needs only eight bytes for each.

use std::fmt;
use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// The store has this many indexes, and each key belongs to one.
pub const INDEXES: usize = 2;

/// One of a round's writers. Only it removes the entries that it inserted, in any life, but for
/// those of accounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WriterId(pub u8);

/// The number of a life in its round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LifeNo(pub u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key(u16);

impl Key {
    const PER_OWNER: u16 = 1024;
    const FIRST_ACCOUNT: u16 = 100;

    /// A key to which all writers add values.
    pub fn shared(number: u16) -> Self {
        assert!(number < Self::PER_OWNER);
        Self(number)
    }

    /// A key that only `writer` uses.
    pub fn private(writer: WriterId, number: u16) -> Self {
        Self((u16::from(writer.0) + 1) * Self::PER_OWNER + Self::shared(number).0)
    }

    /// A key whose one value any writer may replace.
    pub const fn account(number: u16) -> Self {
        Self(Self::FIRST_ACCOUNT + number)
    }

    pub fn is_account(self) -> bool {
        (Self::FIRST_ACCOUNT..Self::PER_OWNER).contains(&self.0)
    }

    pub fn is_private(self) -> bool {
        self.0 >= Self::PER_OWNER
    }

    /// The index that holds it.
    pub fn index(self) -> usize {
        usize::from(self.0 % 4 == 3)
    }

    pub fn bytes(self) -> Vec<u8> {
        self.0.to_le_bytes().repeat(self.repeats())
    }

    fn is_spelled(self, bytes: &[u8]) -> bool {
        // Bytes that equal themselves two places on are their first two, again and again.
        bytes.len() == 2 * self.repeats()
            && bytes[..2] == self.0.to_le_bytes()
            && bytes[2..] == bytes[..bytes.len() - 2]
    }

    fn repeats(self) -> usize {
        match self.0 % Self::PER_OWNER {
            9 => 1500,
            40 if self.0 / Self::PER_OWNER == 1 => hashidx::KEY_BYTES_MAX / 2,
            _ => [4, 1, 4, 4, 9, 4, 70][usize::from(self.0 % 7)],
        }
    }

    /// All the entries that it could have.
    pub fn entries(self) -> RangeInclusive<Entry> {
        let first = u64::from(self.0) << 48;
        Entry(first)..=Entry(first | u64::MAX >> 16)
    }
}

/// The length of a value, which keeps twelve bits of precision so that it fits in sixteen.
#[derive(Clone, Copy, Debug)]
pub struct Length(u16);

impl Length {
    const PRECISION: u32 = 12;

    pub fn about(bytes: usize) -> Self {
        assert!((size_of::<Entry>()..1 << 27).contains(&bytes));
        let shift = (bytes.ilog2() + 1).saturating_sub(Self::PRECISION);
        Self((shift << Self::PRECISION) as u16 | (bytes >> shift) as u16)
    }

    fn bytes(self) -> usize {
        usize::from(self.0 % (1 << Self::PRECISION)) << (self.0 >> Self::PRECISION)
    }
}

/// A key with a value that is inserted at most once in a round. From the top, its bits are the
/// key (16), the writer (8), the life (8), a serial number (16) and the value's length (16).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entry(u64);

impl Entry {
    pub fn new(key: Key, writer: WriterId, life: LifeNo, serial: u16, length: Length) -> Self {
        let fields = [key.0, u16::from_be_bytes([writer.0, life.0]), serial, length.0];
        Self(fields.into_iter().fold(0, |bits, field| bits << 16 | u64::from(field)))
    }

    /// The entry that `value` claims to be.
    pub fn named_by(value: &[u8]) -> Option<Self> {
        value.first_chunk().map(|&head| Self(u64::from_le_bytes(head)))
    }

    /// Verifies every byte of what an index returned.
    pub fn parse(key: &[u8], value: &[u8]) -> Result<Self> {
        let entry = Self::named_by(value).unwrap_or(Self(0));
        ensure!(
            entry.key().is_spelled(key) && entry.has_value(value),
            "nobody wrote the {} bytes {:02x?}... for the key {:02x?}...",
            value.len(),
            &value[..value.len().min(32)],
            &key[..key.len().min(8)],
        );
        Ok(entry)
    }

    pub fn key(self) -> Key {
        Key((self.0 >> 48) as u16)
    }

    pub fn writer(self) -> WriterId {
        WriterId((self.0 >> 40) as u8)
    }

    /// Whether no other writer may remove it.
    pub fn belongs_to(self, writer: WriterId) -> bool {
        self.writer() == writer && !self.key().is_account()
    }

    pub fn value_bytes(self) -> usize {
        Length(self.0 as u16).bytes()
    }

    /// No two of its words are equal, so a part in the wrong place shows.
    pub fn value(self) -> Vec<u8> {
        let bytes = self.value_bytes();
        let words = (0..bytes.div_ceil(8) as u64).map(|at| (self.0 ^ at).to_le_bytes());
        let mut value = Vec::from_iter(words).into_flattened();
        value.truncate(bytes);
        value
    }

    fn has_value(self, value: &[u8]) -> bool {
        let (words, rest) = value.as_chunks();
        let differing = |bits, (at, word): (usize, &[u8; 8])| {
            bits | u64::from_le_bytes(*word) ^ self.0 ^ at as u64
        };
        value.len() == self.value_bytes()
            && words.iter().enumerate().fold(0, differing) == 0
            && (self.0 ^ words.len() as u64).to_le_bytes().starts_with(rest)
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (life, serial) = ((self.0 >> 32) as u8, (self.0 >> 16) as u16);
        let (key, writer) = (self.key().0, self.writer().0);
        write!(f, "entry {serial} of writer {writer} in life {life} (key {key})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_wrong_or_missing_byte_is_noticed() {
        let entry = Entry::new(Key::shared(2), WriterId(1), LifeNo(2), 3, Length::about(29));
        let pair = [entry.key().bytes(), entry.value()];
        assert_eq!(Entry::parse(&pair[0], &pair[1]).unwrap(), entry);
        for side in 0..2 {
            for at in 0..pair[side].len() {
                let (mut flipped, mut cut) = (pair.clone(), pair.clone());
                flipped[side][at] ^= 1;
                cut[side].truncate(at);
                assert!(
                    [flipped, cut].iter().all(|[key, value]| Entry::parse(key, value).is_err())
                );
            }
        }
    }
}
