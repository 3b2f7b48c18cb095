//! A direct-mapped cache in front of the page table.
//!
//! A file's pages take consecutive slots, so those of a file that fits the pool never collide. A
//! hit then costs one load in place of a call and a hash probe, and is short enough for the
//! processor to overlap the cache misses of several. A slot is only a hint, which the frame's label
//! confirms, so every access is Relaxed and a lost race is harmless.

use std::io;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::memory::Region;
use crate::{FrameId, PageId};

const EMPTY: u64 = 0;

pub(super) struct Hints {
    /// The slots in use: a power of two, or zero if hints are off.
    used: AtomicUsize,
    /// The page's fingerprint in the high half, its frame in the low half.
    slots: Region<AtomicU64>,
}

fn slots_for(frames: usize) -> usize {
    frames.saturating_mul(2).min(1 << 31).next_power_of_two()
}

/// Spreads file ids evenly, as a fraction of 2^32.
#[inline]
fn spread(page: PageId) -> u32 {
    page.file().get().wrapping_mul(0x9e37_79b9)
}

#[inline]
fn fingerprint(page: PageId) -> u32 {
    !(spread(page) ^ page.page().get())
}

fn entry(page: PageId, frame: FrameId) -> u64 {
    u64::from(fingerprint(page)) << 32 | u64::from(frame.get())
}

impl Hints {
    pub(super) fn new(enabled: bool, frames: usize, frames_max: usize) -> io::Result<Self> {
        let slots = Region::zeroed(if enabled { slots_for(frames_max) } else { 0 })?;
        Ok(Self { used: slots_for(frames).min(slots.len()).into(), slots })
    }

    #[inline]
    fn slot(&self, page: PageId) -> Option<&AtomicU64> {
        let used = self.used.load(Relaxed);
        let first = ((u64::from(spread(page)) * used as u64) >> 32) as usize;
        self.slots.get(first.wrapping_add(page.page().get() as usize) & used.wrapping_sub(1))
    }

    #[inline]
    pub(super) fn get(&self, page: PageId) -> Option<FrameId> {
        let entry = self.slot(page)?.load(Relaxed);
        ((entry >> 32) as u32 == fingerprint(page)).then_some(FrameId::new(entry as u32))
    }

    /// Notes a newly loaded page, in place of any other.
    pub(super) fn set(&self, page: PageId, frame: FrameId) {
        self.replace_if(page, |_| true, entry(page, frame));
    }

    /// Notes a page if its slot is free. Two hot pages must not keep taking a slot from each other.
    pub(super) fn offer(&self, page: PageId, frame: FrameId) {
        self.replace_if(page, |old| old == EMPTY, entry(page, frame));
    }

    pub(super) fn forget(&self, page: PageId, frame: FrameId) {
        self.replace_if(page, |old| old == entry(page, frame), EMPTY);
    }

    fn replace_if(&self, page: PageId, condition: impl FnOnce(u64) -> bool, new: u64) {
        if let Some(slot) = self.slot(page).filter(|slot| condition(slot.load(Relaxed))) {
            slot.store(new, Relaxed);
        }
    }

    /// Starts afresh if the number of slots changes. Hits fill them again.
    pub(super) fn resize(&self, frames: usize) {
        let used = slots_for(frames).min(self.slots.len());
        let before = self.used.swap(used, Relaxed);
        if used != before {
            self.slots[..before].iter().for_each(|slot| slot.store(EMPTY, Relaxed));
            self.slots.release(used..self.slots.len());
        }
    }
}
