//! The primary's end of a log stream.

use std::io::{self, Read};
use std::time::Duration;
use std::{fmt, mem};

use pagecache::Lsn;

use crate::store::checkpoint::SharedControl;
use crate::store::error::{Result, StoreError};
use crate::store::format::stream::{BATCH_BYTES, Kind, Message};
use crate::store::format::wire::put_string;
use crate::store::storage::{Mode, Storage};
use crate::{Follower, LogError, LogId};

/// How long a live stream stays silent at most.
const HEARTBEAT: Duration = Duration::from_millis(250);

/// A store's log as bytes, to be carried to a standby by any means. It holds only commits that are
/// durable on the primary, and does not keep the store open.
///
/// A failure of the log, such as having been trimmed past the stream, is an [`io::Error`] that
/// wraps a [`LogError`].
pub struct LogStream {
    follower: Follower,
    log_id: LogId,
    /// The end of the records that have been put in messages.
    position: Lsn,
    until: Option<Lsn>,
    message: Vec<u8>,
    sent: usize,
    next: Next,
}

/// What comes after the current message.
enum Next {
    Batch,
    Farewell,
    Failure(LogError),
    Nothing,
}

impl LogStream {
    pub(crate) fn new(storage: &Storage, control: &SharedControl, from: Lsn) -> Result<Self> {
        storage.check_open()?;
        if storage.is(Mode::Standby) {
            return Err(StoreError::IsStandby { dir: storage.dir.path.clone() });
        }
        storage.check_log_has(from)?;
        let mut stream = Self {
            until: Some(storage.sync_log()?),
            follower: storage.log.follow(from)?,
            log_id: storage.log.id(),
            position: from,
            message: Vec::new(),
            sent: 0,
            next: Next::Batch,
        };
        Message::begin(&mut stream.message);
        control.lock().saved().timelines.encode(&mut stream.message);
        stream.seal(Kind::Greeting, from);
        Ok(stream)
    }

    /// Makes the stream wait for new commits, until the store closes. While there are none it sends
    /// a few bytes four times a second, so that both ends notice a broken connection.
    #[must_use]
    pub fn follow(self) -> Self {
        Self { until: None, ..self }
    }

    fn seal(&mut self, kind: Kind, position: Lsn) {
        Message { kind, log_id: self.log_id, position }.seal(&mut self.message);
        self.sent = 0;
    }

    fn next_message(&mut self) -> io::Result<()> {
        let start = self.position;
        let kind = match mem::replace(&mut self.next, Next::Nothing) {
            Next::Nothing => return Ok(()),
            Next::Failure(error) => return Err(io::Error::other(error)),
            Next::Batch => Kind::Batch,
            Next::Farewell => Kind::Farewell,
        };
        Message::begin(&mut self.message);
        if kind == Kind::Batch {
            self.next = self.fill_batch();
        }
        self.seal(kind, start);
        Ok(())
    }

    fn fill_batch(&mut self) -> Next {
        let mut patience = HEARTBEAT;
        while Message::payload(&self.message).len() < BATCH_BYTES {
            if self.until.is_some_and(|until| self.position >= until) {
                return Next::Farewell;
            }
            match self.follower.next(mem::take(&mut patience)) {
                Ok(Some(record)) => {
                    put_string(&mut self.message, record.bytes());
                    self.position = record.end();
                }
                Ok(None) => break,
                Err(LogError::Closed) if self.until.is_none() => return Next::Farewell,
                Err(error) => return Next::Failure(error),
            }
        }
        Next::Batch
    }
}

impl Read for LogStream {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.sent == self.message.len() && !into.is_empty() {
            self.next_message()?;
        }
        let bytes = (&self.message[self.sent..]).read(into)?;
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
