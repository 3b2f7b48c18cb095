//! The handle, which hashes each key once and hands it to the table behind it.

use std::fmt;
use std::sync::Arc;

use pagecache::FrameId;

#[cfg(feature = "reference")]
use crate::reference::{Baseline, Partitioned, Patched, Unlocked};
use crate::sync::Mutex;
use crate::tuned::Tuned;
use crate::{InsertError, Key, KeyHasher, RandomHasher, SizeError, TableOptions};

/// What each kind of table does. A `_held` method needs the lock of `hash`, or the whole table.
pub(crate) trait Table<K: Key> {
    fn lookup(&self, key: &K, hash: u64) -> Option<FrameId>;
    fn insert(&self, key: &K, hash: u64, frame: FrameId) -> Result<Option<FrameId>, InsertError>;
    fn remove(&self, key: &K, hash: u64, frame: FrameId) -> bool;

    #[cfg(feature = "reference")]
    fn lookup_held(&self, key: &K, hash: u64) -> Option<FrameId>;
    fn insert_held(
        &self,
        key: &K,
        hash: u64,
        frame: FrameId,
    ) -> Result<Option<FrameId>, InsertError>;
    fn remove_held(&self, key: &K, hash: u64, frame: FrameId) -> bool;

    #[inline(always)]
    fn hint(&self, key: &K, hash: u64) -> Option<FrameId> {
        self.lookup(key, hash)
    }

    fn lookup_many(&self, keys: &[K], hasher: &impl KeyHasher<K>, found: &mut [Option<FrameId>]) {
        for (key, found) in keys.iter().zip(found) {
            *found = self.lookup(key, hasher.hash(key));
        }
    }

    /// Only one runs at a time, and `frames` is within the declared maximum.
    fn resize(&self, frames: usize, hasher: &impl KeyHasher<K>) -> Result<(), SizeError>;

    fn frames(&self) -> usize;
    fn len(&self) -> usize;
    fn memory_bytes(&self) -> usize;
}

#[cfg_attr(
    feature = "reference",
    allow(clippy::large_enum_variant, reason = "built once, in an Arc")
)]
pub(crate) enum Core<K> {
    Tuned(Tuned<K>),
    #[cfg(feature = "reference")]
    Baseline(Partitioned<Baseline<K>>),
    #[cfg(feature = "reference")]
    Patched(Partitioned<Patched<K>>),
}

/// Calls a method of [`Table`] on a [`Core`], statically, so that it can be inlined.
macro_rules! dispatch {
    ($core:expr, $method:ident($($argument:expr),*)) => {
        match $core {
            Core::Tuned(table) => table.$method($($argument),*),
            #[cfg(feature = "reference")]
            Core::Baseline(table) => table.$method($($argument),*),
            #[cfg(feature = "reference")]
            Core::Patched(table) => table.$method($($argument),*),
        }
    };
}
#[cfg(feature = "reference")]
pub(crate) use dispatch;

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
    core: Core<K>,
    hasher: H,
    frames_max: usize,
    resizing: Mutex<()>,
}

impl<K: Key> BufTable<K> {
    /// An empty table for the frames `0..frames`. [`TableOptions`] builds one that can grow.
    ///
    /// # Errors
    ///
    /// Those of [`TableOptions::build`].
    pub fn new(frames: usize) -> Result<Self, SizeError> {
        TableOptions::new(frames).build()
    }
}

impl<K: Key, H: KeyHasher<K>> BufTable<K, H> {
    pub(crate) fn from_parts(core: Core<K>, frames_max: usize, hasher: H) -> Self {
        Self { shared: Arc::new(Shared { core, hasher, frames_max, resizing: Mutex::default() }) }
    }

    /// The frame that holds `key`. A key that is mapped throughout the call is always found.
    ///
    /// The frame may be reused as soon as this returns, so pin it and check its key again.
    #[inline(always)]
    pub fn lookup(&self, key: &K) -> Option<FrameId> {
        let Shared { core, hasher, .. } = &*self.shared;
        let hash = hasher.hash(key);
        dispatch!(core, lookup(key, hash))
    }

    /// Like [`lookup`](Self::lookup), but saves a cache miss by seldom reading the stored key.
    ///
    /// A key that is mapped throughout the call always gets its own frame. About one absent key in
    /// thirty gets another key's, and keeps getting it. So if the pinned frame holds another page,
    /// go on to `lookup` or `insert`; do not ask for the hint again.
    #[inline(always)]
    pub fn hint(&self, key: &K) -> Option<FrameId> {
        let Shared { core, hasher, .. } = &*self.shared;
        let hash = hasher.hash(key);
        dispatch!(core, hint(key, hash))
    }

    /// Looks up each of `keys` into the same place of `found`, overlapping their cache misses.
    ///
    /// # Panics
    ///
    /// If the two differ in length.
    pub fn lookup_many(&self, keys: &[K], found: &mut [Option<FrameId>]) {
        assert_eq!(keys.len(), found.len(), "each key needs one place for its answer");
        dispatch!(&self.shared.core, lookup_many(keys, &self.shared.hasher, found));
    }

    /// Maps `key` to `frame` and returns `None`. If `key` is mapped already, changes nothing and
    /// returns its frame: of all threads that race to load a page, exactly one gets `None`.
    ///
    /// # Errors
    ///
    /// [`InsertError::OutOfRange`] or [`InsertError::FrameInUse`], and only if `key` is absent.
    #[inline(always)]
    pub fn insert(&self, key: &K, frame: FrameId) -> Result<Option<FrameId>, InsertError> {
        let Shared { core, hasher, .. } = &*self.shared;
        let hash = hasher.hash(key);
        dispatch!(core, insert(key, hash, frame))
    }

    /// Unmaps `key` if it is mapped to `frame`, and says whether it was. A late removal thus spares
    /// the key's next mapping.
    #[inline(always)]
    pub fn remove(&self, key: &K, frame: FrameId) -> bool {
        let Shared { core, hasher, .. } = &*self.shared;
        let hash = hasher.hash(key);
        dispatch!(core, remove(key, hash, frame))
    }

    /// Makes `0..frames` the table's frames, and fits its memory to them.
    ///
    /// The caller does the work, a bucket at a time. Other calls go on, and wait at most for the
    /// one bucket that is being split or merged. A shrink closes the surplus frames to inserts
    /// while it checks them, even if it is then refused.
    ///
    /// # Errors
    ///
    /// [`SizeError::TooLarge`] past the declared maximum, and [`SizeError::FrameInUse`] if a frame
    /// from `frames` up still holds a key.
    pub fn resize(&self, frames: usize) -> Result<(), SizeError> {
        SizeError::check(frames, self.shared.frames_max)?;
        let _resizing = self.shared.resizing.lock();
        dispatch!(&self.shared.core, resize(frames, &self.shared.hasher))
    }

    /// The number of frames.
    pub fn frames(&self) -> usize {
        dispatch!(&self.shared.core, frames())
    }

    /// The most frames that the table can be resized to.
    pub fn frames_max(&self) -> usize {
        self.shared.frames_max
    }

    /// The number of keys, found by a scan of a bit for each frame. Exact while nothing changes.
    pub fn len(&self) -> usize {
        dispatch!(&self.shared.core, len())
    }

    /// Whether [`len`](Self::len) is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory that the table uses, before the operating system rounds it up to whole pages.
    pub fn memory_bytes(&self) -> usize {
        size_of::<Shared<K, H>>() + dispatch!(&self.shared.core, memory_bytes())
    }

    /// The table without its hashing and locking, or `None` if it has other handles.
    #[cfg(feature = "reference")]
    pub fn unlocked(&mut self) -> Option<Unlocked<'_, K, H>> {
        let Shared { core, hasher, .. } = Arc::get_mut(&mut self.shared)?;
        Some(Unlocked::new(core, hasher))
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
