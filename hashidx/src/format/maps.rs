//! The bitmap pages, which say what is free, and the directory pages, which say where each bucket
//! starts. Both stand at fixed places and are valid while all zero, so a file that grows past such
//! a place has the page without writing or linking it.

use std::mem::offset_of;
use std::ops::Range;

use pagecache::{BODY_BYTES, Body, PageNo};
use static_assertions::const_assert_eq;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::hash::Bucket;
use super::page::{Link, Malformed, ensure, view, view_mut};

const MAP_BYTES: usize = BODY_BYTES - 8;
const BITMAP_SPAN: u32 = MAP_BYTES as u32 * 8;
const DIRECTORY_SPAN: u32 = (MAP_BYTES / size_of::<Link>()) as u32;

pub(crate) const META_PAGE: PageNo = PageNo::new(0);

/// The most pages in an index: 32 TiB, less a margin that keeps sums of page numbers in range.
pub(crate) const PAGES_MAX: u32 = u32::MAX - 2 * BITMAP_SPAN;

// A bitmap and a directory page never claim the same place.
const_assert_eq!(BITMAP_SPAN % DIRECTORY_SPAN, 0);

/// Whether `page` is the metapage, a bitmap page or a directory page.
pub(crate) fn is_fixed(page: PageNo) -> bool {
    page == META_PAGE || page.get() % BITMAP_SPAN == 1 || page.get() % DIRECTORY_SPAN == 2
}

/// One bit for each page from the bitmap's own on, set while the page is free.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct Bitmap {
    reserved: [u8; 8],
    bits: [u8; MAP_BYTES],
}

impl Bitmap {
    pub fn of(body: &Body) -> &Self {
        view(body)
    }

    /// The bitmap page that covers `page`, which is any but the metapage.
    pub fn covering(page: PageNo) -> PageNo {
        PageNo::new(page.get() - Self::bit(page))
    }

    /// The bitmap pages that cover `pages`.
    pub fn all_covering(pages: Range<u32>) -> impl Iterator<Item = PageNo> {
        let first = Self::covering(PageNo::new(pages.start.max(1))).get();
        (first..pages.end).step_by(BITMAP_SPAN as usize).map(PageNo::new)
    }

    /// One past the last page that the bitmap covering `page` covers.
    pub fn end(page: PageNo) -> u32 {
        Self::covering(page).get() + BITMAP_SPAN
    }

    fn bit(page: PageNo) -> u32 {
        debug_assert_ne!(page, META_PAGE, "no bitmap covers the metapage");
        (page.get() - 1) % BITMAP_SPAN
    }

    pub fn is_free(&self, page: PageNo) -> bool {
        let bit = Self::bit(page);
        self.bits[bit as usize / 8] >> (bit % 8) & 1 == 1
    }

    /// The free pages that this bitmap covers, from `first` on.
    pub fn free_from(&self, first: PageNo) -> impl Iterator<Item = PageNo> {
        let (base, first_bit) = (Self::covering(first).get(), Self::bit(first));
        let words = self.bits.as_chunks::<8>().0.iter().map(|word| u64::from_le_bytes(*word));
        let words = (0u32..).step_by(64).zip(words).skip(first_bit as usize / 64);
        words
            .filter(|&(_, word)| word != 0)
            .flat_map(|(at, word)| {
                (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| at + bit)
            })
            .filter(move |&bit| bit >= first_bit)
            .map(move |bit| PageNo::new(base + bit))
    }

    /// Marks `pages`, which one bitmap covers, as free or in use. Fixed pages are passed over.
    pub(super) fn mark(body: &mut Body, pages: Range<u32>, free: bool) -> Result<(), Malformed> {
        let bitmap: &mut Self = view_mut(body);
        ensure(pages.len() <= BITMAP_SPAN as usize, "more pages than a bitmap covers")?;
        for page in pages.map(PageNo::new).filter(|&page| !is_fixed(page)) {
            let (byte, bit) = (Self::bit(page) as usize / 8, Self::bit(page) % 8);
            bitmap.bits[byte] = bitmap.bits[byte] & !(1 << bit) | u8::from(free) << bit;
        }
        Ok(())
    }
}

/// The primary pages of a run of buckets. An index has more pages than buckets, so the directory
/// page of a bucket exists before the bucket does.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(crate) struct DirectoryPage {
    reserved: [u8; 8],
    primaries: [Link; DIRECTORY_SPAN as usize],
}

impl DirectoryPage {
    pub fn of(body: &Body) -> &Self {
        view(body)
    }

    /// The directory page that lists `bucket`.
    pub fn listing(bucket: Bucket) -> PageNo {
        PageNo::new(Self::neighbours(bucket).start + 2)
    }

    /// The buckets that share a directory page with `bucket`.
    pub fn neighbours(bucket: Bucket) -> Range<u32> {
        let first = bucket.0 - bucket.0 % DIRECTORY_SPAN;
        first..first + DIRECTORY_SPAN
    }

    /// Where in its directory page `bucket` is listed.
    pub fn offset(bucket: Bucket) -> usize {
        offset_of!(Self, primaries) + (bucket.0 % DIRECTORY_SPAN) as usize * size_of::<Link>()
    }

    pub fn primary(&self, bucket: Bucket) -> Option<PageNo> {
        self.primaries[(bucket.0 % DIRECTORY_SPAN) as usize].get()
    }
}

const_assert_eq!(size_of::<Bitmap>(), BODY_BYTES);
const_assert_eq!(size_of::<DirectoryPage>(), BODY_BYTES);
