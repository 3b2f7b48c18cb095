//! The format of a page on disk.

use twox_hash::XxHash3_64;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::{Lsn, PageId};

/// The size of a page, on disk and in a frame.
pub const PAGE_BYTES: usize = 8192;

/// The size of the part of a page that belongs to its user.
pub const BODY_BYTES: usize = PAGE_BYTES - HEADER_BYTES;

/// The part of a page that belongs to its user. It starts 24 bytes past a multiple of 64.
pub type Body = [u8; BODY_BYTES];

pub(crate) type Page = [u8; PAGE_BYTES];

pub(crate) const HEADER_BYTES: usize = size_of::<Header>();
const CHECKSUM_BYTES: usize = 6;
pub(crate) const VERSION: u16 = 1;

/// Every version of the format keeps `checksum` and `version` as they are here.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Header {
    /// The low 48 bits of the XXH3 hash of the rest of the page.
    pub(crate) checksum: [u8; CHECKSUM_BYTES],
    pub(crate) version: U16,
    pub(crate) file: U32,
    pub(crate) page: U32,
    pub(crate) lsn: U64,
}

static_assertions::const_assert_eq!(HEADER_BYTES, 24);

/// A page outside the pool's frames, aligned for direct I/O.
#[derive(Clone, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(4096))]
pub(crate) struct Buffer(pub(crate) Page);

/// Tells apart the contents that one page has had on the disk: 32 bits of its checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageVersion(u32);

impl PageVersion {
    /// That of a page that was never written.
    pub const BLANK: Self = Self(0);

    /// The version that a stored page claims in its header.
    pub fn of(bytes: &[u8; PAGE_BYTES]) -> Self {
        let header = Header::of(bytes);
        let [low @ .., _, _] = header.checksum;
        if header.version == 0 { Self::BLANK } else { Self(u32::from_le_bytes(low).max(1)) }
    }

    /// Wraps a plain number.
    pub const fn new(number: u32) -> Self {
        Self(number)
    }

    /// The plain number.
    pub const fn get(self) -> u32 {
        self.0
    }
}

impl Header {
    pub(crate) fn of(bytes: &Page) -> &Self {
        Self::ref_from_prefix(bytes).expect("a page holds a header").0
    }
}

/// Fills in the header of a page that is about to be written.
pub(crate) fn seal(bytes: &mut Page, page: PageId, lsn: Lsn) {
    let mut header = Header {
        checksum: [0; CHECKSUM_BYTES],
        version: VERSION.into(),
        file: page.file().get().into(),
        page: page.page().get().into(),
        lsn: lsn.get().into(),
    };
    bytes[..HEADER_BYTES].copy_from_slice(header.as_bytes());
    header.checksum = checksum(bytes);
    bytes[..HEADER_BYTES].copy_from_slice(header.as_bytes());
}

pub(crate) fn checksum(bytes: &Page) -> [u8; CHECKSUM_BYTES] {
    let [low @ .., _, _] = XxHash3_64::oneshot(&bytes[CHECKSUM_BYTES..]).to_le_bytes();
    low
}

#[inline]
pub(crate) fn body(bytes: &Page) -> &Body {
    bytes.last_chunk().expect("a page holds a body")
}

#[inline]
pub(crate) fn body_mut(bytes: &mut Page) -> &mut Body {
    bytes.last_chunk_mut().expect("a page holds a body")
}

/// Where a page starts in its file; also the length of a file of that many pages.
pub(crate) fn offset(pages: u32) -> u64 {
    u64::from(pages) * PAGE_BYTES as u64
}
