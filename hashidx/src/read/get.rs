//! Looking up one value of a key.

use std::borrow::Cow;
use std::mem::MaybeUninit;

use pagecache::{BODY_BYTES, PageNo, ReadGuard};
use wal::{Durability, Located};

use super::search::any_value;
use super::view::{IndexView, Seen};
use crate::bucket::{Buckets, covering, prefetch_slots};
use crate::error::Result;
use crate::format::{ChainPage, Entry, Extent, Key, KeyHash, Payload, Tag, ValuePage};

impl IndexView<'_> {
    /// A copy of one of the values of `key`.
    #[inline]
    pub fn get(self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let key = self.file.settings.stored_key(key);
        Ok(self.get_stored(key.bytes(), |value| value.into_owned())?.0)
    }

    /// Like [`IndexView::get`], but lends the copy to `read`.
    #[inline]
    pub fn get_with<T>(self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let key = self.file.settings.stored_key(key);
        let lookup = Lookup::start_alone(self.buckets, key.bytes())?;
        Ok(lookup.finish(self, key.bytes(), Buffer::new().copier(), read)?.0)
    }

    /// For a key as pages store it. `copy` runs under the bucket's latch.
    #[inline]
    pub fn get_stored<T>(
        self,
        key: &[u8],
        copy: impl FnOnce(Cow<'_, [u8]>) -> T,
    ) -> Result<Seen<Option<T>>> {
        Lookup::start_alone(self.buckets, key)?.finish(self, key, copy, |value| value)
    }
}

/// A key's hash, and the page that is guessed to be its bucket's primary.
#[derive(Clone, Copy)]
pub(super) struct Lookup<'a> {
    pub hash: KeyHash,
    pub guess: Located<'a>,
}

impl<'a> Lookup<'a> {
    #[inline(always)]
    pub fn start(buckets: &'a Buckets, stored_key: &[u8]) -> Self {
        let hash = buckets.file.settings.hash(stored_key);
        Self { hash, guess: buckets.guess_with_frame(hash) }
    }

    /// All else comes after the prefetches: the fewer instructions precede them, the sooner the
    /// processor gets to them while the last call still waits for memory.
    #[inline(always)]
    fn start_alone(buckets: &'a Buckets, stored_key: &[u8]) -> Result<Self> {
        let hash = buckets.file.settings.hash(stored_key);
        let lookup = Self { hash, guess: buckets.guess_alone(hash) };
        buckets.file.store.check_outside_callback()?;
        Ok(lookup)
    }

    /// The guessed page, unless it is busy, absent or no primary.
    #[inline]
    fn peek(self) -> Option<ReadGuard<'a>> {
        self.guess.read_now().filter(|body| ChainPage::primary_range(body).is_some())
    }

    /// Returns `false` if the page may have to be read from the disk.
    #[inline(always)]
    pub fn prefetch_entry(self, buckets: &Buckets) -> bool {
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
    pub fn prefetch_further(self, buckets: &Buckets, key: &[u8], absent: &mut impl Extend<PageNo>) {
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
    pub fn finish<C, T>(
        self,
        view: IndexView<'a>,
        key: &[u8],
        take: impl FnOnce(Cow<'_, [u8]>) -> C,
        then: impl FnOnce(C) -> T,
    ) -> Result<Seen<Option<T>>> {
        let (primary, hash, mut record) = (self.guess.read_now(), self.hash, None);
        if let Some(body) = &primary
            && view.file.shows(body, view.durability)
            && covering(body, hash).is_some()
            && let Some(entry) = ChainPage::of(body).likely_entry(Tag::of(hash))
            && entry.key.may_be(hash.0, key)
        {
            if let Entry { key: Key::Inline(_), payload: Payload::Value(value) } = entry {
                let (taken, newest) = (take(value.into()), body.lsn());
                drop(primary);
                return Ok((Some(then(taken)), newest));
            }
            record = entry.key.pointer().map(|pointer| pointer.first);
        }
        let (taken, newest) = look_further(view, (self, key), (primary, record), take)?;
        Ok((taken.map(then), newest))
    }
}

/// Answers at once if the `record` that the `primary` page suggests is cached, durable and the key's.
#[inline(never)]
fn look_further<'a, T>(
    view: IndexView<'a>,
    (Lookup { hash, guess }, key): (Lookup<'a>, &[u8]),
    (primary, record): (Option<ReadGuard<'a>>, Option<Extent>),
    take: impl FnOnce(Cow<'_, [u8]>) -> T,
) -> Result<Seen<Option<T>>> {
    if let (Some(primary), Some(record)) = (&primary, record)
        && let Some(body) = prefetch_record(view.buckets, record).read_now()
        && view.file.shows(&body, view.durability)
        && let Ok((stored, value)) = ValuePage::of(&body).and_then(|page| page.narrow_at(record))
        && stored == key
    {
        view.buckets.usage.note_record();
        // No record changes without its pointer, whatever else comes to its page.
        return Ok((Some(take(value.into())), primary.lsn()));
    }
    let primary = primary.filter(|body| view.file.shows(body, Durability::Buffered));
    search_bucket(view, hash, key, primary.or_else(|| view.file.read_now(guess)), take)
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

#[inline(never)]
fn search_bucket<'a, T>(
    view: IndexView<'a>,
    hash: KeyHash,
    key: &[u8],
    guessed: Option<ReadGuard<'a>>,
    take: impl FnOnce(Cow<'_, [u8]>) -> T,
) -> Result<Seen<Option<T>>> {
    let (buckets, mut take) = (view.buckets, Some(take));
    let mut take = |value: Cow<'_, [u8]>| take.take().map(|take| take(value));
    view.with_bucket(hash, guessed, |bucket| {
        // The usual entries are answered from their pages, without a copy of the record.
        let usual = bucket.search_key(hash, key, |_, entry| {
            Ok(match (entry.key.pointer(), entry.payload) {
                (None, Payload::Value(value)) => Some(take(value.into())),
                (Some(pointer), Payload::Value(_)) if pointer.is_narrow => {
                    buckets.usage.note_record();
                    let page = prefetch_record(buckets, pointer.first);
                    if let Some(taken) = bucket.peek((page, pointer), key, |it| take(it.into())) {
                        return Ok(Some(taken));
                    }
                    let body = bucket.read_at(page)?;
                    let record = ValuePage::of(&body).and_then(|it| it.narrow_at(pointer.first));
                    let (stored, value) = record.map_err(bucket.file.blame(pointer.first.page))?;
                    (stored == key).then(|| take(value.into()))
                }
                _ => Some(None),
            })
        })?;
        if let Some(None) = usual {
            buckets.usage.note_record();
            let found = any_value(bucket, (hash, key), |it| Ok(take(it.bytes(&mut { bucket })?)));
            return Ok(found?.flatten());
        }
        Ok(usual.flatten())
    })
}

/// Room on the stack for a value, so that a caller's closure can run after the latch is released.
pub(super) struct Buffer {
    short: [[u8; 8]; 2],
    long: MaybeUninit<[u8; BODY_BYTES]>,
    /// A value that had to be put together.
    owned: Vec<u8>,
}

impl Buffer {
    #[inline]
    pub fn new() -> Self {
        Self { short: Default::default(), long: MaybeUninit::uninit(), owned: Vec::new() }
    }

    /// A function that copies a value here. The usual short values need no call.
    #[inline]
    pub fn copier<'b>(&'b mut self) -> impl FnOnce(Cow<'_, [u8]>) -> &'b [u8] {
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
