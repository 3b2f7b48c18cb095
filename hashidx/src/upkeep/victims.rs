//! Choosing the value pages to clean: the emptiest that are known, or else the next to look at.

use std::cmp::Reverse;

use pagecache::PageNo;

use crate::bucket::Buckets;
use crate::format::FRAGMENTS_BYTES;

/// Below the share at which cleaning stops, so that there always is such a page until then. And
/// above what a full page may leave unused, so that cleaning one always gains.
const DEAD_BYTES_MIN: usize = FRAGMENTS_BYTES / 4;

#[derive(Clone, Copy)]
pub(super) enum Chore {
    Clean(PageNo),
    /// Count what died in a page before the index was opened.
    Survey(PageNo),
}

pub(super) struct Victims {
    /// The last comes first.
    chores: Vec<Chore>,
    hand: u32,
    /// How many pages were surveyed since one was cleaned.
    surveyed: u64,
}

impl Victims {
    /// Surveys begin at the page that `seed` picks.
    pub fn new(seed: u32) -> Self {
        Self { chores: Vec::new(), hand: seed, surveyed: 0 }
    }

    /// `None` once a survey of all pages has found nothing, after which it starts afresh.
    pub fn next(&mut self, buckets: &Buckets) -> Option<Chore> {
        if self.chores.is_empty() {
            self.choose(buckets);
        }
        self.chores.pop()
    }

    /// Takes a fixed share of the file, so that the cost of choosing is spread over as many.
    fn choose(&mut self, buckets: &Buckets) {
        let pages = buckets.file.page_count().max(1);
        let count = pages as usize / 64 + 4;
        let mut known: Vec<_> =
            buckets.usage.dead_bytes().filter(|it| it.1 >= DEAD_BYTES_MIN).collect();
        if known.len() > count {
            known.select_nth_unstable_by_key(count, |&(_, dead)| Reverse(dead));
            known.truncate(count);
        }
        if known.is_empty() && self.surveyed >= pages.into() {
            self.surveyed = 0;
            return;
        }
        self.surveyed = if known.is_empty() { self.surveyed + count as u64 } else { 0 };
        let unknown = (known.len()..count).map(|_| {
            self.hand = (self.hand % pages + 1) % pages;
            Chore::Survey(PageNo::new(self.hand))
        });
        self.chores.extend(unknown);
        self.chores.reverse();
        // In the order of the file, but a page that needs no new one first: the disk may be full.
        known.sort_unstable_by_key(|&(page, dead)| (dead == FRAGMENTS_BYTES, Reverse(page)));
        self.chores.extend(known.into_iter().map(|(page, _)| Chore::Clean(page)));
    }
}
