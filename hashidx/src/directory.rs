//! Finding and latching the bucket of a hash without the metapage.
//!
//! The cache here is only a guess. A primary page says which hashes it covers, so whoever latches
//! it sees whether the guess was right, and rereads metapage and directory if not. That is why no
//! atomic here needs an ordering, and why a standby's readers need no notice of a split.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use pagecache::{Body, FrameId, PageNo, ReadGuard};
use wal::Change;
use wal::Located;

use crate::core::{Core, Latched};
use crate::error::{Error, Result, unless_cut_off};
use crate::format::Malformed;
use crate::format::chain::ChainPage;
use crate::format::maps::DirectoryPage;
use crate::format::slots::Tag;
use crate::hash::{Bucket, KeyHash, Range};

/// In a sound index, every wrong guess but the first means that this very bucket was split, merged
/// or moved in the moment between reading the directory and latching the page.
pub(crate) const GUESSES_MAX: usize = 100;

/// The number of buckets and their primary pages, as last seen.
pub(crate) struct Directory {
    buckets: AtomicU32,
    /// Segment n holds 2^n buckets, so the cache grows without moving. An entry has the primary
    /// page in its low half, zero if that is not known, and in its high half the page's last frame.
    segments: [OnceLock<Box<[AtomicU64]>>; 32],
}

impl Directory {
    pub fn new() -> Self {
        Self { buckets: AtomicU32::new(1), segments: Default::default() }
    }

    #[inline]
    pub fn buckets(&self) -> u32 {
        self.buckets.load(Relaxed)
    }

    pub fn set_buckets(&self, buckets: u32) {
        // Every lookup reads this line, so leave it clean where possible.
        if self.buckets() != buckets {
            self.buckets.store(buckets, Relaxed);
        }
    }

    /// Makes room for the present buckets, so that no read has to.
    pub fn reserve(&self) {
        let (last, _) = Self::position(Bucket(self.buckets() - 1));
        (0..=last).for_each(|segment| _ = self.entry_or_new(Bucket((1 << segment) - 1)));
    }

    /// The likely primary page of `hash`; the metapage's number if there is no guess.
    #[inline]
    pub fn guess(&self, hash: KeyHash) -> PageNo {
        PageNo::new(self.entry(hash).map_or(0, |entry| entry.load(Relaxed) as u32))
    }

    #[inline(always)]
    fn entry(&self, hash: KeyHash) -> Option<&AtomicU64> {
        let (segment, at) = Self::position(hash.bucket(self.buckets()));
        self.segments[segment].get()?.get(at)
    }

    fn entry_or_new(&self, bucket: Bucket) -> &AtomicU64 {
        let (segment, at) = Self::position(bucket);
        let unknown = || (0..1u32 << segment).map(|_| AtomicU64::new(0)).collect();
        &self.segments[segment].get_or_init(unknown)[at]
    }

    #[inline]
    fn position(bucket: Bucket) -> (usize, usize) {
        let number = bucket.0 + 1;
        (number.ilog2() as usize, (number - (1 << number.ilog2())) as usize)
    }
}

impl fmt::Debug for Directory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Directory").field("buckets", &self.buckets).finish_non_exhaustive()
    }
}

/// A guess at a hash's primary page, whose first cache lines are on their way.
#[derive(Clone, Copy)]
pub(crate) struct Guess<'a> {
    pub page: PageNo,
    pub located: Located<'a>,
}

impl<'a> Guess<'a> {
    #[inline(always)]
    fn warm(located: Located<'a>, tag: Tag) -> Self {
        located.prefetch(&[ChainPage::group_offset(tag), 0]);
        Self { page: located.id().page(), located }
    }

    #[inline(always)]
    pub fn warm_arena(self, tag: Tag) {
        self.located.prefetch(&ChainPage::arena_offsets(tag));
    }
}

/// The range of `body`, if it is the primary page of `hash`.
#[inline]
pub(crate) fn covering(body: &Body, hash: KeyHash) -> Option<Range> {
    ChainPage::primary(body).map(|(_, range)| range).filter(|range| range.covers(hash))
}

impl Core {
    /// Also fetches the entry's likely lines, so that one search waits for memory only once.
    #[inline(always)]
    pub fn guess(&self, hash: KeyHash) -> Guess<'_> {
        let guess = self.guess_for_many(hash);
        guess.warm_arena(Tag::of(hash));
        guess
    }

    /// Fetches only what is sure to be read, since many searches at once compete for bandwidth.
    #[inline(always)]
    pub fn guess_for_many(&self, hash: KeyHash) -> Guess<'_> {
        self.warm(self.directory.guess(hash), Tag::of(hash))
    }

    /// Starts fetching the lines of a chain page that a search for `tag` reads first.
    #[inline(always)]
    pub fn warm(&self, page: PageNo, tag: Tag) -> Guess<'_> {
        Guess::warm(self.file.locate(page), tag)
    }

    /// Like [`Core::guess_for_many`], but trusts that the page is in the frame where it last was,
    /// which saves a cache miss. Whoever finds it gone calls [`Core::note_frame`].
    #[inline(always)]
    pub fn recall(&self, hash: KeyHash) -> Guess<'_> {
        let entry = self.directory.entry(hash).map_or(0, |entry| entry.load(Relaxed));
        let (page, frame) = (PageNo::new(entry as u32), FrameId::new((entry >> 32) as u32));
        Guess::warm(self.file.locate_at(page, frame), Tag::of(hash))
    }

    /// Brings what [`Core::recall`] knows of `hash` up to date.
    pub fn note_frame(&self, hash: KeyHash) {
        let Some(entry) = self.directory.entry(hash) else { return };
        let old = entry.load(Relaxed);
        let new = self.entry_of(PageNo::new(old as u32));
        if new != old {
            _ = entry.compare_exchange(old, new, Relaxed, Relaxed);
        }
    }

    pub fn note_primary(&self, bucket: Bucket, page: Option<PageNo>) {
        let (entry, page) = (self.directory.entry_or_new(bucket), page.unwrap_or_default());
        if entry.load(Relaxed) as u32 != page.get() {
            entry.store(self.entry_of(page), Relaxed);
        }
    }

    fn entry_of(&self, page: PageNo) -> u64 {
        let frame = self.file.locate(page).frame().map_or(u32::MAX, FrameId::get);
        u64::from(frame) << 32 | u64::from(page.get())
    }

    /// Latches the primary page of `hash` for reading, which keeps its whole bucket still.
    #[inline(always)]
    pub fn read_primary<'a>(
        &'a self,
        hash: KeyHash,
        guess: Guess<'a>,
    ) -> Result<(ReadGuard<'a>, Range)> {
        self.store.check_outside_callback()?;
        self.until_right(hash, guess, |guess| {
            let body = guess.located.read()?;
            Ok(covering(&body, hash).map(|range| (body, range)))
        })
    }

    /// Latches the primary page of `hash` in a change that holds no other page of this index.
    #[inline(always)]
    pub fn latch_primary<'a>(
        &'a self,
        change: &mut Change<'a>,
        hash: KeyHash,
    ) -> Result<(Latched, Range)> {
        self.until_right(hash, self.guess(hash), |Guess { page, located }| {
            let held = change.latch_at(&self.file, located)?;
            let range = covering(change.page(held), hash);
            if range.is_none() {
                change.release(held);
            }
            Ok(range.map(|range| (Latched { page, held }, range)))
        })
    }

    #[inline(always)]
    fn until_right<'a, T>(
        &'a self,
        hash: KeyHash,
        mut guess: Guess<'a>,
        mut attempt: impl FnMut(Guess<'a>) -> Result<Option<T>>,
    ) -> Result<T> {
        for _ in 0..GUESSES_MAX {
            match attempt(guess) {
                Ok(Some(found)) => return Ok(found),
                wrong => self.correct(hash, guess.page, wrong.err())?,
            }
            guess = self.guess(hash);
        }
        Err(self.lost(guess.page))
    }

    /// Rereads the way to `hash` after `page` turned out not to cover it, or failed with `error`.
    /// The error counts only if that page is indeed the way. One that was missing may be back as
    /// the same bucket's page, so it gets another guess.
    #[cold]
    pub fn correct(&self, hash: KeyHash, page: PageNo, error: Option<Error>) -> Result<()> {
        let buckets = self.meta()?.buckets.get();
        let bucket = hash.bucket(buckets);
        let Some(listing) = unless_cut_off(self.read(DirectoryPage::listing(bucket)))? else {
            return Ok(());
        };
        let listing = DirectoryPage::of(&listing);
        for neighbour in
            DirectoryPage::neighbours(bucket).take_while(|&it| it < buckets).map(Bucket)
        {
            self.note_primary(neighbour, listing.primary(neighbour));
        }
        let is_the_way = listing.primary(bucket) == Some(page);
        error.filter(|error| is_the_way && !error.is_past_the_end()).map_or(Ok(()), Err)
    }

    #[cold]
    pub fn lost(&self, page: PageNo) -> Error {
        self.corrupt(page)(Malformed("the directory leads here, but it is not that bucket's page"))
    }
}
