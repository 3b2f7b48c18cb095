//! The commonest writes, without a plan: new keys, each into a short chain of its own with room.
//!
//! It waits for no bucket, so it needs no order. If a page is busy or any of that does not hold, it
//! lets go of everything and leaves the commit to the general path.

use smallvec::SmallVec;
use wal::{Change, Durability, Held, Located};

use super::commit::{Commit, SHORTCUT_EDITS_MAX, is_large};
use super::count::Count;
use super::due::Due;
use super::edit::{Action, Edit};
use crate::bucket::{Buckets, covering, prefetch_arena, prefetch_slots};
use crate::error::Result;
use crate::format::{ChainPage, Tag, Totals, load_of};
use crate::values::{Appender, Placement};

const PAGES_PER_EDIT: usize = 3;

/// A latched primary page that lacks an edit's key, and the next page of its chain.
struct Target<'a> {
    primary: Held,
    next: Option<Located<'a>>,
}

/// `None` if nothing was done, and the general path must take over.
pub(crate) type Outcome = Option<Result<(Commit, Due)>>;

/// Commits one insert, unique or not.
#[inline]
pub(crate) fn insert(
    buckets: &Buckets,
    count: &dyn Count,
    edit: &Edit<'_>,
    durability: Durability,
) -> Outcome {
    let guess = prefetch_arena(buckets.guess_with_frame(edit.hash), edit.hash);
    let mut change = buckets.file.store.change();
    let target = latch(buckets, &mut change, edit, guess)?;
    let appender = &mut Appender::new(&buckets.file, &buckets.usage);
    let load = stage(buckets, &mut change, appender, edit, target)?;
    finish(buckets, count, change, Totals { entries: 1, load }, durability)
}

/// Commits `edits` if they are all inserts, unique or not.
#[inline]
pub(crate) fn insert_all(
    buckets: &Buckets,
    count: &dyn Count,
    edits: &[Edit<'_>],
    durability: Durability,
) -> Outcome {
    let is_insert = |edit: &Edit| matches!(edit.action, Action::Insert | Action::InsertUnique);
    if !(1..=SHORTCUT_EDITS_MAX).contains(&edits.len())
        || !edits.iter().all(is_insert)
        || is_large(&buckets.file.store, edits.len() * PAGES_PER_EDIT)
    {
        return None;
    }
    // Each pass starts the cache misses that the next one would wait for.
    let mut guesses = SmallVec::<[_; SHORTCUT_EDITS_MAX]>::new();
    guesses.extend(edits.iter().map(|edit| buckets.guess_with_frame(edit.hash)));
    let mut change = buckets.file.store.change();
    let mut targets = SmallVec::<[_; SHORTCUT_EDITS_MAX]>::new();
    for (edit, guess) in edits.iter().zip(&guesses) {
        let target = latch(buckets, &mut change, edit, *guess)?;
        let offset = ChainPage::of(change.page(target.primary)).append_offset(Tag::of(edit.hash));
        guess.prefetch(&[offset]);
        targets.push(target);
    }
    let mut delta = Totals { entries: edits.len() as i64, load: 0 };
    let appender = &mut Appender::new(&buckets.file, &buckets.usage);
    for (edit, target) in edits.iter().zip(targets.drain(..)) {
        delta.load += stage(buckets, &mut change, appender, edit, target)?;
    }
    finish(buckets, count, change, delta, durability)
}

#[inline(always)]
fn latch<'a>(
    buckets: &'a Buckets,
    change: &mut Change<'a>,
    edit: &Edit<'_>,
    guess: Located<'a>,
) -> Option<Target<'a>> {
    let (primary, hash) = (change.latch_now(&buckets.file, guess)?, edit.hash);
    let body = change.page(primary);
    covering(body, hash)?;
    let page = ChainPage::of(body);
    let next = page.next().map(|next| prefetch_slots(buckets.file.locate(next), hash));
    let next = next.map(|next| prefetch_arena(next, hash));
    page.lacks(hash, edit.key.bytes()).then_some(Target { primary, next })
}

/// Leaves a commit that finds the disk full to the general path, which tries again.
#[inline(always)]
pub(super) fn finish<'a>(
    buckets: &'a Buckets,
    count: &dyn Count,
    mut change: Change<'a>,
    delta: Totals,
    durability: Durability,
) -> Outcome {
    let splits = count.stage(buckets, &mut change, delta);
    match splits.and_then(|splits| Ok((change.commit_with(durability)?, splits))) {
        Ok((position, splits)) => {
            let [inserted, removed] = [delta.entries, -delta.entries].map(|it| it.max(0) as u64);
            let commit = Commit { position, inserted, removed };
            Some(Ok((commit, Due { splits, removed_bytes: 0 })))
        }
        Err(error) => (!buckets.file.may_find_space(&error)).then_some(Err(error)),
    }
}

/// Stages an insert and returns its load, if the chain ends with its second page at the latest,
/// lacks the key, and has room.
#[inline]
fn stage<'a>(
    buckets: &'a Buckets,
    change: &mut Change<'a>,
    appender: &mut Appender<'a>,
    edit: &Edit<'_>,
    target: Target<'a>,
) -> Option<i64> {
    (edit.placement != Placement::Unspilled).then_some(())?;
    let size = edit.entry_size();
    let has_room = |change: &Change, page| ChainPage::of(change.page(page)).room().take(size);
    let mut page = target.primary;
    if let Some(next) = target.next {
        let overflow = change.latch_now(&buckets.file, next)?;
        let last = ChainPage::overflow(change.page(overflow)).ok()?;
        (last.next().is_none() && last.lacks(edit.hash, edit.key.bytes())).then_some(())?;
        if !has_room(change, page) {
            // So that a standby shuts out the bucket's readers too.
            change.touch(std::mem::replace(&mut page, overflow));
        }
    }
    has_room(change, page).then_some(())?;
    edit.stage_insert(change, appender, page).ok()?;
    Some(load_of(size))
}
