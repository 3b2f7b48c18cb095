//! The cache of the number of buckets and their primary pages.
//!
//! It only guesses. A primary page says which hashes it covers, so whoever latches it sees whether
//! the guess was right. That is why no atomic here needs an ordering, and why a standby's readers
//! need no notice of a split.

use std::fmt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use pagecache::memory::Growing;
use pagecache::{FrameId, PageNo};
use wal::StoreFile;

use crate::format::{Bucket, KeyHash};

pub(crate) struct Directory {
    buckets: AtomicU32,
    /// Each has the primary page in its low half, zero if that is not known, and in its high half
    /// the page's last frame.
    entries: Growing<AtomicU64>,
}

impl Directory {
    /// Makes room for `buckets` buckets, so that no read has to.
    pub fn new(buckets: u32) -> Self {
        let directory = Self { buckets: buckets.into(), entries: Growing::default() };
        (0..=buckets.ilog2()).for_each(|n| _ = directory.entries.get_or_new((1 << n) - 1));
        directory
    }

    #[inline]
    pub fn buckets(&self) -> u32 {
        self.buckets.load(Relaxed)
    }

    pub fn set_buckets(&self, buckets: u32) {
        debug_assert!(buckets > 0, "the first bucket is never merged");
        // Every lookup reads this line, so leave it clean where possible.
        if self.buckets() != buckets {
            self.buckets.store(buckets, Relaxed);
        }
    }

    /// The likely primary page of `hash` and its last frame; the metapage if there is no guess.
    #[inline]
    pub fn guess(&self, hash: KeyHash) -> (PageNo, FrameId) {
        let entry = self.entry(hash).map_or(0, |entry| entry.load(Relaxed));
        (PageNo::new(entry as u32), FrameId::new((entry >> 32) as u32))
    }

    pub fn set_primary(&self, file: &StoreFile, bucket: Bucket, page: Option<PageNo>) {
        let (entry, page) = (self.entries.get_or_new(bucket.0), page.unwrap_or_default());
        if entry.load(Relaxed) as u32 != page.get() {
            entry.store(entry_of(file, page), Relaxed);
        }
    }

    /// Looks up the frame of the page that is guessed for `hash`.
    pub fn refresh_frame(&self, file: &StoreFile, hash: KeyHash) {
        let Some(entry) = self.entry(hash) else { return };
        let old = entry.load(Relaxed);
        let new = entry_of(file, PageNo::new(old as u32));
        if new != old {
            _ = entry.compare_exchange(old, new, Relaxed, Relaxed);
        }
    }

    #[inline]
    fn entry(&self, hash: KeyHash) -> Option<&AtomicU64> {
        self.entries.get(hash.bucket(self.buckets()).0)
    }
}

fn entry_of(file: &StoreFile, page: PageNo) -> u64 {
    let frame = file.locate(page).frame().map_or(u32::MAX, FrameId::get);
    u64::from(frame) << 32 | u64::from(page.get())
}

impl fmt::Debug for Directory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Directory").field("buckets", &self.buckets).finish_non_exhaustive()
    }
}
