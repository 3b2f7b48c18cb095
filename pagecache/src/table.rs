//! The page table that a pool uses unless it is given another.

use std::io;

use crossbeam::utils::CachePadded;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::sync::native::RwLock;
use crate::{FrameId, PageId, PageTable, TableSize};

type Mapping = (PageId, FrameId);
type Shard = RwLock<HashTable<Mapping>>;

/// Hash maps behind reader-writer locks, each for a share of the pages.
pub(crate) struct ShardedTable {
    shards: Box<[CachePadded<Shard>]>,
}

impl ShardedTable {
    pub(crate) fn new(size: TableSize) -> Self {
        let shards = (size.frames_max() / 64).clamp(1, 1024).next_power_of_two();
        Self { shards: (0..shards).map(|_| CachePadded::default()).collect() }
    }

    /// Uses the middle of the hash, because the maps use both its ends.
    fn shard(&self, hash: u64) -> &Shard {
        &self.shards[(hash >> 32) as usize & (self.shards.len() - 1)]
    }
}

fn rehash(mapping: &Mapping) -> u64 {
    mapping.0.scramble()
}

impl PageTable for ShardedTable {
    fn lookup(&self, page: PageId) -> Option<FrameId> {
        let hash = page.scramble();
        self.shard(hash).read().find(hash, |mapping| mapping.0 == page).map(|mapping| mapping.1)
    }

    fn insert(&self, page: PageId, frame: FrameId) -> Option<FrameId> {
        let hash = page.scramble();
        match self.shard(hash).write().entry(hash, |mapping| mapping.0 == page, rehash) {
            Entry::Occupied(entry) => Some(entry.get().1),
            Entry::Vacant(entry) => {
                entry.insert((page, frame));
                None
            }
        }
    }

    fn remove(&self, page: PageId, frame: FrameId) -> bool {
        let hash = page.scramble();
        let mut shard = self.shard(hash).write();
        shard.find_entry(hash, |mapping| *mapping == (page, frame)).map(|e| e.remove()).is_ok()
    }

    fn resize(&self, frames: usize) -> io::Result<()> {
        for shard in &self.shards {
            shard.write().shrink_to(frames / self.shards.len(), rehash);
        }
        Ok(())
    }
}
