//! The pages that stand at fixed places. They are valid while all zero, so a file that grows past
//! such a place has the page without writing or linking it.

use std::mem::offset_of;
use std::ops::Range;

use pagecache::{BODY_BYTES, Body, PageNo};
use static_assertions::const_assert_eq;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::hash::Bucket;
use super::page::{Link, view};

const MAP_BYTES: usize = BODY_BYTES - 8;
pub(crate) const BITMAP_SPAN: u32 = MAP_BYTES as u32 * 8;
const DIRECTORY_SPAN: u32 = (MAP_BYTES / size_of::<Link>()) as u32;

pub(crate) const META_PAGE: PageNo = PageNo::new(0);

// A bitmap and a directory page never claim the same place.
const_assert_eq!(BITMAP_SPAN % DIRECTORY_SPAN, 0);

/// Whether `page` is the metapage, a bitmap page or a directory page.
pub(crate) fn is_fixed(page: PageNo) -> bool {
    page == META_PAGE || page.get() % BITMAP_SPAN == 1 || page.get() % DIRECTORY_SPAN == 2
}

/// The bitmap page that covers `page`, which is any but the metapage. The store now knows which
/// pages are free, so it is empty: only the reference arms use it, for its latch.
pub(crate) fn bitmap_covering(page: PageNo) -> PageNo {
    PageNo::new(page.get() - page.get().saturating_sub(1) % BITMAP_SPAN)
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

const_assert_eq!(size_of::<DirectoryPage>(), BODY_BYTES);
