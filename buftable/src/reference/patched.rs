//! The proposed flat table: an array of heads, and an entry for each frame.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{io, iter};

use pagecache::FrameId;

use super::partitioned::{Chains, PARTITIONS};
use crate::sync::Region;
use crate::sync::atomic::AtomicU32;
use crate::{InsertError, Key, key};

/// A head or a link is a frame's id plus one, or this.
const END: u32 = 0;

/// Set in the link of an entry that is in a chain, which zeroed memory is not. The patch uses an
/// invalid block number, which a key of any type does not have.
const IN_USE: u32 = 1 << 31;

pub(crate) struct Patched<K> {
    heads: Region<AtomicU32>,
    entries: Region<AtomicU32>,
    key: PhantomData<K>,
}

impl<K: Key> Patched<K> {
    const NEXT: usize = key::words::<K>();
    const ENTRY_WORDS: usize = Self::NEXT + 1;

    #[inline]
    fn head(&self, hash: u32) -> &AtomicU32 {
        &self.heads[hash as usize & (self.heads.len() - 1)]
    }

    #[inline]
    fn entry(&self, frame: FrameId) -> &[AtomicU32] {
        let first = frame.get() as usize * Self::ENTRY_WORDS;
        &self.entries[first..first + Self::ENTRY_WORDS]
    }

    /// The frame that a head or link leads to.
    #[inline]
    fn follow(link: &AtomicU32) -> Option<FrameId> {
        let link = link.load(Relaxed) & !IN_USE;
        (link != END).then(|| FrameId::new(link - 1))
    }

    /// The frame that holds `key`, and the link that leads to it.
    #[inline(always)]
    fn search(&self, key: &K, hash: u32) -> Option<(FrameId, &AtomicU32)> {
        let mut link = self.head(hash);
        loop {
            let frame = Self::follow(link)?;
            let entry = self.entry(frame);
            if key::is_stored(entry, key) {
                return Some((frame, link));
            }
            link = &entry[Self::NEXT];
        }
    }
}

impl<K: Key> Chains for Patched<K> {
    type Key = K;

    fn new(frames: usize) -> io::Result<Self> {
        Ok(Self {
            heads: Region::zeroed(frames.next_power_of_two().max(PARTITIONS))?,
            entries: Region::zeroed(frames.saturating_mul(Self::ENTRY_WORDS))?,
            key: PhantomData,
        })
    }

    #[inline(always)]
    fn find(&self, key: &K, hash: u32) -> Option<FrameId> {
        self.search(key, hash).map(|(frame, _)| frame)
    }

    #[inline(always)]
    fn insert(
        &self,
        key: &K,
        hash: u32,
        frame: FrameId,
        check: impl FnOnce() -> Result<(), InsertError>,
    ) -> Result<Option<FrameId>, InsertError> {
        if let Some(holder) = self.find(key, hash) {
            return Ok(Some(holder));
        }
        check()?;
        let (head, entry) = (self.head(hash), self.entry(frame));
        // Acquire pairs with the removal of the frame's last key, under another partition's lock.
        if entry[Self::NEXT].load(Acquire) & IN_USE != 0 {
            return Err(InsertError::FrameInUse { frame });
        }
        key::store(entry, key);
        entry[Self::NEXT].store(head.load(Relaxed) | IN_USE, Relaxed);
        head.store(frame.get() + 1, Relaxed);
        Ok(None)
    }

    #[inline]
    fn remove(&self, key: &K, hash: u32, frame: FrameId) -> bool {
        let Some((_, link)) = self.search(key, hash).filter(|&(holder, _)| holder == frame) else {
            return false;
        };
        let next = &self.entry(frame)[Self::NEXT];
        link.store(next.load(Relaxed), Relaxed);
        next.store(END, Release);
        true
    }

    fn chain_count(&self) -> usize {
        self.heads.len()
    }

    fn frames_in(&self, chain: usize) -> impl Iterator<Item = FrameId> {
        let next = |&frame: &FrameId| Self::follow(&self.entry(frame)[Self::NEXT]);
        iter::successors(Self::follow(&self.heads[chain]), next)
    }

    fn memory_bytes(&self) -> usize {
        size_of_val(&*self.heads) + size_of_val(&*self.entries)
    }
}
