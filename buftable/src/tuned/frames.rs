//! What the table knows of each frame: whether it holds a key, and which.

use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use pagecache::memory::prefetch;
use pagecache::{FrameId, TableSize};

use crate::sync::Region;
use crate::sync::atomic::{AtomicU32, AtomicU64};
use crate::{InsertError, Key, key};

const CLAIMS_PER_WORD: usize = u64::BITS as usize;

pub(super) struct Frames<K> {
    keys: Region<AtomicU32>,
    /// A bit for each frame, set from before its key is written until after its entry is gone.
    claims: Region<AtomicU64>,
    /// Relaxed: a claim reads it under a bucket lock, and a shrink passes through all of those.
    count: AtomicU32,
    key: PhantomData<K>,
}

impl<K: Key> Frames<K> {
    const WORDS: usize = key::words::<K>();

    pub fn new(size: TableSize) -> io::Result<Self> {
        Ok(Self {
            keys: Region::zeroed(size.frames_max().saturating_mul(Self::WORDS))?,
            claims: Region::zeroed(size.frames_max().div_ceil(CLAIMS_PER_WORD))?,
            count: AtomicU32::new(size.frames() as u32),
            key: PhantomData,
        })
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.count.load(Relaxed) as usize
    }

    pub fn set_count(&self, count: usize) {
        self.count.store(count as u32, Relaxed);
    }

    #[inline]
    fn words_of(frame: FrameId) -> Range<usize> {
        let first = frame.get() as usize * Self::WORDS;
        first..first + Self::WORDS
    }

    #[inline]
    pub fn prefetch(&self, frame: FrameId) {
        let words = Self::words_of(frame);
        prefetch(self.keys.as_ptr().wrapping_add(words.start));
        prefetch(self.keys.as_ptr().wrapping_add(words.end).wrapping_sub(1));
    }

    /// Whether `key` is the last that was written to `frame`, which may be any number.
    #[inline]
    pub fn holds(&self, frame: FrameId, key: &K) -> bool {
        self.keys.get(Self::words_of(frame)).is_some_and(|words| key::is_stored(words, key))
    }

    pub fn key(&self, frame: FrameId) -> K {
        key::load(&self.keys[Self::words_of(frame)])
    }

    /// Call inside an edit, whose fence shows a reader of the old key that its entry is gone.
    #[inline]
    pub fn set_key(&self, frame: FrameId, key: &K) {
        key::store(&self.keys[Self::words_of(frame)], key);
    }

    #[inline]
    fn claim_of(&self, frame: FrameId) -> (&AtomicU64, u64) {
        let index = frame.get() as usize;
        (&self.claims[index / CLAIMS_PER_WORD], 1 << (index % CLAIMS_PER_WORD))
    }

    #[inline]
    pub fn claim(&self, frame: FrameId) -> Result<(), InsertError> {
        if frame.get() as usize >= self.count() {
            return Err(InsertError::OutOfRange { frame });
        }
        let (word, bit) = self.claim_of(frame);
        // Acquire pairs with `unclaim`, which ran under the lock of the frame's last key.
        match word.fetch_or(bit, Acquire) & bit {
            0 => Ok(()),
            _ => Err(InsertError::FrameInUse { frame }),
        }
    }

    #[inline]
    pub fn unclaim(&self, frame: FrameId) {
        let (word, bit) = self.claim_of(frame);
        // Release pairs with `claim` and `first_claimed`.
        let before = word.fetch_and(!bit, Release);
        debug_assert!(before & bit != 0, "frame {frame} had an entry but no claim");
    }

    pub fn claimed(&self) -> usize {
        let words = &self.claims[..self.count().div_ceil(CLAIMS_PER_WORD)];
        // Relaxed: a count publishes nothing.
        words.iter().map(|word| word.load(Relaxed).count_ones() as usize).sum()
    }

    pub fn first_claimed(&self, frames: Range<usize>) -> Option<FrameId> {
        frames.map(|index| FrameId::new(index as u32)).find(|&frame| {
            let (word, bit) = self.claim_of(frame);
            // Acquire pairs with `unclaim`, as the caller may go on to wipe the key.
            word.load(Acquire) & bit != 0
        })
    }

    /// Gives back the memory of all keys from frame `count` up.
    pub fn release_unused(&self) {
        self.keys.release(self.count() * Self::WORDS..self.keys.len());
    }

    pub fn memory_bytes(&self) -> usize {
        self.count() * Self::WORDS * size_of::<u32>() + self.count().div_ceil(8)
    }
}
