//! Opening and creating indexes, and the stores that can hold them.

use std::path::Path;

use pagecache::PoolOptions;
use wal::{Durability, Logging, Store, StoreOptions};

use super::index::HashIndex;
use crate::error::{Error, Result};
use crate::file::{self, IndexFile};
use crate::format::ops::FILE_KIND;
use crate::format::{FILL_PERCENT_DEFAULT, FILL_PERCENTS, Keys, Settings};
use crate::redo::IndexRedo;
#[cfg(feature = "reference")]
use crate::reference::{Arm, Choice};

/// The name that [`IndexOptions::open`] gives the index in its store.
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

impl HashIndex {
    /// Opens or creates the index in the directory `dir`, with the default [`IndexOptions`].
    ///
    /// # Errors
    ///
    /// Those of [`IndexOptions::open`].
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        IndexOptions::new().open(dir)
    }
}

/// How to open an index, and what to make of a new one. An index that exists keeps the keys, fill
/// factor, seed and logging that it was created with.
///
/// ```
/// use hashidx::{Durability, IndexOptions};
///
/// # let dir = tempfile::tempdir()?;
/// let options = IndexOptions::new().cache_bytes(1 << 30).durability(Durability::Buffered);
/// let index = options.open(dir.path())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct IndexOptions {
    cache_bytes: usize,
    direct_io: bool,
    durability: Option<Durability>,
    create: bool,
    keys: Keys,
    fill_percent: u8,
    logging: Logging,
    seed: Option<u64>,
    #[cfg(feature = "reference")]
    reference: Choice,
}

impl Default for IndexOptions {
    fn default() -> Self {
        Self {
            cache_bytes: DEFAULT_CACHE_BYTES,
            direct_io: false,
            durability: None,
            create: true,
            keys: Keys::Exact,
            fill_percent: FILL_PERCENT_DEFAULT,
            logging: Logging::Logged,
            seed: None,
            #[cfg(feature = "reference")]
            reference: Default::default(),
        }
    }
}

impl IndexOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The cache of the store that [`IndexOptions::open`] makes; 256 MiB by default.
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes, ..self }
    }

    /// Whether the store that [`IndexOptions::open`] makes reads and writes its pages around the
    /// operating system's cache; off by default. It suits an index whose own cache has most of the
    /// memory. The open fails on a file system that cannot do it.
    pub fn direct_io(self, direct_io: bool) -> Self {
        Self { direct_io, ..self }
    }

    /// How durable the handle's commits and answers are when they return. The default is that of the
    /// store, which is [`Durability::Sync`] unless set.
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability: Some(durability), ..self }
    }

    /// Whether to create the index if it is missing, as by default.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// What a new index stores of its keys.
    pub fn keys(self, keys: Keys) -> Self {
        Self { keys, ..self }
    }

    /// How full a new index keeps its average bucket, from 10 to 100; 70 by default.
    pub fn fill_percent(self, fill_percent: u8) -> Self {
        Self { fill_percent, ..self }
    }

    /// Whether a new index is logged, as by default. An unlogged one survives a clean close. After
    /// a crash it is empty, and is set up again from the options that open it. A standby or a
    /// backup lacks its pages, so there it is [not found](Error::NotFound) until the store can be written.
    pub fn logging(self, logging: Logging) -> Self {
        Self { logging, ..self }
    }

    /// The seed of a new index's hash, for repeatable tests. By default it is random, so that
    /// nobody can choose keys that collide.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Runs `arm` instead of the default algorithm.
    #[cfg(feature = "reference")]
    pub fn reference(self, arm: Arm) -> Self {
        Self { reference: Choice { arm: Some(arm), ..self.reference }, ..self }
    }

    /// Times splits and the waits for index-wide pages, for [`HashIndex::take_measurements`].
    #[cfg(feature = "reference")]
    pub fn timing(self, timing: bool) -> Self {
        Self { reference: Choice { timing, ..self.reference }, ..self }
    }

    /// Opens the index that has the directory `dir` to itself, and recovers it after a crash.
    ///
    /// # Errors
    ///
    /// Those of [`IndexOptions::open_in`], [`Error::OnlyNamedIndexes`], and [`Error::Store`] if the
    /// directory is in use, holds other files, or is damaged.
    pub fn open(&self, dir: impl AsRef<Path>) -> Result<HashIndex> {
        self.settings()?;
        let pool = pool_options(self.cache_bytes).direct_io(self.direct_io);
        let store =
            store_options(self.cache_bytes).pool(pool).create(self.create).open(dir.as_ref())?;
        let names = index_names(&store);
        // An empty index beside one that was renamed would look like the loss of its entries.
        if self.create && !names.is_empty() && store.file(DEFAULT_NAME).is_none() {
            return Err(Error::OnlyNamedIndexes { names });
        }
        self.open_in(&store, DEFAULT_NAME)
    }

    /// Opens the index called `name` in a store that was opened with [`store_options`].
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if it is missing and may not be created, [`Error::NotAnIndex`],
    /// [`Error::NewerFormat`], [`Error::Corrupt`], [`Error::Invalid`] for a bad fill factor, or
    /// [`Error::NeedsStoreOptions`] if a writable store was opened in another way.
    pub fn open_in(&self, store: &Store, name: &str) -> Result<HashIndex> {
        let (settings, durability) =
            (self.settings()?, self.durability.unwrap_or(store.durability()));
        if !store.has_redo(FILE_KIND) && store.is_writable() {
            return Err(Error::NeedsStoreOptions);
        }
        let durable = store.with_durability(durability);
        if self.create && store.is_writable() {
            file::create(&durable, name, self.logging)?;
        }
        // Whether it exists is an answer, and must be as durable as the handle.
        let file = IndexFile::open(store, file::find(&durable, name)?, settings)?;
        #[cfg(feature = "reference")]
        let writer = self.reference.open(file)?;
        #[cfg(not(feature = "reference"))]
        let writer = crate::upkeep::Writer::open(file)?;
        Ok(HashIndex::new(store, writer, durability))
    }

    fn settings(&self) -> Result<Settings> {
        if !FILL_PERCENTS.contains(&self.fill_percent) {
            return Err(Error::Invalid("the fill factor must be from 10 to 100 percent"));
        }
        let (keys, fill_percent, default) = (self.keys, self.fill_percent, Settings::default());
        Ok(Settings { keys, fill_percent, seed: self.seed.unwrap_or(default.seed), ..default })
    }
}
