//! The handle, which hashes each key once and hands it to the table behind it.

use std::sync::Arc;
use std::{fmt, io};

use pagecache::{FrameId, TableSize};

use crate::any_table::{AnyTable, dispatch};
#[cfg(feature = "reference")]
use crate::reference::{TableRef, Unlocked};
use crate::sync::FairMutex;
use crate::table::Table;
use crate::tuned::Tuned;
use crate::{InsertError, Key, KeyHasher, RandomHasher, SizeError};

/// A frame id and a flag must fit one 32-bit word.
pub(crate) const FRAMES_MAX: usize = (1 << 31) - 1;

/// A concurrent map from keys to the frames of a buffer pool, with at most one key in a frame.
///
/// Clones share one table. Each call takes effect at one instant between its start and its return.
///
/// ```
/// use buftable::{BufTable, FrameId, InsertError};
///
/// let table = BufTable::<u64>::new(1024)?;
/// let frame = FrameId::new(3);
/// assert_eq!(table.insert(&42, frame)?, None);
/// assert_eq!(table.lookup(&42), Some(frame));
///
/// // A frame takes another key only once its last is removed.
/// assert!(matches!(table.insert(&43, frame), Err(InsertError::FrameInUse { .. })));
/// assert!(table.remove(&42, frame));
/// assert_eq!(table.insert(&43, frame)?, None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct BufTable<K, H = RandomHasher> {
    shared: Arc<Shared<K, H>>,
}

struct Shared<K, H> {
    table: AnyTable<K>,
    hasher: H,
    frames_max: usize,
    resizing: FairMutex<()>,
}

impl<K: Key> BufTable<K> {
    /// An empty table for the frames `0..frames`. [`TableOptions`](crate::TableOptions) builds one
    /// that can grow.
    ///
    /// # Errors
    ///
    /// Those of [`TableOptions::build`](crate::TableOptions::build).
    pub fn new(frames: usize) -> Result<Self, SizeError> {
        let tuned = |size| Tuned::new(size).map(AnyTable::Tuned);
        Self::build(TableSize::new(frames, frames), RandomHasher::default(), tuned)
    }
}

impl<K: Key, H: KeyHasher<K>> BufTable<K, H> {
    pub(crate) fn build(
        size: TableSize,
        hasher: H,
        make_table: impl FnOnce(TableSize) -> io::Result<AnyTable<K>>,
    ) -> Result<Self, SizeError> {
        let frames_max = size.frames_max();
        SizeError::check(frames_max, FRAMES_MAX)?;
        let table = make_table(size).map_err(SizeError::Resources)?;
        Ok(Self {
            shared: Arc::new(Shared { table, hasher, frames_max, resizing: FairMutex::default() }),
        })
    }

    /// The frame that holds `key`. A key that is mapped throughout the call is always found.
    ///
    /// The frame may be reused as soon as this returns, so pin it and check its key again.
    #[inline(always)]
    pub fn lookup(&self, key: &K) -> Option<FrameId> {
        let Shared { table, hasher, .. } = &*self.shared;
        let hash = hasher.hash(key);
        dispatch!(table, lookup(key, hash))
    }

    /// Like [`lookup`](Self::lookup), but seldom compares the stored key, which pays for long keys.
    ///
    /// A key that is mapped throughout the call always gets its own frame. About one absent key in
    /// thirty-five gets another key's, and keeps getting it. So if the pinned frame holds another page,
    /// go on to `lookup` or `insert`; do not ask for the hint again.
    #[inline(always)]
    pub fn hint(&self, key: &K) -> Option<FrameId> {
        let Shared { table, hasher, .. } = &*self.shared;
        let hash = hasher.hash(key);
        dispatch!(table, hint(key, hash))
    }

    /// Looks up each of `keys` into the same place of `found`, overlapping their cache misses.
    ///
    /// # Panics
    ///
    /// If the two differ in length.
    pub fn lookup_many(&self, keys: &[K], found: &mut [Option<FrameId>]) {
        assert_eq!(keys.len(), found.len(), "each key needs one place for its answer");
        dispatch!(&self.shared.table, lookup_many(keys, &self.shared.hasher, found));
    }

    /// Maps `key` to `frame` and returns `None`. If `key` is mapped already, changes nothing and
    /// returns its frame: of all threads that race to load a page, exactly one gets `None`.
    ///
    /// # Errors
    ///
    /// [`InsertError::OutOfRange`] or [`InsertError::FrameInUse`], and only if `key` is absent.
    #[inline(always)]
    pub fn insert(&self, key: &K, frame: FrameId) -> Result<Option<FrameId>, InsertError> {
        let Shared { table, hasher, .. } = &*self.shared;
        let hash = hasher.hash(key);
        dispatch!(table, insert(key, hash, frame))
    }

    /// Unmaps `key` if it is mapped to `frame`, and says whether it was. A late removal thus spares
    /// the key's next mapping.
    #[inline(always)]
    pub fn remove(&self, key: &K, frame: FrameId) -> bool {
        let Shared { table, hasher, .. } = &*self.shared;
        let hash = hasher.hash(key);
        dispatch!(table, remove(key, hash, frame))
    }

    /// Makes `0..frames` the table's frames, and fits its memory to them. About 3 bytes stay for
    /// each frame that it has ever had.
    ///
    /// Unless the table's buckets suit the new size too, the caller moves every key, a bucket at a
    /// time. Other calls go on meanwhile. A shrink closes the surplus frames to inserts while it
    /// checks them, even if it is then refused.
    ///
    /// If the hasher panics, no key is lost, but calls are slower until the next resize.
    ///
    /// # Errors
    ///
    /// [`SizeError::TooLarge`] past the declared maximum, and [`SizeError::FrameInUse`] if a frame
    /// from `frames` up still holds a key.
    pub fn resize(&self, frames: usize) -> Result<(), SizeError> {
        SizeError::check(frames, self.shared.frames_max)?;
        let _resizing = self.shared.resizing.lock();
        dispatch!(&self.shared.table, resize(frames, &self.shared.hasher))
    }

    /// The number of frames.
    pub fn frames(&self) -> usize {
        dispatch!(&self.shared.table, frames())
    }

    /// The most frames that the table can be resized to.
    pub fn frames_max(&self) -> usize {
        self.shared.frames_max
    }

    /// The number of keys, found by a scan of a bit for each frame. Exact while nothing changes.
    pub fn len(&self) -> usize {
        dispatch!(&self.shared.table, len())
    }

    /// Whether [`len`](Self::len) is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory that the table uses once its keys have touched it, before the operating system
    /// rounds it up to whole pages.
    pub fn memory_bytes(&self) -> usize {
        size_of::<Shared<K, H>>() + dispatch!(&self.shared.table, memory_bytes())
    }

    /// The table without its hashing and locking, or `None` if it has other handles.
    #[cfg(feature = "reference")]
    pub fn unlocked(&mut self) -> Option<Unlocked<'_, K, H>> {
        let Shared { table, hasher, .. } = Arc::get_mut(&mut self.shared)?;
        let table = match &*table {
            AnyTable::Tuned(table) => TableRef::Tuned(table),
            AnyTable::Baseline(table) => TableRef::Baseline(table),
            AnyTable::Patched(table) => TableRef::Patched(table),
        };
        Some(Unlocked::new(table, hasher))
    }
}

impl<K, H> Clone for BufTable<K, H> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared) }
    }
}

impl<K: Key, H: KeyHasher<K>> fmt::Debug for BufTable<K, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufTable")
            .field("frames", &self.frames())
            .field("frames_max", &self.frames_max())
            .finish_non_exhaustive()
    }
}

static_assertions::assert_impl_all!(BufTable<pagecache::PageId>: Clone, Send, Sync);
