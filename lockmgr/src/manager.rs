//! The lock manager.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::conflicts::Conflicts;
use crate::design::Design;
use crate::fast_path::FastPath;
use crate::quota::Quota;
use crate::shared::Shared;
use crate::table::Table;
use crate::{Handle, LockMode, LockTag, Mode, ModeError, Snapshot, Stats, Tag};

/// All that a manager is built from, except its modes.
#[derive(Clone, Debug)]
pub(crate) struct Settings<T> {
    pub(crate) is_hot: fn(&T) -> bool,
    pub(crate) locks_max: Option<usize>,
    pub(crate) design: Design,
}

impl Settings<Tag> {
    pub(crate) const DEFAULT: Self =
        Self { is_hot: Tag::is_relation, locks_max: None, design: Design::Tuned };
}

/// A table of locks on tags of type `T`, in the modes of `M`. Clones share the table.
///
/// Locks are taken through a [`Handle`]. [`LockOptions`](crate::LockOptions) builds managers of
/// other types.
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
    design: Design,
    modes: PhantomData<fn() -> M>,
}

impl LockManager {
    /// A manager with the ready-made [`Tag`], PostgreSQL's [`Mode`]s and no limit.
    pub fn new() -> Self {
        Self::build(&Settings::DEFAULT).expect("the ready-made conflict table is valid")
    }
}

impl Default for LockManager {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: LockTag, M: LockMode> LockManager<T, M> {
    pub(crate) fn build(settings: &Settings<T>) -> Result<Self, ModeError<M>> {
        let Settings { is_hot, locks_max, design } = *settings;
        let table = Table::new(design.partitions(), Conflicts::new()?);
        let fast_path = FastPath::new(design.fast_path_slots());
        let shared = Shared::new(is_hot, table, fast_path, locks_max.map(Quota::new));
        Ok(Self { shared: Arc::new(shared), design, modes: PhantomData })
    }

    /// A handle that holds no locks, in a group of its own.
    ///
    /// Making one writes shared memory, so keep one for each connection or thread.
    pub fn handle(&self) -> Handle<T, M> {
        Handle::new(Arc::clone(&self.shared), self.design, None)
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
        self.shared.stats()
    }
}

impl<T, M> fmt::Debug for LockManager<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stats = self.shared.stats();
        f.debug_struct("LockManager").field("stats", &stats).finish_non_exhaustive()
    }
}
