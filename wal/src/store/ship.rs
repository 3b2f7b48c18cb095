//! The primary's end of a log stream.

use std::io::{self, Read};
use std::time::Duration;
use std::{fmt, mem};

use pagecache::Lsn;

use super::Store;
use super::error::{Result, StoreError};
use super::frame::{BATCH_BYTES, Frame, Kind};
use super::shared::Mode;
use super::wire::put_string;
use crate::{Follower, LogError, LogId};

/// How long a live stream stays silent at most.
const HEARTBEAT: Duration = Duration::from_millis(250);

impl Store {
    /// The log from `from` on, as bytes for [`Standby::apply`](super::Standby::apply).
    ///
    /// The stream holds every commit so far, which this call makes durable, and then ends, unless
    /// it is told to [`follow`](LogStream::follow). It does not keep the log from being trimmed:
    /// see [`Store::keep_log`].
    ///
    /// # Errors
    ///
    /// If the log does not hold `from`, or the store is a standby, closed or poisoned.
    pub fn ship(&self, from: Lsn) -> Result<LogStream> {
        let shared = &self.shared;
        shared.check_open()?;
        if shared.mode.is(Mode::Standby) {
            return Err(StoreError::IsStandby { dir: shared.dir.path.clone() });
        }
        shared.check_log_has(from)?;
        let mut stream = LogStream {
            until: Some(shared.sync_log()?),
            follower: shared.log.follow(from)?,
            log_id: shared.log.id(),
            position: from,
            frame: Vec::new(),
            sent: 0,
            progress: Progress::Sending,
        };
        Frame::begin(&mut stream.frame);
        shared.ledger.lock().control.history.encode(&mut stream.frame);
        stream.seal(Kind::Greeting, from);
        Ok(stream)
    }
}

/// A store's log as bytes, to be carried to a standby by any means. It holds only commits that are
/// durable on the primary, and does not keep the store open.
///
/// A failure of the log, such as having been trimmed past the stream, is an [`io::Error`] that
/// wraps a [`LogError`].
pub struct LogStream {
    follower: Follower,
    log_id: LogId,
    /// The end of the records that have been put in frames.
    position: Lsn,
    until: Option<Lsn>,
    frame: Vec<u8>,
    sent: usize,
    progress: Progress,
}

/// What comes after the current frame.
enum Progress {
    Sending,
    Farewell,
    Failure(LogError),
    Nothing,
}

impl LogStream {
    /// Makes the stream wait for new commits, until the store closes. While there are none it sends
    /// a few bytes four times a second, so that both ends notice a broken connection.
    #[must_use]
    pub fn follow(self) -> Self {
        Self { until: None, ..self }
    }

    fn seal(&mut self, kind: Kind, position: Lsn) {
        Frame { kind, log_id: self.log_id, position }.seal(&mut self.frame);
        self.sent = 0;
    }

    fn next_frame(&mut self) -> io::Result<()> {
        let start = self.position;
        let kind = match mem::replace(&mut self.progress, Progress::Nothing) {
            Progress::Nothing => return Ok(()),
            Progress::Failure(error) => return Err(io::Error::other(error)),
            Progress::Sending => Kind::Batch,
            Progress::Farewell => Kind::Farewell,
        };
        Frame::begin(&mut self.frame);
        if kind == Kind::Batch {
            self.progress = self.fill_batch();
        }
        self.seal(kind, start);
        Ok(())
    }

    fn fill_batch(&mut self) -> Progress {
        let mut patience = HEARTBEAT;
        while Frame::payload(&self.frame).len() < BATCH_BYTES {
            if self.until.is_some_and(|until| self.position >= until) {
                return Progress::Farewell;
            }
            match self.follower.next(mem::take(&mut patience)) {
                Ok(Some(record)) => {
                    put_string(&mut self.frame, record.bytes());
                    self.position = record.end();
                }
                Ok(None) => break,
                Err(LogError::Closed) if self.until.is_none() => return Progress::Farewell,
                Err(error) => return Progress::Failure(error),
            }
        }
        Progress::Sending
    }
}

impl Read for LogStream {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.sent == self.frame.len() && !into.is_empty() {
            self.next_frame()?;
        }
        let bytes = (&self.frame[self.sent..]).read(into)?;
        self.sent += bytes;
        Ok(bytes)
    }
}

impl fmt::Debug for LogStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LogStream")
            .field("position", &self.position)
            .field("until", &self.until)
            .finish_non_exhaustive()
    }
}
