//! Stores that can hold indexes.

use pagecache::PoolOptions;
use wal::{Store, StoreOptions};

use crate::format::ops::{FILE_KIND, IndexRedo};

/// The name that [`IndexOptions::open`](crate::IndexOptions::open) gives the index in its store.
pub const DEFAULT_NAME: &str = "index";

/// The cache of an index that is opened without options. It takes memory only as it fills.
pub const DEFAULT_CACHE_BYTES: usize = 256 << 20;

/// A change of structure latches up to 8 pages, and a reader should fit beside it.
const CACHE_BYTES_MIN: usize = 16 * pagecache::PAGE_BYTES;

/// The options for a [`Store`] that can hold indexes, with a cache of `cache_bytes` (128 KiB at
/// least). Use it to put several indexes or your own pages in one store, to tune its log and
/// checkpoints, or to run a standby.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let store = hashidx::store_options(64 << 20).checkpoint_bytes(32 << 20).open(&dir)?;
/// for name in ["by-mail", "by-id"] {
///     hashidx::IndexOptions::new().open_in(&store, name)?;
/// }
/// assert_eq!(hashidx::index_names(&store), ["by-id", "by-mail"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn store_options(cache_bytes: usize) -> StoreOptions {
    StoreOptions::new().pool(pool_options(cache_bytes)).redo(FILE_KIND, IndexRedo)
}

/// The options of the pool in [`store_options`], for those who want to change more of them.
pub fn pool_options(cache_bytes: usize) -> PoolOptions {
    let pool = PoolOptions::new().memory_bytes(cache_bytes.max(CACHE_BYTES_MIN));
    pool.page_table(buftable::page_table)
}

/// The names of the indexes in `store`, sorted.
pub fn index_names(store: &Store) -> Vec<String> {
    let indexes = store.files().into_iter().filter(|file| file.kind() == FILE_KIND);
    let mut names: Vec<_> = indexes.map(|file| file.name().to_owned()).collect();
    names.sort_unstable();
    names
}
