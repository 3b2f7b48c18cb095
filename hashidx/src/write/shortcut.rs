//! The commonest writes, without a plan: new keys, each into a short chain of its own that has room.
//!
//! It waits for no bucket, so it needs no order. Whatever is in the way, or is not just so, makes it
//! let go of everything and leave the commit to the general path.

use smallvec::SmallVec;
use wal::{Durability, QuickChange, QuickPage};

use super::commit::{Commit, is_large};
use super::edit::{Action, Edit};
use crate::core::Core;
use crate::count::{Count, Totals};
use crate::directory::{Guess, covering};
use crate::error::Result;
use crate::format::chain::{ChainPage, load_of};
use crate::format::ops::with_insert;
use crate::format::slots::Tag;

/// More would seldom all find buckets of their own.
const EDITS_MAX: usize = 32;
const PAGES_PER_EDIT: usize = 2;

/// A latched primary page that lacks an edit's key, and the next page of its chain.
struct Opened<'a> {
    primary: QuickPage<'a>,
    next: Option<Guess<'a>>,
}

impl Core {
    /// Does what [`Core::commit`] does for one insert, unique or not.
    #[inline(always)]
    pub fn insert(
        &self,
        count: &dyn Count,
        edit: Edit<'_>,
        durability: Durability,
    ) -> Result<Commit> {
        let guess = self.recall(edit.hash);
        guess.warm_arena(Tag::of(edit.hash));
        // What it has latched must be let go before the general path begins.
        {
            let mut change = self.file.quick_change();
            if let Some(opened) = self.open_bucket(&mut change, &edit, guess)
                && let Some(load) = stage(&mut change, &edit, opened)
                && let Some(outcome) =
                    self.finish(&mut change, count, Totals { entries: 1, load }, durability)
            {
                return outcome;
            }
        }
        self.commit_planned(count, &mut [edit], durability)
    }

    /// Commits `edits` if they are all inserts of the simplest kind, and otherwise does nothing.
    pub(super) fn insert_all(
        &self,
        count: &dyn Count,
        edits: &[Edit<'_>],
        durability: Durability,
    ) -> Option<Result<Commit>> {
        let is_insert = |edit: &Edit| matches!(edit.action, Action::Insert | Action::InsertUnique);
        if !(1..=EDITS_MAX).contains(&edits.len())
            || !edits.iter().all(is_insert)
            || is_large(&self.store, edits.len() * PAGES_PER_EDIT)
        {
            return None;
        }
        // Each pass starts the cache misses that the next one would wait for.
        let mut guesses = SmallVec::<[_; EDITS_MAX]>::new();
        guesses.extend(edits.iter().map(|edit| self.recall(edit.hash)));
        let mut change = self.file.quick_change();
        let mut buckets = SmallVec::<[_; EDITS_MAX]>::new();
        for (edit, guess) in edits.iter().zip(&guesses) {
            let opened = self.open_bucket(&mut change, edit, *guess)?;
            let offset = ChainPage::of(&opened.primary).append_offset(Tag::of(edit.hash));
            guess.located.prefetch(&[offset]);
            buckets.push(opened);
        }
        let mut delta = Totals { entries: edits.len() as i64, load: 0 };
        for (edit, opened) in edits.iter().zip(buckets.drain(..)) {
            delta.load += stage(&mut change, edit, opened)?;
        }
        self.finish(&mut change, count, delta, durability)
    }

    #[inline(always)]
    fn open_bucket<'a>(
        &'a self,
        change: &mut QuickChange<'a>,
        edit: &Edit<'_>,
        guess: Guess<'a>,
    ) -> Option<Opened<'a>> {
        let (primary, tag) = (change.latch_now(guess.located)?, Tag::of(edit.hash));
        covering(&primary, edit.hash)?;
        let page = ChainPage::of(&primary);
        let next = page.next().map(|next| self.warm(next, tag));
        if let Some(next) = next {
            next.warm_arena(tag);
        }
        page.lacks(tag, edit.key.bytes()).then_some(Opened { primary, next })
    }

    /// Leaves a commit that finds the disk full to the general path, which tries again.
    #[inline(always)]
    fn finish<'a>(
        &'a self,
        change: &mut QuickChange<'a>,
        count: &dyn Count,
        delta: Totals,
        durability: Durability,
    ) -> Option<Result<Commit>> {
        let splits = count.stage_quickly(self, change, delta);
        match splits.and_then(|splits| Ok((change.commit_with(durability)?, splits))) {
            Ok((position, splits)) => {
                self.grow(count, splits);
                Some(Ok(Commit { position, inserted: delta.entries as u64, removed: 0 }))
            }
            Err(error) => (!self.may_find_space(&error)).then_some(Err(error)),
        }
    }
}

/// Stages an insert and returns its load, if the chain ends with its second page at the latest,
/// lacks the key, and has room.
#[inline(always)]
fn stage<'a>(change: &mut QuickChange<'a>, edit: &Edit<'_>, opened: Opened<'a>) -> Option<i64> {
    let (tag, entry) = (Tag::of(edit.hash), edit.entry());
    let has_room = |page: &QuickPage| ChainPage::of(page).room().take(entry.size());
    let mut target = opened.primary;
    if let Some(next) = opened.next {
        let overflow = change.latch_now(next.located)?;
        ChainPage::overflow(&overflow)
            .ok()
            .filter(|it| it.next().is_none() && it.lacks(tag, entry.key))?;
        if !has_room(&target) {
            // So that a standby shuts out the bucket's readers too.
            change.touch(std::mem::replace(&mut target, overflow));
        }
    }
    has_room(&target).then_some(())?;
    with_insert(
        tag,
        entry,
        #[inline(always)]
        |op| change.stage(target, op),
    );
    Some(load_of(entry.size()))
}
