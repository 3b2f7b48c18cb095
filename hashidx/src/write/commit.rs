//! From edits to a commit: reserving frames, latching the buckets in order, and waiting.

use std::time::Duration;

use pagecache::Lsn;
use smallvec::SmallVec;
use wal::{Change, Durability, Store, StoreError};

use super::count::Count;
use super::edit::{self, Edit};
use super::plan::Plan;
use crate::bucket::{Buckets, GUESSES_MAX, covering, prefetch_slots};
use crate::error::{Error, Result};
use crate::file::Latched;
use crate::format::{ChainPage, META_PAGE, Pointer, Tag};

/// An edit seldom keeps more latched than its primary page, another page of the chain or a leaf, and
/// a value page. Reservations take half the cache at most, and the other half covers the exceptions.
const PAGES_PER_EDIT: usize = 3;
/// For the steps that link new pages.
const PAGES_PER_COMMIT: usize = 5;
/// A commit of this many edits is small enough not to wait for its share of the cache.
const SMALL_EDITS_MAX: usize = 2;

/// More would seldom all find buckets of their own.
pub(super) const SHORTCUT_EDITS_MAX: usize = 32;

/// What a commit did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Commit {
    pub(crate) position: Lsn,
    pub(crate) inserted: u64,
    pub(crate) removed: u64,
}

impl Commit {
    /// Its place in the log, which [`Store::wait`](wal::Store::wait) can wait for.
    pub fn position(self) -> Lsn {
        self.position
    }

    /// The number of values that it inserted.
    pub fn inserted(self) -> u64 {
        self.inserted
    }

    /// The number of values that it removed.
    pub fn removed(self) -> u64 {
        self.removed
    }

    /// Counts what `other` did too.
    pub(crate) fn add(&mut self, other: Self) {
        self.position = self.position.max(other.position);
        self.inserted += other.inserted;
        self.removed = self.removed.wrapping_add(other.removed);
    }
}

/// The pages to reserve for a commit of `edits` edits.
pub(crate) fn pages_for(edits: usize) -> usize {
    edits * PAGES_PER_EDIT + PAGES_PER_COMMIT
}

/// The most edits in one commit.
pub(crate) fn batch_max(store: &Store) -> usize {
    let pages = store.change_pages_max().saturating_sub(PAGES_PER_COMMIT);
    (pages / PAGES_PER_EDIT).max(SMALL_EDITS_MAX)
}

/// A commit is small if hundreds of its size would fit in the cache at once.
pub(super) fn is_large(store: &Store, pages: usize) -> bool {
    pages * 256 > store.pool().frames()
}

/// Makes a large commit wait for its share of the cache.
pub(crate) fn reserve(change: &mut Change<'_>, pages: usize) -> Result<()> {
    if pages > pages_for(SMALL_EDITS_MAX) && is_large(change.store(), pages) && change.is_empty() {
        change.reserve(pages)?;
    }
    Ok(())
}

/// A commit that finds nothing to do still answers for the earlier ones that made it so, which may
/// have changed pages that it no longer holds.
#[inline]
pub(crate) fn commit_or_wait(change: Change<'_>, durability: Durability) -> Result<Lsn> {
    if change.is_staged() {
        return Ok(change.commit_with(durability)?);
    }
    let store = change.store();
    drop(change);
    wait_for_all(store, durability)
}

/// Waits until all commits so far have `durability`.
pub(crate) fn wait_for_all(store: &Store, durability: Durability) -> Result<Lsn> {
    let position = store.position();
    store.wait(position, durability)?;
    Ok(position)
}

/// A refusal is an answer too, so it waits for the commits that caused it.
#[cold]
pub(crate) fn refuse(change: Change<'_>, error: Error, durability: Durability) -> Error {
    let (store, seen) = (change.store(), change.position());
    drop(change);
    let cause = match error {
        Error::KeyExists { .. } => seen,
        Error::Store(StoreError::FileRemoved { .. }) => store.position(),
        _ => return error,
    };
    store.wait(cause, durability).map_or_else(Error::from, |()| error)
}

/// Commits `edits` as one record, by way of the empty `plan`. Those of one key keep their order.
#[inline]
pub(crate) fn commit<'e>(
    buckets: &Buckets,
    count: &dyn Count,
    edits: &'e mut [Edit<'_>],
    plan: &mut Plan<'e>,
    durability: Durability,
) -> Result<Commit> {
    if edits.len() <= SHORTCUT_EDITS_MAX {
        // A frame that is out of date may be why the shortcut failed.
        edits.iter().for_each(|edit| buckets.directory.refresh_frame(&buckets.file, edit.hash));
    }
    let mut change = buckets.file.change();
    reserve(&mut change, pages_for(edits.len()))?;
    if let Err(error) = prepare(buckets, &mut change, edits, plan) {
        return Err(refuse(change, error, durability));
    }
    carry_out(buckets, count, change, plan, durability)
}

#[inline]
pub(crate) fn carry_out<'a>(
    buckets: &'a Buckets,
    count: &dyn Count,
    mut change: Change<'a>,
    plan: &mut Plan<'_>,
    durability: Durability,
) -> Result<Commit> {
    plan.stage(buckets, count, &mut change)?;
    let position = commit_or_wait(change, durability)?;
    Ok(Commit { position, inserted: plan.inserted, removed: plan.removed })
}

/// Latches the buckets of `edits`, and plans them. The change must have nothing staged.
#[inline]
pub(crate) fn prepare<'a, 'e>(
    buckets: &'a Buckets,
    change: &mut Change<'a>,
    edits: &'e mut [Edit<'_>],
    plan: &mut Plan<'e>,
) -> Result<()> {
    if let [first, others @ ..] = &*edits
        && others.iter().all(|other| other.has_key_of(first))
    {
        let (primary, _) = buckets.latch(change, first.hash)?;
        return plan.add_bucket(&mut buckets.chain(change, primary), edits);
    }
    let primaries = latch_primaries(buckets, change, edits)?;
    debug_assert!(primaries.is_sorted_by(|a, b| a.page < b.page), "out of latch order");
    let edits: &'e [Edit<'e>] = edits;
    for (primary, edits) in primaries.into_iter().zip(edits.chunk_by(|a, b| a.page == b.page)) {
        plan.add_bucket(&mut buckets.chain(change, primary), edits)?;
    }
    // Only a page that two chains or trees lead to can be released by one and kept by another.
    if !plan.pages().all(|held| change.holds(held)) {
        let problem = "two buckets of a batch, perhaps this one, share a page";
        return Err(buckets.file.corrupt(edits[0].page, problem));
    }
    Ok(())
}

/// Sorts `edits` by primary page and key, and latches those pages in ascending order.
fn latch_primaries<'a>(
    buckets: &'a Buckets,
    change: &mut Change<'a>,
    edits: &mut [Edit<'_>],
) -> Result<SmallVec<[Latched; 16]>> {
    let mut primaries = SmallVec::new();
    let (mut reshaping, mut last_wrong) = (None, META_PAGE);
    (0..).zip(&mut *edits).for_each(|(order, edit)| edit.order = order);
    // Each attempt may find one more directory page missing from the cache.
    for attempt in 0..GUESSES_MAX + edits.len() {
        if attempt >= 2 && reshaping.is_none() {
            // A large batch could lose every race with the splits of small ones. The wait is
            // bounded, as the splitter may wait for a checkpoint that waits for our caller.
            reshaping = buckets.try_lock_reshaping(Some(Duration::from_millis(100)));
        }
        let Some((wrong, error)) = latch_guesses(buckets, change, edits, &mut primaries) else {
            return Ok(primaries);
        };
        primaries.drain(..).for_each(|primary: Latched| change.release(primary.held));
        buckets.correct_guess(wrong.hash, wrong.page, error)?;
        last_wrong = wrong.page;
    }
    Err(buckets.wrong_primary(last_wrong))
}

/// Stops at the first edit whose guess was wrong or whose page failed.
fn latch_guesses<'a, 'e>(
    buckets: &'a Buckets,
    change: &mut Change<'a>,
    edits: &mut [Edit<'e>],
    primaries: &mut SmallVec<[Latched; 16]>,
) -> Option<(Edit<'e>, Option<Error>)> {
    for edit in &mut *edits {
        edit.page = buckets.guess(edit.hash).id().page();
    }
    edit::sort(edits);
    for edits in edits.chunk_by(|a, b| a.page == b.page) {
        let (first, file) = (&edits[0], &buckets.file);
        let located = file.locate(first.page);
        let held = match change.latch_at(file, located) {
            Ok(held) => held,
            Err(error) => return Some((*first, Some(error.into()))),
        };
        primaries.push(Latched { page: first.page, held });
        let body = change.page(held);
        if let Some(wrong) = edits.iter().find(|edit| covering(body, edit.hash).is_none()) {
            return Some((*wrong, None));
        }
        let page = ChainPage::of(body);
        match page.next() {
            Some(next) => _ = prefetch_slots(file.locate(next), first.hash),
            None => page.prefetch_room(Tag::of(first.hash), Pointer::entry_size(true)),
        }
    }
    None
}
