//! How a log is opened.

use std::sync::Arc;
use std::time::Duration;

use pagecache::Lsn;
use pagecache::fs::{FileSystem, OsFileSystem};

use super::control::{SEGMENT_BYTES, START_MAX};
use super::error::{LogError, Result};
use super::format::LogId;
#[cfg(doc)]
use crate::Log;
#[cfg(feature = "reference")]
use crate::reference::Arm;

/// What a commit has survived by the time it returns. Whatever the level, a crash leaves a prefix
/// of the commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Durability {
    /// It is on the disk, and survives a power cut.
    #[default]
    Sync,
    /// It is with the operating system, and survives the death of the process. It usually gets
    /// there through [a mapped file](LogOptions::mirror), under which a failing disk ends the process.
    Written,
    /// It is in memory. The background thread syncs it within 200 ms.
    Buffered,
}

/// Settings for opening a [`Log`].
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use wal::{Durability, LogOptions};
///
/// let log = LogOptions::new().durability(Durability::Buffered).bytes_max(1 << 30).open(&dir)?;
/// let end = log.append(b"returns at once")?;
/// log.wait(end, Durability::Sync)?;
/// assert_eq!(log.synced(), end);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LogOptions {
    pub(super) fs: Arc<dyn FileSystem>,
    pub(super) durability: Durability,
    pub(super) segment_bytes: u64,
    pub(super) spare_segments: u32,
    pub(super) ring_bytes: usize,
    pub(crate) bytes_max: u64,
    pub(crate) full_timeout: Duration,
    pub(super) background: bool,
    mirror: bool,
    pub(super) read_only: bool,
    pub(super) create: bool,
    pub(super) origin: Option<(LogId, Lsn)>,
    /// A store's log keeps space back for checkpoints.
    pub(crate) belongs_to_store: bool,
    #[cfg(feature = "reference")]
    pub(super) arm: Option<Arm>,
    #[cfg(feature = "reference")]
    pub(super) cores: Option<usize>,
}

impl Default for LogOptions {
    fn default() -> Self {
        Self {
            fs: Arc::new(OsFileSystem),
            durability: Durability::Sync,
            segment_bytes: 16 << 20,
            spare_segments: 4,
            ring_bytes: 4 << 20,
            bytes_max: u64::MAX,
            full_timeout: Duration::from_secs(30),
            background: true,
            mirror: true,
            read_only: false,
            create: true,
            origin: None,
            belongs_to_store: false,
            #[cfg(feature = "reference")]
            arm: None,
            #[cfg(feature = "reference")]
            cores: None,
        }
    }
}

impl LogOptions {
    /// The defaults, which each method below names.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where the files are. Default: the operating system's file system.
    pub fn file_system(self, fs: Arc<dyn FileSystem>) -> Self {
        Self { fs, ..self }
    }

    /// The durability of [`Log::append`]. Default: [`Durability::Sync`].
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// How much of the log each file holds, from 256 bytes to 1 GiB. A log that exists keeps the
    /// size with which it was created. Default: 16 MiB.
    pub fn segment_bytes(self, segment_bytes: u64) -> Self {
        Self { segment_bytes, ..self }
    }

    /// How many trimmed segments are kept for reuse while the log is busy. Default: 4.
    pub fn spare_segments(self, spare_segments: u32) -> Self {
        Self { spare_segments, ..self }
    }

    /// The memory for records that are not yet written, from 64 bytes to 1 GiB, rounded up to a
    /// power of two. It does not limit the size of a record. Default: 4 MiB.
    pub fn ring_bytes(self, ring_bytes: usize) -> Self {
        Self { ring_bytes, ..self }
    }

    /// Makes appends wait for [`Log::trim_front`] once the log spans this many bytes. An append
    /// that starts below the limit may end above it. Default: no limit.
    pub fn bytes_max(self, bytes: u64) -> Self {
        Self { bytes_max: bytes, ..self }
    }

    /// How long an append waits at the size limit before it fails with [`LogError::Full`].
    /// Default: 30 s.
    pub fn full_timeout(self, full_timeout: Duration) -> Self {
        Self { full_timeout, ..self }
    }

    /// Whether the log has a thread while it is busy. Without one, I/O happens only inside calls:
    /// `Buffered` and `Written` records are not synced until somebody waits for that, and polling
    /// a [`WaitFuture`](crate::WaitFuture) blocks. Default: `true`.
    pub fn background(self, background: bool) -> Self {
        Self { background, ..self }
    }

    /// Whether `Written` commits are copied into a mapped file of up to 1 MiB, where the file system
    /// [allows that](pagecache::fs::File::map). Otherwise each costs a system call.
    ///
    /// If the disk fails under a mapping, the system ends the process, where a failed write would
    /// poison the log. Default: `true`.
    pub fn mirror(self, mirror: bool) -> Self {
        Self { mirror, ..self }
    }

    /// Opens the log without writing anything. Read-only handles exclude a writer, but not each
    /// other. Default: `false`.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Whether a missing log is created, along with its directory. Default: `true`.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// The id and the first position, at most 2<sup>60</sup>, of a log that has to be created: for
    /// a copy of another log. Default: a random id, and zero.
    pub fn create_at(self, id: LogId, start: Lsn) -> Self {
        Self { origin: Some((id, start)), ..self }
    }

    /// Uses a reference algorithm in place of the tuned one. The files are the same.
    #[cfg(feature = "reference")]
    pub fn reference(self, arm: Arm) -> Self {
        Self { arm: Some(arm), ..self }
    }

    /// Sizes the tuned log for a machine of so many `cores`, to count what it would do there.
    #[cfg(feature = "reference")]
    pub fn assume_cores(self, cores: usize) -> Self {
        Self { cores: Some(cores), ..self }
    }

    pub(super) fn may_create(&self) -> bool {
        self.create && !self.read_only
    }

    pub(super) fn wants_mirror(&self) -> bool {
        #[cfg(feature = "reference")]
        if self.arm.is_some() {
            return false;
        }
        self.mirror
    }

    pub(super) fn check(&self) -> Result<()> {
        let start = self.origin.map_or(0, |(_, start)| start.get());
        let limits = [
            ("segment_bytes", self.segment_bytes, SEGMENT_BYTES, "from 256 bytes to 1 GiB"),
            ("ring_bytes", self.ring_bytes as u64, 64..=1 << 30, "from 64 bytes to 1 GiB"),
            ("bytes_max", self.bytes_max, 1..=u64::MAX, "at least 1"),
            ("the first position", start, 0..=START_MAX, "at most 2^60"),
        ];
        for (option, value, range, allowed) in limits {
            if !range.contains(&value) {
                return Err(LogError::BadOption { option, value, allowed });
            }
        }
        Ok(())
    }
}
