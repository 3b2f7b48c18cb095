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
use crate::error::{Error, Result};
use crate::format::{ChainPage, Tag, Totals, load_of};
use crate::values::{Appender, Placement};

const PAGES_PER_EDIT: usize = 3;

/// A latched primary page that lacks an edit's key, and the next page of its chain.
#[derive(Clone, Copy)]
struct Target<'a> {
    primary: Held,
    has_room: bool,
    next: Option<Located<'a>>,
}

/// What a shortcut has committed, and the upkeep that this calls for.
#[derive(Clone, Copy)]
pub(crate) struct Done {
    pub commit: Commit,
    pub due: Due,
}

/// `None` if nothing was done, and the general path must take over.
pub(crate) type Outcome = Result<Option<Done>>;

/// Commits one insert, unique or not.
#[inline(always)]
pub(crate) fn insert(
    buckets: &Buckets,
    count: &dyn Count,
    edit: &Edit<'_>,
    durability: Durability,
) -> Outcome {
    let guess = buckets.guess_alone(edit.hash);
    attempt(buckets, count, durability, |change| {
        stage_one(buckets, change, edit, guess).map(|load| Totals { entries: 1, load })
    })
}

/// Returns its load. It is staged before the page is looked at, while that comes from memory, unless
/// it needs a new value page: that must wait until the bucket is known to be right and to take it.
#[inline(never)]
fn stage_one<'a>(
    buckets: &'a Buckets,
    change: &mut Change<'a>,
    edit: &Edit<'_>,
    guess: Located<'a>,
) -> Option<i64> {
    (!edit.needs_parts()).then_some(())?;
    let primary = change.latch_now(&buckets.file, guess)?;
    let appender = &mut Appender::new(&buckets.file, &buckets.usage);
    let is_early = edit.placement == Placement::Bucket
        || edit.placement == Placement::Narrow
            && appender.has_room(change, edit.key.bytes(), edit.bytes()).ok()?;
    if is_early {
        edit.stage_insert(change, appender, primary).ok()?;
    }
    let target = inspect(buckets, change, edit, primary)?;
    let page = choose_page(buckets, change, edit, target)?;
    if !is_early {
        edit.stage_pointer(change, appender, page).ok()?;
    } else if page != primary {
        change.redirect(primary, page);
    }
    Some(load_of(edit.entry_size()))
}

/// Commits `edits` if they are all inserts, unique or not.
#[inline]
pub(crate) fn insert_all(
    buckets: &Buckets,
    count: &dyn Count,
    edits: &[Edit<'_>],
    durability: Durability,
) -> Outcome {
    let is_insert = |edit: &Edit| {
        matches!(edit.action, Action::Insert | Action::InsertUnique) && !edit.needs_parts()
    };
    if !(1..=SHORTCUT_EDITS_MAX).contains(&edits.len())
        || !edits.iter().all(is_insert)
        || is_large(&buckets.file.store, edits.len() * PAGES_PER_EDIT)
    {
        return Ok(None);
    }
    attempt(buckets, count, durability, |change| {
        stage_all(buckets, change, edits).map(|load| Totals { entries: edits.len() as i64, load })
    })
}

/// Returns their load. Each pass starts the cache misses that the next one would wait for.
#[inline]
fn stage_all<'a>(buckets: &'a Buckets, change: &mut Change<'a>, edits: &[Edit<'_>]) -> Option<i64> {
    let mut guesses = SmallVec::<[_; SHORTCUT_EDITS_MAX]>::new();
    for edit in edits {
        let guess = buckets.guess_with_frame(edit.hash);
        // The arena may lie in another page of memory, whose address takes as long to translate.
        guess.prefetch(&ChainPage::arena_offsets(Tag::of(edit.hash))[2..3]);
        guesses.push(guess);
    }
    let mut targets = SmallVec::<[_; SHORTCUT_EDITS_MAX]>::new();
    for (edit, guess) in edits.iter().zip(&guesses) {
        let primary = change.latch_now(&buckets.file, *guess)?;
        targets.push(inspect(buckets, change, edit, primary)?);
        ChainPage::of(change.page(primary)).prefetch_room(Tag::of(edit.hash), edit.entry_size());
    }
    let mut pages = SmallVec::<[_; SHORTCUT_EDITS_MAX]>::new();
    for (edit, &target) in edits.iter().zip(&targets) {
        pages.push(choose_page(buckets, change, edit, target)?);
    }
    let appender = &mut Appender::new(&buckets.file, &buckets.usage);
    for (edit, &page) in edits.iter().zip(&pages) {
        edit.stage_insert(change, appender, page).ok()?;
    }
    Some(edits.iter().map(|edit| load_of(edit.entry_size())).sum())
}

#[inline(always)]
fn inspect<'a>(
    buckets: &'a Buckets,
    change: &Change<'a>,
    edit: &Edit<'_>,
    primary: Held,
) -> Option<Target<'a>> {
    let (body, hash) = (change.page(primary), edit.hash);
    covering(body, hash)?;
    let page = ChainPage::of(body);
    let next = page.next().map(|next| prefetch_slots(buckets.file.locate(next), hash));
    let next = next.map(|next| prefetch_arena(next, hash));
    let has_room = page.room_for_inserts().take(edit.entry_size());
    page.lacks(hash, edit.key.bytes()).then_some(Target { primary, has_room, next })
}

/// The page for an insert, if the chain ends with its second page at the latest, lacks the key, and
/// has room.
#[inline(always)]
fn choose_page<'a>(
    buckets: &'a Buckets,
    change: &mut Change<'a>,
    edit: &Edit<'_>,
    Target { primary, has_room, next }: Target<'a>,
) -> Option<Held> {
    let Some(next) = next else { return has_room.then_some(primary) };
    let overflow = change.latch_now(&buckets.file, next)?;
    let last = ChainPage::overflow(change.page(overflow)).ok()?;
    (last.next().is_none() && last.lacks(edit.hash, edit.key.bytes())).then_some(())?;
    if has_room {
        return Some(primary);
    }
    last.room_for_inserts().take(edit.entry_size()).then_some(())?;
    // So that a standby shuts out the bucket's readers too.
    change.touch(primary);
    Some(overflow)
}

/// Commits what `stage` stages, and counts what it returns, unless it gives up.
#[inline(always)]
pub(super) fn attempt<'a>(
    buckets: &'a Buckets,
    count: &dyn Count,
    durability: Durability,
    stage: impl FnOnce(&mut Change<'a>) -> Option<Totals>,
) -> Outcome {
    let mut change = buckets.file.change();
    let Some(delta) = stage(&mut change) else { return Ok(None) };
    let splits = match count.stage(buckets, &mut change, delta) {
        Ok(splits) => splits,
        Err(error) => return give_up(buckets, error),
    };
    let position = match change.commit_with(durability) {
        Ok(position) => position,
        Err(error) => return give_up(buckets, error.into()),
    };
    let [inserted, removed] = [delta.entries, -delta.entries].map(|it| it.max(0) as u64);
    let commit = Commit { position, inserted, removed };
    Ok(Some(Done { commit, due: Due { splits, removed_bytes: 0 } }))
}

/// Leaves a commit that finds the disk full to the general path, which tries again.
#[cold]
fn give_up(buckets: &Buckets, error: Error) -> Outcome {
    if buckets.file.may_find_space(&error) { Ok(None) } else { Err(error) }
}
