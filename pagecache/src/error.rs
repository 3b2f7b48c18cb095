//! What can go wrong in a pool.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::{FileId, Lsn, PageId};

/// The result of a call on a pool.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call on a pool failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Every frame stayed latched for the whole of [`frame_wait`](crate::PoolOptions::frame_wait).
    #[error("every frame of the pool is latched; hold fewer pages or give it more memory")]
    PoolFull,

    /// A page on disk is torn or damaged.
    #[error("{page} is damaged: its checksum does not match")]
    #[non_exhaustive]
    Checksum {
        /// The page that was asked for.
        page: PageId,
    },

    /// An intact page lies where another belongs.
    #[error("{found} lies in the place of {page}")]
    #[non_exhaustive]
    Misplaced {
        /// The page that was asked for.
        page: PageId,
        /// The page that is there.
        found: PageId,
    },

    /// A page was written in a format that this release does not know.
    #[error("{page} has format version {version}, which needs a newer release")]
    #[non_exhaustive]
    Version {
        /// The page that was asked for.
        page: PageId,
        /// The version in its header.
        version: u16,
    },

    /// A page lies past the end of its file.
    #[error("{page} does not exist: the file has {page_count} pages")]
    #[non_exhaustive]
    OutOfRange {
        /// The page that was asked for.
        page: PageId,
        /// The length of the file in pages.
        page_count: u32,
    },

    /// No file is open under this id.
    #[error("file {0} is not open")]
    UnknownFile(FileId),

    /// A file is open under this id already.
    #[error("file {0} is open already")]
    FileIdTaken(FileId),

    /// The file was opened for reading only.
    #[error("file {0} is open for reading only")]
    ReadOnly(FileId),

    /// The file system failed.
    #[error("cannot {action} {}: {source}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was tried, such as "read".
        action: &'static str,
        /// The file or directory.
        path: Arc<Path>,
        /// The file system's error.
        source: io::Error,
    },

    /// The log could not be flushed, so the pages that depend on it stay dirty and unwritten.
    #[error("cannot write {page} before the log is flushed to {lsn}: {source}")]
    #[non_exhaustive]
    Log {
        /// The page that needs the most of the log.
        page: PageId,
        /// That page's position in the log.
        lsn: Lsn,
        /// The log's error.
        source: Box<dyn std::error::Error + Send + Sync>,
    },

    /// The size asked of a pool is outside its limits.
    #[error("a pool of {bytes} bytes is not possible: it takes from {min} to {max}")]
    #[non_exhaustive]
    Size {
        /// The size asked for.
        bytes: usize,
        /// The least size allowed.
        min: usize,
        /// The greatest size allowed.
        max: usize,
    },

    /// The operating system refused memory or a thread.
    #[error("cannot get memory or a thread for the pool: {0}")]
    Resources(#[source] io::Error),

    /// The pool has stopped, for the reason that [`poison_cause`](crate::Pool::poison_cause) gives.
    #[error("the pool has stopped after a failure; its files must be opened again")]
    Poisoned,
}
