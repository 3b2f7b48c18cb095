//! The handle to an open log.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use pagecache::{LogFlush, Lsn, Worker};
use smallvec::SmallVec;

use super::append::Checksummed;
use super::error::Result;
use super::find_end::DroppedTail;
use super::format::{FRAMING_BYTES, LogId};
use super::future::WaitFuture;
use super::options::Durability;
use super::reader::{Follower, Reader};
use super::shared::Shared;
use super::space::{Claim, Urgency};
use super::status::State;
#[cfg(doc)]
use crate::{LogError, LogOptions};

/// A handle to a log. Clones share the log, and dropping the last of them closes it.
///
/// A position counts bytes: a record that starts at `start` ends at
/// `start + FRAMING_BYTES + len`, and the next one starts there.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let log = wal::Log::open(&dir)?;
/// let first_end = log.append(b"first")?;
/// log.append_group(&[b"both", b"none"])?;
///
/// let mut reader = log.read_from(first_end)?;
/// assert_eq!(reader.next()?.map(|record| record.bytes()), Some(&b"both"[..]));
/// log.close()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Log {
    pub(super) shared: Arc<Shared>,
    durability: Durability,
    owner: Arc<Owner>,
}

/// Closes the log when the last handle goes. Readers and futures do not keep it open.
struct Owner {
    shared: Arc<Shared>,
    was_clean: bool,
    dropped_tail: Option<DroppedTail>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        let shared = &self.shared;
        if !shared.status().process.is_current() {
            // The thread and the unwritten records are the parent's.
            return std::mem::forget(Arc::clone(shared));
        }
        // `Log::close` is there for those who want the error.
        let _ = shared.close();
        shared.worker.iter().for_each(Worker::join);
    }
}

impl Log {
    pub(super) fn new(
        shared: Shared,
        durability: Durability,
        was_clean: bool,
        dropped_tail: Option<DroppedTail>,
    ) -> Self {
        let shared = Arc::new(shared);
        shared.start_background();
        let owner = Arc::new(Owner { shared: shared.clone(), was_clean, dropped_tail });
        Self { shared, durability, owner }
    }

    /// Another handle to this log, whose appends have the given durability.
    #[must_use]
    pub fn with_durability(&self, durability: Durability) -> Self {
        Self { durability, ..self.clone() }
    }

    /// The durability of this handle's appends.
    pub fn durability(&self) -> Durability {
        self.durability
    }

    /// Appends a record at this handle's durability, and returns the position of its end.
    ///
    /// # Errors
    ///
    /// [`LogError::TooLarge`], [`LogError::Full`], a [full disk](LogError::is_disk_full) and a lack
    /// of file descriptors append nothing, and leave the log usable. After a failed write or sync it
    /// is poisoned, and reopening it may or may not find the record.
    #[inline]
    pub fn append(&self, record: &[u8]) -> Result<Lsn> {
        self.append_with(record, self.durability)
    }

    /// Like [`Log::append`], at the given durability.
    ///
    /// # Errors
    ///
    /// Those of [`Log::append`].
    #[inline]
    pub fn append_with(&self, record: &[u8], durability: Durability) -> Result<Lsn> {
        self.wait_for_room()?;
        let end = self.append_ignoring_limit(record)?;
        self.shared.wait(end.get(), durability)?;
        Ok(end)
    }

    /// A `Buffered` append that never waits for a trim; see [`Log::wait_for_room`].
    #[inline]
    pub(crate) fn append_ignoring_limit(&self, record: &[u8]) -> Result<Lsn> {
        self.shared.append(&[Checksummed::new(record)?]).map(Lsn::new)
    }

    /// Claims the space for a record of up to `len` bytes, if that takes no lock and no I/O.
    #[inline]
    pub(crate) fn try_claim(&self, len: usize) -> Option<Claim<'_>> {
        self.shared.space.try_claim(&self.shared.storage, (FRAMING_BYTES + len) as u64)
    }

    /// Claims the space for a record of up to `len` bytes. A failure leaves the log as it was.
    pub(crate) fn claim(&self, len: usize, urgency: Urgency) -> Result<Claim<'_>> {
        self.shared.claim((FRAMING_BYTES + len) as u64, urgency)
    }

    /// Like [`Log::append_ignoring_limit`], but fails only if the log has stopped.
    #[inline(always)]
    pub(crate) fn append_claimed(&self, claim: Claim<'_>, record: &[u8]) -> Result<Lsn> {
        self.shared.append_claimed(claim, &[Checksummed::new(record)?]).map(Lsn::new)
    }

    /// The position at which the disk would be full, as of the last change to the log's space.
    pub(crate) fn disk_limit(&self) -> Lsn {
        Lsn::new(self.shared.space.limit())
    }

    /// Sets aside the space that the log falls back on when the disk is full, and keeps it so while
    /// `work` runs, which must not use the log.
    pub(crate) fn with_reserve_held<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        let Shared { space, storage, .. } = &*self.shared;
        space.with_allocator(storage, |it| it.reserve.restore().map(|()| work()))
    }

    pub(crate) fn release_reserve(&self) -> Result<()> {
        let Shared { space, storage, .. } = &*self.shared;
        space.with_allocator(storage, |it| it.reserve.release(it.reserve.bytes).map(drop))
    }

    /// Gives back the disk space that no record takes, and wipes the records that were trimmed or
    /// cut. A log with a thread does so by itself after an idle second.
    ///
    /// # Errors
    ///
    /// If the log is not writable, or I/O fails. Only a failed write of its records poisons it.
    pub fn shrink(&self) -> Result<()> {
        self.shared.remove_mirror()?;
        self.shared.space.shrink(&self.shared.storage)
    }

    /// Appends records next to each other, so that a crash keeps all of them or none, and returns
    /// the end of the last. An empty group appends nothing, and stands for the log's end.
    ///
    /// # Errors
    ///
    /// Those of [`Log::append`].
    pub fn append_group(&self, records: &[impl AsRef<[u8]>]) -> Result<Lsn> {
        self.append_group_with(records, self.durability)
    }

    /// Like [`Log::append_group`], at the given durability.
    ///
    /// # Errors
    ///
    /// Those of [`Log::append`].
    pub fn append_group_with(
        &self,
        records: &[impl AsRef<[u8]>],
        durability: Durability,
    ) -> Result<Lsn> {
        let group = records.iter().map(|record| Checksummed::new(record.as_ref()));
        let group: SmallVec<[_; 16]> = group.collect::<Result<_>>()?;
        self.wait_for_room()?;
        let end = self.shared.append(&group)?;
        self.shared.wait(end, durability)?;
        Ok(Lsn::new(end))
    }

    /// Returns once everything before `lsn` has the given durability, doing the I/O if nobody else
    /// is. For `Buffered` there is nothing to wait for.
    ///
    /// # Errors
    ///
    /// If `lsn` lies beyond the end, or the log is poisoned before it gets there.
    #[inline]
    pub fn wait(&self, lsn: Lsn, durability: Durability) -> Result<()> {
        self.shared.wait(lsn.get(), durability)
    }

    /// [`Log::wait`] as a future, for which the background thread does the I/O.
    ///
    /// ```
    /// use wal::{Durability, Log, LogError};
    ///
    /// async fn append_durably(log: &Log, record: &[u8]) -> Result<(), LogError> {
    ///     let end = log.append_with(record, Durability::Buffered)?;
    ///     log.wait_async(end, Durability::Sync).await
    /// }
    /// # let dir = tempfile::tempdir()?;
    /// # let log = Log::open(dir.path())?;
    /// # let mut appending = std::pin::pin!(append_durably(&log, b"record"));
    /// # let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    /// # while appending.as_mut().poll(&mut context)?.is_pending() { std::thread::yield_now() }
    /// # assert_eq!(log.synced(), log.end());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The future gives those of [`Log::wait`].
    pub fn wait_async(&self, lsn: Lsn, durability: Durability) -> WaitFuture {
        WaitFuture::new(self.shared.clone(), lsn.get(), durability)
    }

    /// Waits until the log is below its [size limit](LogOptions::bytes_max), as appends do.
    ///
    /// # Errors
    ///
    /// [`LogError::Full`] after the [time-out](LogOptions::full_timeout), or the reason why the
    /// log can no longer be trimmed.
    #[inline]
    pub fn wait_for_room(&self) -> Result<()> {
        self.shared.quota.wait_for_room(&self.shared.storage, &self.shared.ring)
    }

    pub(crate) fn syncs(&self) -> &super::syncs::Syncs {
        &self.shared.syncs
    }

    /// Whether the log has reached its size limit.
    pub fn is_full(&self) -> bool {
        self.shared.quota.is_full(&self.shared.storage, &self.shared.ring)
    }

    /// Reads the records from `lsn` to the present end, which it first makes as durable as this
    /// handle's appends. A poisoned log is read as far as it is that durable.
    ///
    /// # Errors
    ///
    /// If `lsn` is outside the log or inside a record.
    pub fn read_from(&self, lsn: Lsn) -> Result<Reader> {
        Reader::new(self.shared.clone(), lsn.get(), self.durability)
    }

    /// Reads the records from `lsn` on, waiting for each until it is synced.
    ///
    /// # Errors
    ///
    /// Those of [`Log::read_from`].
    pub fn follow(&self, lsn: Lsn) -> Result<Follower> {
        Follower::new(self.shared.clone(), lsn.get())
    }

    /// Durably drops the records before `lsn`, and frees the segments that held only those. A
    /// position that is already trimmed changes nothing. This works on a full disk.
    ///
    /// # Errors
    ///
    /// If `lsn` is beyond the end or inside a record, or if I/O fails.
    pub fn trim_front(&self, lsn: Lsn) -> Result<()> {
        self.shared.trim_front(lsn.get())
    }

    /// Durably drops the records from `lsn` on, which may lie inside a group. Appends pause
    /// meanwhile, and then use those positions again. A wait is for a position and not for a
    /// record, so one for a dropped record ends in [`LogError::OutOfRange`], or succeeds once new
    /// records have reached that position.
    ///
    /// # Errors
    ///
    /// If `lsn` is outside the log or inside a record, or if I/O fails.
    pub fn cut_back(&self, lsn: Lsn) -> Result<()> {
        self.shared.cut_back(lsn.get())
    }

    /// Syncs the log, marks it as closed cleanly and unlocks its directory. This ends appends
    /// through every handle.
    ///
    /// # Errors
    ///
    /// If the log is poisoned or I/O fails. The directory is unlocked all the same.
    pub fn close(&self) -> Result<()> {
        self.shared.close()
    }

    /// Stops the log as a failed write would: nothing more is written, and waiters fail.
    pub fn poison(&self) {
        if self.shared.status().process.is_current() {
            self.shared.poison(None);
        }
    }

    /// Whether the log has to be reopened before it takes more work.
    pub fn is_poisoned(&self) -> bool {
        self.shared.status().is(State::Poisoned)
    }

    /// Whether this log was new when it was opened, or had been closed after its last use.
    pub fn was_closed_cleanly(&self) -> bool {
        self.owner.was_clean
    }

    /// What the open dropped of a torn tail, if it found one.
    pub fn dropped_tail(&self) -> Option<&DroppedTail> {
        self.owner.dropped_tail.as_ref()
    }

    /// The id that the log was given when it was created.
    pub fn id(&self) -> LogId {
        self.shared.storage.segments.id
    }

    /// The start of the first record.
    pub fn start(&self) -> Lsn {
        Lsn::new(self.shared.storage.start())
    }

    /// The end of the last record, counting appends that are under way.
    pub fn end(&self) -> Lsn {
        Lsn::new(self.shared.ring.end())
    }

    /// How far the log would survive the death of the process.
    pub fn written(&self) -> Lsn {
        Lsn::new(self.shared.survives_kill()).max(self.synced())
    }

    /// How far the log would survive a power cut.
    #[inline]
    pub fn synced(&self) -> Lsn {
        Lsn::new(self.shared.synced.position())
    }
}

impl LogFlush for Log {
    fn flush_to(&self, lsn: Lsn) -> std::result::Result<(), Box<dyn Error + Send + Sync>> {
        Ok(self.wait(lsn, Durability::Sync)?)
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Log")
            .field("dir", &self.shared.storage.segments.dir.path())
            .field("start", &self.start())
            .field("synced", &self.synced())
            .field("end", &self.end())
            .finish_non_exhaustive()
    }
}
