//! From edits to a commit: latching their buckets, and the upkeep that follows.

use std::time::Duration;

use pagecache::Lsn;
use smallvec::SmallVec;
use wal::{Change, Durability, Store, StoreError};

use super::chain::Chain;
use super::edit::{self, Edit};
use super::plan::Plan;
use crate::core::{Core, Latched};
use crate::count::{Count, Splits};
use crate::directory::{GUESSES_MAX, covering};
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::format::chain::ChainPage;
use crate::format::maps::META_PAGE;
use crate::format::slots::Tag;

/// An edit seldom keeps more latched than its primary page, another page of the chain and a page of
/// a list. Reservations take half the cache at most, and the other half covers the exceptions.
const PAGES_PER_EDIT: usize = 3;
/// For the steps that link new pages.
const PAGES_PER_COMMIT: usize = 5;
/// A commit of this many edits is small enough not to wait for its share of the cache.
const SMALL_EDITS_MAX: usize = 2;

/// Other writers may take the space that a checkpoint has made.
pub(crate) const DISK_FULL_RETRIES: u32 = 3;

/// What a commit did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Commit {
    pub(super) position: Lsn,
    pub(super) inserted: u64,
    pub(super) removed: u64,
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
}

/// The pages to reserve for a commit of `edits` edits.
pub(crate) fn pages_for(edits: usize) -> usize {
    edits * PAGES_PER_EDIT + PAGES_PER_COMMIT
}

/// A commit is small if hundreds of its size would fit in the cache at once.
pub(super) fn is_large(store: &Store, pages: usize) -> bool {
    pages * 256 > store.pool().frames()
}

/// Makes a large commit wait for its share of the cache.
pub(super) fn reserve(change: &mut Change<'_>, pages: usize) -> Result<()> {
    if is_large(change.store(), pages) && pages > pages_for(SMALL_EDITS_MAX) && change.is_empty() {
        change.reserve(pages)?;
    }
    Ok(())
}

/// A commit that finds nothing to do still answers for the earlier ones that made it so, which may
/// have changed pages that it no longer holds.
pub(super) fn commit_or_wait(change: Change<'_>, durability: Durability) -> Result<Lsn> {
    if change.is_staged() {
        return Ok(change.commit_with(durability)?);
    }
    let store = change.store();
    drop(change);
    let position = store.position();
    store.wait(position, durability)?;
    Ok(position)
}

/// A refusal is an answer too, so it waits for the commits that caused it.
#[cold]
pub(super) fn refuse(change: Change<'_>, error: Error, durability: Durability) -> Error {
    let (store, seen) = (change.store(), change.position());
    drop(change);
    let cause = match error {
        Error::KeyExists { .. } => seen,
        Error::Store(StoreError::FileRemoved { .. }) => store.position(),
        _ => return error,
    };
    store.wait(cause, durability).map_or_else(Error::from, |()| error)
}

/// One index's part in a commit.
pub(super) struct Part<'a, 'e> {
    core: &'a Core,
    count: &'a dyn Count,
    pub plan: Plan<'e>,
    splits: Splits,
}

impl<'a, 'e> Part<'a, 'e> {
    #[inline]
    pub fn new(core: &'a Core, count: &'a dyn Count) -> Self {
        Self { core, count, plan: Plan::default(), splits: Splits(0) }
    }

    /// Latches the buckets and plans the edits. The change must have nothing staged.
    #[inline]
    pub fn prepare(&mut self, change: &mut Change<'a>, edits: &'e mut [Edit<'_>]) -> Result<()> {
        let core = self.core;
        if let [first, others @ ..] = &*edits
            && others.iter().all(|other| other.has_key_of(first))
        {
            let (primary, _) = core.latch_primary(change, first.hash)?;
            return self.plan.add_bucket(&mut Chain::new(core, change, primary), edits);
        }
        let primaries = core.latch_primaries(change, edits)?;
        let edits: &'e [Edit<'e>] = edits;
        for (primary, edits) in primaries.into_iter().zip(edits.chunk_by(|a, b| a.page == b.page)) {
            self.plan.add_bucket(&mut Chain::new(core, change, primary), edits)?;
        }
        // Only a page that two chains or lists lead to can be released by one and kept by another.
        match self.plan.pages().all(|held| change.holds(held)) {
            true => Ok(()),
            false => Err(core.corrupt(edits[0].page)(Malformed(
                "two buckets of a batch, perhaps this one, share a page",
            ))),
        }
    }

    #[inline]
    pub fn stage(&mut self, change: &mut Change<'a>) -> Result<()> {
        self.splits = self.count.stage(self.core, change, self.plan.delta())?;
        self.plan.stage(change);
        Ok(())
    }

    /// Does what the commit made due. The commit stands whether or not this works, so a failure
    /// is only counted; the next commit to notice the same need tries again.
    #[inline]
    pub fn keep_up(&self) {
        let core = self.core;
        for edit in &self.plan.untidy {
            core.note_upkeep(core.tidy_key(edit.hash, edit.key.bytes()));
        }
        core.grow(self.count, self.splits);
    }
}

impl Core {
    pub fn batch_max(&self) -> usize {
        let pages = self.store.change_pages_max().saturating_sub(PAGES_PER_COMMIT);
        (pages / PAGES_PER_EDIT).max(SMALL_EDITS_MAX)
    }

    pub fn check_batch(&self, edits: usize) -> Result<()> {
        let edits_max = self.batch_max();
        (edits <= edits_max).then_some(()).ok_or(Error::BatchTooLarge { edits, edits_max })
    }

    /// Commits `edits` as one record. Those of one key apply in their order.
    pub fn commit(
        &self,
        count: &dyn Count,
        edits: &mut [Edit<'_>],
        durability: Durability,
    ) -> Result<Commit> {
        let quick = self.insert_all(count, edits, durability);
        quick.unwrap_or_else(|| self.commit_planned(count, edits, durability))
    }

    /// The general path.
    #[inline(never)]
    pub(super) fn commit_planned(
        &self,
        count: &dyn Count,
        edits: &mut [Edit<'_>],
        durability: Durability,
    ) -> Result<Commit> {
        self.retry_for_space(|| self.plan_and_commit(count, edits, durability))
    }

    /// Repeats `attempt` while the checkpoint that a full disk calls for may make room for it.
    pub fn retry_for_space<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut retries = 0..DISK_FULL_RETRIES;
        loop {
            match attempt() {
                Err(error) if self.may_find_space(&error) && retries.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }

    /// Whether the call was refused for space, and so has made the store checkpoint before the next.
    pub fn may_find_space(&self, error: &Error) -> bool {
        error.is_disk_full() && self.store.is_writable()
    }

    fn plan_and_commit(
        &self,
        count: &dyn Count,
        edits: &mut [Edit<'_>],
        durability: Durability,
    ) -> Result<Commit> {
        let mut change = self.store.change();
        if edits.len() > SMALL_EDITS_MAX {
            reserve(&mut change, pages_for(edits.len()))?;
        }
        let mut part = Part::new(self, count);
        if let Err(error) = part.prepare(&mut change, edits) {
            return Err(refuse(change, error, durability));
        }
        part.stage(&mut change)?;
        part.plan.inserted_hashes().for_each(|hash| self.note_frame(hash));
        let position = commit_or_wait(change, durability)?;
        part.keep_up();
        Ok(Commit { position, inserted: part.plan.inserted, removed: part.plan.removed })
    }

    #[inline]
    pub(super) fn grow(&self, count: &dyn Count, splits: Splits) {
        if splits != Splits(0) {
            self.note_upkeep(count.grow(self, splits));
        }
    }

    pub fn note_upkeep(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.failed_upkeep.add(1);
            tracing::warn!(index = self.file.name(), %error, "upkeep failed");
        }
    }

    /// Sorts `edits` by primary page and key, and latches those pages in ascending order.
    fn latch_primaries<'a>(
        &'a self,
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
                reshaping = self.reshaping.try_lock_for(Duration::from_millis(100));
            }
            let Some((wrong, error)) = self.latch_guesses(change, edits, &mut primaries) else {
                drop(reshaping);
                return Ok(primaries);
            };
            primaries.drain(..).for_each(|primary: Latched| change.release(primary.held));
            self.correct(wrong.hash, wrong.page, error)?;
            last_wrong = wrong.page;
        }
        Err(self.lost(last_wrong))
    }

    /// Stops at the first edit whose guess was wrong or whose page failed.
    fn latch_guesses<'a, 'e>(
        &'a self,
        change: &mut Change<'a>,
        edits: &mut [Edit<'e>],
        primaries: &mut SmallVec<[Latched; 16]>,
    ) -> Option<(Edit<'e>, Option<Error>)> {
        for edit in &mut *edits {
            edit.page = self.guess_for_many(edit.hash).page;
        }
        edit::sort(edits);
        for edits in edits.chunk_by(|a, b| a.page == b.page) {
            let located = self.file.locate(edits[0].page);
            let held = match change.latch_at(&self.file, located) {
                Ok(held) => held,
                Err(error) => return Some((edits[0], Some(error.into()))),
            };
            primaries.push(Latched { page: edits[0].page, held });
            let body = change.page(held);
            if let Some(wrong) = edits.iter().find(|edit| covering(body, edit.hash).is_none()) {
                return Some((*wrong, None));
            }
            let (page, tag) = (ChainPage::of(body), Tag::of(edits[0].hash));
            match page.next() {
                Some(next) => _ = self.warm(next, tag),
                None => located.prefetch(&[page.append_offset(tag)]),
            }
        }
        None
    }
}
