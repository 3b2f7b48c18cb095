//! What a store was opened with, and what follows from that.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use pagecache::PoolOptions;
use pagecache::fs::FileSystem;

use super::redo::Handlers;
use super::stats::Progress;
use crate::{Durability, LogOptions};

/// [`StoreOptions`](crate::StoreOptions) describes each field.
#[derive(Clone, Debug)]
pub struct Settings {
    pub fs: Arc<dyn FileSystem>,
    pub pool: PoolOptions,
    pub log: LogOptions,
    pub durability: Durability,
    pub handlers: Handlers,
    pub checkpoint_bytes: u64,
    pub checkpoint_interval: Duration,
    pub standby_log_bytes: u64,
    pub snapshot_memory_bytes: u64,
    pub background: bool,
    pub create: bool,
    pub read_only: bool,
    pub checking: bool,
    pub on_progress: OnProgress,
}

#[derive(Clone)]
pub struct OnProgress(pub Arc<dyn Fn(Progress) + Send + Sync>);

impl fmt::Debug for OnProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Settings {
    pub fn has_threads(&self) -> bool {
        self.background && !self.read_only
    }

    pub fn log_options(&self) -> LogOptions {
        let mut options = self.log.clone();
        options.belongs_to_store = true;
        let options = if self.background { options } else { options.background(false) };
        // The store waits for its own commits and reads, at each handle's durability.
        options.read_only(self.read_only).create(false).durability(Durability::Buffered)
    }

    /// For a new log that is only filled and closed.
    pub fn bare_log_options(&self) -> LogOptions {
        self.log.clone().background(false).read_only(false).create(true)
    }

    pub fn pool_options(&self) -> PoolOptions {
        let options = self.pool.clone().file_system(Arc::clone(&self.fs));
        if self.has_threads() { options } else { options.background_writer(false) }
    }

    pub fn kept_bytes_max(&self) -> u64 {
        self.standby_log_bytes.min(self.log_quarter())
    }

    /// A checkpoint starts after this much log of any kind, in time to keep it from filling up.
    pub fn log_quarter(&self) -> u64 {
        self.log.bytes_max / 4
    }

    #[inline]
    pub fn has_log_limit(&self) -> bool {
        self.log.bytes_max != u64::MAX
    }
}
