//! Writing and evicting the pages that a load has finished, so that it goes round a few frames.

use super::cache::Cache;
use super::counters::Event;
use super::disk::{Disk, IfBusy};
use crate::sync::native::Mutex;
use crate::{PageId, Result};

/// Each round flushes the log, so it waits for 8 MiB.
const ROUND_PAGES_MAX: usize = 1024;

/// So many rounds may wait. Further pages are left to the clock.
const ROUNDS_MAX: usize = 4;

/// A page with more credit has been used again, and stays.
const FILLING_USES_MAX: u64 = 2;

#[derive(Default)]
pub(crate) struct WriteBehind {
    finished: Mutex<Vec<PageId>>,
}

fn round_pages(cache: &Cache) -> usize {
    (cache.size() / 16).clamp(1, ROUND_PAGES_MAX)
}

impl WriteBehind {
    /// Returns whether a round is due.
    pub(crate) fn add(&self, cache: &Cache, pages: impl Iterator<Item = PageId>) -> bool {
        let (mut finished, round) = (self.finished.lock(), round_pages(cache));
        let room = (ROUNDS_MAX * round).saturating_sub(finished.len());
        finished.extend(pages.take(room));
        finished.len() >= round
    }

    /// Makes a round, if one is due.
    pub(crate) fn run(&self, cache: &Cache, disk: &Disk) -> Result<()> {
        let mut finished = self.finished.lock();
        if finished.len() < round_pages(cache) {
            return Ok(());
        }
        let pages = std::mem::take(&mut *finished);
        drop(finished);
        let frame_of = |&page| cache.holder_of(page).map(|id| (id, &cache.frames[id]));
        let frames = pages.iter().filter_map(frame_of);
        disk.write_frames(cache, frames, IfBusy::Skip, Some(Event::BackgroundWrite))?;
        // They are looked up again, as misses may have taken frames meanwhile.
        for (id, frame) in pages.iter().filter_map(frame_of) {
            if frame.state().credit() <= FILLING_USES_MAX
                && let Some(_latch) = cache.take(id)
            {
                cache.free(frame);
            }
        }
        Ok(())
    }
}
