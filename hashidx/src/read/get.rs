//! Looking up one value of a key, or of many keys at once.

use pagecache::{PageNo, ReadGuard};
use smallvec::SmallVec;
use wal::Durability;

use super::bucket::BucketView;
use super::buffer::Buffer;
use crate::core::Core;
use crate::directory::{Guess, covering};
use crate::error::Result;
use crate::format::chain::ChainPage;
use crate::format::entry::{Payload, Stub};
use crate::format::slots::Tag;
use crate::hash::KeyHash;

/// How many lookups wait for memory at once: about what a core can have outstanding.
const LOOKUPS_IN_FLIGHT: usize = 32;

impl Core {
    /// Returns what `take` makes of a value, once that is durable. `take` runs under the bucket's
    /// latch and before the wait, so it is never the caller's code.
    #[inline]
    pub fn get<T>(
        &self,
        key: &[u8],
        durability: Durability,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        self.get_then(key, durability, take, |taken| taken)
    }

    /// Lends `read` a copy of a value, under no latch.
    #[inline]
    pub fn get_with<T>(
        &self,
        key: &[u8],
        durability: Durability,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        self.get_then(key, durability, Buffer::new().copier(), read)
    }

    #[inline(always)]
    fn get_then<C, T>(
        &self,
        key: &[u8],
        durability: Durability,
        take: impl FnOnce(&[u8]) -> C,
        then: impl FnOnce(C) -> T,
    ) -> Result<Option<T>> {
        self.store.check_outside_callback()?;
        let key = self.stored_key(key);
        let hash = self.hash(key.bytes());
        let guess = self.recall(hash);
        guess.warm_arena(Tag::of(hash));
        self.get_recalled(hash, key.bytes(), guess, durability, take, then)
    }

    #[inline(always)]
    fn get_recalled<C, T>(
        &self,
        hash: KeyHash,
        key: &[u8],
        guess: Guess<'_>,
        durability: Durability,
        take: impl FnOnce(&[u8]) -> C,
        then: impl FnOnce(C) -> T,
    ) -> Result<Option<T>> {
        let primary = guess.located.read_now();
        if let Some(body) = &primary
            && self.file.is_confirmed(body.lsn(), durability)
            && covering(body, hash).is_some()
            && let Some(value) = ChainPage::of(body).likely_value(Tag::of(hash), key)
        {
            let taken = take(value);
            drop(primary);
            return Ok(Some(then(taken)));
        }
        Ok(self.get_thoroughly(hash, key, primary, durability, take)?.map(then))
    }

    /// `guessed` is the page that was recalled, if it could be latched.
    #[inline(never)]
    fn get_thoroughly<T>(
        &self,
        hash: KeyHash,
        key: &[u8],
        guessed: Option<ReadGuard<'_>>,
        durability: Durability,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        let view = match guessed.and_then(|body| Some((covering(&body, hash)?, body))) {
            Some((range, primary)) => BucketView::new(self, primary, range),
            None => self.view(hash).inspect(|_| self.note_frame(hash))?,
        };
        let answer = view.first_value(hash, key, take)?;
        view.confirm(durability).map(|()| answer)
    }

    /// A lookup misses the CPU's cache three times in a row: for the frame, the slots and the
    /// entry. Taking each miss for a whole group of keys before the next lets them overlap.
    pub fn get_many<K: AsRef<[u8]>>(
        &self,
        keys: &[K],
        durability: Durability,
        mut found: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        self.store.check_outside_callback()?;
        let mut buffer = Buffer::new();
        let mut lookups = SmallVec::<[_; LOOKUPS_IN_FLIGHT]>::new();
        for (first, group) in (0..).step_by(LOOKUPS_IN_FLIGHT).zip(keys.chunks(LOOKUPS_IN_FLIGHT)) {
            lookups.clear();
            lookups.extend(group.iter().map(|key| {
                let key = self.stored_key(key.as_ref());
                let hash = self.hash(key.bytes());
                (key, hash, self.recall(hash))
            }));
            lookups.iter().for_each(|&(_, hash, guess)| self.prefetch_entry(hash, guess));
            for (at, (key, hash, guess)) in (first..).zip(&lookups) {
                let found = |value| found(at, value);
                self.get_recalled(*hash, key.bytes(), *guess, durability, buffer.copier(), found)?;
            }
        }
        Ok(())
    }

    /// Only a hint, so it passes over a page that is busy, absent or not the one it expects.
    #[inline]
    fn prefetch_entry(&self, hash: KeyHash, guess: Guess<'_>) {
        let Some(body) = guess.located.read_now() else { return };
        let Some((page, _)) = ChainPage::primary(&body) else { return };
        match (page.first_offset(Tag::of(hash)), page.next()) {
            (Some(offset), _) => guess.located.prefetch(&[offset]),
            (None, Some(next)) => _ = self.warm(next, Tag::of(hash)),
            (None, None) => {}
        }
    }
}

impl BucketView<'_> {
    #[inline]
    fn first_value<T>(
        &self,
        hash: KeyHash,
        key: &[u8],
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<Option<T>> {
        let mut read = Some(read);
        let mut read = |value: &[u8]| read.take().map(|read| read(value));
        self.search(|at, page| {
            if let Some(next) = page.next() {
                self.core.warm(next, Tag::of(hash)).warm_arena(Tag::of(hash));
            }
            for found in page.find(Tag::of(hash), key) {
                match found.map_err(self.core.corrupt(at))?.entry.payload {
                    Payload::Value(value) => return Ok(read(value)),
                    Payload::Stub(stub) if stub.count != 0 => {
                        return self.first_listed(at, stub, &mut read);
                    }
                    Payload::Stub(_) => {}
                }
            }
            Ok(None)
        })
    }

    #[inline(never)]
    fn first_listed<T>(
        &self,
        at: PageNo,
        stub: &Stub,
        read: &mut impl FnMut(&[u8]) -> Option<T>,
    ) -> Result<Option<T>> {
        self.core.search_list(
            self.trail().through(at),
            &self.seen,
            stub.id.get(),
            self.ends(at, stub)?.0,
            |at, page| {
                let live = page.values_from(stub.floor.get()).next();
                Ok(live
                    .transpose()
                    .map_err(self.core.corrupt(at))?
                    .and_then(|(_, value)| read(value)))
            },
        )
    }
}
