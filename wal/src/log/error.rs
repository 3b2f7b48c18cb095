//! What can go wrong with a log.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pagecache::Lsn;

use super::format::RECORD_BYTES_MAX;
use crate::twin_file;

/// Why a call on a [`Log`](crate::Log) failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum LogError {
    /// The operating system refused to `action` the file or directory at `path`.
    #[error("cannot {action} {}: {source}", path.display())]
    #[non_exhaustive]
    Io { action: &'static str, path: PathBuf, source: Arc<io::Error> },

    /// Bytes that were synced no longer pass their check. `offset` is where the bad record or
    /// header starts in the file at `path`, or where that file ends too early. A control file
    /// that is older than the segments counts as damaged too.
    #[error("{} is damaged at offset {offset}", path.display())]
    #[non_exhaustive]
    Damaged { path: PathBuf, offset: u64 },

    /// The file at `path` is gone, though the log needs it from `offset` on.
    #[error("{} is missing; the log needs it from offset {offset}", path.display())]
    #[non_exhaustive]
    Missing { path: PathBuf, offset: u64 },

    /// The file at `path` was written in format `version`, by a newer release.
    #[error("{} has format version {version}, which needs a newer release", path.display())]
    #[non_exhaustive]
    NewerFormat { path: PathBuf, version: u32 },

    /// There is no log in `dir`, and the options forbid creating one.
    #[error("there is no log in {}", dir.display())]
    #[non_exhaustive]
    NotFound { dir: PathBuf },

    /// A log was to be created where the file at `path`, which is no log's, has a name that it needs.
    #[error("{} is not a log's file, so no log is created there", path.display())]
    #[non_exhaustive]
    NameTaken { path: PathBuf },

    /// Another handle, in this process or another, has the log in `dir` open.
    #[error("the log in {} is already open", dir.display())]
    #[non_exhaustive]
    Locked { dir: PathBuf },

    /// The `value` of `option` is outside what is `allowed`.
    #[error("{option} is {value}, but must be {allowed}")]
    #[non_exhaustive]
    BadOption { option: &'static str, value: u64, allowed: &'static str },

    /// A record of `bytes` bytes exceeds [`RECORD_BYTES_MAX`].
    #[error("a record of {bytes} bytes exceeds the limit of {RECORD_BYTES_MAX}")]
    #[non_exhaustive]
    TooLarge { bytes: usize },

    /// The log stayed at its size `limit`, in bytes, for as long as the append `waited`.
    #[error("the log stayed at its limit of {limit} bytes for {waited:?}; trim its front")]
    #[non_exhaustive]
    Full { limit: u64, waited: Duration },

    /// `lsn` lies outside the log, which runs from `start` to `end`.
    #[error("position {lsn} is outside the log, which runs from {start} to {end}")]
    #[non_exhaustive]
    OutOfRange { lsn: Lsn, start: Lsn, end: Lsn },

    /// `lsn` lies inside a record.
    #[error("position {lsn} is not the start or the end of a record")]
    #[non_exhaustive]
    InsideRecord { lsn: Lsn },

    /// The log was cut back `to` a position that this reader had already passed.
    #[error("the log was cut back to position {to}, behind this reader")]
    #[non_exhaustive]
    CutBack { to: Lsn },

    /// The log was opened read-only.
    #[error("the log is open read-only")]
    ReadOnly,

    /// The log has been closed.
    #[error("the log is closed")]
    Closed,

    /// The handle belongs to the process that this one was forked from.
    #[error("the log belongs to the parent of this forked process")]
    Forked,

    /// The log takes no more work until it is reopened. The `cause` is the failed I/O, or `None`
    /// after a panic or a call of [`Log::poison`](crate::Log::poison).
    #[error("the log is poisoned and must be reopened{}", because(.cause.as_deref()))]
    #[non_exhaustive]
    Poisoned {
        #[source]
        cause: Option<Arc<LogError>>,
    },
}

pub(super) type Result<T> = std::result::Result<T, LogError>;

impl LogError {
    /// Whether the call failed for lack of disk space.
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io { source, .. } if pagecache::fs::is_disk_full(source))
    }

    pub(super) fn io(action: &'static str, path: impl Into<PathBuf>, source: io::Error) -> Self {
        Self::Io { action, path: path.into(), source: Arc::new(source) }
    }

    /// Whether the error proves that a file is not what the log wrote, as a failed read does not.
    pub(super) fn is_defect(&self) -> bool {
        matches!(self, Self::Damaged { .. } | Self::Missing { .. } | Self::NewerFormat { .. })
    }
}

impl From<twin_file::Error> for LogError {
    fn from(error: twin_file::Error) -> Self {
        match error {
            twin_file::Error::Io { action, path, source } => Self::io(action, path, source),
            twin_file::Error::NewerFormat { path, version } => Self::NewerFormat { path, version },
        }
    }
}

fn because(cause: Option<&LogError>) -> String {
    cause.map_or_else(String::new, |cause| format!(": {cause}"))
}
