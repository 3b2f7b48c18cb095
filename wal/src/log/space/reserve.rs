//! A file that only holds space, for a store's log to fall back on when the disk is full.
//!
//! It gives up little more than a claim lacks, and takes back whatever comes free, since another
//! program that keeps the disk full would take anything left over.

use std::sync::Arc;

use pagecache::fs::Access;

use crate::log::dir::NamedFile;
use crate::log::error::Result;
use crate::log::segments::Segments;

/// Room for some thirty page images, so that deletions go on between checkpoints on a full disk.
const WHOLE_BYTES: u64 = 256 << 10;
const BLOCK_BYTES: u64 = 4096;

pub(super) struct Reserve {
    segments: Arc<Segments>,
    /// Only a store's log has one.
    is_kept: bool,
    /// How much it is known to hold.
    bytes: u64,
}

impl Reserve {
    pub(super) fn new(segments: Arc<Segments>, is_kept: bool) -> Self {
        Self { segments, is_kept, bytes: 0 }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Makes it whole. If that fails for lack of space, it has taken what there was.
    pub(super) fn restore(&mut self) -> Result<()> {
        if self.bytes == WHOLE_BYTES {
            return Ok(());
        }
        let file = self.open()?;
        let restored = file.allocate(0..WHOLE_BYTES);
        let mut held = file.size()?;
        // Some file systems keep nothing of an allocation that fails.
        let mut piece = WHOLE_BYTES / 2;
        while restored.is_err() && piece >= BLOCK_BYTES {
            if held + piece < WHOLE_BYTES && file.allocate(held..held + piece).is_ok() {
                held += piece;
            }
            piece /= 2;
        }
        // A sparse copy has the length without the space.
        self.bytes = if restored.is_ok() { WHOLE_BYTES } else { held.min(WHOLE_BYTES - 1) };
        restored
    }

    /// Takes back what has come free. Whoever needs the reserve whole calls [`Reserve::restore`].
    pub(super) fn refill(&mut self) {
        if self.is_kept {
            _ = self.restore();
        }
    }

    /// Gives up `bytes`, or what is left. Says whether there was any.
    pub(super) fn release(&mut self, bytes: u64) -> Result<bool> {
        let file = self.open()?;
        let held = file.size()?;
        self.bytes = held.saturating_sub(bytes.next_multiple_of(BLOCK_BYTES));
        file.set_size(self.bytes)?;
        Ok(self.bytes < held)
    }

    /// The log's id in the name shows that the file is its own.
    fn open(&self) -> Result<NamedFile> {
        self.segments.dir.open(&format!("{}.reserve", self.segments.id), Access::Create)
    }
}
