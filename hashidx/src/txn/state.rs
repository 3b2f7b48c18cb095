//! One transaction, and its moves from stage to stage.

use std::borrow::Cow;

use pagecache::Lsn;
use smallvec::{SmallVec, smallvec};
use wal::{Durability, LongChange, Snapshot, Store};

use super::horizon::{Horizon, Next};
use super::part::Part;
use crate::error::{Error, Result};
use crate::read::{IndexView, Seen};
use crate::upkeep::Writer;
use crate::write::{Action, Commit, Edit, Fact};

/// The writes that a transaction holds, before it applies them as steps of a long change.
const WRITES_BYTES_MAX: usize = 16 << 20;
/// The facts that it holds of one index, before it counts as having read all of that.
const FACTS_BYTES_MAX: usize = 8 << 20;

/// The place of an index among those of a transaction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PartId(pub(super) usize);

impl PartId {
    /// The index that the transaction was begun on.
    pub const HOME: Self = Self(0);
}

pub(crate) struct Txn<'a> {
    pub(super) parts: SmallVec<[Part<'a>; 1]>,
    pub(super) stage: Stage,
    pub(super) store: Cow<'a, Store>,
    pub(super) durability: Durability,
    /// What its steps have done so far.
    pub(super) applied: Commit,
    pub(super) failure: Option<Failure>,
    #[cfg(feature = "_testing")]
    pub is_validated: bool,
}

pub(super) enum Stage {
    Optimistic(Horizon),
    Frozen(Snapshot),
    Long(LongChange),
    /// It has failed, and holds nothing.
    Over,
}

/// Why all further calls fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    Conflict,
    /// It could not be left as it was before a call that failed.
    Error,
}

impl<'a> Txn<'a> {
    #[inline]
    pub fn new(store: Cow<'a, Store>, home: Cow<'a, Writer>, durability: Durability) -> Self {
        Self {
            parts: smallvec![Part::new(home)],
            stage: Stage::Optimistic(Horizon::at(store.settled_position())),
            store,
            durability,
            applied: Commit::default(),
            failure: None,
            #[cfg(feature = "_testing")]
            is_validated: true,
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn durability(&self) -> Durability {
        self.durability
    }

    /// The part for the index of `writer`, which is added if it is new.
    pub fn part_for(&mut self, writer: &Writer) -> Result<PartId> {
        self.check_usable()?;
        let file = &writer.buckets.file;
        if !file.belongs_to(&self.store) || writer.is_within_long_change() {
            return Err(Error::Invalid("an index is of another store, or of a long change"));
        }
        if let Some(at) = self.parts.iter().position(|it| it.writer.buckets.file.id() == file.id())
        {
            return Ok(PartId(at));
        }
        let mut part = Part::new(Cow::Owned(writer.clone()));
        let entered = match &self.stage {
            Stage::Frozen(snapshot) => part.freeze(snapshot),
            Stage::Long(long) => part.lengthen(long, self.durability),
            Stage::Optimistic(_) | Stage::Over => Ok(()),
        };
        entered.map_err(|error| self.fail(error))?;
        self.parts.push(part);
        Ok(PartId(self.parts.len() - 1))
    }

    #[inline]
    pub(super) fn check_usable(&self) -> Result<()> {
        match (&self.stage, self.failure) {
            (_, Some(Failure::Conflict)) => Err(Error::Conflict),
            (_, Some(Failure::Error)) => Err(Error::RolledBack),
            (Stage::Long(long), _) => Ok(long.check_running()?),
            _ if self.parts[0].writer.is_within_long_change() => {
                Err(Error::Invalid("a transaction cannot be a part of a long change"))
            }
            _ => Ok(()),
        }
    }

    /// Rolls the transaction back because of `error`, and hands that back.
    #[cold]
    pub(super) fn fail(&mut self, error: Error) -> Error {
        let is_conflict = matches!(error, Error::Conflict);
        if is_conflict {
            self.store.count_conflict();
        }
        self.failure = Some(if is_conflict { Failure::Conflict } else { Failure::Error });
        self.parts.iter_mut().for_each(|part| *part = Part::new(part.writer.clone()));
        self.stage = Stage::Over;
        error
    }

    /// Asks the stored state, until the answer is of the same one as all before it.
    #[inline]
    pub(super) fn ask<T>(
        &mut self,
        id: PartId,
        question: impl Fn(IndexView<'_>) -> Result<Seen<T>>,
    ) -> Result<T> {
        loop {
            let view = self.parts[id.0].view(self.durability);
            let Stage::Optimistic(horizon) = self.stage else { return Ok(question(view)?.0) };
            if !view.has_positions() {
                self.freeze()?;
                continue;
            }
            match question(view)? {
                (answer, newest) if horizon.admits(newest) => return Ok(answer),
                _ => self.catch_up(horizon)?,
            }
        }
    }

    #[cold]
    fn catch_up(&mut self, mut horizon: Horizon) -> Result<()> {
        let recheck = || {
            let check = |part: &Part| part.facts.check(part.view(Durability::Buffered));
            self.parts.iter().try_fold(Lsn::default(), |newest, it| Ok(newest.max(check(it)?)))
        };
        match horizon.advance(self.store.settled_position(), recheck) {
            Ok(Next::ReadAgain) => self.stage = Stage::Optimistic(horizon),
            Ok(Next::TakeSnapshot) => self.freeze()?,
            Err(error) => return Err(self.fail(error)),
        }
        Ok(())
    }

    /// Notes all the facts of one answer, each with the value that it counts.
    #[inline]
    pub(super) fn rely_on<'v>(
        &mut self,
        id: PartId,
        key: &[u8],
        answer: impl IntoIterator<Item = (Fact, &'v [u8])>,
    ) -> Result<()> {
        #[cfg(feature = "_testing")]
        if !self.is_validated {
            return Ok(());
        }
        if let Stage::Long(_) = self.stage {
            return Ok(());
        }
        let facts = &mut self.parts[id.0].facts;
        answer.into_iter().for_each(|(fact, value)| facts.push(key, fact, value));
        if facts.list().bytes() > FACTS_BYTES_MAX { self.rely_on_whole(id) } else { Ok(()) }
    }

    /// Comes before each read, which may have to sort the writes by key.
    #[inline]
    pub(super) fn prepare_to_read(&mut self, id: PartId) -> Result<()> {
        self.check_usable()?;
        if self.parts[id.0].writes.bytes_when_folded() > WRITES_BYTES_MAX {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// Comes before a read of a whole index.
    pub(super) fn rely_on_whole(&mut self, id: PartId) -> Result<()> {
        self.freeze()?;
        #[cfg(feature = "_testing")]
        if !self.is_validated {
            return Ok(());
        }
        if let Stage::Frozen(_) = self.stage {
            self.parts[id.0].facts.make_whole();
        }
        Ok(())
    }

    /// Goes on in a snapshot, unless it is in one or in a long change.
    pub(super) fn freeze(&mut self) -> Result<()> {
        if let Stage::Optimistic(_) = self.stage {
            let snapshot = self.store.snapshot();
            let frozen = self.parts.iter_mut().try_for_each(|part| part.freeze(&snapshot));
            frozen.map_err(|error| self.fail(error))?;
            self.stage = Stage::Frozen(snapshot);
        }
        Ok(())
    }

    /// Goes on in a long change, unless it is in one.
    pub(super) fn lengthen(&mut self) -> Result<()> {
        if let Stage::Long(_) = self.stage {
            return Ok(());
        }
        let long = self.store.long_change().map_err(|error| self.fail(error.into()))?;
        let durability = self.durability;
        let lengthened =
            self.parts.iter_mut().try_for_each(|part| part.lengthen(&long, durability));
        lengthened.map_err(|error| self.fail(error))?;
        self.stage = Stage::Long(long);
        Ok(())
    }

    /// Makes `value` the only value of `key`.
    #[inline]
    pub fn put(&mut self, id: PartId, key: &[u8], value: &[u8]) -> Result<()> {
        self.check_edit(id, Action::InsertUnique, key, value)?;
        self.parts[id.0].writes.push(Action::RemoveKey, key, &[]);
        self.push(id, Action::Insert, key, value)
    }

    #[inline]
    pub fn insert(&mut self, id: PartId, key: &[u8], value: &[u8]) -> Result<()> {
        self.check_edit(id, Action::Insert, key, value)?;
        let key = self.parts[id.0].writer.settings().stored_key(key);
        self.push(id, Action::Insert, key.bytes(), value)
    }

    pub fn remove(&mut self, id: PartId, key: &[u8]) -> Result<()> {
        self.check_edit(id, Action::RemoveKey, key, &[])?;
        self.push(id, Action::RemoveKey, key, &[])
    }

    #[inline]
    pub(super) fn check_edit(
        &self,
        id: PartId,
        action: Action,
        key: &[u8],
        value: &[u8],
    ) -> Result<()> {
        self.check_usable()?;
        Edit::check(self.parts[id.0].writer.settings(), action, key, value)
    }

    /// Adds an edit of a key as pages store it.
    #[inline]
    pub(super) fn push(
        &mut self,
        id: PartId,
        action: Action,
        key: &[u8],
        value: &[u8],
    ) -> Result<()> {
        self.parts[id.0].writes.push(action, key, value);
        let bytes: usize = self.parts.iter().map(|part| part.writes.bytes()).sum();
        if bytes > WRITES_BYTES_MAX { self.flush() } else { Ok(()) }
    }

    /// Applies all writes so far, as steps of a long change.
    #[cold]
    pub(super) fn flush(&mut self) -> Result<()> {
        self.lengthen()?;
        let applied = &mut self.applied;
        let flushed = self.parts.iter_mut().try_for_each(|it| it.flush().map(|it| applied.add(it)));
        flushed.map_err(|error| self.fail(error))
    }
}
