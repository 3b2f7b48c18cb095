//! What can go wrong.

use std::io;

use pagecache::PageId;
use wal::{LogError, StoreError};

use crate::format::TypeNames;

/// The result of a call on an index.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call on an index failed. A refused change leaves the index as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A key is past [`KEY_BYTES_MAX`](crate::KEY_BYTES_MAX), or a value past
    /// [`VALUE_BYTES_MAX`](crate::VALUE_BYTES_MAX).
    #[error("a {what} of {bytes} bytes or more is past the limit of {bytes_max}")]
    #[non_exhaustive]
    EntryTooLarge {
        /// `key` or `value`.
        what: &'static str,
        /// Its size, or as much of a stream as was read.
        bytes: usize,
        /// The limit.
        bytes_max: usize,
    },

    /// Something that a transaction has read was changed before its commit. It has been rolled
    /// back, and may succeed if it runs again.
    #[error("the transaction conflicts with another commit, and must run again")]
    Conflict,

    /// An earlier call failed in a way that rolled the transaction back.
    #[error("the transaction was rolled back after an earlier error")]
    RolledBack,

    /// A [`commit_together`](crate::commit_together) is past
    /// [`HashIndex::batch_max`](crate::HashIndex::batch_max), and its change cannot become a long one.
    #[error("a change with {edits} edits cannot be lengthened, and one record holds {edits_max}")]
    #[non_exhaustive]
    BatchTooLarge {
        /// The size of the batches.
        edits: usize,
        /// The limit.
        edits_max: usize,
    },

    /// A unique insert found its key present.
    #[error("the key {} is present already", shown(key))]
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

    /// The directory has no index of the default name, but others: perhaps it was renamed.
    /// [`IndexOptions::open_in`](crate::IndexOptions::open_in) opens those, or adds one beside them.
    #[error("the directory has no index of the default name, only {names:?}; use `open_in`")]
    #[non_exhaustive]
    OnlyNamedIndexes {
        /// Their names.
        names: Vec<String>,
    },

    /// The store has a file of this name that is something else.
    #[error("the file {name:?} is not a hash index")]
    #[non_exhaustive]
    NotAnIndex {
        /// The name.
        name: String,
    },

    /// The index was made with other types. [`TypedIndex::retype`](crate::TypedIndex::retype) changes
    /// them.
    #[error(
        "index {name:?} has the types {stored}, not {wanted}; `TypedIndex::retype` changes them"
    )]
    #[non_exhaustive]
    WrongTypes {
        /// The index.
        name: String,
        /// The types that it has.
        stored: Box<TypeNames>,
        /// Those that it was opened with.
        wanted: Box<TypeNames>,
    },

    /// The index holds bytes of no known type. [`TypedIndex::retype`](crate::TypedIndex::retype) gives
    /// it types.
    #[error("index {name:?} has no types; in a writable store, `TypedIndex::retype` gives it some")]
    #[non_exhaustive]
    Untyped {
        /// The index.
        name: String,
    },

    /// A [`Codec`](crate::Codec) refused a key or a value.
    #[error("cannot encode a {codec}: {reason}")]
    #[non_exhaustive]
    Encode {
        /// Its name.
        codec: String,
        /// Its reason.
        reason: Box<dyn std::error::Error + Send + Sync>,
    },

    /// A [`Codec`](crate::Codec) refused stored bytes. They were written as bytes, or the type has
    /// changed since.
    #[error("cannot decode a stored {codec}{}: {reason}", at_key(key))]
    #[non_exhaustive]
    Decode {
        /// Its name.
        codec: String,
        /// The bytes of the entry's key, if the call did not name it.
        key: Option<Vec<u8>>,
        /// Its reason.
        reason: Box<dyn std::error::Error + Send + Sync>,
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

    /// The index was told to expect more than fits in 16 TiB of buckets, or some 25 values of one
    /// key have the same hash of 48 bits.
    #[error("the index cannot hold that much")]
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

    /// The value that a [`ValueReader`](crate::ValueReader) was reading has been removed. That cannot
    /// happen to one of a [`Snapshot`](crate::Snapshot). `retain` gives it too, for a key of format
    /// version 1 that the disk had no room to upgrade, and that changes meanwhile.
    #[error("what this stream had yet to read was removed or replaced")]
    Interrupted,

    /// The reader that a value was to come from failed. Nothing was inserted.
    #[error("cannot read the value to insert: {0}")]
    Source(#[source] io::Error),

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

    pub(crate) fn check_size(what: &'static str, bytes: usize, bytes_max: usize) -> Result<()> {
        if bytes > bytes_max { Err(Self::EntryTooLarge { what, bytes, bytes_max }) } else { Ok(()) }
    }

    /// Whether the log is full or a checkpoint overdue.
    pub(crate) fn is_back_pressure(&self) -> bool {
        use StoreError::{CheckpointOverdue, Log};
        matches!(self, Self::Store(CheckpointOverdue { .. } | Log(LogError::Full { .. })))
    }

    /// Whether the file had no such page. Only the error can tell: by the time anyone looks at the
    /// file's length, a page that was cut off may be back.
    pub(crate) fn is_past_the_end(&self) -> bool {
        use pagecache::Error::OutOfRange;
        let Self::Store(error) = self else { return false };
        matches!(error, StoreError::OutOfRange { .. } | StoreError::Pool(OutOfRange { .. }))
    }
}

fn at_key(key: &Option<Vec<u8>>) -> String {
    key.as_deref().map(|key| format!(" at the key {}", shown(key))).unwrap_or_default()
}

fn shown(key: &[u8]) -> String {
    const SHOWN_BYTES_MAX: usize = 100;
    let more = if key.len() > SHOWN_BYTES_MAX { "..." } else { "" };
    format!("\"{}\"{more}", key[..key.len().min(SHOWN_BYTES_MAX)].escape_ascii())
}

/// Gives `None` if the page could not be latched because the file has just shrunk.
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
