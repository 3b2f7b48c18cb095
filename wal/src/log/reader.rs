//! Reading a log while it is appended to, trimmed and cut.

use std::fmt;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use pagecache::Lsn;

use super::error::{LogError, Result};
use super::options::Durability;
use super::scan::Scanner;
use super::shared::Shared;
use super::status::State;
use super::watermark::Watch;

/// A record, lent by a [`Reader`] or a [`Follower`].
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    start: Lsn,
    end: Lsn,
    ends_group: bool,
    bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// The position from which a reader reads this record: the end of the one before.
    pub fn start(&self) -> Lsn {
        self.start
    }

    /// The position that the append of this record returned.
    pub fn end(&self) -> Lsn {
        self.end
    }

    /// Whether this is the last record of its group, as a record that was appended alone is.
    pub fn ends_group(&self) -> bool {
        self.ends_group
    }

    /// The bytes that were appended.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

/// Reads the records that a log held when [`Log::read_from`](crate::Log::read_from) was called.
pub struct Reader {
    shared: Arc<Shared>,
    scanner: Scanner,
    limit: u64,
    /// The log's epoch when `scanner` and `limit` were last known to be right.
    epoch: u64,
}

impl Reader {
    /// A reader of everything appended so far, from `position` on, once it has `durability`.
    pub(super) fn new(shared: Arc<Shared>, position: u64, durability: Durability) -> Result<Self> {
        shared.status().check_process()?;
        let extent = || (shared.storage.start(), shared.storage.epoch());
        loop {
            let before = extent();
            match Self::try_new(shared.clone(), position, durability) {
                // What was trimmed or cut during the check looks like damage, and is none.
                Err(error) if error.is_defect() && before != extent() => {}
                result => return result,
            }
        }
    }

    fn try_new(shared: Arc<Shared>, position: u64, durability: Durability) -> Result<Self> {
        shared.status().check_process()?;
        if shared.status().is(State::Closed) {
            return Err(LogError::Closed);
        }
        // A poisoned log can still be read as far as it came. Readers read the files, so even a
        // buffered one needs its records written.
        let flushed = shared.flush(shared.ring.end(), durability);
        let reads_mirror = durability != Durability::Sync && shared.status().is(State::Poisoned);
        let mirrored = reads_mirror.then(|| shared.read_on_in_mirror()).transpose()?;
        let epoch = shared.storage.epoch();
        let limit = mirrored.unwrap_or_else(|| shared.watermark(durability).position());
        if position > limit {
            flushed?;
        }
        let reader = Self { scanner: shared.scanner(position), shared, limit, epoch };
        reader.shared.check_boundary(position, limit).map_err(|error| reader.true_cause(error))?;
        Ok(reader)
    }

    /// The start of the next record.
    pub fn position(&self) -> Lsn {
        Lsn::new(self.scanner.position())
    }

    /// The next record, verified against its checksum, or `None` at the end.
    ///
    /// # Errors
    ///
    /// [`LogError::OutOfRange`] or [`LogError::CutBack`] if the log was trimmed or cut past this
    /// reader; otherwise damage or failed I/O. The reader stays where it is, and can try again.
    #[inline]
    #[allow(clippy::should_implement_trait, reason = "an iterator cannot lend")]
    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        loop {
            self.check_position()?;
            let start = self.scanner.position();
            if start >= self.limit {
                return Ok(None);
            }
            match self.scanner.advance(self.limit) {
                Ok(header) => {
                    return Ok(Some(Record {
                        start: Lsn::new(start),
                        end: self.position(),
                        ends_group: !header.continues() || self.scanner.ends_epoch(),
                        bytes: self.scanner.record(start),
                    }));
                }
                Err(_) if self.epoch != self.shared.storage.epoch() => {}
                Err(error) => return Err(self.true_cause(error)),
            }
        }
    }

    #[inline]
    fn check_position(&mut self) -> Result<()> {
        if self.epoch != self.shared.storage.epoch() {
            self.follow_cut()?;
        }
        let position = self.scanner.position();
        if position < self.shared.storage.start() {
            return Err(self.shared.out_of_range(position));
        }
        Ok(())
    }

    #[cold]
    fn follow_cut(&mut self) -> Result<()> {
        let epochs = self.shared.storage.epochs();
        let (cut, position) = (epochs.cut_since(self.epoch), self.scanner.position());
        if let Some(cut) = cut.filter(|&cut| cut < position) {
            return Err(LogError::CutBack { to: Lsn::new(cut) });
        }
        self.limit = self.limit.min(cut.unwrap_or(u64::MAX));
        self.epoch = epochs.current();
        self.scanner = Scanner::new(self.shared.storage.segments.clone(), epochs, position);
        Ok(())
    }

    /// A segment that was trimmed under a reader, or that the log's next owner has changed, looks
    /// like damage and is none.
    #[cold]
    fn true_cause(&self, error: LogError) -> LogError {
        let position = self.scanner.position();
        if position < self.shared.storage.start() {
            self.shared.out_of_range(position)
        } else if error.is_defect() && self.shared.status().is(State::Closed) {
            LogError::Closed
        } else {
            error
        }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("position", &self.position()).finish_non_exhaustive()
    }
}

/// Reads a log's records as they become synced. It never yields one that a crash could take back.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let log = wal::Log::open(&dir)?;
/// let mut follower = log.follow(log.end())?;
/// let writer = log.clone();
/// let writing = std::thread::spawn(move || writer.append(b"news"));
///
/// let record = follower.next(std::time::Duration::from_secs(60))?;
/// assert_eq!(record.map(|record| record.bytes()), Some(&b"news"[..]));
/// # writing.join().unwrap()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Follower(Reader);

impl Follower {
    pub(super) fn new(shared: Arc<Shared>, position: u64) -> Result<Self> {
        Ok(Self(Reader { limit: position, ..Reader::new(shared, position, Durability::Written)? }))
    }

    /// The start of the next record.
    pub fn position(&self) -> Lsn {
        self.0.position()
    }

    /// The next record, or `None` if none is synced within `timeout`.
    ///
    /// # Errors
    ///
    /// Those of [`Reader::next`]; and, once every synced record has been read, the reason why no
    /// more will come, such as [`LogError::Closed`].
    #[inline]
    pub fn next(&mut self, timeout: Duration) -> Result<Option<Record<'_>>> {
        self.0.check_position()?;
        if self.0.scanner.position() >= self.0.limit {
            self.wait_for_more(timeout)?;
        }
        self.0.next()
    }

    fn wait_for_more(&mut self, timeout: Duration) -> Result<()> {
        let (reader, since) = (&mut self.0, Instant::now());
        let target = reader.scanner.position() + 1;
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let mut watch_id = None;
        let result = loop {
            let watch = reader.shared.synced.watch(target, &mut watch_id, &waker);
            if let Err(error) = reader.check_position() {
                break Err(error);
            }
            reader.limit = reader.shared.synced.position();
            let left = timeout.saturating_sub(since.elapsed());
            match watch {
                _ if reader.limit >= target => break Ok(()),
                Watch::Halted => break Err(reader.shared.status().stopped()),
                Watch::Pending if left.is_zero() => break Ok(()),
                Watch::Pending => thread::park_timeout(left),
                Watch::Reached => {}
            }
        };
        reader.shared.synced.unwatch(watch_id);
        result
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
