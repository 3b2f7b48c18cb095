//! A value in any of its forms, and where it is stored.

use std::borrow::Cow;
use std::ops::Range;

use super::record::{Pages, Record};
use super::spill::Spilled;
use crate::error::Result;
use crate::format::{
    Entry, NARROW_BYTES_MAX, PART_BYTES, Pointer, Settings, Shape, ValueHash, load_of,
};

/// A key and a value that take more than this together go to a value page. That costs a
/// lookup a second cache miss, but from here on saves a quarter of the space or more.
const IN_BUCKET_BYTES_MAX: usize = 64;

const COMPARED_BYTES: usize = 32 * PART_BYTES;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value<'v> {
    Bytes(&'v [u8]),
    /// Its parts are written, and its head is not.
    Spilled(&'v Spilled<'v>),
    Stored(&'v Record),
}

/// Where a key and its value go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    Bucket,
    Narrow,
    Wide,
    /// They need parts, which they do not have yet.
    Unspilled,
}

impl Placement {
    /// What a key and a value of `bytes` together add to the load.
    pub fn load_of(bytes: usize) -> i64 {
        // Each has a length of one byte, or in a record at most two.
        let is_narrow = bytes.saturating_add(4) <= NARROW_BYTES_MAX;
        load_of(if bytes <= IN_BUCKET_BYTES_MAX {
            bytes + 2
        } else {
            Pointer::entry_size(is_narrow)
        })
    }

    /// The size of the entry that points to them, if they are outside the bucket.
    pub fn pointer_size(self) -> usize {
        Pointer::entry_size(matches!(self, Self::Bucket | Self::Narrow))
    }
}

impl<'v> Value<'v> {
    fn record(self) -> Result<&'v Record, &'v [u8]> {
        match self {
            Self::Bytes(bytes) => Err(bytes),
            Self::Spilled(spilled) => Ok(&spilled.record),
            Self::Stored(record) => Ok(record),
        }
    }

    pub fn len(self) -> usize {
        self.record().map_or_else(<[u8]>::len, |record| record.shape().value_bytes())
    }

    pub fn hash(self, settings: &Settings) -> ValueHash {
        self.record().map_or_else(|bytes| settings.value_hash(bytes), |it| it.value_hash(settings))
    }

    #[inline]
    pub fn placement(self, key: &[u8]) -> Placement {
        let value = match self.record() {
            Ok(record) if record.is_narrow() => return Placement::Narrow,
            Ok(_) => return Placement::Wide,
            Err(bytes) => bytes,
        };
        match key.len() + value.len() {
            ..=IN_BUCKET_BYTES_MAX => Placement::Bucket,
            bytes if bytes > Shape::PARTLESS_BYTES_MAX => Placement::Unspilled,
            _ if Entry::of_value(key, value).size() <= NARROW_BYTES_MAX => Placement::Narrow,
            _ => Placement::Wide,
        }
    }

    /// Some of its bytes, which it must have.
    pub fn range(self, pages: &mut impl Pages, bytes: Range<usize>) -> Result<Cow<'v, [u8]>> {
        match self.record() {
            Ok(record) => record.value(pages, bytes),
            Err(all) => Ok(all[bytes].into()),
        }
    }

    pub fn bytes(self, pages: &mut impl Pages) -> Result<Cow<'v, [u8]>> {
        self.range(pages, 0..self.len())
    }

    /// Compares every byte, in bounded memory.
    pub fn equals(self, pages: &mut impl Pages, other: Value<'_>) -> Result<bool> {
        let len = self.len();
        if len != other.len() {
            return Ok(false);
        }
        for start in (0..len).step_by(COMPARED_BYTES) {
            let bytes = start..len.min(start + COMPARED_BYTES);
            if self.range(pages, bytes.clone())? != other.range(pages, bytes)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
