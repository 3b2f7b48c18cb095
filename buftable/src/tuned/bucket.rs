//! Buckets: a header in one array, and twelve slots in another. A slot is a key and then a frame.

use std::io;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

use pagecache::FrameId;
use pagecache::memory::prefetch;

use super::header::{Fingerprint, Header, SLOTS, Seen, Slot};
use crate::sync::Region;
use crate::sync::atomic::AtomicU32;
use crate::{Key, key};

/// Slots fill from the front, and few keys lie behind this many.
const FRONT_SLOTS: usize = 8;
const FRONT_LINES_MAX: usize = 3;
const LINE_WORDS: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Entry<K> {
    pub fingerprint: Fingerprint,
    pub key: K,
    pub frame: FrameId,
}

const fn slot_words<K>() -> usize {
    key::words::<K>() + 1
}

pub(super) struct Buckets<K> {
    headers: Region<Header>,
    words: Region<AtomicU32>,
    key: PhantomData<K>,
}

impl<K: Key> Buckets<K> {
    const BUCKET_WORDS: usize = SLOTS * slot_words::<K>();

    /// The memory of so many headers, and of the slots of so many buckets.
    pub fn bytes(headers: usize, buckets: usize) -> usize {
        headers * size_of::<Header>() + buckets * Self::BUCKET_WORDS * size_of::<u32>()
    }

    pub fn new(len: usize) -> io::Result<Self> {
        let words = Region::zeroed(len.saturating_mul(Self::BUCKET_WORDS))?;
        Ok(Self { headers: Region::zeroed(len)?, words, key: PhantomData })
    }

    /// For an array of which little is used.
    pub fn new_sparse(len: usize) -> io::Result<Self> {
        let words = Region::zeroed_sparse(len.saturating_mul(Self::BUCKET_WORDS))?;
        Ok(Self { headers: Region::zeroed_sparse(len)?, words, key: PhantomData })
    }

    #[inline]
    #[allow(unsafe_code)]
    pub fn get(&self, index: usize) -> Option<Bucket<'_, K>> {
        let header = self.headers.get(index)?;
        let first = index * Self::BUCKET_WORDS;
        // SAFETY: both constructors give `words` the slots of every header.
        let words = unsafe { self.words.get_unchecked(first..first + Self::BUCKET_WORDS) };
        Some(Bucket { header, words, key: PhantomData })
    }

    #[inline]
    pub fn at(&self, index: usize) -> Bucket<'_, K> {
        self.get(index).expect("the array has room for the largest table")
    }

    /// Gives back the slots of the buckets from `first` up, which hold no key.
    pub fn release_slots_from(&self, first: usize) {
        self.words.release(first * Self::BUCKET_WORDS..self.words.len());
    }
}

#[derive(Clone, Copy)]
pub(super) struct Bucket<'a, K> {
    pub header: &'a Header,
    words: &'a [AtomicU32],
    key: PhantomData<K>,
}

impl<'a, K: Key> Bucket<'a, K> {
    /// The words of a slot.
    #[inline]
    fn words(self, slot: Slot) -> &'a [AtomicU32] {
        &self.words[slot.0 * slot_words::<K>()..][..slot_words::<K>()]
    }

    #[inline]
    fn frame_word(self, slot: Slot) -> &'a AtomicU32 {
        &self.words(slot)[key::words::<K>()]
    }

    #[inline]
    pub fn frame(self, slot: Slot) -> FrameId {
        FrameId::new(self.frame_word(slot).load(Relaxed))
    }

    #[inline]
    pub fn holds(self, slot: Slot, key: &K) -> bool {
        key::is_stored(self.words(slot), key)
    }

    #[inline]
    pub fn find(self, seen: Seen, fingerprint: Fingerprint, key: &K) -> Option<Slot> {
        seen.slots_with(fingerprint).find(|&slot| self.holds(slot, key))
    }

    /// Starts to fetch the slots that are usually in use. It needs no header, so the two cache
    /// misses of a hit overlap.
    #[inline]
    pub fn prefetch_front(self) {
        let lines = (FRONT_SLOTS * slot_words::<K>()).div_ceil(LINE_WORDS).min(FRONT_LINES_MAX);
        for line in 0..lines {
            prefetch(self.words.as_ptr().wrapping_add(line * LINE_WORDS));
        }
    }

    /// A slot can lie in two cache lines.
    #[inline]
    pub fn prefetch(self, slot: Slot) {
        let words = self.words(slot).as_ptr_range();
        prefetch(words.start);
        prefetch(words.end.wrapping_sub(1));
    }

    pub fn entry(self, slot: Slot) -> Entry<K> {
        let fingerprint = self.header.fingerprint(slot);
        Entry { fingerprint, key: key::load(self.words(slot)), frame: self.frame(slot) }
    }

    /// Fills an empty slot.
    #[inline]
    pub fn put(self, slot: Slot, entry: &Entry<K>) {
        key::store(self.words(slot), &entry.key);
        self.frame_word(slot).store(entry.frame.get(), Relaxed);
        self.header.fill(slot, entry.fingerprint);
    }

    pub fn take(self, slot: Slot) -> Entry<K> {
        let entry = self.entry(slot);
        self.header.clear(slot);
        entry
    }

    /// What the link's slot holds, whether or not the bucket is linked.
    pub fn link(self) -> u32 {
        self.frame(Slot::LINK).get()
    }

    /// Writes to the empty [`Slot::LINK`]. It counts as a link once the header says so.
    pub fn set_link(self, link: u32) {
        self.frame_word(Slot::LINK).store(link, Relaxed);
    }
}
