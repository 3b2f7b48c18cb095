//! Where a record is in the value pages.

use pagecache::PageNo;
use smallvec::SmallVec;
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(super) const NARROW_POINTER_BYTES: usize = size_of::<Narrow>();
pub(super) const WIDE_POINTER_BYTES: usize = size_of::<Wide>();

const OFFSET_BITS: u32 = 13;

/// Vouches for a value that is read without its page, and so without that page's checksum and version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Checksum(pub(super) u32);

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct PackedHash {
    low: U32,
    top: U16,
}

impl PackedHash {
    #[inline]
    fn new(hash: u64) -> Self {
        Self { low: (hash as u32).into(), top: ((hash >> 48) as u16).into() }
    }

    #[inline]
    fn get(self) -> u64 {
        u64::from(self.top.get()) << 48 | u64::from(self.low.get())
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Narrow {
    hash: PackedHash,
    page: U32,
    /// The offset in the low bits, and the size above them.
    place: [u8; 3],
    checksum: U32,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Wide {
    hash: PackedHash,
    pages: [U32; 2],
    offsets: [U16; 2],
    sizes: [U16; 2],
    parts: U32,
}

/// One fragment of a record, with its header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub page: PageNo,
    /// In the page's body.
    pub offset: u16,
    pub bytes: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pointer {
    /// That of the key in a bucket, and of the value in a tree. So a split reads no record.
    pub hash: u64,
    pub is_narrow: bool,
    pub first: Extent,
    /// What did not fit in the first page.
    pub rest: Option<Extent>,
    /// The number of whole pages that the record links to.
    pub parts: u32,
    /// Zero unless it is narrow.
    pub checksum: Checksum,
}

impl Pointer {
    /// The most that an entry takes that is only a pointer.
    pub const ENTRY_BYTES_MAX: usize = 1 + WIDE_POINTER_BYTES;

    #[inline]
    pub fn narrow(hash: u64, first: Extent, checksum: Checksum) -> Self {
        Self { hash, is_narrow: true, first, rest: None, parts: 0, checksum }
    }

    pub fn wide(hash: u64, first: Extent, rest: Option<Extent>, parts: u32) -> Self {
        Self { hash, is_narrow: false, first, rest, parts, checksum: Checksum::default() }
    }

    pub fn extents(&self) -> impl Iterator<Item = Extent> + use<> {
        std::iter::once(self.first).chain(self.rest)
    }

    /// The size of an entry that is only a pointer.
    pub fn entry_size(is_narrow: bool) -> usize {
        1 + if is_narrow { NARROW_POINTER_BYTES } else { WIDE_POINTER_BYTES }
    }

    #[inline]
    pub(super) fn hash_in(encoded: &[u8]) -> u64 {
        PackedHash::read_from_prefix(encoded).expect("a pointer starts with a hash").0.get()
    }

    #[inline]
    pub(super) fn decode(encoded: &[u8]) -> Self {
        if let Ok(Narrow { hash, page, place: [a, b, c], checksum }) =
            Narrow::read_from_bytes(encoded)
        {
            let (page, place) = (PageNo::new(page.get()), u32::from_le_bytes([a, b, c, 0]));
            let (offset, bytes) = (place % (1 << OFFSET_BITS), place >> OFFSET_BITS);
            let first = Extent { page, offset: offset as u16, bytes: bytes as u16 };
            return Self::narrow(hash.get(), first, Checksum(checksum.get()));
        }
        let wide = Wide::read_from_bytes(encoded).expect("a pointer has one of two sizes");
        let [first, rest] = [0, 1].map(|at| Extent {
            page: PageNo::new(wide.pages[at].get()),
            offset: wide.offsets[at].get(),
            bytes: wide.sizes[at].get(),
        });
        let rest = (rest.bytes != 0).then_some(rest);
        Self::wide(wide.hash.get(), first, rest, wide.parts.get())
    }

    #[inline]
    pub fn encode(&self) -> SmallVec<[u8; WIDE_POINTER_BYTES]> {
        let (hash, first) = (PackedHash::new(self.hash), self.first);
        if self.is_narrow {
            let place = u32::from(first.offset) | u32::from(first.bytes) << OFFSET_BITS;
            let [place @ .., _] = place.to_le_bytes();
            let (page, checksum) = (first.page.get().into(), self.checksum.0.into());
            return SmallVec::from_slice(Narrow { hash, page, place, checksum }.as_bytes());
        }
        let none = Extent { page: PageNo::default(), offset: 0, bytes: 0 };
        let both = [first, self.rest.unwrap_or(none)];
        let wide = Wide {
            hash,
            pages: both.map(|it| it.page.get().into()),
            offsets: both.map(|it| it.offset.into()),
            sizes: both.map(|it| it.bytes.into()),
            parts: self.parts.into(),
        };
        SmallVec::from_slice(wide.as_bytes())
    }
}
