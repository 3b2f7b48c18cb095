//! The options that put every crate on one arm.

use buftable::TableOptions;
use hashidx::IndexOptions;
use lockmgr::LockOptions;
use pagecache::PageId;
use wal::{Durability, LogOptions, StoreOptions};

const CACHE_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Arm {
    Baseline,
    Patched,
    Tuned,
}

impl Arm {
    /// A crate's own name for this arm, or none for its default.
    fn pick<T>(self, baseline: T, patched: T) -> Option<T> {
        [baseline, patched].into_iter().nth(self as usize)
    }

    /// As on a machine that has a core for each of `threads`.
    pub fn store(self, threads: usize) -> StoreOptions {
        use buftable::reference::Arm::{Baseline, Patched};
        let options = hashidx::store_options(CACHE_BYTES).durability(Durability::Buffered);
        let options = options.log(LogOptions::new().assume_cores(threads));
        let Some(table) = self.pick(Baseline, Patched) else { return options };
        let pool = hashidx::pool_options(CACHE_BYTES).lookup_cache(false).page_table(move |size| {
            Ok(Box::new(TableOptions::from(size).reference(table).build::<PageId>()?))
        });
        // No patch was proposed for the log.
        options.pool(pool).log(LogOptions::new().reference(wal::reference::Arm::Baseline))
    }

    pub fn index(self) -> IndexOptions {
        use hashidx::reference::Arm::{Baseline, Patched};
        let arm = self.pick(Baseline, Patched);
        arm.into_iter().fold(IndexOptions::new().seed(1), IndexOptions::reference)
    }

    pub fn locks(self) -> LockOptions {
        use lockmgr::reference::Arm::{Baseline, Patched};
        self.pick(Baseline, Patched).into_iter().fold(LockOptions::new(), LockOptions::reference)
    }
}
