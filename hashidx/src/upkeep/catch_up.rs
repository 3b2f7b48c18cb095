//! Making the splits that a crash, or the primary of a promoted standby, left owing.

use pagecache::PAGE_BYTES;
use wal::StoreError;

use crate::core::Core;
use crate::error::Result;

/// Two segments of a log with the default options, which takes its space a segment at a time.
const LOG_MARGIN_BYTES: u64 = 32 << 20;

/// A new bucket takes a page, and at most an image of each half in the log.
const BYTES_PER_SPLIT: u64 = 3 * PAGE_BYTES as u64;

impl Core {
    /// Splits off a backlog of `excess` bytes while the index is being opened. A failure is only
    /// counted, as the index is sound without the splits, and the next insert tries again.
    pub fn catch_up(&self, excess: i64) {
        if let Err(error) = self.split_if_disk_allows(excess) {
            self.failed_upkeep.add(1);
            tracing::warn!(index = self.file.name(), %error, "the splits owed at open failed");
        }
    }

    fn split_if_disk_allows(&self, excess: i64) -> Result<()> {
        self.expect_load_to_fit()?;
        // A log that runs out of disk poisons the store, which would then refuse even reads.
        let bytes = LOG_MARGIN_BYTES + (excess / self.bucket_capacity()) as u64 * BYTES_PER_SPLIT;
        let (action, path) = ("find disk space to split", self.file.name().into());
        let probe = self.store.scratch_file().and_then(|file| file.allocate(0, bytes));
        probe.map_err(|source| StoreError::Io { action, path, source })?;
        self.make_room_for(0)
    }
}
