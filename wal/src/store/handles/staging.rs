//! Noting a change's edits. A mistake here is left for the commit to report.

use super::change::Change;
use super::file::StoreFile;
use crate::store::commit::{Held, Marks};
use crate::store::error::StoreError;
use crate::store::format::Tally;

/// Staging.
impl<'a> Change<'a> {
    /// Stages one op, made of `parts` joined, for the [`Redo`](crate::Redo) of the page's file.
    #[inline]
    pub fn stage(&mut self, held: Held, parts: &[&[u8]]) {
        self.set.op(held, parts);
    }

    /// Stages an op that also reads `source`, as the edits staged before it leave that page.
    ///
    /// The commit fails if `source` is the same page, or is unlogged while the target is logged.
    pub fn stage_from(&mut self, held: Held, source: Held, parts: &[&[u8]]) {
        self.set.op_from(held, source, parts);
    }

    /// Stages a copy of `bytes` to `offset` in the page. This needs no [`Redo`](crate::Redo).
    ///
    /// The commit fails if the bytes do not fit in the page.
    pub fn write(&mut self, held: Held, offset: usize, bytes: &[u8]) {
        self.set.write(held, offset, bytes);
    }

    /// Has a standby latch this page too while it replays the commit, although it is not changed.
    #[inline]
    pub fn touch(&mut self, held: Held) {
        self.set.touch(held);
    }

    /// Makes the edits that are staged for `from` apply to `to`, and leaves `from` touched. So an
    /// edit can be staged while the bytes of its likely page are still on their way from memory.
    ///
    /// The commit fails unless they are two pages of one file, and no op with a source is staged.
    pub fn redirect(&mut self, from: Held, to: Held) {
        self.set.redirect(from, to);
    }

    /// Stages an addition to a tally of `file`. The sum wraps around on overflow.
    #[inline]
    pub fn tally(&mut self, file: &'a StoreFile, tally: Tally, delta: i64) {
        match self.may_change(file) {
            true => self.set.tally(&file.state, tally, delta),
            false => self.note_refusal_of(file),
        }
    }

    /// Runs `steps` without the zeroing that [`Change::latch_blank`] has asked for, which is left to
    /// the commit after them. Pages with staged edits are not affected.
    pub fn postpone_blanks<T>(&mut self, steps: impl FnOnce(&mut Self) -> T) -> T {
        let blanks = self.set.take_blanks();
        let outcome = steps(self);
        for held in blanks {
            if self.holds(held) {
                self.set.blank(held);
            }
        }
        outcome
    }

    /// `None`, and the commit will fail, if it may not change the file.
    pub(super) fn marks_of(&mut self, file: &StoreFile) -> Option<&mut Marks> {
        if !self.may_change(file) {
            self.note_refusal_of(file);
            return None;
        }
        Some(self.set.marks())
    }

    #[cold]
    #[inline(never)]
    fn note_refusal_of(&mut self, file: &StoreFile) {
        self.note_mistake(self.refusal_of(file));
    }

    pub(super) fn note_mistake(&mut self, mistake: StoreError) {
        self.set.note_mistake(mistake);
    }
}
