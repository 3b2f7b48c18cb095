//! A wide record: a head in the value pages, and any number of whole pages, its *parts*.
//!
//! Key and value make one string. The head has its start (the key, unless that is long) and its end
//! (what would not fill a part), and the parts have the middle. The head links to the parts, or, if
//! they are many, to *tables* that do.

use std::ops::Range;

use pagecache::{BODY_BYTES, Body};
use static_assertions::{const_assert, const_assert_eq};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::entry::INLINE_BYTES_MAX;
use super::page::{Kind, Link, Malformed, ensure, view};
use super::value_page::NARROW_BYTES_MAX;
use super::value_page::{FRAGMENTS_BYTES, WideHeader};

/// The most bytes in a key. That of a hash-only index may have any length.
pub const KEY_BYTES_MAX: usize = 64 << 10;

/// The most bytes in a value.
pub const VALUE_BYTES_MAX: usize = 1 << 30;

/// The most bytes that a key and a value take together.
pub const ENTRY_BYTES_MAX: usize = KEY_BYTES_MAX + VALUE_BYTES_MAX;

pub(crate) const PART_BYTES: usize = BODY_BYTES - size_of::<PartHeader>();
pub(crate) const LINKS_PER_TABLE: usize = PART_BYTES / size_of::<Link>();

/// A head fits an empty value page.
const HEAD_BYTES_MAX: usize = FRAGMENTS_BYTES - size_of::<WideHeader>();
const HEAD_LINKS_MAX: usize = 128;

const_assert!(ENTRY_BYTES_MAX.div_ceil(PART_BYTES * LINKS_PER_TABLE) <= HEAD_LINKS_MAX);
// A head is split only after more than a narrow record's worth, so its links stay in one piece.
const_assert!(
    size_of::<WideHeader>() + size_of::<Shape>() + HEAD_LINKS_MAX * size_of::<Link>()
        <= NARROW_BYTES_MAX
);

/// What a head starts with.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Shape {
    key_bytes: U32,
    value_bytes: U32,
    parts: U32,
    /// Random, and repeated in each part. Zero without parts.
    id: U64,
}

impl Shape {
    /// The most that a key and a value take without parts.
    pub const PARTLESS_BYTES_MAX: usize = HEAD_BYTES_MAX - size_of::<Self>();

    pub fn new(key_bytes: usize, value_bytes: usize, parts: usize, id: u64) -> Self {
        let [key_bytes, value_bytes, parts] = [key_bytes, value_bytes, parts].map(|it| it as u32);
        let (key_bytes, value_bytes) = (key_bytes.into(), value_bytes.into());
        Self { key_bytes, value_bytes, parts: parts.into(), id: id.into() }
    }

    /// How much of a key of this length the head starts with, if there are parts.
    pub fn front_bytes(key_bytes: usize) -> usize {
        if key_bytes <= INLINE_BYTES_MAX { key_bytes } else { 0 }
    }

    /// Whether a head has room for `bytes` of the string beside the links to `parts` parts.
    pub fn has_room(parts: usize, bytes: usize) -> bool {
        bytes + Self::links_to(parts) * size_of::<Link>() <= Self::PARTLESS_BYTES_MAX
    }

    /// Whether the links to `parts` parts are in tables.
    pub fn needs_tables(parts: usize) -> bool {
        parts > HEAD_LINKS_MAX
    }

    fn links_to(parts: usize) -> usize {
        if Self::needs_tables(parts) { parts.div_ceil(LINKS_PER_TABLE) } else { parts }
    }

    pub fn key_bytes(&self) -> usize {
        self.key_bytes.get() as usize
    }

    pub fn value_bytes(&self) -> usize {
        self.value_bytes.get() as usize
    }

    pub fn parts(&self) -> usize {
        self.parts.get() as usize
    }

    pub fn id(&self) -> u64 {
        self.id.get()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Head<'p> {
    pub shape: &'p Shape,
    pub links: &'p [Link],
    /// The start of the string, and its end.
    pub front: &'p [u8],
    pub back: &'p [u8],
}

impl<'p> Head<'p> {
    pub fn parse(bytes: &'p [u8]) -> Result<Self, Malformed> {
        const IMPOSSIBLE: Malformed = Malformed("a record's lengths do not add up");
        let (shape, rest) = Shape::ref_from_prefix(bytes).map_err(|_| IMPOSSIBLE)?;
        let links = <[Link]>::ref_from_prefix_with_elems(rest, Shape::links_to(shape.parts()));
        let (links, rest) = links.map_err(|_| IMPOSSIBLE)?;
        let front_bytes = Shape::front_bytes(shape.key_bytes());
        let (front, back) = rest.split_at_checked(front_bytes).ok_or(IMPOSSIBLE)?;
        let in_parts = (shape.key_bytes() + shape.value_bytes()).checked_sub(rest.len());
        let is_sound = shape.key_bytes() <= KEY_BYTES_MAX
            && shape.value_bytes() <= VALUE_BYTES_MAX
            && bytes.len() <= HEAD_BYTES_MAX
            && in_parts.is_some_and(|bytes| bytes.div_ceil(PART_BYTES) == shape.parts());
        is_sound.then_some(Self { shape, links, front, back }).ok_or(IMPOSSIBLE)
    }

    /// The bytes of the string that are in the parts.
    pub fn middle(&self) -> Range<usize> {
        self.front.len()..self.shape.key_bytes() + self.shape.value_bytes() - self.back.len()
    }

    /// Where link number `at` is, from the start of the record's first fragment.
    pub fn link_offset(at: usize) -> usize {
        size_of::<WideHeader>() + size_of::<Shape>() + at * size_of::<Link>()
    }
}

/// Says whose a part or a table is, so that a wrong link gives an error and not wrong bytes.
#[derive(
    Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned,
)]
#[repr(C)]
pub(crate) struct PartHeader {
    kind: u8,
    reserved: [u8; 3],
    number: U32,
    id: U64,
}

impl PartHeader {
    pub fn of_part(id: u64, number: usize) -> Self {
        let number = (number as u32).into();
        Self { kind: Kind::Part as u8, reserved: [0; 3], number, id: id.into() }
    }

    pub fn of_table(id: u64, number: usize) -> Self {
        Self { kind: Kind::Table as u8, ..Self::of_part(id, number) }
    }
}

/// A part or a table.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct PartPage {
    header: PartHeader,
    pub bytes: [u8; PART_BYTES],
}

const_assert_eq!(size_of::<PartPage>(), BODY_BYTES);

impl PartPage {
    pub fn of(body: &Body, expected: PartHeader) -> Result<&Self, Malformed> {
        let page: &Self = view(body);
        ensure(page.header == expected, "a record links here, but it is not that record's page")?;
        Ok(page)
    }

    pub fn links(&self) -> &[Link] {
        <[Link]>::ref_from_bytes(&self.bytes).expect("a table holds whole links")
    }

    /// Where in a table's body link number `at` is.
    pub fn link_offset(at: usize) -> usize {
        size_of::<PartHeader>() + at * size_of::<Link>()
    }
}
