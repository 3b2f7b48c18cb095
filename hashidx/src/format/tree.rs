//! The many values of one key, in a B+tree that is ordered by their hashes.
//!
//! A leaf has the layout of a chain page. Each of its entries is a *member*: a value in the place of
//! a key, and the number of its copies in the place of a value.

use pagecache::{BODY_BYTES, Body, PageNo};
use smallvec::SmallVec;
use static_assertions::const_assert;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::entry::{Entry, Payload};
use super::hash::ValueHash;
use super::page::{Kind, Malformed, ensure};

pub(crate) const CHILDREN_MAX: usize = (BODY_BYTES - size_of::<Header>()) / size_of::<Child>();

/// Five levels of branches would cover more pages than a file has.
const LEVEL_MAX: u8 = 8;

/// How many copies of its value a member stands for.
pub(crate) fn copies(member: &Entry<'_>) -> Result<u64, Malformed> {
    let copies = match member.payload {
        Payload::Value([]) => Some(1),
        Payload::Value(count) => count.try_into().ok().map(u64::from_le_bytes),
        Payload::Tree(_) | Payload::List(_) => None,
    };
    copies.filter(|&copies| copies > 0).ok_or(Malformed("it holds what no leaf can"))
}

pub(crate) fn encode_copies(copies: u64) -> SmallVec<[u8; 8]> {
    if copies == 1 { SmallVec::new() } else { copies.to_le_bytes().into() }
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Header {
    kind: u8,
    /// One more than that of its children. A leaf's is zero.
    level: u8,
    children: U16,
    id: U64,
}

/// A subtree, which has the hashes from `start` up to the start of the next.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Child {
    start: U64,
    page: U32,
}

impl Child {
    pub const PAGE_OFFSET: usize = std::mem::offset_of!(Self, page);

    pub fn new(start: ValueHash, page: PageNo) -> Self {
        Self { start: start.0.into(), page: page.get().into() }
    }

    pub fn start(self) -> ValueHash {
        ValueHash(self.start.get())
    }

    pub fn page(self) -> PageNo {
        PageNo::new(self.page.get())
    }
}

/// A page of a tree that is no leaf.
#[derive(Clone, Copy)]
pub(crate) struct BranchPage<'p> {
    pub level: u8,
    /// At least one.
    pub children: &'p [Child],
}

const_assert!(CHILDREN_MAX <= u16::MAX as usize);

impl<'p> BranchPage<'p> {
    pub fn of(body: &'p Body, id: u64) -> Result<Self, Malformed> {
        let (header, rest) = Header::ref_from_prefix(body).expect("a body is larger than a header");
        let is_ours = Kind::Branch.is(body) && header.id == id;
        ensure(is_ours, "a tree leads here, but it is no page of that tree")?;
        let children = <[Child]>::ref_from_prefix_with_elems(rest, header.children.get().into());
        match (header.level, children) {
            (level @ 1..=LEVEL_MAX, Ok((children @ [_, ..], _))) => Ok(Self { level, children }),
            _ => Err(Malformed("the branch holds impossible values")),
        }
    }

    /// The place of the child that has `hash`.
    #[inline]
    pub fn place_of(&self, hash: ValueHash) -> usize {
        self.children.partition_point(|child| child.start() <= hash).saturating_sub(1)
    }

    /// The first bytes of a branch of tree `id` that is like this one.
    pub fn header(&self, id: u64) -> impl IntoBytes + Immutable + use<> {
        let children = (self.children.len() as u16).into();
        Header { kind: Kind::Branch as u8, level: self.level, children, id: id.into() }
    }

    /// Where in the body the child at `place` is.
    pub fn offset(place: usize) -> usize {
        size_of::<Header>() + place * size_of::<Child>()
    }
}
