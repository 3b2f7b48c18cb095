//! The ids and positions that every dbparts crate shares.

use std::cmp::Ordering;
use std::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($int:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(FromBytes, IntoBytes, Immutable)]
        #[repr(transparent)]
        pub struct $name($int);

        impl $name {
            /// Wraps a plain number.
            #[inline]
            pub const fn new(number: $int) -> Self {
                Self(number)
            }

            /// The plain number.
            #[inline]
            pub const fn get(self) -> $int {
                self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// Names a file among those of one pool.
    FileId(u32)
}

number! {
    /// A page's place in its file, counted from zero.
    PageNo(u32)
}

number! {
    /// A slot of a pool's memory that holds one page, counted from zero.
    FrameId(u32)
}

impl FrameId {
    #[inline]
    pub(crate) const fn index(self) -> usize {
        self.0 as usize
    }
}

number! {
    /// A position in a log. Zero, the default, lies before every record.
    Lsn(u64)
}

/// Names a page among those of one pool. Ids sort by file, then by page.
// One word, not two fields: hashing a word that was just stored in halves stalls the processor
// until all earlier work is done, so that the cache misses of successive lookups cannot overlap.
#[derive(Clone, Copy, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed(4))]
pub struct PageId(u64);

impl PageId {
    /// The id of `page` in `file`.
    #[inline]
    pub const fn new(file: FileId, page: PageNo) -> Self {
        Self((page.0 as u64) << 32 | file.0 as u64)
    }

    /// The file that holds the page.
    #[inline]
    pub const fn file(self) -> FileId {
        FileId(self.0 as u32)
    }

    /// The page's place in its file.
    #[inline]
    pub const fn page(self) -> PageNo {
        PageNo((self.0 >> 32) as u32)
    }

    #[inline]
    pub(crate) const fn to_bits(self) -> u64 {
        self.0
    }

    #[inline]
    pub(crate) const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// A hash whose every bit depends on the whole id.
    #[inline]
    pub(crate) const fn scramble(self) -> u64 {
        const fn fold(word: u64) -> u64 {
            let product = word as u128 * 0x9e37_79b9_7f4a_7c15;
            (product >> 64) as u64 ^ product as u64
        }
        fold(fold(!self.to_bits()))
    }
}

impl Ord for PageId {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.rotate_left(32).cmp(&other.0.rotate_left(32))
    }
}

impl PartialOrd for PageId {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for PageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PageId").field(&self.file()).field(&self.page()).finish()
    }
}

impl fmt::Display for PageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "page {} of file {}", self.page(), self.file())
    }
}
