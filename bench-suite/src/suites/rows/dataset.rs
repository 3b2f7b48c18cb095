//! The keys and values, each computed from its row's number.
//!
//! A value is a slice of random bytes that exist beforehand, so that making it costs no time.

use std::sync::LazyLock;

use crate::suites::hashidx::{Row, scramble};

/// Where a value may start. The first two bytes there are the number of that place.
/// They are few, so that checking a value misses no cache.
const PLACES: usize = 1 << 11;
const PLACE_BYTES: usize = 8;
const VALUE_BYTES_MAX: usize = 100_000;

/// The version of row `n` takes the place that many after the row's first.
pub(super) const VERSIONS: usize = 32;

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; PLACES * PLACE_BYTES + VALUE_BYTES_MAX];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    for (place, bytes) in (0..PLACES as u16).zip(noise.chunks_mut(PLACE_BYTES)) {
        bytes[..2].copy_from_slice(&place.to_le_bytes());
    }
    noise
});

pub(crate) type Record = Row<&'static [u8]>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dataset {
    pub key_bytes: usize,
    pub value_bytes: usize,
}

impl Dataset {
    pub fn new(key_bytes: usize, value_bytes: usize) -> Self {
        assert!(key_bytes.is_multiple_of(8) && (2..=VALUE_BYTES_MAX).contains(&value_bytes));
        Self { key_bytes, value_bytes }
    }

    /// Makes `record` this `version` of the row `number`.
    #[inline]
    pub fn fill(self, number: usize, version: usize, record: &mut Record) {
        let mut word = number as u64;
        record.key.clear();
        while record.key.len() < self.key_bytes {
            word = scramble(word);
            record.key.extend_from_slice(&word.to_le_bytes());
        }
        record.value = self.value(number, version);
    }

    /// Which version of the row `number` these bytes are, if any.
    #[inline]
    pub fn version(self, number: usize, value: &[u8]) -> Option<usize> {
        let place = usize::from(u16::from_le_bytes(*value.first_chunk()?));
        let version = place.wrapping_sub(first_place(number)) % PLACES;
        (version < VERSIONS && value == self.value(number, version)).then_some(version)
    }

    #[inline]
    fn value(self, number: usize, version: usize) -> &'static [u8] {
        let place = (first_place(number) + version) % PLACES;
        &NOISE[place * PLACE_BYTES..][..self.value_bytes]
    }
}

#[inline]
fn first_place(number: usize) -> usize {
    scramble(number as u64) as usize % PLACES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_tells_its_version_unless_it_is_damaged_or_of_another_row() {
        let (dataset, mut record) = (Dataset::new(24, 150), Record::default());
        dataset.fill(7, 20, &mut record);
        assert_eq!(dataset.version(7, record.value), Some(20));
        assert_eq!(dataset.version(7, &record.value[..149]), None);
        let mistaken = (0..1000).filter(|&row| dataset.version(row, record.value).is_some());
        assert!(mistaken.count() < 40);
    }
}
