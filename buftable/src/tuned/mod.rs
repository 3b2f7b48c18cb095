//! The tuned table: cache-line buckets of fingerprints and frame ids, and keys stored by frame.

mod bucket;
mod chain;
mod frames;
#[cfg(all(test, dbparts_loom))]
mod loom_models;
mod quick;
mod resize;
mod shape;

use std::io;
use std::sync::atomic::Ordering::Acquire;

use pagecache::memory::prefetch;
use pagecache::{FrameId, TableSize};

use self::bucket::{Bucket, Entry, Fingerprint, Header};
use self::chain::Overflow;
use self::frames::Frames;
use self::shape::Shape;
use crate::line::Line;
use crate::sync::atomic::AtomicU64;
use crate::sync::{IS_MODEL, Mutex, MutexGuard, Region};
use crate::table::Table;
use crate::{InsertError, Key, KeyHasher, SizeError};

/// The number of locks, and the least number of buckets. Low hash bits choose both, so a key keeps
/// its lock at every size, and the two halves of a split share one.
const LOCKS: usize = if IS_MODEL { 2 } else { 128 };

/// Enough lookups to keep all of a core's cache misses in flight.
const BATCH_KEYS: usize = 32;

pub(crate) struct Tuned<K> {
    shape: AtomicU64,
    buckets: Region<Bucket>,
    frames: Frames<K>,
    overflow: Overflow,
    locks: Box<[Line<Mutex<()>>; LOCKS]>,
}

impl<K: Key> Tuned<K> {
    pub fn new(size: TableSize) -> io::Result<Self> {
        Ok(Self {
            shape: AtomicU64::new(Shape::new(Shape::buckets_for(size.frames())).bits()),
            buckets: Region::zeroed(Shape::buckets_for(size.frames_max()))?,
            frames: Frames::new(size)?,
            overflow: Overflow::new(size.frames_max())?,
            locks: Box::new(std::array::from_fn(|_| Line::default())),
        })
    }

    #[inline(always)]
    fn shape(&self) -> Shape {
        // Acquire pairs with a resize's store, which follows the start of its edits.
        Shape::from_bits(self.shape.load(Acquire))
    }

    /// The bucket of `hash`, which stays the same only while its lock is held.
    #[inline(always)]
    fn home(&self, hash: u64) -> &Bucket {
        &self.buckets[self.shape().home(hash)]
    }

    #[inline(always)]
    fn lock(&self, hash_or_bucket: usize) -> MutexGuard<'_, ()> {
        self.locks[hash_or_bucket % LOCKS].0.lock()
    }

    /// Starts a change's cache misses together, and before its lock, which no load passes.
    #[inline(always)]
    fn prefetch(&self, hash: u64, frame: FrameId) {
        self.frames.prefetch(frame);
        prefetch(self.buckets.as_ptr().wrapping_add(self.shape().likely_home(hash)));
    }

    #[cold]
    #[inline(never)]
    fn lookup_thoroughly(&self, key: &K, hash: u64) -> Option<FrameId> {
        let shape = self.shape();
        let home = &self.buckets[shape.home(hash)];
        let header = home.header();
        let found = self.search(home, header, key, hash);
        // The shape is read again last, as a resize may have ended before the header was read.
        if home.is_unchanged(header) && shape.kept_home(self.shape(), hash) {
            return found;
        }
        let _lock = self.lock(hash as usize);
        let home = self.home(hash);
        self.search(home, home.header(), key, hash)
    }

    fn search(&self, home: &Bucket, header: Header, key: &K, hash: u64) -> Option<FrameId> {
        let fingerprint = Fingerprint::of(hash);
        self.overflow.find(home, header, fingerprint, |frame| self.frames.holds(frame, key))
    }

    #[cold]
    #[inline(never)]
    fn insert_thoroughly(
        &self,
        key: &K,
        hash: u64,
        frame: FrameId,
    ) -> Result<Option<FrameId>, InsertError> {
        let home = self.home(hash);
        if let Some(holder) = self.search(home, home.header(), key, hash) {
            return Ok(Some(holder));
        }
        self.frames.claim(frame)?;
        let edit = home.edit();
        self.frames.set_key(frame, key);
        self.overflow.push(&edit, Entry { fingerprint: Fingerprint::of(hash), frame });
        Ok(None)
    }

    #[cold]
    #[inline(never)]
    fn unlink_thoroughly(&self, hash: u64, frame: FrameId) -> bool {
        self.overflow.remove(self.home(hash), Entry { fingerprint: Fingerprint::of(hash), frame })
    }
}

impl<K: Key> Table<K> for Tuned<K> {
    #[inline(always)]
    fn lookup(&self, key: &K, hash: u64) -> Option<FrameId> {
        match self.lookup_quickly(key, hash) {
            Some(found) => found,
            None => self.lookup_thoroughly(key, hash),
        }
    }

    #[inline(always)]
    fn hint(&self, key: &K, hash: u64) -> Option<FrameId> {
        match self.hint_quickly(hash) {
            Some(found) => found,
            None => self.lookup_thoroughly(key, hash),
        }
    }

    #[inline(always)]
    fn insert(&self, key: &K, hash: u64, frame: FrameId) -> Result<Option<FrameId>, InsertError> {
        self.prefetch(hash, frame);
        let _lock = self.lock(hash as usize);
        self.insert_held(key, hash, frame)
    }

    #[inline(always)]
    fn remove(&self, key: &K, hash: u64, frame: FrameId) -> bool {
        self.prefetch(hash, frame);
        let _lock = self.lock(hash as usize);
        self.remove_held(key, hash, frame)
    }

    /// With no lock to leave out, this is the usual lookup.
    #[cfg(feature = "reference")]
    #[inline(always)]
    fn lookup_held(&self, key: &K, hash: u64) -> Option<FrameId> {
        self.lookup(key, hash)
    }

    #[inline(always)]
    fn insert_held(
        &self,
        key: &K,
        hash: u64,
        frame: FrameId,
    ) -> Result<Option<FrameId>, InsertError> {
        // A store would start its cache miss only after the bucket's had ended.
        self.frames.prefetch(frame);
        match self.insert_quickly(key, hash, frame) {
            Some(()) => Ok(None),
            None => self.insert_thoroughly(key, hash, frame),
        }
    }

    #[inline(always)]
    fn remove_held(&self, key: &K, hash: u64, frame: FrameId) -> bool {
        // If another lock's holder is writing this key, the frame is not in our bucket anyway.
        let removed = self.frames.holds(frame, key)
            && (self.unlink_quickly(hash, frame).is_some() || self.unlink_thoroughly(hash, frame));
        if removed {
            self.frames.vacate(frame);
        }
        removed
    }

    fn lookup_many(&self, keys: &[K], hasher: &impl KeyHasher<K>, found: &mut [Option<FrameId>]) {
        let mut hashes = [0; BATCH_KEYS];
        for (keys, found) in keys.chunks(BATCH_KEYS).zip(found.chunks_mut(BATCH_KEYS)) {
            for (key, hash) in keys.iter().zip(&mut hashes) {
                *hash = hasher.hash(key);
                prefetch(self.home(*hash));
            }
            for &hash in &hashes[..keys.len()] {
                let home = self.home(hash);
                if let Some(slot) = home.header().slots_with(Fingerprint::of(hash)).next() {
                    self.frames.prefetch(home.frame(slot));
                }
            }
            for ((key, &hash), found) in keys.iter().zip(&hashes).zip(found) {
                *found = self.lookup(key, hash);
            }
        }
    }

    fn resize(&self, frames: usize, hasher: &impl KeyHasher<K>) -> Result<(), SizeError> {
        self.resize_to(frames, hasher)
    }

    fn frames(&self) -> usize {
        self.frames.count()
    }

    fn len(&self) -> usize {
        self.frames.claimed()
    }

    fn memory_bytes(&self) -> usize {
        let buckets = self.shape().buckets() + self.overflow.buckets_touched();
        buckets * size_of::<Bucket>() + self.frames.memory_bytes() + size_of_val(&*self.locks)
    }
}
