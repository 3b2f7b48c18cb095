//! The size and shape of an index.

use pagecache::PageNo;

use crate::error::Result;
use crate::format::{Bucket, DEAD_BYTES, HEAP_BYTES, Payload, is_fixed};
use crate::read::IndexView;
use crate::v1;

/// What [`HashIndex::stats`](crate::HashIndex::stats) measured, in one state of the index.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// Values under all keys.
    pub entries: u64,
    /// Buckets, each a chain of one page or more.
    pub buckets: u64,
    /// How full the average bucket is, where 1 is one full page.
    pub fill: f64,
    /// What splits keep `fill` near.
    pub fill_target: f64,
    /// By how many bytes of entries the splits are behind; see [`crate::LAG_BYTES_MAX`].
    pub lag_bytes: u64,
    /// The number of buckets whose chain has 1 page, 2 pages, and so on.
    pub chain_lengths: Vec<u64>,
    /// The size of the file, in pages of 8 KiB.
    pub pages: u64,
    /// Pages of chains after their first.
    pub overflow_pages: u64,
    /// Pages of the trees that hold the many values of one key.
    pub list_pages: u64,
    /// Pages that hold the keys and values that are too large for a bucket.
    pub value_pages: u64,
    /// The bytes of those that are unused, or hold what has been removed and is yet to be cleaned.
    pub dead_bytes: u64,
    /// Pages that are ready for reuse.
    pub free_pages: u64,
    /// The share of the store's page requests that the cache has served, before this call.
    pub cache_hit_rate: Option<f64>,
    /// How often a split or the like failed after a commit, in the background or in the open, since the index was
    /// opened. The call succeeded, and the cause went to `tracing`.
    pub failed_upkeep: u64,
}

impl Stats {
    pub(crate) fn measure(index: IndexView<'_>, failed_upkeep: u64) -> Result<Self> {
        let file = index.file;
        let cache = file.store.pool().stats();
        let (meta, totals) = (file.meta()?, file.totals()?);
        let (buckets, pages) = (meta.buckets.get(), file.page_count());
        let (mut chain_lengths, mut overflow_pages, mut tree_pages) = (Vec::new(), 0, 0);
        for bucket in (0..buckets).map(Bucket) {
            let mut length = 0;
            index.buckets.read_in(file, bucket.first_hash())?.search(|at, page| {
                for found in page.entries() {
                    if let Payload::Tree(stub) = found.map_err(file.blame(at))?.entry.payload {
                        tree_pages += u64::from(stub.pages.get());
                    }
                }
                length += 1;
                Ok(None::<()>)
            })?;
            chain_lengths.resize(chain_lengths.len().max(length), 0);
            chain_lengths[length - 1] += 1;
            overflow_pages += length as u64 - 1;
        }
        let free_pages = u64::from(file.free_pages()) + v1::free_pages(file, &meta)?.len() as u64;
        let data_pages = (0..pages).filter(|&page| !is_fixed(PageNo::new(page))).count() as u64;
        let others = data_pages.saturating_sub(u64::from(buckets) + overflow_pages + free_pages);
        // Version 1 has nothing else but lists.
        let list_pages = if meta.version == 1 { others } else { tree_pages };
        let requests = cache.hits + cache.misses;
        Ok(Self {
            entries: totals.entries.max(0) as u64,
            buckets: buckets.into(),
            fill: totals.load.max(0) as f64 / (HEAP_BYTES as f64 * f64::from(buckets)),
            fill_target: f64::from(file.settings.fill_percent) / 100.0,
            lag_bytes: file.settings.excess(totals.load, buckets).max(0) as u64,
            chain_lengths,
            pages: pages.into(),
            overflow_pages,
            list_pages,
            value_pages: others.saturating_sub(list_pages),
            dead_bytes: if meta.version == 1 { 0 } else { file.tally(DEAD_BYTES).max(0) as u64 },
            free_pages,
            cache_hit_rate: (requests > 0).then(|| cache.hits as f64 / requests as f64),
            failed_upkeep,
        })
    }
}
