//! How a log is opened.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pagecache::Lsn;
use pagecache::fs::{Access, Directory, FileSystem, OsFileSystem};

use super::control::{self, SEGMENT_BYTES, START_MAX};
use super::dir::{Dir, LOCK_NAME, segment_name};
use super::error::{LogError, Result};
use super::recover::{InspectedLog, OnDamage};
use super::segments::Segments;
use super::{Log, LogId, LogSalvage};
use crate::dirs;
#[cfg(feature = "reference")]
use crate::reference::Arm;

/// What a commit has survived by the time it returns. Whatever the level, a crash leaves a prefix
/// of the commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Durability {
    /// It is on the disk, and survives a power cut.
    #[default]
    Sync,
    /// It is with the operating system, and survives the death of the process.
    Written,
    /// It is in memory. The background thread syncs it within 200 ms.
    Buffered,
}

/// Settings for opening a [`Log`].
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let dir = scratch.path().join("db");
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
    fs: Arc<dyn FileSystem>,
    pub(super) durability: Durability,
    pub(super) segment_bytes: u64,
    pub(super) spare_segments: u32,
    pub(super) ring_bytes: usize,
    pub(crate) bytes_max: u64,
    pub(crate) full_timeout: Duration,
    pub(super) background: bool,
    pub(super) read_only: bool,
    pub(super) create: bool,
    pub(super) origin: Option<(LogId, Lsn)>,
    /// A store's log keeps space back for checkpoints.
    pub(crate) is_a_stores: bool,
    #[cfg(feature = "reference")]
    pub(super) arm: Option<Arm>,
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
            read_only: false,
            create: true,
            origin: None,
            is_a_stores: false,
            #[cfg(feature = "reference")]
            arm: None,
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

    /// Opens the log in `dir`, verifies all of it, and drops a [torn tail](Log::dropped_tail).
    ///
    /// # Errors
    ///
    /// [`LogError::Damaged`] or [`LogError::Missing`] if synced data is lost, in which case nothing
    /// has been changed; [`LogError::Locked`] if the log is open already.
    pub fn open(&self, dir: impl AsRef<Path>) -> Result<Log> {
        self.inspect(self.open_dir(dir.as_ref())?)?.open()
    }

    /// The part of [`LogOptions::open`] that changes nothing in a log that exists.
    pub(crate) fn inspect(&self, dir: Arc<dyn Directory>) -> Result<InspectedLog> {
        self.clone().inspect_with(dir, OnDamage::Refuse)
    }

    /// Ends a damaged log after its last good group, so that it opens again, and reports the loss.
    /// With [`LogOptions::read_only`] it only reports.
    ///
    /// Later appends overwrite whatever followed the damage: copy the directory first.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir()?;
    /// # let dir = scratch.path().join("db");
    /// # wal::Log::open(&dir)?.close()?;
    /// let preview = wal::LogOptions::new().read_only(true).salvage(&dir)?;
    /// if let Some(damage) = preview.damage {
    ///     println!("{damage}: a salvage would lose {} bytes", preview.lost_bytes);
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there is no log, if I/O fails, or if both copies of the control file are lost.
    pub fn salvage(&self, dir: impl AsRef<Path>) -> Result<LogSalvage> {
        self.salvage_needing(self.clone().create(false).open_dir(dir.as_ref())?, Lsn::default())
    }

    /// Like [`LogOptions::salvage`] for a caller who needs nothing before `needed`, the start of a
    /// group. Damage before it costs the front of the log, and not the rest.
    pub(crate) fn salvage_needing(
        &self,
        dir: Arc<dyn Directory>,
        needed: Lsn,
    ) -> Result<LogSalvage> {
        let on_damage = OnDamage::KeepPrefix { needed: needed.get() };
        Ok(self.clone().create(false).inspect_with(dir, on_damage)?.recover()?.report)
    }

    /// The id of the log in `dir`, read without changing anything. `None` if no control file is whole.
    pub(crate) fn id_in(dir: Arc<dyn Directory>) -> Result<Option<LogId>> {
        match control::load(&Dir(dir), Access::Read) {
            Err(LogError::Damaged { .. } | LogError::Missing { .. }) => Ok(None),
            found => Ok(found?.1.map(|control| control.id)),
        }
    }

    /// Whether creating a log writes a file of this name.
    pub(crate) fn is_first_name(name: &str) -> bool {
        name == LOCK_NAME || control::NAMES.contains(&name)
    }

    /// Clears `dir` of the log `id`, however damaged, so that a new one can be created there.
    pub(crate) fn discard(dir: Arc<dyn Directory>, id: LogId) -> Result<()> {
        // Each position then names a segment.
        let segments = Segments::new(Dir(dir), id, 1);
        let dir = &segments.dir;
        for start in dir.segment_starts()? {
            match segments.owns(start)? {
                true => segments.remove(start)?,
                false => dir.set_aside(&segment_name(start))?,
            }
        }
        for name in control::NAMES {
            dir.remove(name)?;
        }
        dir.sync()
    }

    pub(super) fn may_create(&self) -> bool {
        self.create && !self.read_only
    }

    fn open_dir(&self, path: &Path) -> Result<Arc<dyn Directory>> {
        self.check()?;
        if self.may_create() {
            return dirs::open_or_create(&*self.fs, path)
                .map_err(|e| LogError::io("open", path, e));
        }
        let dir = dirs::if_found(self.fs.open_dir(path)).map_err(|e| LogError::io("open", path, e));
        dir?.ok_or_else(|| LogError::NotFound { dir: path.into() })
    }

    fn inspect_with(self, dir: Arc<dyn Directory>, on_damage: OnDamage) -> Result<InspectedLog> {
        self.check()?;
        InspectedLog::new(Dir(dir), self, on_damage)
    }

    fn check(&self) -> Result<()> {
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
