//! Looking up one value of a key, or of many keys at once.

use std::mem::MaybeUninit;

use pagecache::{BODY_BYTES, PageNo, ReadGuard};
use smallvec::SmallVec;
use wal::{Durability, Located};

use crate::bucket::{BucketView, Buckets, covering, prefetch_arena, prefetch_slots};
use crate::error::Result;
use crate::format::{ChainPage, KeyHash, Payload, Stub, Tag};

/// How many lookups wait for memory at once: about what a core can have outstanding.
const LOOKUPS_IN_FLIGHT: usize = 32;

/// Gives `then` what `take` makes of a value, once that is durable. `take` runs under the bucket's
/// latch and before the wait, so it is never the caller's code.
#[inline]
pub(crate) fn get<C, T>(
    buckets: &Buckets,
    key: &[u8],
    durability: Durability,
    take: impl FnOnce(&[u8]) -> C,
    then: impl FnOnce(C) -> T,
) -> Result<Option<T>> {
    buckets.file.store.check_outside_callback()?;
    let key = buckets.file.settings.stored_key(key);
    let (key, lookup) = (key.bytes(), Lookup::start(buckets, key.bytes()));
    prefetch_arena(lookup.guess, lookup.hash);
    lookup.finish(buckets, key, durability, take, then)
}

/// A lookup misses the CPU's cache three times in a row: for the frame, the slots and the entry.
/// Taking each miss for a whole group of keys before the next lets them overlap.
pub(crate) fn get_many<K: AsRef<[u8]>>(
    buckets: &Buckets,
    keys: &[K],
    durability: Durability,
    mut found: impl FnMut(usize, &[u8]),
) -> Result<()> {
    buckets.file.store.check_outside_callback()?;
    let (mut buffer, mut lookups) = (Buffer::new(), SmallVec::<[_; LOOKUPS_IN_FLIGHT]>::new());
    for (first, group) in (0..).step_by(LOOKUPS_IN_FLIGHT).zip(keys.chunks(LOOKUPS_IN_FLIGHT)) {
        lookups.clear();
        for key in group {
            let key = buckets.file.settings.stored_key(key.as_ref());
            lookups.push((key, Lookup::start(buckets, key.bytes())));
        }
        lookups.iter().for_each(|(_, lookup)| lookup.prefetch_entry(buckets));
        for (at, (key, lookup)) in (first..).zip(&lookups) {
            lookup.finish(buckets, key.bytes(), durability, buffer.copier(), |it| found(at, it))?;
        }
    }
    Ok(())
}

/// A key's hash, and the page that is guessed to be its bucket's primary.
#[derive(Clone, Copy)]
struct Lookup<'a> {
    hash: KeyHash,
    guess: Located<'a>,
}

impl<'a> Lookup<'a> {
    #[inline(always)]
    fn start(buckets: &'a Buckets, stored_key: &[u8]) -> Self {
        let hash = buckets.file.settings.hash(stored_key);
        Self { hash, guess: buckets.guess_with_frame(hash) }
    }

    /// Only a hint, so it passes over a page that is busy, absent or not the one it expects.
    #[inline]
    fn prefetch_entry(self, buckets: &Buckets) {
        let primary = self.guess.read_now().filter(|body| ChainPage::primary_range(body).is_some());
        let Some(page) = primary.as_deref().map(ChainPage::of) else { return };
        match (page.first_offset(Tag::of(self.hash)), page.next()) {
            (Some(offset), _) => self.guess.prefetch(&[offset]),
            (None, Some(next)) => _ = prefetch_slots(buckets.file.locate(next), self.hash),
            (None, None) => {}
        }
    }

    /// Answers at once if the value is in the first place to look, and is durable.
    #[inline]
    fn finish<C, T>(
        self,
        buckets: &Buckets,
        key: &[u8],
        durability: Durability,
        take: impl FnOnce(&[u8]) -> C,
        then: impl FnOnce(C) -> T,
    ) -> Result<Option<T>> {
        let (primary, hash) = (self.guess.read_now(), self.hash);
        if let Some(body) = &primary
            && buckets.file.is_confirmed(body.lsn(), durability)
            && covering(body, hash).is_some()
            && let Some(value) = ChainPage::of(body).likely_value(Tag::of(hash), key)
        {
            let taken = take(value);
            drop(primary);
            return Ok(Some(then(taken)));
        }
        Ok(search_bucket(buckets, hash, key, primary, durability, take)?.map(then))
    }
}

/// `guessed` is the page that was guessed, if it could be latched.
#[inline(never)]
fn search_bucket<T>(
    buckets: &Buckets,
    hash: KeyHash,
    key: &[u8],
    guessed: Option<ReadGuard<'_>>,
    durability: Durability,
    take: impl FnOnce(&[u8]) -> T,
) -> Result<Option<T>> {
    let file = &buckets.file;
    let bucket = match guessed.and_then(|body| Some((covering(&body, hash)?, body))) {
        Some((range, primary)) => BucketView::new(file, primary, range),
        None => buckets.read(hash).inspect(|_| buckets.directory.refresh_frame(file, hash))?,
    };
    let mut take = Some(take);
    let mut take = |value: &[u8]| take.take().map(|take| take(value));
    let answer = bucket.search_key(hash, key, |at, payload| match payload {
        Payload::Value(value) => Ok(take(value)),
        Payload::Stub(stub) if stub.count != 0 => first_listed(&bucket, at, stub, &mut take),
        Payload::Stub(_) => Ok(None),
    })?;
    bucket.confirm(durability).map(|()| answer)
}

#[inline(never)]
fn first_listed<T>(
    bucket: &BucketView<'_>,
    stub_page: PageNo,
    stub: &Stub,
    take: &mut impl FnMut(&[u8]) -> Option<T>,
) -> Result<Option<T>> {
    let (head, _) = stub.ends().map_err(bucket.file.blame(stub_page))?;
    bucket.search_list((stub_page, stub), head, |at, page| {
        let live = page.values_from(stub.floor.get()).next().transpose();
        Ok(live.map_err(bucket.file.blame(at))?.and_then(|(_, value)| take(value)))
    })
}

/// Room on the stack for a value, so that a caller's closure can run after the latch is released.
pub(crate) struct Buffer {
    short: [u8; 16],
    /// Even a corrupt page holds no longer value.
    long: MaybeUninit<[u8; BODY_BYTES]>,
}

impl Buffer {
    #[inline]
    pub fn new() -> Self {
        Self { short: [0; _], long: MaybeUninit::uninit() }
    }

    /// A function that copies a value here. The usual short values need no call.
    #[inline]
    pub fn copier<'b>(&'b mut self) -> impl FnOnce(&[u8]) -> &'b [u8] {
        let Self { short, long } = self;
        move |value| {
            let (short, long, len) = (short, long, value.len());
            if let 8..=16 = len {
                short[len - 8..len].copy_from_slice(&value[len - 8..]);
                short[..8].copy_from_slice(&value[..8]);
                return &short[..len];
            }
            let long: &mut [MaybeUninit<u8>] = long.as_mut();
            long[..len].write_copy_of_slice(value)
        }
    }
}
