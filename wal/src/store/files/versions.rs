//! Which version of each page was last written, in 4 bytes a page.
//!
//! The pool notes every write here, and checks every read. A checkpoint saves the table after it has
//! synced its pages. By then later writes may have changed entries too, which does no harm: the log
//! was synced before them, so recovery rebuilds those pages without reading them.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use ahash::RandomState;
use hashbrown::HashMap;
use pagecache::sync::native::RwLock;
use pagecache::{FileId, PageId, PageVersion, PageVersions};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

const BLOCK_PAGES: u32 = 1022;

/// The versions of one run of a file's pages, as they are stored.
#[derive(Clone, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct StoredBlock {
    file: U32,
    /// Which run of the file it is, from 0.
    run: U32,
    versions: [U32; BLOCK_PAGES as usize],
}

static_assertions::assert_eq_size!(StoredBlock, [u8; 4096]);

type Key = (FileId, u32);

struct Block {
    key: Key,
    /// Set (Release) after each change, and cleared (Acquire) before the versions are copied.
    is_dirty: AtomicBool,
    /// Empty while all are blank. Relaxed: the pool orders the write of a page before its next read.
    versions: OnceLock<Box<[AtomicU32; BLOCK_PAGES as usize]>>,
}

#[derive(Default)]
struct Table {
    /// In the order in which they are stored, without gaps.
    blocks: Vec<Block>,
    places: HashMap<Key, usize, RandomState>,
}

#[derive(Default)]
pub struct Versions {
    table: RwLock<Table>,
    /// Whether every version passes, because none was ever saved.
    is_unknown: bool,
}

impl Versions {
    /// Stands for the version of a page that could not be read, until the page is next written.
    pub const ANY: PageVersion = PageVersion::new(u32::MAX);

    pub fn unknown() -> Self {
        Self { is_unknown: true, ..Self::default() }
    }

    /// `None` if the blocks contradict each other.
    pub fn from_blocks(stored: &[StoredBlock]) -> Option<Self> {
        let mut table = Table::default();
        for block in stored {
            let key = (FileId::new(block.file.get()), block.run.get());
            let versions = Box::new(block.versions.map(|version| version.get().into()));
            table.push(Block { key, is_dirty: false.into(), versions: versions.into() });
        }
        let follows = |&(file, run): &Key| run == 0 || table.places.contains_key(&(file, run - 1));
        let is_sound = table.places.len() == stored.len() && table.places.keys().all(follows);
        is_sound.then(|| Self { table: RwLock::new(table), is_unknown: false })
    }

    /// Gives `file` at least this many pages. New ones are blank.
    pub fn grow(&self, file: FileId, pages: u32) {
        let mut table = self.table.write();
        for run in table.runs_lacking(file, pages) {
            table.push(Block {
                key: (file, run),
                is_dirty: true.into(),
                versions: OnceLock::new(),
            });
        }
    }

    /// Forgets the pages of `file` from `pages` on.
    pub fn cut(&self, file: FileId, pages: u32) {
        let (mut table, runs) = (self.table.write(), pages.div_ceil(BLOCK_PAGES));
        (runs..).take_while(|&run| table.remove((file, run))).for_each(drop);
        if let Some(last) = table.block(file, pages) {
            (pages % BLOCK_PAGES..BLOCK_PAGES).for_each(|at| last.set(at, PageVersion::BLANK));
        }
    }

    /// Forgets the files that are not to be kept.
    pub fn retain(&self, keep: impl Fn(FileId) -> bool) {
        let mut table = self.table.write();
        let gone = Vec::from_iter(table.places.keys().copied().filter(|&(file, _)| !keep(file)));
        gone.into_iter().for_each(|key| _ = table.remove(key));
    }

    pub fn block_count(&self) -> usize {
        self.table.read().blocks.len()
    }

    /// How many blocks a [`Versions::grow`] would add.
    pub fn blocks_lacking(&self, file: FileId, pages: u32) -> usize {
        self.table.read().runs_lacking(file, pages).len()
    }

    pub fn all_blocks(&self) -> Vec<(usize, StoredBlock)> {
        self.table.read().blocks.iter().map(Block::stored).enumerate().collect()
    }

    pub fn has_changes(&self) -> bool {
        self.table.read().blocks.iter().any(|block| block.is_dirty.load(Ordering::Acquire))
    }

    /// The number of blocks, and those that have changed since the last call, with their places.
    pub fn take_changes(&self) -> (usize, Vec<(usize, StoredBlock)>) {
        let table = self.table.read();
        let blocks = table.blocks.iter().enumerate();
        let dirty = blocks.filter(|(_, block)| block.is_dirty.swap(false, Ordering::Acquire));
        (table.blocks.len(), dirty.map(|(place, block)| (place, block.stored())).collect())
    }
}

impl PageVersions for Versions {
    fn is_current(&self, page: PageId, version: PageVersion) -> bool {
        let (table, number) = (self.table.read(), page.page().get());
        let block = table.block(page.file(), number);
        let last = block.map_or(PageVersion::BLANK, |block| block.get(number % BLOCK_PAGES));
        last == version || last == Self::ANY || self.is_unknown
    }

    fn set(&self, page: PageId, version: PageVersion) {
        let (table, number) = (self.table.read(), page.page().get());
        let block = table.block(page.file(), number).expect("a page has its version's place");
        block.set(number % BLOCK_PAGES, version);
    }
}

impl Table {
    fn block(&self, file: FileId, page: u32) -> Option<&Block> {
        self.places.get(&(file, page / BLOCK_PAGES)).map(|&place| &self.blocks[place])
    }

    fn runs_lacking(&self, file: FileId, pages: u32) -> Range<u32> {
        let runs = pages.div_ceil(BLOCK_PAGES);
        let last = (0..runs).rfind(|&run| self.places.contains_key(&(file, run)));
        last.map_or(0, |last| last + 1)..runs
    }

    fn push(&mut self, block: Block) {
        self.places.insert(block.key, self.blocks.len());
        self.blocks.push(block);
    }

    /// Moves the last block into the gap, so that the stored table shrinks with the files.
    fn remove(&mut self, key: Key) -> bool {
        let Some(place) = self.places.remove(&key) else { return false };
        self.blocks.swap_remove(place);
        if let Some(moved) = self.blocks.get_mut(place) {
            *moved.is_dirty.get_mut() = true;
            self.places.insert(moved.key, place);
        }
        true
    }
}

impl Block {
    fn get(&self, at: u32) -> PageVersion {
        let version = self.versions.get().map(|all| all[at as usize].load(Ordering::Relaxed));
        version.map_or(PageVersion::BLANK, PageVersion::new)
    }

    fn set(&self, at: u32, version: PageVersion) {
        if self.get(at) != version {
            let blank = || Box::new(std::array::from_fn(|_| AtomicU32::default()));
            self.versions.get_or_init(blank)[at as usize].store(version.get(), Ordering::Relaxed);
            // Unlike a store, a swap also passes on what earlier writers released.
            self.is_dirty.swap(true, Ordering::Release);
        }
    }

    fn stored(&self) -> StoredBlock {
        let versions = std::array::from_fn(|at| self.get(at as u32).get().into());
        StoredBlock { file: self.key.0.get().into(), run: self.key.1.into(), versions }
    }
}
