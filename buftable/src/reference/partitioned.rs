//! What the two reference tables share: chains under partition locks.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use pagecache::{FrameId, TableSize};
use parking_lot::RwLock;

use crate::line::Line;
use crate::table::Table;
use crate::{InsertError, Key, KeyHasher, SizeError};

pub(super) const PARTITIONS: usize = 128;

/// Hash chains, each of which belongs to the partition of its low hash bits.
///
/// The caller holds that partition's lock, which lets their atomics be relaxed: plain loads and
/// stores, as in C.
pub(crate) trait Chains: Sized {
    type Key: Key;

    fn new(frames: usize) -> io::Result<Self>;
    fn find(&self, key: &Self::Key, hash: u32) -> Option<FrameId>;

    /// Calls `check` on finding the key absent, before it changes anything.
    fn insert(
        &self,
        key: &Self::Key,
        hash: u32,
        frame: FrameId,
        check: impl FnOnce() -> Result<(), InsertError>,
    ) -> Result<Option<FrameId>, InsertError>;

    fn remove(&self, key: &Self::Key, hash: u32, frame: FrameId) -> bool;
    fn chain_count(&self) -> usize;
    fn frames_in(&self, chain: usize) -> impl Iterator<Item = FrameId>;
    fn memory_bytes(&self) -> usize;
}

pub(crate) struct Partitioned<C> {
    chains: C,
    locks: Box<[Line<RwLock<()>>; PARTITIONS]>,
    /// Relaxed: an insert reads it under a partition lock, and a shrink passes through all of them.
    frames: AtomicUsize,
}

impl<C: Chains> Partitioned<C> {
    pub fn new(size: TableSize) -> io::Result<Self> {
        Ok(Self {
            chains: C::new(size.frames_max())?,
            locks: Box::new(std::array::from_fn(|_| Line::default())),
            frames: AtomicUsize::new(size.frames()),
        })
    }

    #[inline]
    fn partition(&self, hash: u64) -> &RwLock<()> {
        &self.locks[hash as usize % PARTITIONS].0
    }

    fn for_each_frame(&self, mut visit: impl FnMut(FrameId)) {
        for (partition, lock) in self.locks.iter().enumerate() {
            let _lock = lock.0.read();
            let chains = (partition..self.chains.chain_count()).step_by(PARTITIONS);
            chains.flat_map(|chain| self.chains.frames_in(chain)).for_each(&mut visit);
        }
    }
}

impl<K: Key, C: Chains<Key = K>> Table<K> for Partitioned<C> {
    #[inline(always)]
    fn lookup(&self, key: &K, hash: u64) -> Option<FrameId> {
        let _lock = self.partition(hash).read();
        self.lookup_held(key, hash)
    }

    #[inline(always)]
    fn insert(&self, key: &K, hash: u64, frame: FrameId) -> Result<Option<FrameId>, InsertError> {
        let _lock = self.partition(hash).write();
        self.insert_held(key, hash, frame)
    }

    #[inline(always)]
    fn remove(&self, key: &K, hash: u64, frame: FrameId) -> bool {
        let _lock = self.partition(hash).write();
        self.remove_held(key, hash, frame)
    }

    #[inline(always)]
    fn lookup_held(&self, key: &K, hash: u64) -> Option<FrameId> {
        self.chains.find(key, hash as u32)
    }

    #[inline]
    fn insert_held(
        &self,
        key: &K,
        hash: u64,
        frame: FrameId,
    ) -> Result<Option<FrameId>, InsertError> {
        self.chains.insert(key, hash as u32, frame, || {
            let exists = (frame.get() as usize) < self.frames();
            exists.then_some(()).ok_or(InsertError::OutOfRange { frame })
        })
    }

    #[inline]
    fn remove_held(&self, key: &K, hash: u64, frame: FrameId) -> bool {
        self.chains.remove(key, hash as u32, frame)
    }

    fn resize(&self, frames: usize, _: &impl KeyHasher<K>) -> Result<(), SizeError> {
        let before = self.frames.swap(frames, Relaxed);
        let mut highest = None;
        if frames < before {
            self.for_each_frame(|frame| highest = highest.max(Some(frame)));
        }
        let Some(frame) = highest.filter(|frame| frame.get() as usize >= frames) else {
            return Ok(());
        };
        self.frames.store(before, Relaxed);
        Err(SizeError::FrameInUse { frame })
    }

    #[inline]
    fn frames(&self) -> usize {
        self.frames.load(Relaxed)
    }

    fn len(&self) -> usize {
        let mut len = 0;
        self.for_each_frame(|_| len += 1);
        // A frame that moves between partitions during the scan can be met twice.
        len.min(self.frames())
    }

    fn memory_bytes(&self) -> usize {
        self.chains.memory_bytes() + size_of_val(&*self.locks)
    }
}
