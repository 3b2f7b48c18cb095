//! One file's bytes and length, in the cache and on the disk.

use std::collections::BTreeMap;
use std::io;
use std::mem;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use super::Unsynced;
use super::space::Space;
use super::survivors::Chooser;

pub(super) const SECTOR_BYTES: usize = 512;
pub(super) const BLOCK_BYTES: usize = 4096;
const SECTORS_PER_BLOCK: usize = BLOCK_BYTES / SECTOR_BYTES;

type Block = [u8; BLOCK_BYTES];

/// The numbers of the blocks that `bytes` touch.
pub(super) fn blocks_of(bytes: Range<u64>) -> Range<u64> {
    if bytes.is_empty() {
        return 0..0;
    }
    bytes.start / BLOCK_BYTES as u64..bytes.end.div_ceil(BLOCK_BYTES as u64)
}

/// Cuts `len` bytes at `offset` into blocks: the block, the range in it, the range in the bytes.
fn pieces(offset: u64, len: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let end = offset + len as u64;
    blocks_of(offset..end).map(move |block| {
        let base = block * BLOCK_BYTES as u64;
        let (from, to) = (offset.max(base), end.min(base + BLOCK_BYTES as u64));
        let within = |origin: u64| (from - origin) as usize..(to - origin) as usize;
        (block, within(base), within(offset))
    })
}

/// Sparse bytes. Blocks are shared with other images until they change; past `size` they are zero.
#[derive(Clone, Default)]
struct Image {
    blocks: BTreeMap<u64, Arc<Block>>,
    size: u64,
}

impl Image {
    fn block_mut(&mut self, block: u64) -> &mut Block {
        Arc::make_mut(self.blocks.entry(block).or_insert_with(|| Arc::new([0; BLOCK_BYTES])))
    }

    fn write(&mut self, bytes: &[u8], offset: u64) {
        for (block, in_block, in_bytes) in pieces(offset, bytes.len()) {
            self.block_mut(block)[in_block].copy_from_slice(&bytes[in_bytes]);
        }
    }

    fn set_size(&mut self, size: u64) {
        let end = blocks_of(0..size).end;
        self.blocks.split_off(&end);
        let tail = size as usize % BLOCK_BYTES;
        if let Some(last) = self.blocks.get_mut(&(size / BLOCK_BYTES as u64))
            && last[tail..].iter().any(|&byte| byte != 0)
        {
            Arc::make_mut(last)[tail..].fill(0);
        }
        self.size = size;
    }
}

/// The unsynced writes to one block.
#[derive(Clone, Default)]
struct Dirty {
    sectors: [bool; SECTORS_PER_BLOCK],
    /// One of the states that the block has been through since the last sync.
    earlier: Option<Arc<Block>>,
}

#[derive(Clone, Default)]
pub(super) struct Content {
    cache: Image,
    disk: Image,
    dirty: BTreeMap<u64, Dirty>,
    /// The lengths since the last sync, oldest first.
    sizes: Vec<u64>,
    /// Whether a failed sync has left sectors that are not dirty and yet differ from the disk.
    diverged: bool,
    pub space: Space,
}

impl Content {
    pub fn size(&self) -> u64 {
        self.cache.size
    }

    pub fn is_synced(&self) -> bool {
        self.dirty.is_empty() && self.sizes.is_empty() && !self.diverged
    }

    pub fn read(&self, into: &mut [u8], offset: u64) -> usize {
        let len = self.size().saturating_sub(offset).min(into.len() as u64) as usize;
        for (block, in_block, in_bytes) in pieces(offset, len) {
            match self.cache.blocks.get(&block) {
                Some(block) => into[in_bytes].copy_from_slice(&block[in_block]),
                None => into[in_bytes].fill(0),
            }
        }
        len
    }

    pub fn write(&mut self, bytes: &[u8], offset: u64, rng: &mut Rng) {
        if bytes.is_empty() {
            return;
        }
        self.allocate(offset..offset + bytes.len() as u64);
        for (block, in_block, _) in pieces(offset, bytes.len()) {
            let dirty = self.dirty.entry(block).or_default();
            if dirty.sectors.contains(&true) && (dirty.earlier.is_none() || rng.bool()) {
                dirty.earlier = self.cache.blocks.get(&block).cloned();
            }
            dirty.sectors[in_block.start / SECTOR_BYTES..in_block.end.div_ceil(SECTOR_BYTES)]
                .fill(true);
        }
        self.cache.write(bytes, offset);
    }

    pub fn allocate(&mut self, bytes: Range<u64>) {
        if bytes.end > self.size() {
            self.cache.size = bytes.end;
            self.sizes.push(bytes.end);
        }
        self.space.add(blocks_of(bytes));
    }

    /// To a power cut this is a write of zeros.
    pub fn deallocate(&mut self, bytes: Range<u64>, rng: &mut Rng) {
        let (bytes, block_bytes) = (bytes.start..bytes.end.min(self.size()), BLOCK_BYTES as u64);
        for (block, in_block, _) in
            pieces(bytes.start, bytes.end.saturating_sub(bytes.start) as usize)
        {
            if self.cache.blocks.contains_key(&block) && self.space.contains(block) {
                let offset = block * block_bytes + in_block.start as u64;
                self.write(&[0; BLOCK_BYTES][in_block], offset, rng);
            }
        }
        self.space.remove(bytes.start.div_ceil(block_bytes)..bytes.end / block_bytes);
    }

    pub fn set_size(&mut self, size: u64) {
        if size < self.size() {
            let end = blocks_of(0..size).end;
            self.space.truncate(end);
            self.dirty.split_off(&end);
            if let Some(last) = self.dirty.get_mut(&(size / BLOCK_BYTES as u64)) {
                last.earlier = None;
            }
        }
        self.cache.set_size(size);
        self.sizes.push(size);
    }

    pub fn damage(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        if offset.saturating_add(bytes.len() as u64) > self.size() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.cache.write(bytes, offset);
        self.disk.write(bytes, offset);
        for (_, dirty) in self.dirty.range_mut(blocks_of(offset..offset + bytes.len() as u64)) {
            dirty.earlier = None;
        }
        Ok(())
    }

    pub fn sync(&mut self) {
        self.store_sizes(self.sizes.len());
        if self.diverged {
            return self.store_sectors(|_, versions| Some(versions - 1));
        }
        for block in mem::take(&mut self.dirty).into_keys() {
            self.disk.blocks.insert(block, Arc::clone(&self.cache.blocks[&block]));
        }
    }

    /// Stores some sectors and marks all clean, as Linux does when write-back fails.
    pub fn fail_sync(&mut self, path: &Path, chooser: &mut Chooser<'_>) {
        // The last cut goes first, or a later sync would apply it to the sectors stored here.
        let cut = (0..self.sizes.len()).rfind(|&at| {
            self.sizes[at] < at.checked_sub(1).map_or(self.disk.size, |before| self.sizes[before])
        });
        self.store_sizes(cut.map_or(0, |at| at + 1));
        self.store_survivors(path, chooser);
        self.diverged = true;
    }

    pub fn cut_power(&mut self, path: &Path, chooser: &mut Chooser<'_>) {
        let kept = chooser.version(Unsynced::Length(path), self.sizes.len());
        self.store_sizes(kept.map_or(0, |last| last + 1));
        self.store_survivors(path, chooser);
        self.disk.set_size(self.disk.size);

        self.cache = self.disk.clone();
        self.sizes.clear();
        self.diverged = false;
        self.space.truncate(blocks_of(0..self.disk.size).end);
        for (&block, bytes) in &self.disk.blocks {
            if !self.space.contains(block) && **bytes != [0; BLOCK_BYTES] {
                self.space.add(block..block + 1);
            }
        }
    }

    /// Applies the first `count` changes of length to the disk.
    fn store_sizes(&mut self, count: usize) {
        for size in self.sizes.drain(..count) {
            if size < self.disk.size {
                self.disk.set_size(size);
            }
            self.disk.size = size;
        }
    }

    fn store_survivors(&mut self, path: &Path, chooser: &mut Chooser<'_>) {
        self.store_sectors(|index, count| chooser.version(Unsynced::Sector { path, index }, count));
    }

    /// Stores the version of each dirty sector that `pick` names, and marks them all clean.
    fn store_sectors(&mut self, mut pick: impl FnMut(u64, usize) -> Option<usize>) {
        for (block, dirty) in mem::take(&mut self.dirty) {
            let latest = &self.cache.blocks[&block];
            let versions = [dirty.earlier.as_ref().unwrap_or(latest), latest];
            for sector in (0..SECTORS_PER_BLOCK).filter(|&sector| dirty.sectors[sector]) {
                let index = block * SECTORS_PER_BLOCK as u64 + sector as u64;
                if let Some(version) = pick(index, versions.len()) {
                    let bytes = sector * SECTOR_BYTES..(sector + 1) * SECTOR_BYTES;
                    self.disk.block_mut(block)[bytes.clone()]
                        .copy_from_slice(&versions[version][bytes]);
                }
            }
        }
    }
}
