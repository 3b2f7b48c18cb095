//! Removing entries by a predicate, and tidying every bucket.

use zerocopy::little_endian::U64;

use crate::core::Core;
use crate::count::{Count, Totals};
use crate::error::Result;
use crate::format::chain::load_of;
use crate::format::entry::Payload;
use crate::format::ops::Stage;
use crate::format::slots::Tag;
use crate::hash::{Bucket, KeyHash, StoredKey};
use crate::pairs::Pairs;
use crate::read::bucket::Seen;
use crate::read::cursor::{Cursor, ListCursor};
use crate::write::chain::{Chain, StubAt};
use crate::write::commit::DISK_FULL_RETRIES;
use crate::write::edit::{Action, Edit};
use wal::Durability;

/// Bounds the memory of removals that wait for the end of their bucket.
const PENDING_CHUNKS_MAX: usize = 256;

/// What a predicate rejected of one chunk.
enum Rejected {
    Inline(Pairs),
    Listed(ListCursor, Vec<U64>),
}

impl Core {
    /// Removes the entries that `keep` rejects and returns their number, without waiting for those
    /// commits. It asks about durable copies, so the caller's code never runs under a latch.
    pub fn remove_rejected(
        &self,
        count: &dyn Count,
        durability: Durability,
        mut keep: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<u64> {
        let (mut cursor, mut pending, mut removed) = (Cursor::over_all(durability), Vec::new(), 0);
        while cursor.advance(self)? {
            let entries = (0..cursor.len()).map(|at| (at, cursor.get(at)));
            let rejected = entries.filter(|(_, (key, value))| !keep(key, value));
            pending.push(match cursor.list() {
                Some((list, ordinals)) => {
                    Rejected::Listed(list.clone(), rejected.map(|(at, _)| ordinals[at]).collect())
                }
                None => {
                    let mut pairs = Pairs::default();
                    rejected.for_each(|(_, (key, value))| pairs.push(key, value));
                    Rejected::Inline(pairs)
                }
            });
            // After a removal, the next chunk of the same bucket would wait for a sync.
            if !cursor.is_within_bucket() || pending.len() >= PENDING_CHUNKS_MAX {
                for rejected in pending.drain(..) {
                    removed += match rejected {
                        Rejected::Inline(pairs) => self.remove_inline(count, &pairs)?,
                        Rejected::Listed(list, ordinals) => {
                            self.retry_for_space(|| self.remove_listed(&list, &ordinals))?
                        }
                    };
                }
            }
        }
        Ok(removed)
    }

    fn remove_inline(&self, count: &dyn Count, pairs: &Pairs) -> Result<u64> {
        let removal =
            |(key, value)| Edit::of_stored(self, Action::RemoveValue, StoredKey::Exact(key), value);
        let mut edits: Vec<_> = pairs.iter().map(removal).collect();
        let commit = |edits| Ok(self.commit(count, edits, Durability::Buffered)?.removed());
        edits.chunks_mut(self.batch_max()).map(commit).sum()
    }

    /// Removes what is left of some values that were in one page of a list, and so still are.
    fn remove_listed(&self, cursor: &ListCursor, ordinals: &[U64]) -> Result<u64> {
        let Some(first) = ordinals.first() else { return Ok(0) };
        let (hash, mut change) = (self.hash(&cursor.key), self.store.change());
        let (primary, _) = self.latch_primary(&mut change, hash)?;
        let mut chain = Chain::new(self, &mut change, primary);
        let list = chain.find_stub(Tag::of(hash), &cursor.key)?;
        let Some(mut list) = list.filter(|list| list.stub.id == cursor.id) else { return Ok(0) };
        let trail = chain.trail().through(list.at.page);
        let found =
            cursor.seek(self, trail, &Seen::default(), &list.stub, first.get(), |at, page| {
                let mut doomed = Vec::new();
                for value in page.values_from(list.stub.floor.get()) {
                    let ordinal = U64::new(value.map_err(self.corrupt(at))?.0);
                    if ordinals.binary_search(&ordinal).is_ok() {
                        doomed.push(ordinal);
                    }
                }
                Ok((at, doomed))
            })?;
        let Some((page, doomed)) = found else { return Ok(0) };
        let (page, removed) = (self.latch(chain.change, page)?, doomed.len() as u64);
        let mut step = chain.step();
        step.change.remove_ordinals(page.held, &doomed);
        list.set_count(&mut step, list.stub.count.get().saturating_sub(removed));
        self.tally(step.change, Totals { entries: -(removed as i64), load: 0 });
        step.commit()?;
        Ok(removed)
    }

    /// Packs every list and chain, one bucket at a time.
    pub fn tidy_all(&self, count: &dyn Count) -> Result<()> {
        let (before, mut seen) = (self.totals()?, Totals::default());
        self.for_each_chain(|chain, _| {
            let held = chain.for_each_list(|chain, _, _, list| chain.tidy_list(list))?;
            chain.squeeze().map(|_| seen += held)
        })?;
        // As in PostgreSQL, an inexact count is replaced only if it stood still meanwhile.
        if !count.is_exact() && self.totals()? == before {
            seen -= before;
            self.retry_for_space(|| {
                let mut change = self.store.change();
                self.tally(&mut change, seen);
                Ok(change.commit_with(Durability::Buffered)?)
            })?;
        }
        Ok(())
    }

    /// Latches each bucket in turn, those added meanwhile too.
    pub fn for_each_chain(
        &self,
        mut visit: impl FnMut(&mut Chain<'_, '_>, Bucket) -> Result<()>,
    ) -> Result<()> {
        self.meta()?;
        for bucket in (0..).take_while(|&bucket| bucket < self.directory.buckets()).map(Bucket) {
            self.with_chain(bucket.first_hash(), &mut visit)?;
        }
        Ok(())
    }

    /// Latches the bucket of `hash` for `work`, which must be able to resume where it was stopped.
    /// Long work is refused when the log needs a checkpoint, and then lets go to wait for it.
    pub fn with_chain(
        &self,
        hash: KeyHash,
        mut work: impl FnMut(&mut Chain<'_, '_>, Bucket) -> Result<()>,
    ) -> Result<()> {
        let mut fruitless = 0;
        loop {
            let mut change = self.store.change();
            let (primary, range) = self.latch_primary(&mut change, hash)?;
            let before = self.store.position();
            match work(&mut Chain::new(self, &mut change, primary), range.bucket) {
                Err(error) if error.is_back_pressure() => {}
                Err(error) if self.may_find_space(&error) && fruitless < DISK_FULL_RETRIES => {
                    fruitless = if change.position() > before { 0 } else { fruitless + 1 };
                }
                outcome => return outcome,
            }
        }
    }
}

impl Chain<'_, '_> {
    /// Visits each list, lets go of all pages but the primary, and returns what the bucket held.
    pub fn for_each_list(
        &mut self,
        mut visit: impl FnMut(&mut Self, Tag, &[u8], StubAt) -> Result<()>,
    ) -> Result<Totals> {
        let (keys, totals) = self.census()?;
        for key in keys {
            let tag = Tag::of(self.core.hash(&key));
            if let Some(list) = self.find_stub(tag, &key)? {
                visit(self, tag, &key, list)?;
            }
        }
        self.reset();
        Ok(totals)
    }

    /// The keys that have lists, and what the bucket holds.
    fn census(&mut self) -> Result<(Vec<Vec<u8>>, Totals)> {
        let (mut keys, mut totals) = (Vec::new(), Totals::default());
        self.walk(|chain, at| {
            for found in chain.page(at).entries() {
                let found = found?;
                totals += Totals {
                    entries: found.entry.payload.values() as i64,
                    load: load_of(found.bytes.len()),
                };
                if let Payload::Stub(_) = found.entry.payload {
                    keys.push(found.entry.key.to_vec());
                }
            }
            Ok(false)
        })?;
        Ok((keys, totals))
    }
}
