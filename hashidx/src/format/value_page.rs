//! A page of records, filled in order and never rearranged.
//!
//! A fragment does not know whether it lives: it does while an entry points to it. But it says whose
//! it is, so that the cleaner can look.

use std::mem::offset_of;

use pagecache::{BODY_BYTES, Body, PageNo};
use static_assertions::const_assert_eq;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::entry::{Entry, Key, Payload, take_length};
use super::hash::{KeyHash, ValueHash, random};
use super::page::{Kind, Malformed, ensure, view, view_mut};
use super::pointer::Extent;

/// The room in an empty page.
pub(crate) const FRAGMENTS_BYTES: usize = BODY_BYTES - size_of::<Header>();

/// A record up to this size is *narrow*: it lies in one page, and its pointer is short. It leaves
/// at most a seventh of a page unused.
pub(crate) const NARROW_BYTES_MAX: usize = FRAGMENTS_BYTES / 7;

/// No narrow record starts with this byte.
const WIDE: u8 = u8::MAX;

const NO_FRAGMENT: Malformed = Malformed("a pointer leads here, but to no record");

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Header {
    kind: u8,
    reserved: u8,
    /// How often a value was overwritten in place. It wraps around.
    overwrites: U32,
    used_bytes: U16,
    /// Random, and so tells a page from what was in its place before.
    id: U64,
}

#[derive(Clone, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct ValuePage {
    header: Header,
    fragments: [u8; FRAGMENTS_BYTES],
}

const_assert_eq!(size_of::<ValuePage>(), BODY_BYTES);

/// The hashes that lead to a record's pointer: the key's to its bucket, the value's on in a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    pub key: KeyHash,
    pub value: ValueHash,
}

/// What each fragment of a wide record starts with.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct WideHeader {
    marker: u8,
    bytes: U16,
    key: U64,
    value: U64,
}

impl WideHeader {
    pub fn new(Owner { key, value }: Owner, bytes: usize) -> Self {
        Self {
            marker: WIDE,
            bytes: (bytes as u16).into(),
            key: key.0.into(),
            value: value.0.into(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fragment<'p> {
    /// A whole narrow record, which is encoded as an entry.
    Narrow { key: &'p [u8], value: &'p [u8] },
    /// Some or all of a wide record's [`Head`](super::Head).
    Wide { owner: Owner, bytes: &'p [u8] },
}

impl<'p> Fragment<'p> {
    /// The fragment at the start of `bytes`, and its size.
    #[inline]
    fn parse(bytes: &'p [u8]) -> Result<(Self, usize), Malformed> {
        if bytes.first() == Some(&WIDE) {
            let (header, rest) = WideHeader::ref_from_prefix(bytes).map_err(|_| NO_FRAGMENT)?;
            let (key, value) = (KeyHash(header.key.get()), ValueHash(header.value.get()));
            let bytes = rest.get(..header.bytes.get().into()).ok_or(NO_FRAGMENT)?;
            let size = size_of::<WideHeader>() + bytes.len();
            return Ok((Self::Wide { owner: Owner { key, value }, bytes }, size));
        }
        match Entry::parse(bytes)? {
            (Entry { key: Key::Inline(key), payload: Payload::Value(value) }, size) => {
                Ok((Self::Narrow { key, value }, size))
            }
            _ => Err(NO_FRAGMENT),
        }
    }
}

impl ValuePage {
    /// Where in the body the fragments start.
    pub const START: usize = offset_of!(Self, fragments);

    /// The first bytes of an empty page.
    pub fn new_header() -> impl IntoBytes + Immutable {
        Header { kind: Kind::Values as u8, id: random().into(), ..Header::new_zeroed() }
    }

    #[inline]
    pub fn of(body: &Body) -> Result<&Self, Malformed> {
        ensure(Kind::Values.is(body), "a pointer leads here, but it is no value page")?;
        Ok(view(body))
    }

    /// Changes with each record that is added or overwritten, and when the page is reused.
    pub fn state(&self) -> &[u8] {
        self.header.as_bytes()
    }

    /// The offset and the bytes that count one more overwrite.
    pub fn count_overwrite(&self) -> (usize, [u8; 4]) {
        (offset_of!(Header, overwrites), self.header.overwrites.get().wrapping_add(1).to_le_bytes())
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        usize::from(self.header.used_bytes.get()).min(FRAGMENTS_BYTES)
    }

    #[inline]
    pub fn at(&self, extent: Extent) -> Result<Fragment<'_>, Malformed> {
        let (fragment, size) = Fragment::parse(self.bytes_from(extent)?)?;
        (size == extent.bytes.into()).then_some(fragment).ok_or(NO_FRAGMENT)
    }

    /// The key and the value of a narrow record.
    #[inline]
    pub fn narrow_at(&self, extent: Extent) -> Result<(&[u8], &[u8]), Malformed> {
        let (key_bytes, rest) = take_length(self.bytes_from(extent)?)?;
        let (code, rest) = take_length(rest)?;
        let (key, rest) = rest.split_at_checked(key_bytes).ok_or(NO_FRAGMENT)?;
        let value = rest.get(..code.wrapping_sub(1)).ok_or(NO_FRAGMENT)?;
        let is_whole = Entry::of_value(key, value).size() == extent.bytes.into();
        is_whole.then_some((key, value)).ok_or(NO_FRAGMENT)
    }

    #[inline]
    fn bytes_from(&self, extent: Extent) -> Result<&[u8], Malformed> {
        let start = usize::from(extent.offset).checked_sub(Self::START).ok_or(NO_FRAGMENT)?;
        self.fragments[..self.used_bytes()].get(start..).ok_or(NO_FRAGMENT)
    }

    /// The fragments of this page, whose number is `page`. It ends after the first error.
    pub fn fragments(
        &self,
        page: PageNo,
    ) -> impl Iterator<Item = Result<(Extent, Fragment<'_>), Malformed>> {
        let (mut next, used) = (0, &self.fragments[..self.used_bytes()]);
        std::iter::from_fn(move || {
            let start = std::mem::replace(&mut next, used.len());
            (start < used.len()).then(|| {
                let (fragment, size) = Fragment::parse(&used[start..])?;
                next = start + size;
                let offset = (Self::START + start) as u16;
                Ok((Extent { page, offset, bytes: size as u16 }, fragment))
            })
        })
    }

    /// What the log's op does.
    pub(super) fn append(body: &mut Body, fragment: &[u8]) -> Result<(), Malformed> {
        let used = Self::of(body)?.used_bytes();
        let page: &mut Self = view_mut(body);
        let room = page.fragments[used..].get_mut(..fragment.len());
        room.ok_or(Malformed("no room for a record"))?.copy_from_slice(fragment);
        page.header.used_bytes.set((used + fragment.len()) as u16);
        Ok(())
    }
}
