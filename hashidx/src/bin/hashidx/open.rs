//! Opening an index for reading, for writing, or to create it.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Result, anyhow, bail};
use hashidx::wal::{Store, StoreError, StoreOptions};
use hashidx::{DEFAULT_CACHE_BYTES, DEFAULT_NAME, Error, HashIndex, IndexOptions};

use crate::progress;
use crate::vacancy::is_vacant;

/// Where an index is.
#[derive(Debug, clap::Args)]
pub struct Place {
    /// The directory of the index
    dir: PathBuf,
    /// Which index, if the directory has several
    #[arg(long, value_name = "NAME", default_value = DEFAULT_NAME)]
    index: String,
    /// The size of the cache, in MiB
    #[arg(long, value_name = "MIB", default_value_t = (DEFAULT_CACHE_BYTES >> 20) as u32)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    cache: u32,
}

impl Place {
    /// Shares the index with other readers. One that was not closed cleanly is recovered first.
    pub fn read(&self) -> Result<HashIndex> {
        let store = match self.open_read_only() {
            Err(StoreError::NeedsRecovery { .. }) => {
                let recovered = self.open_writable(false).and_then(|store| store.close());
                recovered.map_err(|error| explain(error).context("cannot recover the index"))?;
                self.open_read_only()
            }
            opened => opened,
        };
        self.index_in(&store.map_err(explain)?, false)
    }

    pub fn write(&self) -> Result<HashIndex> {
        // A reader finds out what the directory is without adding a file to it.
        if let Err(error @ (StoreError::NotAStore { .. } | StoreError::ControlDamaged { .. })) =
            self.open_read_only()
        {
            return Err(explain(error));
        }
        self.index_in(&self.open_writable(false).map_err(explain)?, false)
    }

    /// Like [`Place::write`], but creates what is missing.
    pub fn create(&self) -> Result<HashIndex> {
        if self.dir.is_file() {
            bail!("{} is a file; the order is `load DIR FILE`", self.dir.display());
        }
        match self.open_read_only() {
            Err(StoreError::NotAStore { dir }) if !is_vacant(&dir) => {
                return Err(explain(StoreError::NotEmpty { dir }));
            }
            Err(error @ StoreError::ControlDamaged { .. }) => return Err(explain(error)),
            _ => {}
        }
        self.index_in(&self.open_writable(true).map_err(explain)?, true)
    }

    fn options(&self) -> StoreOptions {
        hashidx::store_options((self.cache as usize).saturating_mul(1 << 20))
    }

    fn open_read_only(&self) -> Result<Store, StoreError> {
        self.options().read_only(true).open(&self.dir)
    }

    fn open_writable(&self, create: bool) -> Result<Store, StoreError> {
        let bar = OnceLock::new();
        let options = self.options().create(create).on_progress(move |at| {
            let bar = bar.get_or_init(|| progress::bytes("recovering", Some(at.total_bytes)));
            bar.set_position(at.replayed_bytes);
            if at.replayed_bytes == at.total_bytes {
                bar.finish_and_clear();
            }
        });
        options.open(&self.dir)
    }

    fn index_in(&self, store: &Store, create: bool) -> Result<HashIndex> {
        let names = hashidx::index_names(store);
        match IndexOptions::new().create(create).open_in(store, &self.index) {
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
