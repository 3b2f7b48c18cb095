//! Opening an index for reading, for writing, or to create it.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Result, anyhow, bail};
use hashidx::wal::{StoreError, StoreOptions};
use hashidx::{DEFAULT_CACHE_BYTES, DEFAULT_NAME, Error, HashIndex, IndexOptions};

use crate::output::{bytes_bar, complain};

/// Where an index is.
#[derive(Debug, clap::Args)]
pub struct Place {
    /// The directory of the index
    dir: PathBuf,
    /// Which index, if the directory has several [default: index]
    #[arg(long, value_name = "NAME")]
    index: Option<String>,
    /// The size of the cache, in MiB
    #[arg(long, value_name = "MIB", default_value_t = (DEFAULT_CACHE_BYTES >> 20) as u32)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    cache: u32,
}

impl Place {
    /// Shares the index with other readers, and changes nothing in its directory.
    pub fn read(&self) -> Result<HashIndex> {
        self.open(self.options().read_only(true), false)
    }

    pub fn write(&self) -> Result<HashIndex> {
        self.open(self.options().create(false), false)
    }

    /// Like [`Place::write`], but creates what is missing.
    pub fn create(&self) -> Result<HashIndex> {
        if self.dir.is_file() {
            bail!("{} is a file; the directory of the index comes first", self.dir.display());
        }
        self.open(self.options(), true)
    }

    fn options(&self) -> StoreOptions {
        let bar = OnceLock::new();
        let options = hashidx::store_options((self.cache as usize).saturating_mul(1 << 20));
        options.on_progress(move |at| {
            let bar = bar.get_or_init(|| bytes_bar("recovering", Some(at.total_bytes)));
            bar.set_position(at.replayed_bytes);
            if at.replayed_bytes == at.total_bytes {
                bar.finish_and_clear();
            }
        })
    }

    fn open(&self, options: StoreOptions, create: bool) -> Result<HashIndex> {
        let store = options.open(&self.dir).map_err(explain)?;
        store.dropped_tail().into_iter().for_each(complain);
        let names = hashidx::index_names(&store);
        // Beside others, an index is created only by its name: one of them may have been renamed.
        let create = create && (names.is_empty() || self.index.is_some());
        let name = self.index.as_deref().unwrap_or(DEFAULT_NAME);
        match IndexOptions::new().create(create).open_in(&store, name) {
            Err(error @ Error::NotFound { .. }) if !names.is_empty() => {
                bail!("{error}; --index picks one of {names:?}")
            }
            opened => Ok(opened?),
        }
    }
}

/// Puts the errors that are about the directory in the program's terms.
pub fn explain(error: impl Into<Error>) -> anyhow::Error {
    match error.into() {
        Error::Store(StoreError::NotAStore { dir }) => {
            anyhow!("there is no index in {}; `hashidx load` creates one", dir.display())
        }
        Error::Store(StoreError::NotEmpty { dir }) => {
            anyhow!("{} holds other files; name a missing or empty directory", dir.display())
        }
        Error::Store(StoreError::Locked { dir }) => {
            anyhow!("the index in {} is in use by another process", dir.display())
        }
        error => error.into(),
    }
}
