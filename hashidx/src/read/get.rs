//! Looking up one value of a key, or of many keys at once.

use std::borrow::Cow;
use std::mem::MaybeUninit;

use pagecache::{BODY_BYTES, PageNo, ReadGuard};
use smallvec::SmallVec;
use wal::{Durability, Located};

use super::search::{any_value, count_values, has_value};
use crate::bucket::{BucketView, Buckets, covering, prefetch_arena, prefetch_slots};
use crate::error::Result;
use crate::format::{ChainPage, Entry, Extent, Key, KeyHash, Payload, Tag, ValuePage};
use crate::values::{Peek, Value};

/// How many lookups wait for memory at once: about what a core can have outstanding.
const LOOKUPS_IN_FLIGHT: usize = 32;

/// A copy of one of the values of `key`.
#[inline]
pub(crate) fn get(
    buckets: &Buckets,
    key: &[u8],
    durability: Durability,
) -> Result<Option<Vec<u8>>> {
    let key = buckets.file.settings.stored_key(key);
    let lookup = Lookup::start_alone(buckets, key.bytes())?;
    lookup.finish(buckets, key.bytes(), durability, |value| value.into_owned(), |value| value)
}

/// Like [`get`], but lends the copy to `read`.
#[inline]
pub(crate) fn get_with<T>(
    buckets: &Buckets,
    key: &[u8],
    durability: Durability,
    read: impl FnOnce(&[u8]) -> T,
) -> Result<Option<T>> {
    let key = buckets.file.settings.stored_key(key);
    let lookup = Lookup::start_alone(buckets, key.bytes())?;
    lookup.finish(buckets, key.bytes(), durability, Buffer::new().copier(), read)
}

/// Like [`get`], for a caller who may not want all of the value.
#[inline]
pub(crate) fn look_up<T>(
    buckets: &Buckets,
    key: &[u8],
    durability: Durability,
    take: impl FnOnce(&mut &BucketView<'_>, Value<'_>) -> Result<T>,
) -> Result<Option<T>> {
    in_bucket(buckets, buckets.file.settings.stored_key(key).bytes(), durability, |bucket, key| {
        any_value(bucket, key, |value| take(&mut { bucket }, value))
    })
}

/// For a key as pages store it.
pub(crate) fn contains_value(
    buckets: &Buckets,
    (key, value): (&[u8], &[u8]),
    durability: Durability,
) -> Result<bool> {
    in_bucket(buckets, key, durability, |bucket, key| has_value(bucket, key, value))
}

/// For a key as pages store it.
pub(crate) fn count(buckets: &Buckets, key: &[u8], durability: Durability) -> Result<u64> {
    in_bucket(buckets, key, durability, count_values)
}

#[inline]
fn in_bucket<T>(
    buckets: &Buckets,
    key: &[u8],
    durability: Durability,
    read: impl FnOnce(&BucketView<'_>, (KeyHash, &[u8])) -> Result<T>,
) -> Result<T> {
    let Lookup { hash, guess } = Lookup::start_alone(buckets, key)?;
    let bucket = latch(buckets, hash, guess.read_now())?;
    let answer = read(&bucket, (hash, key))?;
    bucket.confirm(durability).map(|()| answer)
}

/// A lookup waits for the frame, the slots, the entry and perhaps a record, each after the last, and
/// in memory or on the disk. Taking each wait for a whole group of keys lets them overlap.
pub(crate) fn get_many<K: AsRef<[u8]>>(
    buckets: &Buckets,
    keys: &[K],
    durability: Durability,
    mut found: impl FnMut(usize, &[u8]),
) -> Result<()> {
    buckets.file.store.check_outside_callback()?;
    let (mut buffer, mut lookups) = (Buffer::new(), SmallVec::<[_; LOOKUPS_IN_FLIGHT]>::new());
    let mut absent = SmallVec::<[PageNo; 2 * LOOKUPS_IN_FLIGHT]>::new();
    for (first, group) in (0..).step_by(LOOKUPS_IN_FLIGHT).zip(keys.chunks(LOOKUPS_IN_FLIGHT)) {
        lookups.clear();
        for key in group {
            let key = buckets.file.settings.stored_key(key.as_ref());
            lookups.push((key, Lookup::start(buckets, key.bytes())));
        }
        let missed = lookups.iter().filter(|(_, lookup)| !lookup.prefetch_entry(buckets)).count();
        if missed > 0 {
            buckets.read_ahead(lookups.iter().map(|(_, lookup)| lookup.hash));
            lookups.iter_mut().for_each(|(_, lookup)| lookup.guess = buckets.guess(lookup.hash));
        }
        if missed > 0 || buckets.usage.has_records() {
            lookups
                .iter()
                .for_each(|(key, it)| it.prefetch_further(buckets, key.bytes(), &mut absent));
            buckets.file.read_ahead(absent.drain(..));
        }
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

    /// All else comes after the prefetches: the fewer instructions precede them, the sooner the
    /// processor gets to them while the last call still waits for memory.
    #[inline(always)]
    fn start_alone(buckets: &'a Buckets, stored_key: &[u8]) -> Result<Self> {
        let lookup = Self::start(buckets, stored_key);
        prefetch_arena(lookup.guess, lookup.hash);
        buckets.file.store.check_outside_callback()?;
        Ok(lookup)
    }

    /// The guessed page, unless it is busy, absent or no primary.
    #[inline]
    fn peek(self) -> Option<ReadGuard<'a>> {
        self.guess.read_now().filter(|body| ChainPage::primary_range(body).is_some())
    }

    /// Returns `false` if the page may have to be read from the disk.
    #[inline]
    fn prefetch_entry(self, buckets: &Buckets) -> bool {
        let Some(body) = self.peek() else {
            let page = self.guess.id().page();
            return page != PageNo::default() && buckets.file.locate(page).frame().is_some();
        };
        let page = ChainPage::of(&body);
        match (page.first_offset(Tag::of(self.hash)), page.next()) {
            (Some(offset), _) => self.guess.prefetch(&[offset]),
            (None, Some(next)) => _ = prefetch_slots(buckets.file.locate(next), self.hash),
            (None, None) => {}
        }
        true
    }

    /// Starts fetching the key's record, or the chain's next page. Adds what is `absent` from the cache.
    fn prefetch_further(self, buckets: &Buckets, key: &[u8], absent: &mut impl Extend<PageNo>) {
        let mut body = self.peek();
        // The primary page, and the one after it.
        for _ in 0..2 {
            let Some(page) = body.as_deref().map(ChainPage::of) else { return };
            if let Some(found) = page.find(self.hash, key).next() {
                let extents =
                    found.ok().and_then(|it| it.entry.key.pointer()).map(|it| it.extents());
                let is_absent =
                    |&extent: &Extent| prefetch_record(buckets, extent).frame().is_none();
                return absent
                    .extend(extents.into_iter().flatten().filter(is_absent).map(|it| it.page));
            }
            let Some(next) = page.next().map(|next| buckets.file.locate(next)) else { return };
            absent.extend(next.frame().is_none().then(|| next.id().page()));
            body = next.read_now();
        }
    }

    /// Gives `then` what `take` makes of a value, once that is durable. `take` runs under the bucket's
    /// latch and before the wait, so it is never the caller's code.
    ///
    /// Answers at once if the entry is in the first place to look, and is durable.
    #[inline]
    fn finish<C, T>(
        self,
        buckets: &Buckets,
        key: &[u8],
        durability: Durability,
        take: impl FnOnce(Cow<'_, [u8]>) -> C,
        then: impl FnOnce(C) -> T,
    ) -> Result<Option<T>> {
        let (primary, hash, mut record) = (self.guess.read_now(), self.hash, None);
        if let Some(body) = &primary
            && buckets.file.is_confirmed(body.lsn(), durability)
            && covering(body, hash).is_some()
            && let Some(entry) = ChainPage::of(body).likely_entry(Tag::of(hash))
            && entry.key.may_be(hash.0, key)
        {
            if let Entry { key: Key::Inline(_), payload: Payload::Value(value) } = entry {
                let taken = take(value.into());
                drop(primary);
                return Ok(Some(then(taken)));
            }
            record = entry.key.pointer().map(|pointer| pointer.first);
        }
        Ok(look_further(buckets, (hash, key), (primary, record), durability, take)?.map(then))
    }
}

/// Answers at once if the `record` that the `primary` page suggests is cached, durable and the key's.
#[inline(never)]
fn look_further<T>(
    buckets: &Buckets,
    (hash, key): (KeyHash, &[u8]),
    (primary, record): (Option<ReadGuard<'_>>, Option<Extent>),
    durability: Durability,
    take: impl FnOnce(Cow<'_, [u8]>) -> T,
) -> Result<Option<T>> {
    if let Some(record) = record
        && let Some(body) = prefetch_record(buckets, record).read_now()
        && buckets.file.is_confirmed(body.lsn(), durability)
        && let Ok((stored, value)) = ValuePage::of(&body).and_then(|page| page.narrow_at(record))
        && stored == key
    {
        buckets.usage.note_record();
        return Ok(Some(take(value.into())));
    }
    search_bucket(buckets, hash, key, primary, durability, take)
}

/// Starts fetching the first lines of a record. The processor foresees the others.
#[inline]
fn prefetch_record(buckets: &Buckets, Extent { page, offset, bytes }: Extent) -> Located<'_> {
    let (page, offset, last) = (buckets.file.locate(page), usize::from(offset), usize::from(bytes));
    page.prefetch(&[
        0,
        offset,
        offset + last.min(64),
        offset + last.min(128),
        offset + last.min(192),
    ]);
    page
}

/// `guessed` is the page that was guessed, if it could be latched.
#[inline]
fn latch<'a>(
    buckets: &'a Buckets,
    hash: KeyHash,
    guessed: Option<ReadGuard<'a>>,
) -> Result<BucketView<'a>> {
    let file = &buckets.file;
    match guessed.and_then(|body| Some((covering(&body, hash)?, body))) {
        Some((range, primary)) => Ok(BucketView::new(file, primary, range)),
        None => buckets.read(hash).inspect(|_| buckets.directory.refresh_frame(file, hash)),
    }
}

#[inline(never)]
fn search_bucket<T>(
    buckets: &Buckets,
    hash: KeyHash,
    key: &[u8],
    guessed: Option<ReadGuard<'_>>,
    durability: Durability,
    take: impl FnOnce(Cow<'_, [u8]>) -> T,
) -> Result<Option<T>> {
    let (bucket, mut take) = (latch(buckets, hash, guessed)?, Some(take));
    let mut take = |value: Cow<'_, [u8]>| take.take().map(|take| take(value));
    let settings = &buckets.file.settings;
    // The usual entries are answered from their pages, without a copy of the record.
    let usual = bucket.search_key(hash, key, |_, entry| {
        Ok(match (entry.key.pointer(), entry.payload) {
            (None, Payload::Value(value)) => Some(take(value.into())),
            (Some(pointer), Payload::Value(_)) if pointer.is_narrow => {
                buckets.usage.note_record();
                let page = prefetch_record(buckets, pointer.first);
                if page.frame().is_none()
                    && let Some(value) = Peek::new().value_of(settings, (page, pointer), key)
                {
                    return Ok(Some(take(value.into())));
                }
                let body = bucket.read_at(page)?;
                let record = ValuePage::of(&body).and_then(|page| page.narrow_at(pointer.first));
                let (stored, value) = record.map_err(bucket.file.blame(pointer.first.page))?;
                (stored == key).then(|| take(value.into()))
            }
            _ => Some(None),
        })
    })?;
    let answer = match usual {
        Some(None) => {
            buckets.usage.note_record();
            any_value(&bucket, (hash, key), |value| Ok(take(value.bytes(&mut &bucket)?)))?.flatten()
        }
        answer => answer.flatten(),
    };
    bucket.confirm(durability).map(|()| answer)
}

/// Room on the stack for a value, so that a caller's closure can run after the latch is released.
struct Buffer {
    short: [[u8; 8]; 2],
    long: MaybeUninit<[u8; BODY_BYTES]>,
    /// A value that had to be put together.
    owned: Vec<u8>,
}

impl Buffer {
    #[inline]
    fn new() -> Self {
        Self { short: Default::default(), long: MaybeUninit::uninit(), owned: Vec::new() }
    }

    /// A function that copies a value here. The usual short values need no call.
    #[inline]
    fn copier<'b>(&'b mut self) -> impl FnOnce(Cow<'_, [u8]>) -> &'b [u8] {
        let Self { short, long, owned } = self;
        #[inline(always)]
        move |value| {
            let (short, long, owned) = (short, long, owned);
            match value {
                Cow::Borrowed(value) if (8..=16).contains(&value.len()) => {
                    // A store whose place depends on the value would hold up the next call's loads.
                    let (len, word) =
                        (value.len(), |at| value[at..][..8].try_into().expect("8 bytes"));
                    let rest =
                        u64::from_le_bytes(word(len - 8)).unbounded_shr(8 * (16 - len as u32));
                    *short = [word(0), rest.to_le_bytes()];
                    &short.as_flattened()[..len]
                }
                Cow::Borrowed(value) if value.len() <= BODY_BYTES => {
                    let long: &mut [MaybeUninit<u8>] = long.as_mut();
                    long[..value.len()].write_copy_of_slice(value)
                }
                value => keep(value, owned),
            }
        }
    }
}

#[cold]
fn keep<'b>(value: Cow<'_, [u8]>, owned: &'b mut Vec<u8>) -> &'b [u8] {
    *owned = value.into_owned();
    owned
}
