//! An entry of a chain page: two lengths, the key, then a value or the stub of a list.

use pagecache::PageNo;
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::page::{Link, Malformed};

/// The most bytes that a key and a value may take together.
pub const ENTRY_BYTES_MAX: usize = 2048;

const TRUNCATED: Malformed = Malformed("an entry runs past the end of its page");

/// The second length is 0 for a stub, and otherwise one more than the value's length.
const STUB_CODE: usize = 0;

/// Stands in a bucket for all the values of a key that live in a list.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Stub {
    /// The values at or above `floor`.
    pub count: U64,
    /// Values with a lower ordinal are removed, which lets one small change remove millions.
    pub floor: U64,
    /// Repeated in each page of the list, so that a page that was reused is told from its own.
    pub id: U64,
    pub head: Link,
    pub tail: Link,
}

impl Stub {
    pub fn of_empty_list(id: u64, page: PageNo) -> Self {
        let link = Link::to(Some(page));
        Self { count: 0.into(), floor: 0.into(), id: id.into(), head: link, tail: link }
    }

    /// The first page of the list and the last.
    pub fn ends(&self) -> Result<(PageNo, PageNo), Malformed> {
        self.head.get().zip(self.tail.get()).ok_or(Malformed("a stub points to no page"))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Payload<'p> {
    Value(&'p [u8]),
    Stub(&'p Stub),
}

impl<'p> Payload<'p> {
    pub fn bytes(self) -> &'p [u8] {
        match self {
            Self::Value(value) => value,
            Self::Stub(stub) => stub.as_bytes(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'p> {
    pub key: &'p [u8],
    pub payload: Payload<'p>,
}

impl<'p> Entry<'p> {
    pub fn of_value(key: &'p [u8], value: &'p [u8]) -> Self {
        Self { key, payload: Payload::Value(value) }
    }

    /// Whether it is past [`ENTRY_BYTES_MAX`], as only an entry from a corrupt page can be.
    pub fn is_too_large(&self) -> bool {
        matches!(self.payload, Payload::Value(it) if self.key.len() + it.len() > ENTRY_BYTES_MAX)
    }

    /// The entry at the start of `bytes`, and the number of bytes it takes.
    #[inline]
    pub fn parse(bytes: &'p [u8]) -> Result<(Self, usize), Malformed> {
        let (key_bytes, rest) = take_length(bytes)?;
        let (code, rest) = take_length(rest)?;
        let (key, rest) = rest.split_at_checked(key_bytes).ok_or(TRUNCATED)?;
        let (payload, rest) = if code == STUB_CODE {
            let (stub, rest) = Stub::ref_from_prefix(rest).map_err(|_| TRUNCATED)?;
            (Payload::Stub(stub), rest)
        } else {
            let (value, rest) = rest.split_at_checked(code - 1).ok_or(TRUNCATED)?;
            (Payload::Value(value), rest)
        };
        Ok((Self { key, payload }, bytes.len() - rest.len()))
    }

    /// The key and the value of the entry at the start of `bytes`, if each length takes one byte.
    #[inline]
    pub fn parse_short(bytes: &'p [u8]) -> Option<(&'p [u8], &'p [u8])> {
        let (&[key_bytes @ ..0x80, code @ 1..0x80], rest) = bytes.split_first_chunk()? else {
            return None;
        };
        let (key_bytes, value_bytes) = (usize::from(key_bytes), usize::from(code) - 1);
        Some(rest.get(..key_bytes + value_bytes)?.split_at(key_bytes))
    }

    /// The key of the entry at the start of `bytes`, and all of that entry.
    #[inline]
    pub fn split_off(bytes: &'p [u8]) -> Result<(&'p [u8], &'p [u8]), Malformed> {
        if let Some((key, value)) = Self::parse_short(bytes) {
            return Ok((key, &bytes[..2 + key.len() + value.len()]));
        }
        std::hint::cold_path();
        Self::parse(bytes).map(|(entry, size)| (entry.key, &bytes[..size]))
    }

    /// Compares the usual short keys without a call.
    #[inline]
    pub fn has_key(&self, key: &[u8]) -> bool {
        let ends = |key: &[u8]| (key.first_chunk::<8>().copied(), key.last_chunk::<8>().copied());
        match key.len() {
            8..=16 => self.key.len() == key.len() && ends(self.key) == ends(key),
            _ => self.key == key,
        }
    }

    /// Writes the two lengths at the start of `into`, and returns the number of bytes written.
    #[inline]
    pub fn put_lengths(&self, into: &mut [u8]) -> usize {
        let first = put_length(self.key.len(), into);
        first + put_length(self.code(), &mut into[first..])
    }

    /// The bytes that the entry takes in a page.
    pub fn size(&self) -> usize {
        let lengths = length_size(self.key.len()) + length_size(self.code());
        lengths + self.key.len() + self.payload.bytes().len()
    }

    fn code(&self) -> usize {
        match self.payload {
            Payload::Value(value) => value.len() + 1,
            Payload::Stub(_) => STUB_CODE,
        }
    }
}

/// A length below 128 takes one byte; any other takes two, big-endian, with the top bit set.
pub(super) fn take_length(bytes: &[u8]) -> Result<(usize, &[u8]), Malformed> {
    match bytes {
        [short @ ..0x80, rest @ ..] => Ok(((*short).into(), rest)),
        [high, low, rest @ ..] => Ok((u16::from_be_bytes([high & 0x7f, *low]).into(), rest)),
        _ => Err(TRUNCATED),
    }
}

#[inline]
pub(super) fn put_length(length: usize, into: &mut [u8]) -> usize {
    debug_assert!(length < 0x8000, "a length has 15 bits");
    if length < 0x80 {
        into[0] = length as u8;
    } else {
        into[..2].copy_from_slice(&(length as u16 | 0x8000).to_be_bytes());
    }
    length_size(length)
}

pub(super) fn length_size(length: usize) -> usize {
    1 + usize::from(length >= 0x80)
}
