//! Finding and latching the bucket of a hash. Only a wrong guess needs the metapage.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering};
use std::time::Duration;

use pagecache::sync::native::{FairGuard, FairMutex};
use pagecache::{Body, PageCopy, PageNo};
use smallvec::SmallVec;
use wal::{Change, Located, StoreFile};

use super::directory::Directory;
use super::view::{BucketView, prefetch_arena, prefetch_slots};
use crate::error::{Error, Result, unless_cut_off};
use crate::file::{IndexFile, Latched};
use crate::format::{Bucket, ChainPage, DirectoryPage, HashRange, KeyHash, LOAD, META_PAGE, Meta};
use crate::space::Space;
use crate::values::Usage;

/// In a sound index, every wrong guess but the first means that this very bucket was split, merged
/// or moved in the moment between reading the directory and latching the page.
pub(crate) const GUESSES_MAX: usize = 100;

/// The buckets of one opening of an index.
#[derive(Debug)]
pub(crate) struct Buckets {
    pub file: IndexFile,
    pub directory: Directory,
    pub space: Arc<dyn Space>,
    pub usage: Arc<Usage>,
    /// The metapage's part of the load, as last read. Relaxed: it only times the splits.
    cached_load: AtomicI64,
    /// Likewise, and it only times the merges.
    cached_buckets_min: AtomicU32,
    reshaping: FairMutex<()>,
}

/// The right to split or merge buckets. Latches alone make those safe; this keeps threads from
/// racing for the same split, and lets a batch latch its buckets while they stand still.
pub(crate) type Reshaping<'a> = FairGuard<'a, ()>;

/// The range of `body`, if it is the primary page of `hash`.
#[inline]
pub(crate) fn covering(body: &Body, hash: KeyHash) -> Option<HashRange> {
    ChainPage::primary_range(body).filter(|range| range.covers(hash))
}

impl Buckets {
    pub fn open(file: IndexFile, space: Arc<dyn Space>, usage: Arc<Usage>) -> Result<Self> {
        let meta = file.meta()?;
        let directory = Directory::new(meta.buckets.get());
        let (cached_load, cached_buckets_min) =
            (meta.totals().load.into(), meta.buckets_min.get().into());
        let reshaping = FairMutex::default();
        Ok(Self { file, directory, space, usage, cached_load, cached_buckets_min, reshaping })
    }

    /// The same index through another handle of its file, with guesses and a lock of its own.
    pub fn reopen(&self, file: StoreFile) -> Result<Self> {
        Self::open(self.file.with_handle(file), Arc::clone(&self.space), Arc::clone(&self.usage))
    }

    /// A copy of the metapage. It also brings what is cached of it up to date, under its latch, or
    /// that could undo a split's update.
    pub fn meta(&self) -> Result<Meta> {
        let (meta, _latch) = self.file.latch_meta()?;
        self.directory.set_buckets(meta.buckets.get());
        self.cached_load.store(meta.totals().load, Ordering::Relaxed);
        self.cached_buckets_min.store(meta.buckets_min.get(), Ordering::Relaxed);
        Ok(meta)
    }

    /// The total load, without the metapage's latch.
    pub fn load(&self) -> i64 {
        self.cached_load.load(Ordering::Relaxed).wrapping_add(self.file.tally(LOAD))
    }

    /// By how much `load` is more than the buckets should take.
    pub fn excess(&self, load: i64) -> i64 {
        self.file.settings.excess(load, self.directory.buckets())
    }

    /// Whether one bucket fewer would take `load` within `percent` of the fill factor.
    pub fn may_merge(&self, load: i64, percent: i64) -> bool {
        let (fewer, min) =
            (self.directory.buckets() - 1, self.cached_buckets_min.load(Ordering::Relaxed));
        fewer >= min.max(1)
            && load <= self.file.settings.bucket_load() * i64::from(fewer) * percent / 100
    }

    pub fn lock_reshaping(&self) -> Result<Reshaping<'_>> {
        self.file.check_may_wait()?;
        Ok(self.reshaping.lock())
    }

    pub fn try_lock_reshaping(&self, wait: Option<Duration>) -> Option<Reshaping<'_>> {
        wait.map_or_else(|| self.reshaping.try_lock(), |wait| self.reshaping.try_lock_for(wait))
    }

    /// The likely primary page of `hash`, whose slots are being fetched.
    #[inline]
    pub fn guess(&self, hash: KeyHash) -> Located<'_> {
        prefetch_slots(self.file.locate(self.directory.guess(hash).0), hash)
    }

    /// Like [`Buckets::guess`], but trusts that the page is in the frame where it last was, which
    /// saves a cache miss. Whoever finds it gone calls [`Directory::refresh_frame`].
    #[inline]
    pub fn guess_with_frame(&self, hash: KeyHash) -> Located<'_> {
        let (page, frame) = self.directory.guess(hash);
        prefetch_slots(self.file.locate_at(page, frame), hash)
    }

    /// Like [`Buckets::guess_with_frame`], for a call that has no other key to work on meanwhile.
    #[inline(always)]
    pub fn guess_alone(&self, hash: KeyHash) -> Located<'_> {
        prefetch_arena(self.guess_with_frame(hash), hash)
    }

    /// Starts the cache misses of a call to [`Buckets::latch`].
    #[inline]
    pub fn prefetch(&self, hash: KeyHash) {
        prefetch_arena(self.guess(hash), hash);
    }

    /// Loads the primary pages of `hashes`. It is a hint.
    pub fn read_ahead(&self, hashes: impl Iterator<Item = KeyHash>) {
        let primary = |hash| {
            if self.directory.guess(hash).0 == META_PAGE {
                self.correct_guess(hash, META_PAGE, None).ok()?;
            }
            Some(self.directory.guess(hash).0)
        };
        // The directory is read before any load begins.
        self.file.read_ahead(hashes.filter_map(primary).collect::<SmallVec<[_; 32]>>());
    }

    /// Latches the bucket of `hash` for reading.
    pub fn read(&self, hash: KeyHash) -> Result<BucketView<'_>> {
        self.read_in(&self.file, hash)
    }

    /// The same in `file`, which is this index's or a snapshot of it.
    pub fn read_in<'a>(&'a self, file: &'a IndexFile, hash: KeyHash) -> Result<BucketView<'a>> {
        file.store.check_outside_callback()?;
        if file.is_snapshot() {
            let (primary, range) = self.copy_primary(file, hash)?;
            return Ok(BucketView::new(file, primary.into(), range));
        }
        let present = self.guess_until_right(hash, |guess| {
            let body = guess.read();
            // Under the latch: from here on no long change can get at the bucket.
            if file.is_hidden() {
                return Ok(Some(None));
            }
            let body = body?;
            Ok(covering(&body, hash).map(|range| Some(BucketView::new(file, body, range))))
        })?;
        present.map_or_else(|| self.read_hidden(file, hash), Ok)
    }

    #[cold]
    fn read_hidden<'a>(&self, file: &'a IndexFile, hash: KeyHash) -> Result<BucketView<'a>> {
        let past = Box::new(file.snapshot());
        let (primary, range) = self.copy_primary(&past, hash)?;
        Ok(BucketView::in_snapshot(file, past, primary, range))
    }

    /// The guesses are for the present, so a snapshot may have to read its own directory.
    fn copy_primary(&self, past: &IndexFile, hash: KeyHash) -> Result<(PageCopy, HashRange)> {
        let copy_if_right = |page| -> Result<_> {
            let body = past.read_now(past.locate(page)).map_or_else(|| past.read(page), Ok)?;
            Ok(covering(&body, hash).map(|range| (body.into_copy(), range)))
        };
        if let Ok(Some(found)) = copy_if_right(self.directory.guess(hash).0) {
            return Ok(found);
        }
        let buckets = past.meta()?.buckets.get();
        if buckets >= self.directory.buckets() || self.directory.guess(hash).0 == META_PAGE {
            // Then the guesses may be what is out of date.
            _ = self.correct_guess(hash, META_PAGE, None);
        }
        let (bucket, listing) =
            (hash.bucket(buckets), DirectoryPage::listing(hash.bucket(buckets)));
        let page = DirectoryPage::of(&*past.read(listing)?).primary(bucket).unwrap_or(META_PAGE);
        past.check_link(listing, page)?;
        copy_if_right(page)?.ok_or_else(|| self.wrong_primary(page))
    }

    /// Latches the bucket of `hash` in a change that holds no other page of this index.
    #[inline]
    pub fn latch<'a>(
        &'a self,
        change: &mut Change<'a>,
        hash: KeyHash,
    ) -> Result<(Latched, HashRange)> {
        self.guess_until_right(hash, |located| {
            let held = change.latch_at(&self.file, located)?;
            let range = covering(change.page(held), hash);
            if range.is_none() {
                change.release(held);
            }
            Ok(range.map(|range| (Latched { page: located.id().page(), held }, range)))
        })
    }

    #[inline]
    fn guess_until_right<'a, T>(
        &'a self,
        hash: KeyHash,
        mut attempt: impl FnMut(Located<'a>) -> Result<Option<T>>,
    ) -> Result<T> {
        for _ in 0..GUESSES_MAX {
            let guess = prefetch_arena(self.guess(hash), hash);
            match attempt(guess) {
                Ok(Some(found)) => return Ok(found),
                wrong => self.correct_guess(hash, guess.id().page(), wrong.err())?,
            }
        }
        Err(self.wrong_primary(self.directory.guess(hash).0))
    }

    /// Rereads the directory after `page` turned out not to cover `hash`, or failed with `error`.
    ///
    /// Returns that error only if the directory does list `page` for the bucket. A page that was
    /// past the end of the file may have been added again since, so it gets another try.
    #[cold]
    pub fn correct_guess(&self, hash: KeyHash, page: PageNo, error: Option<Error>) -> Result<()> {
        let buckets = self.meta()?.buckets.get();
        let bucket = hash.bucket(buckets);
        let Some(listing) = unless_cut_off(self.file.read(DirectoryPage::listing(bucket)))? else {
            return Ok(());
        };
        let listing = DirectoryPage::of(&listing);
        for other in DirectoryPage::neighbours(bucket).take_while(|&it| it < buckets).map(Bucket) {
            self.directory.set_primary(&self.file, other, listing.primary(other));
        }
        let is_listed = listing.primary(bucket) == Some(page);
        error.filter(|error| is_listed && !error.is_past_the_end()).map_or(Ok(()), Err)
    }

    #[cold]
    pub fn wrong_primary(&self, page: PageNo) -> Error {
        self.file.corrupt(page, "the directory leads here, but it is not that bucket's page")
    }
}
