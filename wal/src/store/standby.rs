//! A store that replays another's log.
//!
//! It appends the primary's records to a log of its own, where they get the same positions. So the
//! write-ahead rule, recovery and backup work as on a primary, and promotion only opens the gate.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use pagecache::Lsn;
use parking_lot::{Condvar, Mutex};

use super::Store;
use super::control::State;
use super::error::{Result, StoreError};
use super::frame::{Frame, Frames, Kind, StreamFault};
use super::history::History;
use super::record::{Items, Record};
use super::replay::Replay;
use super::shared::{Mode, PoisonOnUnwind, Shared};
use super::wire::{Input, Malformed};
use crate::FRAMING_BYTES;

/// A copy of a store that follows the original's log, serves reads meanwhile, and can take over.
///
/// It starts from a [`Store::backup`], opened with
/// [`StoreOptions::open_standby`](super::StoreOptions::open_standby). Clones share the standby.
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let dir = scratch.path().join("db");
/// # use wal::{FileKind, Logging};
/// # let copy = scratch.path().join("copy");
/// let primary = wal::Store::open(&dir)?;
/// primary.keep_log("replica", primary.position())?;
/// primary.backup(&copy)?;
/// let standby = wal::StoreOptions::new().open_standby(&copy)?;
///
/// primary.create_file("rows", FileKind::PLAIN, Logging::Logged)?;
/// let reached = standby.apply(primary.ship(standby.position()?)?)?;
/// primary.keep_log("replica", reached)?;
///
/// primary.close()?;
/// assert!(standby.promote()?.file("rows").is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Standby {
    store: Store,
    following: Arc<Following>,
}

#[derive(Debug, Default)]
struct Following {
    /// The number of the stream that may apply. Held while a batch is applied.
    stream: Mutex<u64>,
    /// The end of the last batch applied.
    applied: Mutex<Lsn>,
    advanced: Condvar,
}

impl Standby {
    pub(super) fn new(store: Store) -> Self {
        let following = Following { applied: Mutex::new(store.position()), ..Following::default() };
        Self { store, following: Arc::new(following) }
    }

    /// The store, for reading and for closing. Each commit of the primary appears in it at once.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Makes what has been applied durable, and returns its end: the position to ask
    /// [`Store::ship`] for, and to give to [`Store::keep_log`].
    ///
    /// # Errors
    ///
    /// If the log fails.
    pub fn position(&self) -> Result<Lsn> {
        self.store.shared.sync_log()
    }

    /// Waits until reads show the primary's commit at `lsn`. Returns `false` after `timeout`.
    pub fn wait_applied(&self, lsn: Lsn, timeout: Duration) -> bool {
        let mut applied = self.following.applied.lock();
        self.following.advanced.wait_while_for(&mut applied, |applied| *applied < lsn, timeout);
        *applied >= lsn
    }

    /// Applies the bytes of a [`LogStream`](super::LogStream) until it ends, and returns the new
    /// [`position`](Standby::position). Commits that the standby has already are skipped. A later
    /// call supersedes this one, so a connection that hangs need not be torn down first.
    ///
    /// # Errors
    ///
    /// After a [`StoreError::Stream`], a full disk or pool, or a missing handler the standby is sound, and
    /// resumes with a new stream. A failed write, a bad op or a page that differs poisons it.
    pub fn apply(&self, stream: impl Read) -> Result<Lsn> {
        let shared = &*self.store.shared;
        shared.check_process()?;
        let mut frames = Frames::new(stream);
        let (number, mut replay) = self.greet(&mut frames)?;
        loop {
            let frame = self.next_frame(&mut frames)?;
            let current = self.following.stream.lock();
            self.check_following(*current == number)?;
            match frame.kind {
                Kind::Greeting => return Err(frames.damaged().into()),
                Kind::Batch => {
                    let applied = shared.apply_batch(&mut replay, frame.position, &frames);
                    *self.following.applied.lock() = shared.log.end();
                    self.following.advanced.notify_all();
                    applied?;
                }
                Kind::Farewell => {
                    shared.check_no_gap(frame.position)?;
                    return self.position();
                }
            }
        }
    }

    /// Makes the standby a primary, durably, and returns it. Handles from [`Standby::store`]
    /// become writable too. Stop the old primary first: nothing here keeps it from writing.
    ///
    /// # Errors
    ///
    /// If the store is closed or poisoned, or on an I/O error.
    pub fn promote(&self) -> Result<Store> {
        let shared = &self.store.shared;
        shared.check_process()?;
        let _current = self.following.stream.lock();
        let _checkpointing = shared.checkpointing.lock();
        shared.check_open()?;
        if shared.mode.is(Mode::Standby) {
            shared.become_primary(State::Running)?;
        }
        Ok(self.store.clone())
    }

    /// Checks that the stream continues this standby's log, and makes it the one that may apply.
    fn greet(&self, frames: &mut Frames<impl Read>) -> Result<(u64, Replay<'_>)> {
        let shared = &*self.store.shared;
        let frame = self.next_frame(frames)?;
        let history = History::decode(&mut Input(frames.payload())).ok();
        let history = history.filter(|_| frame.kind == Kind::Greeting).ok_or(frames.damaged())?;

        let mut current = self.following.stream.lock();
        let mut ledger = shared.ledger.lock();
        self.check_following(true)?;
        let position = shared.log.end();
        if !history.agrees_with(&ledger.control.history, position) {
            return Err(StreamFault::Diverged { position }.into());
        }
        shared.check_no_gap(frame.position)?;
        if history != ledger.control.history {
            shared.save(&mut ledger, |control| control.history = history)?;
        }
        *current += 1;
        Ok((*current, Replay::new(shared, usize::MAX)))
    }

    fn next_frame(&self, frames: &mut Frames<impl Read>) -> Result<Frame, StreamFault> {
        let frame = frames.next()?;
        if frame.log_id == self.store.shared.log.id() {
            Ok(frame)
        } else {
            Err(StreamFault::Foreign)
        }
    }

    fn check_following(&self, is_current: bool) -> Result<()> {
        self.store.shared.check_open()?;
        if is_current && self.store.shared.mode.is(Mode::Standby) {
            return Ok(());
        }
        Err(StreamFault::Superseded.into())
    }
}

impl Shared {
    fn check_no_gap(&self, found: Lsn) -> Result<(), StreamFault> {
        let expected = self.log.end();
        if found > expected { Err(StreamFault::Gap { expected, found }) } else { Ok(()) }
    }

    fn apply_batch(
        &self,
        replay: &mut Replay<'_>,
        mut start: Lsn,
        frames: &Frames<impl Read>,
    ) -> Result<()> {
        // Closing takes this too, and so never comes in the middle of a record.
        let _checkpointing = self.checkpointing.lock();
        self.check_open()?;
        self.check_no_gap(start)?;
        let mut input = Input(frames.payload());
        while !input.0.is_empty() {
            let record = input.string().map_err(|_| frames.damaged())?;
            let end = Lsn::new(start.get() + FRAMING_BYTES as u64 + record.len() as u64);
            let position = self.log.end();
            if start == position {
                self.apply_record(replay, record, end)?;
                self.counters.records_replayed.add(1);
            } else if end > position {
                return Err(StreamFault::Diverged { position }.into());
            }
            start = end;
        }
        Ok(())
    }

    fn apply_record(&self, replay: &mut Replay<'_>, record: &[u8], end: Lsn) -> Result<()> {
        let claim = self.claim(record.len())?;
        let log = || match self.append(claim, record)? {
            lsn if lsn == end => Ok(end),
            _ => Err(self.poison(Malformed("it has another position here").at(end))),
        };
        match Record::decode(record).map_err(|why| why.at(end))? {
            Record::Change(items) => {
                let applied = self.apply_change(replay, items, end, log);
                replay.release();
                applied
            }
            Record::Reshape(reshape) => replay.reshape(reshape, end, log),
            Record::Checkpoint => self.follow_checkpoint(log()?),
        }
    }

    /// Logs a change only once it has applied, so that a bad one cannot stop the next recovery.
    fn apply_change(
        &self,
        replay: &mut Replay<'_>,
        items: Items<'_>,
        end: Lsn,
        log: impl FnOnce() -> Result<Lsn>,
    ) -> Result<(), StoreError> {
        replay.latch_all(items, end)?;
        let unwinding = PoisonOnUnwind(self);
        let applied = replay.change(items, end);
        unwinding.disarm();
        applied.and_then(|()| log()).map(drop).map_err(|error| self.poison(error))
    }
}
