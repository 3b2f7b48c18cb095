//! An entry of a chain page: two lengths, a key or a pointer to it, then a value or a stub.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::page::{Link, Malformed};
use super::pointer::{NARROW_POINTER_BYTES, Pointer, WIDE_POINTER_BYTES};

/// The most bytes that a key and a value may take together in a chain page.
pub(crate) const INLINE_BYTES_MAX: usize = 2048;

pub(crate) const LIST_STUB_BYTES: usize = 32;

const TRUNCATED: Malformed = Malformed("an entry runs past the end of its page");

/// The second length is one of these, or else one more than the value's length.
const LIST_CODE: usize = 0;
const TREE_CODE: usize = 0x7fff;

/// A first byte from here up stands for the key's length, and says that a pointer takes its place.
const OUTSIDE: u8 = 0xfc;
const IS_NARROW: u8 = 1;
/// The second length is left out, and the value is empty.
const IS_BARE: u8 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Key<'p> {
    Inline(&'p [u8]),
    /// An encoded [`Pointer`] to a record of the key and, unless the entry is a stub, its value.
    Outside(&'p [u8]),
}

impl<'p> Key<'p> {
    pub fn bytes(self) -> &'p [u8] {
        let (Self::Inline(bytes) | Self::Outside(bytes)) = self;
        bytes
    }

    #[inline]
    pub fn pointer(self) -> Option<Pointer> {
        match self {
            Self::Inline(_) => None,
            Self::Outside(bytes) => Some(Pointer::decode(bytes)),
        }
    }

    /// Its hash, which `of_inline` computes unless a pointer has it.
    #[inline]
    pub fn hash(self, of_inline: impl FnOnce(&[u8]) -> u64) -> u64 {
        match self {
            Self::Inline(key) => of_inline(key),
            Self::Outside(pointer) => Pointer::hash_in(pointer),
        }
    }

    /// Whether it is `key`, or points to a record of a key with the same `hash`.
    #[inline]
    pub fn may_be(self, hash: u64, key: &[u8]) -> bool {
        match self {
            Self::Inline(stored) => are_equal(stored, key),
            Self::Outside(pointer) => Pointer::hash_in(pointer) == hash,
        }
    }
}

/// Compares the usual short keys without a call.
#[inline]
fn are_equal(stored: &[u8], key: &[u8]) -> bool {
    let ends = |key: &[u8]| (key.first_chunk::<8>().copied(), key.last_chunk::<8>().copied());
    match key.len() {
        8..=16 => stored.len() == key.len() && ends(stored) == ends(key),
        _ => stored == key,
    }
}

/// Stands in a bucket for the values of a key that are in a tree.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Stub {
    /// At zero, whatever the tree holds is removed. So one small change can remove millions.
    pub count: U64,
    /// Repeated in each page of the tree.
    pub id: U64,
    pub root: Link,
    pub pages: U32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Payload<'p> {
    Value(&'p [u8]),
    Tree(&'p Stub),
    /// What version 1 has in place of a tree.
    List(&'p [u8; LIST_STUB_BYTES]),
}

impl<'p> Payload<'p> {
    /// How many values it stands for in a bucket.
    pub fn count(self) -> u64 {
        match self {
            Self::Value(_) => 1,
            // Both start with it.
            Self::Tree(_) | Self::List(_) => {
                self.bytes().first_chunk().map_or(0, |it| u64::from_le_bytes(*it))
            }
        }
    }

    pub fn bytes(self) -> &'p [u8] {
        match self {
            Self::Value(value) => value,
            Self::Tree(stub) => stub.as_bytes(),
            Self::List(stub) => stub,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'p> {
    pub key: Key<'p>,
    pub payload: Payload<'p>,
}

impl<'p> Entry<'p> {
    pub fn of_value(key: &'p [u8], value: &'p [u8]) -> Self {
        Self { key: Key::Inline(key), payload: Payload::Value(value) }
    }

    /// The entry of a key and a value that are in the record of the encoded `pointer`.
    pub fn of_record(pointer: &'p [u8]) -> Self {
        Self { key: Key::Outside(pointer), payload: Payload::Value(&[]) }
    }

    /// Whether it is past [`INLINE_BYTES_MAX`], as only an entry from a corrupt page can be.
    pub fn is_too_large(&self) -> bool {
        let value = if let Payload::Value(value) = self.payload { value } else { &[] };
        self.key.bytes().len() + value.len() > INLINE_BYTES_MAX
    }

    /// The entry at the start of `bytes`, and the number of bytes it takes.
    #[inline(always)]
    pub fn parse(bytes: &'p [u8]) -> Result<(Self, usize), Malformed> {
        let (key, code, rest) = match *bytes {
            [marker @ OUTSIDE..=u8::MAX, ref rest @ ..] => {
                let (code, rest) =
                    if marker & IS_BARE == 0 { take_length(rest)? } else { (1, rest) };
                let is_narrow = marker & IS_NARROW != 0;
                let size = if is_narrow { NARROW_POINTER_BYTES } else { WIDE_POINTER_BYTES };
                let (pointer, rest) = rest.split_at_checked(size).ok_or(TRUNCATED)?;
                (Key::Outside(pointer), code, rest)
            }
            _ => {
                let (key_bytes, rest) = take_length(bytes)?;
                let (code, rest) = take_length(rest)?;
                let (key, rest) = rest.split_at_checked(key_bytes).ok_or(TRUNCATED)?;
                (Key::Inline(key), code, rest)
            }
        };
        let payload = match code {
            LIST_CODE => rest.first_chunk().map(Payload::List),
            TREE_CODE => Stub::ref_from_prefix(rest).ok().map(|(stub, _)| Payload::Tree(stub)),
            _ => rest.get(..code - 1).map(Payload::Value),
        };
        let payload = payload.ok_or(TRUNCATED)?;
        Ok((Self { key, payload }, bytes.len() - rest.len() + payload.bytes().len()))
    }

    /// Like [`Entry::parse`] for the commonest entries: a value with lengths of one byte each, or
    /// a narrow pointer alone.
    #[inline]
    pub fn parse_common(bytes: &'p [u8]) -> Option<(Self, usize)> {
        match *bytes {
            [key_bytes @ ..0x80, code @ 1..0x80, ref rest @ ..] => {
                let size = usize::from(key_bytes) + usize::from(code) - 1;
                let (key, value) = rest.get(..size)?.split_at(key_bytes.into());
                Some((Self::of_value(key, value), 2 + size))
            }
            [u8::MAX, ref rest @ ..] => {
                Some((Self::of_record(rest.get(..NARROW_POINTER_BYTES)?), 1 + NARROW_POINTER_BYTES))
            }
            _ => None,
        }
    }

    /// The key of the entry at the start of `bytes`, and all of that entry.
    #[inline]
    pub fn split_off(bytes: &'p [u8]) -> Result<(Key<'p>, &'p [u8]), Malformed> {
        if let Some((entry, size)) = Self::parse_common(bytes) {
            return Ok((entry.key, &bytes[..size]));
        }
        std::hint::cold_path();
        Self::parse(bytes).map(|(entry, size)| (entry.key, &bytes[..size]))
    }

    /// Writes what comes before the key at the start of `into`, and returns the bytes written.
    #[inline]
    pub fn put_lengths(&self, into: &mut [u8]) -> usize {
        let first = match self.key {
            Key::Inline(key) => put_length(key.len(), into),
            Key::Outside(pointer) => {
                let narrow = if pointer.len() == NARROW_POINTER_BYTES { IS_NARROW } else { 0 };
                into[0] = OUTSIDE | narrow | if self.code() == 1 { IS_BARE } else { 0 };
                if self.code() == 1 {
                    return 1;
                }
                1
            }
        };
        first + put_length(self.code(), &mut into[first..])
    }

    /// The bytes that the entry takes in a page.
    #[inline]
    pub fn size(&self) -> usize {
        let lengths = match (self.key, self.code()) {
            (Key::Inline(key), code) => length_size(key.len()) + length_size(code),
            (Key::Outside(_), 1) => 1,
            (Key::Outside(_), code) => 1 + length_size(code),
        };
        lengths + self.key.bytes().len() + self.payload.bytes().len()
    }

    fn code(&self) -> usize {
        match self.payload {
            Payload::Value(value) => value.len() + 1,
            Payload::Tree(_) => TREE_CODE,
            Payload::List(_) => LIST_CODE,
        }
    }
}

/// A length below 128 takes one byte; any other takes two, big-endian, with the top bit set.
#[inline]
pub(crate) fn take_length(bytes: &[u8]) -> Result<(usize, &[u8]), Malformed> {
    match bytes {
        [short @ ..0x80, rest @ ..] => Ok(((*short).into(), rest)),
        [high, low, rest @ ..] => Ok((u16::from_be_bytes([high & 0x7f, *low]).into(), rest)),
        _ => Err(TRUNCATED),
    }
}

#[inline]
pub(crate) fn put_length(length: usize, into: &mut [u8]) -> usize {
    debug_assert!(length < 0x8000, "a length has 15 bits");
    if length < 0x80 {
        into[0] = length as u8;
    } else {
        into[..2].copy_from_slice(&(length as u16 | 0x8000).to_be_bytes());
    }
    length_size(length)
}

fn length_size(length: usize) -> usize {
    1 + usize::from(length >= 0x80)
}
