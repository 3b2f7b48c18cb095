//! The state that a manager's handles share.

use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam::utils::CachePadded;

use crate::deadlock::Detector;
use crate::fast_path::FastPath;
use crate::held::Key;
use crate::quota::Quota;
use crate::stats::Counters;
use crate::sync::IS_MODEL;
use crate::table::Table;
use crate::{HandleId, LockTag, Stats};

/// Whatever changes here is padded, so that the fast path only reads lines that nobody writes.
pub(crate) struct Shared<T> {
    hasher: ahash::RandomState,
    pub(crate) is_hot: fn(&T) -> bool,
    pub(crate) table: Table<T>,
    pub(crate) fast_path: FastPath<T>,
    pub(crate) detector: Detector<T>,
    pub(crate) quota: Option<Quota>,
    pub(crate) counters: CachePadded<Counters>,
    handles_made: CachePadded<AtomicU64>,
}

impl<T> Shared<T> {
    pub(crate) fn stats(&self) -> Stats {
        self.counters.read(&self.table.steps)
    }
}

impl<T: LockTag> Shared<T> {
    pub(crate) fn new(
        is_hot: fn(&T) -> bool,
        table: Table<T>,
        fast_path: FastPath<T>,
        quota: Option<Quota>,
    ) -> Self {
        Self {
            hasher: tag_hasher(),
            is_hot,
            table,
            fast_path,
            detector: Detector::new(),
            quota,
            counters: CachePadded::default(),
            handles_made: CachePadded::default(),
        }
    }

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
