//! The lock manager, and the state that its handles share.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam::utils::CachePadded;

use crate::conflicts::Conflicts;
use crate::deadlock::Detector;
use crate::design::Design;
use crate::fast_path::FastPath;
use crate::held::Key;
use crate::quota::Quota;
use crate::stats::Counters;
use crate::sync::IS_MODEL;
use crate::table::Table;
use crate::{Handle, HandleId, LockMode, LockOptions, LockTag, Mode, Snapshot, Stats, Tag};

/// Whatever changes here is padded, so that the fast path only reads lines that nobody writes.
pub(crate) struct Shared<T> {
    hasher: ahash::RandomState,
    pub(crate) is_hot: fn(&T) -> bool,
    pub(crate) design: Design,
    pub(crate) table: Table<T>,
    pub(crate) fast_path: FastPath<T>,
    pub(crate) detector: Detector<T>,
    pub(crate) quota: Option<Quota>,
    pub(crate) counters: CachePadded<Counters>,
    handles_made: CachePadded<AtomicU64>,
}

impl<T: LockTag> Shared<T> {
    #[inline]
    pub(crate) fn key(&self, tag: T) -> Key<T> {
        Key { hash: self.hasher.hash_one(&tag), tag }
    }

    pub(crate) fn next_handle_id(&self) -> HandleId {
        // Relaxed: ids need only differ.
        HandleId(self.handles_made.fetch_add(1, Ordering::Relaxed) + 1)
    }
}

/// Loom replays a model and needs the same steps each time, but hashes order the releases.
fn tag_hasher() -> ahash::RandomState {
    if IS_MODEL { ahash::RandomState::with_seeds(1, 2, 3, 4) } else { ahash::RandomState::new() }
}

/// A table of locks on tags of type `T`, in the modes of `M`. Clones share the table.
///
/// Locks are taken through a [`Handle`]. [`LockOptions`] builds managers of other types.
///
/// ```
/// use lockmgr::{FileId, LockError, LockManager, Mode, Tag};
///
/// let (locks, row) = (LockManager::new(), Tag::key(FileId::new(1), 42));
/// let (mut ada, mut bob) = (locks.handle(), locks.handle());
/// let (mut first, mut second) = (ada.begin(), bob.begin());
///
/// first.lock(row, Mode::Exclusive)?;
/// assert!(matches!(second.try_lock(row, Mode::Exclusive), Err(LockError::WouldBlock)));
/// assert_eq!(locks.snapshot().locks().len(), 1);
///
/// first.commit();
/// second.try_lock(row, Mode::Exclusive)?;
/// # Ok::<(), LockError>(())
/// ```
#[derive(Clone)]
pub struct LockManager<T = Tag, M = Mode> {
    shared: Arc<Shared<T>>,
    modes: PhantomData<fn() -> M>,
}

impl LockManager {
    /// A manager with the ready-made [`Tag`], PostgreSQL's [`Mode`]s and no limit.
    pub fn new() -> Self {
        LockOptions::new().build().expect("the ready-made conflict table is valid")
    }
}

impl Default for LockManager {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: LockTag, M: LockMode> LockManager<T, M> {
    pub(crate) fn with(options: &LockOptions<T, M>, conflicts: Conflicts) -> Self {
        let design = options.design;
        let shared = Shared {
            hasher: tag_hasher(),
            is_hot: options.is_hot,
            design,
            table: Table::new(design.partitions(), conflicts),
            fast_path: FastPath::new(design.fast_path_slots()),
            detector: Detector::new(),
            quota: options.locks_max.map(Quota::new),
            counters: CachePadded::default(),
            handles_made: CachePadded::default(),
        };
        Self { shared: Arc::new(shared), modes: PhantomData }
    }

    /// A handle that holds no locks, in a group of its own.
    ///
    /// Making one writes shared memory, so keep one for each connection or thread.
    pub fn handle(&self) -> Handle<T, M> {
        Handle::new(Arc::clone(&self.shared), None)
    }

    /// Who holds and who awaits each lock, at one instant.
    ///
    /// Requests and releases pause while the locks are copied: this is for inspection, not for
    /// every transaction.
    pub fn snapshot(&self) -> Snapshot<T, M> {
        Snapshot::take(&self.shared)
    }

    /// Counts of waits and of how they ended.
    pub fn stats(&self) -> Stats {
        self.shared.counters.read()
    }
}

impl<T, M> fmt::Debug for LockManager<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stats = self.shared.counters.read();
        f.debug_struct("LockManager").field("stats", &stats).finish_non_exhaustive()
    }
}
