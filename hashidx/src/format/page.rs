//! What all kinds of page have in common.

use pagecache::{Body, PageNo};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// What is wrong with a page's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed(pub &'static str);

pub(crate) fn ensure(holds: bool, problem: &'static str) -> Result<(), Malformed> {
    if holds { Ok(()) } else { Err(Malformed(problem)) }
}

/// The first byte of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    /// A page that was never used or was retired, or a directory page, which is valid while zero.
    Plain = 0,
    Meta = 1,
    /// The first page of a bucket's chain.
    Primary = 2,
    Overflow = 3,
    /// Values of one key, in version 1.
    List = 4,
    /// Records of many keys.
    Values = 5,
    /// 8 KiB or so of one record.
    Part = 6,
    /// Links to parts.
    Table = 7,
    Branch = 8,
    Leaf = 9,
}

impl Kind {
    pub const OFFSET: usize = 0;

    pub fn is(self, page: &Body) -> bool {
        page[Self::OFFSET] == self as u8
    }
}

/// A pointer to a page. Zero is the metapage, which nothing points to, and so means none.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(transparent)]
pub(crate) struct Link(U32);

impl Link {
    /// Where a chain page keeps the link to its successor.
    pub const NEXT_OFFSET: usize = 4;

    pub fn to(page: Option<PageNo>) -> Self {
        Self(page.map_or(0, PageNo::get).into())
    }

    pub fn get(self) -> Option<PageNo> {
        (self.0.get() != 0).then(|| PageNo::new(self.0.get()))
    }
}

/// A page seen as one of the layouts, each of which fills the body exactly.
pub(crate) fn view<T: FromBytes + KnownLayout + Immutable + Unaligned>(page: &Body) -> &T {
    T::ref_from_bytes(page).expect("a layout is as large as a body")
}

pub(crate) fn view_mut<T: FromBytes + IntoBytes + KnownLayout>(page: &mut Body) -> &mut T {
    T::mut_from_bytes(page).expect("a layout is as large as a body")
}
