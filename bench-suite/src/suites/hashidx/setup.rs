//! The settings that every store is given.

use hashidx::Durability;

/// How to open a store.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// What a commit waits for. Short of `Sync`, a peer takes its fastest mode without a sync.
    pub durability: Durability,
    /// The size of the cache.
    pub cache_bytes: usize,
    /// Whether the data is more than the cache holds. If not, a store may map its files instead.
    pub exceeds_cache: bool,
    /// Whether lookups are for absent keys, so that a store should filter them.
    pub expects_misses: bool,
    /// Whether a store's write buffers must fit in `cache_bytes` too.
    pub counts_write_buffers: bool,
    /// Whether reads bypass the operating system's cache.
    pub direct_io: bool,
    /// The most rows that the store ever holds, for those that are sized when they are created.
    pub rows_max: usize,
    /// Whether a store that grows by itself is told `rows_max` too.
    pub is_sized: bool,
    /// The size of each value.
    pub value_bytes: usize,
    /// Whether an insert adds to the values of its key.
    pub keeps_duplicates: bool,
    /// How much log starts a checkpoint, if not the store's default.
    pub checkpoint_bytes: Option<u64>,
}

impl Setup {
    /// `Buffered`, for 8-byte values.
    pub(crate) fn new(cache_bytes: usize, rows_max: usize) -> Self {
        Self {
            durability: Durability::Buffered,
            cache_bytes,
            exceeds_cache: false,
            expects_misses: false,
            counts_write_buffers: false,
            direct_io: false,
            rows_max,
            is_sized: false,
            value_bytes: 8,
            keeps_duplicates: false,
            checkpoint_bytes: None,
        }
    }

    /// The size of each of the two write buffers of an LSM store, if they count.
    pub fn write_buffer_bytes(&self) -> Option<usize> {
        const USUAL_BYTES: usize = 64 << 20;
        self.counts_write_buffers.then(|| USUAL_BYTES.min(self.cache_bytes / 4))
    }

    /// What those buffers leave of the cache.
    pub fn block_cache_bytes(&self) -> usize {
        self.cache_bytes - 2 * self.write_buffer_bytes().unwrap_or(0)
    }

    /// Whether values are so large that an LSM store should keep them out of its tree.
    pub fn keeps_values_apart(&self) -> bool {
        self.value_bytes > 4096
    }
}
