//! What one opening of an index believes of its value pages.
//!
//! All of it is a hint, and so Relaxed. A writer checks a tail under its latch, and the cleaner looks
//! up each record before it frees a page.

use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, Ordering::Relaxed};

use pagecache::memory::Growing;
use pagecache::{Counter, PageNo};

use crate::format::FRAGMENTS_BYTES;

/// Writers spread over this many tails, so that they seldom meet on a latch.
const WRITER_LANES: usize = 16;

/// Records that have outlived their page tend to stay, so the cleaner keeps them apart.
pub(super) const CLEANER_LANE: usize = WRITER_LANES;

#[derive(Debug, Default)]
pub(crate) struct Usage {
    /// The page that each lane appends to, or zero.
    tails: [AtomicU32; WRITER_LANES + 1],
    /// The bytes of each page that are known to be dead. More may have died before the open.
    dead_bytes: Growing<AtomicU16>,
    has_records: AtomicBool,
}

impl Usage {
    /// All lanes, from `first` or else the calling thread's own on.
    pub(super) fn lanes(first: Option<usize>) -> impl Iterator<Item = usize> {
        let own = Counter::shard();
        first.into_iter().chain((0..WRITER_LANES).map(move |step| (own + step) % WRITER_LANES))
    }

    pub(super) fn tail(&self, lane: usize) -> Option<PageNo> {
        Some(self.tails[lane].load(Relaxed)).filter(|&page| page != 0).map(PageNo::new)
    }

    pub(super) fn set_tail(&self, lane: usize, page: PageNo) {
        self.tails[lane].store(page.get(), Relaxed);
        self.set_dead(page, 0);
        self.note_record();
    }

    pub fn is_tail(&self, page: PageNo) -> bool {
        self.tails.iter().any(|tail| tail.load(Relaxed) == page.get())
    }

    /// Lets no further record go to `page`.
    pub fn close(&self, page: PageNo) {
        for tail in self.tails.iter().filter(|tail| tail.load(Relaxed) == page.get()) {
            _ = tail.compare_exchange(page.get(), 0, Relaxed, Relaxed);
        }
    }

    pub(super) fn add_dead(&self, page: PageNo, bytes: usize) {
        let add = |dead| Some((usize::from(dead) + bytes).min(FRAGMENTS_BYTES) as u16);
        _ = self.dead_bytes.get_or_new(page.get()).fetch_update(Relaxed, Relaxed, add);
    }

    pub fn set_dead(&self, page: PageNo, bytes: usize) {
        self.dead_bytes.get_or_new(page.get()).store(bytes.min(FRAGMENTS_BYTES) as u16, Relaxed);
    }

    /// The pages that have dead bytes, ascending, with their number.
    pub fn dead_bytes(&self) -> impl Iterator<Item = (PageNo, usize)> {
        let all = self.dead_bytes.iter().map(|(page, it)| (PageNo::new(page), it.load(Relaxed)));
        all.filter(|&(_, dead)| dead != 0).map(|(page, dead)| (page, dead.into()))
    }

    /// Whether any call has met a record.
    #[inline]
    pub fn has_records(&self) -> bool {
        self.has_records.load(Relaxed)
    }

    #[inline]
    pub fn note_record(&self) {
        if !self.has_records() {
            self.has_records.store(true, Relaxed);
        }
    }
}
