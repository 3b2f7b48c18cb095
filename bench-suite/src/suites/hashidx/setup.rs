//! The settings that every store is given.

use hashidx::Durability;

/// How to open a store.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// What a commit waits for. Short of `Sync`, a peer takes its fastest mode without a sync.
    pub durability: Durability,
    /// The size of the cache.
    pub cache_bytes: usize,
    /// The most rows that the store ever holds, for those that are sized when they are created.
    pub rows_max: usize,
    /// How much log starts a checkpoint, if not the store's default.
    pub checkpoint_bytes: Option<u64>,
}
