//! A frame's descriptor, and all changes to it other than latching.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::holders::Holders;
use super::parking;
use super::state::{
    CREDIT_MAX, DIRTY, EXCLUSIVE, HITS, LABELLED, PARKED, QUEUED, READ_ONLY, State, USAGE, USE,
    WRITING,
};
use crate::sync::atomic::AtomicU64;
use crate::{Lsn, PageId};

/// All zeros is a free frame.
#[cfg_attr(not(all(test, dbparts_loom)), derive(zerocopy::FromZeros))]
#[derive(Default)]
#[repr(C, align(32))]
pub(crate) struct Frame {
    pub(super) state: parking::Word,
    pub(super) tag: AtomicU64,
    lsn: AtomicU64,
    pub(super) holders: Holders,
}

#[cfg(not(all(test, dbparts_loom)))]
static_assertions::assert_eq_size!(Frame, [u8; 32]);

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

    /// Records that the frame, which is claimed and has no label, now holds `page`.
    pub(crate) fn label(&self, page: PageId, read_only: bool, used: bool) {
        self.tag.store(page.to_bits(), Release);
        self.set_lsn(Lsn::default());
        let flags = LABELLED | (u64::from(read_only) * READ_ONLY) | (u64::from(used) * USE);
        // Release: whoever sees the label, even without the latch, sees this tag or a later one.
        let before = self.state.fetch_or(flags, Release);
        debug_assert_eq!(
            before & (EXCLUSIVE | LABELLED | DIRTY | WRITING),
            EXCLUSIVE,
            "the frame is not claimed and empty"
        );
    }

    /// Clears the label, wakes the page's waiters so that they give up, and returns its uncounted
    /// hits. Needs the exclusive latch.
    #[must_use]
    pub(crate) fn unlabel(&self) -> u64 {
        let before = self.state.fetch_and(!(LABELLED | READ_ONLY | DIRTY | USAGE | HITS), Release);
        debug_assert_eq!(
            before & (EXCLUSIVE | LABELLED | WRITING),
            EXCLUSIVE | LABELLED,
            "the page is not latched, or is being written"
        );
        if before & PARKED != 0 {
            self.wake_all();
        }
        State(before).hits()
    }

    /// Needs the exclusive latch.
    #[inline]
    pub(crate) fn mark_dirty(&self) {
        let state = self.state();
        debug_assert!(
            state.0 & EXCLUSIVE != 0 && !state.is_read_only(),
            "the page may not be changed"
        );
        if !state.is_dirty() {
            self.state.fetch_or(DIRTY, Relaxed);
        }
    }

    /// Marks the page as being written, unless it is clean or somebody else is writing it.
    /// Needs a latch, under which the caller copies the page. A later change marks it dirty anew.
    pub(crate) fn begin_write(&self) -> bool {
        let begin = |state| (state & (DIRTY | WRITING) == DIRTY).then_some(state ^ DIRTY ^ WRITING);
        // Acquire orders this write after the one before.
        self.state.fetch_update(AcqRel, Acquire, begin).is_ok()
    }

    /// Undoes [`Frame::begin_write`]. A page that was not `written` is dirty again.
    pub(crate) fn end_write(&self, written: bool) {
        if !written {
            self.state.fetch_or(DIRTY, Relaxed);
        }
        // Release: whoever evicts the page, and so whoever reads it back, comes after the write.
        let before = self.state.fetch_and(!WRITING, Release);
        debug_assert!(State(before).is_writing(), "a write ended that had not begun");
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

    #[cold]
    pub(super) fn wake_all(&self) {
        self.unpark(|_| true);
    }

    pub(super) fn unpark(&self, pick: impl FnMut(usize) -> bool) {
        // The queue's lock orders the flag's setting and clearing.
        parking::unpark(&self.state, pick, || _ = self.state.fetch_and(!PARKED, Relaxed));
    }
}
