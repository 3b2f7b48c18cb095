//! What can go wrong in a pool.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::{FileId, Lsn, PageId, PageVersion};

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

    /// An intact or blank page is not the one that was last written there.
    #[error(
        "{page} is not what was last written: it was zeroed, a write was lost, or the file is an old copy"
    )]
    #[non_exhaustive]
    Stale {
        /// The page that was asked for.
        page: PageId,
        /// The version that is there.
        found: PageVersion,
        /// That version's position in the log.
        lsn: Lsn,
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

    /// Another pool, in this process or another, has the file open for writing.
    #[error("{} is already open for writing", path.display())]
    #[non_exhaustive]
    Locked {
        /// The file.
        path: Arc<Path>,
    },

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

    /// The pool belongs to the process that this one was forked from.
    #[error("the pool belongs to the parent of this forked process")]
    Forked,
}

impl Error {
    /// The page, if the error says that what the disk holds of it is damaged.
    pub fn damaged_page(&self) -> Option<PageId> {
        match *self {
            Self::Checksum { page } | Self::Misplaced { page, .. } | Self::Stale { page, .. } => {
                Some(page)
            }
            _ => None,
        }
    }

    /// Whether the call failed for lack of disk space.
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io { source, .. } if crate::fs::is_disk_full(source))
    }
}
