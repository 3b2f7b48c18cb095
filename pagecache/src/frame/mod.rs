//! A frame's descriptor: one state word, the page it holds, and that page's position in the log.
//!
//! - A latch is the only pin. The label (which page, if any) changes only under the exclusive
//!   latch, so whoever holds a latch and sees the right label has the right page.
//! - A frame that is dirty or being written cannot be claimed for another page.
//! - Hits are counted in the state word, by the same instruction that takes the latch. They double
//!   as the clock's reference marks.
//!
//! Latches are taken with Acquire and given up with Release, which orders the page's bytes, its
//! label and its log position. Orderings that say nothing else are Relaxed for that reason.

mod array;
mod holders;
mod latch;
#[cfg(all(test, dbparts_loom))]
mod loom_models;
mod parking;

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub(crate) use array::{Exclusive, Frames, Latch, Shared};
pub(crate) use latch::{Mode, Refusal};

use crate::sync::atomic::AtomicU64;
use crate::{Lsn, PageId};

/// The number of shared holders. Its top bit means that no more fit.
const READERS: u64 = (1 << 24) - 1;
const READER: u64 = 1;
const READERS_FULL: u64 = 1 << 23;
const EXCLUSIVE: u64 = 1 << 24;
/// Somebody may be asleep, waiting for the latch.
const PARKED: u64 = 1 << 25;
/// The frame holds the page that its tag names.
const LABELLED: u64 = 1 << 26;
const READ_ONLY: u64 = 1 << 27;
const DIRTY: u64 = 1 << 28;
/// A copy of the page is on its way to the disk.
const WRITING: u64 = 1 << 29;
/// The frame has an entry in the probation queue.
const QUEUED: u64 = 1 << 30;
/// How many more passes of the clock the page survives.
const USAGE: u64 = CREDIT_MAX * USE;
const USE: u64 = 1 << 31;
const CREDIT_MAX: u64 = 3;
/// The number of waiters who go before everybody else. Its top bit means that no more fit.
const IMPATIENTS: u64 = HIT - IMPATIENT;
const IMPATIENT: u64 = 1 << 33;
const IMPATIENTS_FULL: u64 = HIT >> 1;
/// Hits not yet moved to the pool's counter. The top bit sends the next one down the slow path.
const HITS: u64 = !(HIT - 1);
const HIT: u64 = 1 << 50;
const HITS_FULL: u64 = 1 << 63;

/// All zeros is a free frame.
#[cfg_attr(not(all(test, dbparts_loom)), derive(zerocopy::FromZeros))]
#[derive(Default)]
#[repr(C, align(32))]
pub(crate) struct Frame {
    state: parking::Word,
    tag: AtomicU64,
    lsn: AtomicU64,
    holders: holders::Holders,
}

#[cfg(not(all(test, dbparts_loom)))]
static_assertions::assert_eq_size!(Frame, [u8; 32]);

/// The state word at one moment.
#[derive(Clone, Copy)]
pub(crate) struct State(u64);

impl State {
    /// Somebody holds the latch or waits for it.
    pub(crate) fn is_latched(self) -> bool {
        self.0 & (READERS | EXCLUSIVE | PARKED | IMPATIENTS) != 0
    }

    pub(crate) fn is_labelled(self) -> bool {
        self.0 & LABELLED != 0
    }

    pub(crate) fn is_read_only(self) -> bool {
        self.0 & READ_ONLY != 0
    }

    #[inline]
    pub(crate) fn is_dirty(self) -> bool {
        self.0 & DIRTY != 0
    }

    pub(crate) fn is_writing(self) -> bool {
        self.0 & WRITING != 0
    }

    pub(crate) fn is_queued(self) -> bool {
        self.0 & QUEUED != 0
    }

    pub(crate) fn hits(self) -> u64 {
        self.0 / HIT
    }

    /// How often the page was used lately, up to three.
    pub(crate) fn credit(self) -> u64 {
        ((self.0 & USAGE) / USE + self.hits()).min(CREDIT_MAX)
    }
}

impl Frame {
    /// Acquire, so that whoever sees a write finished also sees that its file needs a sync.
    #[inline]
    pub(crate) fn state(&self) -> State {
        State(self.state.load(Acquire))
    }

    /// The page last held: a guess, unless the frame is latched and labelled.
    ///
    /// Acquire pairs with `label`: a flush that skips a frame because it holds a newer page must
    /// see that the older page's file needs a sync.
    #[inline]
    pub(crate) fn page(&self) -> PageId {
        PageId::from_bits(self.tag.load(Acquire))
    }

    #[inline]
    pub(crate) fn lsn(&self) -> Lsn {
        Lsn::new(self.lsn.load(Relaxed))
    }

    /// Needs the exclusive latch.
    #[inline]
    pub(crate) fn set_lsn(&self, lsn: Lsn) {
        self.lsn.store(lsn.get(), Relaxed);
    }

    /// Says that the frame, which is claimed and has no label, now holds `page`.
    pub(crate) fn label(&self, page: PageId, read_only: bool, used: bool) {
        self.tag.store(page.to_bits(), Release);
        self.set_lsn(Lsn::default());
        let flags = LABELLED | (u64::from(read_only) * READ_ONLY) | (u64::from(used) * USE);
        // Release: whoever sees the label, even without the latch, sees this tag or a later one.
        self.state.fetch_or(flags, Release);
    }

    /// Forgets the page, sends away those who wait for it, and returns its uncounted hits. Needs
    /// the exclusive latch.
    #[must_use]
    pub(crate) fn unlabel(&self) -> u64 {
        let before = self.state.fetch_and(!(LABELLED | READ_ONLY | DIRTY | USAGE | HITS), Release);
        if before & PARKED != 0 {
            self.wake_all();
        }
        State(before).hits()
    }

    /// Needs the exclusive latch.
    #[inline]
    pub(crate) fn mark_dirty(&self) {
        if !self.state().is_dirty() {
            self.state.fetch_or(DIRTY, Relaxed);
        }
    }

    /// Takes on the duty to write the page, unless it is clean or somebody else is writing it.
    /// Needs a latch, under which the caller copies the page. A later change marks it dirty anew.
    pub(crate) fn begin_write(&self) -> bool {
        let begin = |state| (state & (DIRTY | WRITING) == DIRTY).then_some(state ^ DIRTY ^ WRITING);
        // Acquire orders this write after the one before.
        self.state.fetch_update(AcqRel, Acquire, begin).is_ok()
    }

    /// Ends the duty taken on by [`Frame::begin_write`].
    pub(crate) fn end_write(&self, written: bool) {
        if !written {
            self.state.fetch_or(DIRTY, Relaxed);
        }
        // Release: whoever evicts the page, and so whoever reads it back, comes after the write.
        self.state.fetch_and(!WRITING, Release);
    }

    /// Changes the page's credit by `change`, and returns the hits that the caller must now count.
    #[must_use]
    pub(crate) fn adjust_credit(&self, change: i64) -> u64 {
        let adjust = |state| {
            let credit = State(state).credit().saturating_add_signed(change).min(CREDIT_MAX);
            let adjusted = (state & !(USAGE | HITS)) | (credit * USE);
            (adjusted != state && State(state).is_labelled()).then_some(adjusted)
        };
        self.state.fetch_update(Relaxed, Relaxed, adjust).map_or(0, |before| State(before).hits())
    }

    /// Marks the frame as queued, and says whether it was not before.
    pub(crate) fn enqueue(&self) -> bool {
        self.state.fetch_or(QUEUED, Relaxed) & QUEUED == 0
    }

    pub(crate) fn dequeue(&self) -> State {
        State(self.state.fetch_and(!QUEUED, Relaxed))
    }
}
