//! A store that replays another's log.
//!
//! It appends the primary's records to a log of its own, where they get the same positions. So the
//! write-ahead rule, recovery and backup work as on a primary, and promotion only opens the gate.

use std::cmp::Ordering;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use pagecache::Lsn;
use pagecache::sync::native::{Condvar, FairMutex, Mutex};

use crate::FRAMING_BYTES;
use crate::log::Urgency;
use crate::store::checkpoint::Turn;
use crate::store::error::{Result, StoreError, StreamFault};
use crate::store::format::stream::{Kind, Message, Messages};
use crate::store::format::wire::Input;
use crate::store::format::{Items, Long, Malformed, Record, State, Timelines};
use crate::store::parts::Parts;
use crate::store::recovery::Replay;
use crate::store::storage::Mode;

pub struct Following {
    parts: Arc<Parts>,
    /// The number of the stream that may apply. Held while a batch is applied.
    stream: FairMutex<u64>,
    /// The end of the last batch applied.
    applied: Mutex<Lsn>,
    advanced: Condvar,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Batch {
    Applied,
    /// The replay has come as far as it should.
    Stopped,
}

impl Following {
    pub fn new(parts: Arc<Parts>) -> Self {
        let applied = Mutex::new(parts.storage.log.end());
        Self { parts, stream: FairMutex::new(0), applied, advanced: Condvar::new() }
    }

    pub fn wait_applied(&self, lsn: Lsn, timeout: Duration) -> bool {
        let Ok(()) = self.parts.storage.check_process() else { return false };
        let mut applied = self.applied.lock();
        self.advanced.wait_while_for(&mut applied, |applied| *applied < lsn, timeout);
        *applied >= lsn
    }

    /// Applies no record that ends after `until`, and returns once it has come that far.
    pub fn apply(&self, stream: impl Read, until: Option<Lsn>) -> Result<Lsn> {
        let storage = &*self.parts.storage;
        storage.check_process()?;
        let missed = |wanted| StoreError::PositionMissed { wanted, reached: storage.log.end() };
        if let Some(wanted) = until {
            // An earlier stream must not go past it meanwhile.
            *self.stream.lock() += 1;
            match wanted.cmp(&storage.log.end()) {
                Ordering::Less => return Err(missed(wanted)),
                Ordering::Equal => return storage.sync_log(),
                Ordering::Greater => {}
            }
        }
        let mut messages = Messages::new(stream);
        let (number, mut replay) = self.greet(&mut messages)?;
        loop {
            let message = self.next_message(&mut messages)?;
            let current = self.stream.lock();
            self.check_following(*current == number)?;
            match message.kind {
                Kind::Greeting => return Err(messages.damaged().into()),
                Kind::Batch => {
                    let applied = self.apply_batch(&mut replay, message.position, &messages, until);
                    *self.applied.lock() = storage.log.end();
                    self.advanced.notify_all();
                    if applied? == Batch::Stopped {
                        // A later stream may have come and gone before this one's greeting.
                        let (end, wanted) = (storage.sync_log()?, until.unwrap_or_default());
                        return if end > wanted { Err(missed(wanted)) } else { Ok(end) };
                    }
                }
                Kind::Farewell => {
                    self.check_no_gap(message.position)?;
                    let end = storage.sync_log()?;
                    return until.map_or(Ok(end), |wanted| Err(missed(wanted)));
                }
            }
        }
    }

    pub fn promote(&self) -> Result<()> {
        let Parts { storage, checkpointer, .. } = &*self.parts;
        storage.check_process()?;
        let (_current, turn) = (self.stream.lock(), checkpointer.turn.lock());
        storage.check_open()?;
        if storage.is(Mode::Standby) {
            self.parts.become_primary(&turn, State::Running)?;
        }
        Ok(())
    }

    /// Checks that the stream continues this standby's log, and makes it the one that may apply.
    fn greet(&self, messages: &mut Messages<impl Read>) -> Result<(u64, Replay<'_>)> {
        let Parts { storage, files, control, .. } = &*self.parts;
        let message = self.next_message(messages)?;
        let timelines = Timelines::decode(&mut Input(messages.payload())).ok();
        let timelines =
            timelines.filter(|_| message.kind == Kind::Greeting).ok_or(messages.damaged())?;

        let (mut current, mut control) = (self.stream.lock(), control.lock());
        self.check_following(true)?;
        let position = storage.log.end();
        if !timelines.agrees_with(&control.saved().timelines, position) {
            return Err(StreamFault::Diverged { position }.into());
        }
        self.check_no_gap(message.position)?;
        if timelines != control.saved().timelines {
            control.save(|control| control.timelines = timelines)?;
        }
        *current += 1;
        Ok((*current, Replay::new(storage, files, usize::MAX)))
    }

    fn next_message(&self, messages: &mut Messages<impl Read>) -> Result<Message, StreamFault> {
        let is_ours = |message: &Message| message.log_id == self.parts.storage.log.id();
        Some(messages.next()?).filter(is_ours).ok_or(StreamFault::Foreign)
    }

    fn check_following(&self, is_current: bool) -> Result<()> {
        self.parts.storage.check_open()?;
        if is_current && self.parts.storage.is(Mode::Standby) {
            return Ok(());
        }
        Err(StreamFault::Superseded.into())
    }

    fn check_no_gap(&self, found: Lsn) -> Result<(), StreamFault> {
        let expected = self.parts.storage.log.end();
        if found > expected { Err(StreamFault::Gap { expected, found }) } else { Ok(()) }
    }

    fn apply_batch(
        &self,
        replay: &mut Replay<'_>,
        mut start: Lsn,
        messages: &Messages<impl Read>,
        until: Option<Lsn>,
    ) -> Result<Batch> {
        let Parts { storage, checkpointer, .. } = &*self.parts;
        // Closing takes this too, and so never comes in the middle of a record.
        let turn = checkpointer.turn.lock();
        storage.check_open()?;
        self.check_no_gap(start)?;
        let mut input = Input(messages.payload());
        while !input.0.is_empty() {
            let record = input.string().map_err(|_| messages.damaged())?;
            let end = Lsn::new(start.get() + FRAMING_BYTES as u64 + record.len() as u64);
            let position = storage.log.end();
            if start == position {
                if until.is_some_and(|until| end > until) {
                    return Ok(Batch::Stopped);
                }
                self.apply_record(&turn, replay, record, end)?;
                storage.counters.records_replayed.add(1);
            } else if end > position {
                return Err(StreamFault::Diverged { position }.into());
            }
            start = end;
        }
        Ok(if until == Some(storage.log.end()) { Batch::Stopped } else { Batch::Applied })
    }

    fn apply_record(
        &self,
        turn: &Turn<'_>,
        replay: &mut Replay<'_>,
        record: &[u8],
        end: Lsn,
    ) -> Result<()> {
        let Parts { storage, checkpointer, pipeline, file_ops, long_files, .. } = &*self.parts;
        let claim = match Long::decode(record) {
            Some(Long::Commit | Long::RollBack) => {
                pipeline.claim_as(record.len(), Urgency::Checkpoint)?
            }
            _ => pipeline.claim(record.len())?,
        };
        let log = || match pipeline.append(claim, record)? {
            lsn if lsn == end => Ok(end),
            _ => Err(storage.poison(Malformed("it has another position here").at(end))),
        };
        match Record::decode(record).map_err(|why| why.at(end))? {
            Record::Change(items) => self.apply_change(replay, items, end, log),
            Record::FileOp(op) => replay.file_op(file_ops, op, end, log),
            Record::Checkpoint => checkpointer.follow(turn, log()?),
            Record::Long(Long::Join(bytes)) => {
                long_files.replay_join(bytes, (storage.log.end(), end), log).map(drop)
            }
            Record::Long(_) if !long_files.is_running() => Err(Malformed::ENDS_NOTHING.at(end)),
            Record::Long(Long::Commit) => long_files.commit(log).map(drop),
            Record::Long(Long::RollBack) => {
                long_files.roll_back(log).map(drop).map_err(|error| storage.poison(error))
            }
        }
    }

    fn apply_change(
        &self,
        replay: &mut Replay<'_>,
        items: Items<'_>,
        end: Lsn,
        log: impl FnOnce() -> Result<Lsn>,
    ) -> Result<()> {
        let Parts { storage, pipeline, .. } = &*self.parts;
        let latched = replay.latch_all(items, end);
        // Snapshots are taken between records.
        let _inside = pipeline.gate.enter();
        let applied = latched.and_then(|()| {
            if storage.vault.snapshots() > 0 {
                replay.keep_pages(items)?;
            }
            // Logged only once it has applied, so that a bad one cannot stop the next recovery.
            let applied = storage.poison_on_panic(|| replay.change(items, end));
            applied.and_then(|()| log()).map_err(|error| storage.poison(error))
        });
        replay.release();
        applied.map(drop)
    }
}
