//! What can go wrong.

use std::io;

use pagecache::PageId;
use wal::{LogError, StoreError};

/// The result of a call on an index.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call on an index failed. A refused change leaves the index as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A key and its value take more than [`ENTRY_BYTES_MAX`](crate::ENTRY_BYTES_MAX).
    #[error("a key and value of {bytes} bytes are past the limit of {bytes_max}")]
    #[non_exhaustive]
    EntryTooLarge {
        /// The size of key and value together.
        bytes: usize,
        /// The limit.
        bytes_max: usize,
    },

    /// A batch is larger than [`HashIndex::batch_max`](crate::HashIndex::batch_max).
    #[error("a batch of {edits} edits is past the limit of {edits_max} that this cache allows")]
    #[non_exhaustive]
    BatchTooLarge {
        /// The size of the batch.
        edits: usize,
        /// The limit.
        edits_max: usize,
    },

    /// A unique insert found its key present.
    #[error("the key \"{}\" is present already", key.escape_ascii())]
    #[non_exhaustive]
    KeyExists {
        /// The key.
        key: Vec<u8>,
    },

    /// The call acts on all values of one key, which a hash-only index cannot tell from others.
    #[error("a hash-only index cannot tell keys apart, so it only inserts and removes values")]
    NeedsExactKeys,

    /// The store was opened without the index's redo handler.
    #[error("this store cannot hold indexes: open it with `hashidx::store_options`")]
    NeedsStoreOptions,

    /// The store has no index of this name.
    #[error("there is no index named {name:?}")]
    #[non_exhaustive]
    NotFound {
        /// The name.
        name: String,
    },

    /// The store has a file of this name that is something else.
    #[error("the file {name:?} is not a hash index")]
    #[non_exhaustive]
    NotAnIndex {
        /// The name.
        name: String,
    },

    /// A later release wrote the index.
    #[error("index {name:?} has format version {version}; this release reads up to {version_max}")]
    #[non_exhaustive]
    NewerFormat {
        /// The index.
        name: String,
        /// The version that it has.
        version: u16,
        /// The newest version that this release reads.
        version_max: u16,
    },

    /// An option or an argument makes no sense.
    #[error("{0}")]
    Invalid(&'static str),

    /// The index has reached its largest size, a little under 32 TiB.
    #[error("the index has reached its largest size")]
    Full,

    /// A page has a valid checksum but impossible contents.
    #[error("{page} is corrupt: {problem}")]
    #[non_exhaustive]
    Corrupt {
        /// The page.
        page: PageId,
        /// What is wrong with it.
        problem: &'static str,
    },

    /// A stream cannot go on, because a compaction that could not know of it (one on the primary
    /// of this standby, or through another opening of the index) has moved the values that it was
    /// about to read. Start it again.
    #[error("a compaction elsewhere moved values that this stream had yet to read")]
    Interrupted,

    /// The scratch file of a bulk load failed.
    #[error("the scratch file of a bulk load failed: {0}")]
    Scratch(#[source] io::Error),

    /// The store failed: its disk, its log or its cache.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    /// Whether it says that stored data is damaged or missing, which calls for a
    /// [`salvage`](crate::salvage()).
    pub fn is_damage(&self) -> bool {
        let error = match self {
            Self::Store(StoreError::Pool(error)) => return error.damaged_page().is_some(),
            Self::Store(error) => error,
            _ => return matches!(self, Self::Corrupt { .. }),
        };
        matches!(
            error,
            StoreError::VersionsDamaged { .. }
                | StoreError::Log(LogError::Damaged { .. } | LogError::Missing { .. })
                | StoreError::ControlDamaged { .. }
                | StoreError::LogMismatch { .. }
                | StoreError::FileMissing { .. }
                | StoreError::FileShort { .. }
                | StoreError::PageDamaged { .. }
                | StoreError::PageAhead { .. }
                | StoreError::BadRecord { .. }
                | StoreError::BadOp { .. }
        )
    }

    /// Whether the call failed for lack of disk space. It has then changed no entry, reads go on,
    /// and removals followed by [`compact`](crate::HashIndex::compact) make room.
    pub fn is_disk_full(&self) -> bool {
        match self {
            Self::Store(error) => error.is_disk_full(),
            Self::Scratch(error) => pagecache::fs::is_disk_full(error),
            _ => false,
        }
    }

    /// Whether the log is full or a checkpoint overdue.
    pub(crate) fn is_back_pressure(&self) -> bool {
        use StoreError::{CheckpointOverdue, Log};
        matches!(self, Self::Store(CheckpointOverdue { .. } | Log(LogError::Full { .. })))
    }

    /// Whether the file had no such page. Only the error can tell: by the time anyone looks at the
    /// file's length, a page that a compaction cut off may be back.
    pub(crate) fn is_past_the_end(&self) -> bool {
        use pagecache::Error::OutOfRange;
        let Self::Store(error) = self else { return false };
        matches!(error, StoreError::OutOfRange { .. } | StoreError::Pool(OutOfRange { .. }))
    }
}

/// Gives `None` if the page could not be latched because a compaction has just cut it off.
pub(crate) fn unless_cut_off<T>(latched: Result<T, impl Into<Error>>) -> Result<Option<T>> {
    match latched.map_err(Into::into) {
        Err(error) if error.is_past_the_end() => Ok(None),
        latched => latched.map(Some),
    }
}

impl From<pagecache::Error> for Error {
    fn from(error: pagecache::Error) -> Self {
        Self::Store(error.into())
    }
}
