//! The ways in which a call can fail.

use std::fmt::{self, Debug, Display};
use std::time::Duration;

use thiserror::Error;

use crate::{HandleId, MODES_MAX, Mode, Tag};

/// Why a request was not granted. The handle holds exactly what it held before.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LockError<T = Tag, M = Mode> {
    /// The request may not wait, and would have had to.
    WouldBlock,
    /// The deadline passed.
    #[non_exhaustive]
    TimedOut {
        /// How long the request waited.
        waited: Duration,
    },
    /// The request's [`CancelToken`](crate::CancelToken) was cancelled.
    Cancelled,
    /// The request was on a cycle of waits that no order of the queues avoids, and was chosen as
    /// its [victim](crate::Handle#deadlocks), at once or while it waited. The others wait on until
    /// this transaction releases its locks: abort it, and try again.
    #[non_exhaustive]
    Deadlock {
        /// The waits in order, from the refused one to one that its group blocks.
        cycle: Vec<Wait<T, M>>,
    },
    /// The manager has as many locks as [`locks_max`](crate::LockOptions::locks_max) allows.
    LimitReached {
        /// The limit.
        limit: usize,
    },
    /// The mode is missing from [`LockMode::ALL`](crate::LockMode::ALL). Any request can fail in
    /// this way, but never with a ready-made mode.
    UnknownMode(M),
}

impl<T: Debug, M: Debug> Display for LockError<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WouldBlock => f.write_str("the lock cannot be granted without waiting"),
            Self::TimedOut { waited } => write!(f, "the lock was not granted within {waited:?}"),
            Self::Cancelled => f.write_str("the lock request was cancelled"),
            Self::Deadlock { cycle } => {
                let waits: Vec<String> = cycle.iter().map(Wait::to_string).collect();
                write!(f, "deadlock: {}", waits.join("; "))
            }
            Self::LimitReached { limit } => write!(f, "the limit of {limit} locks is reached"),
            Self::UnknownMode(mode) => write!(f, "mode {mode:?} is missing from LockMode::ALL"),
        }
    }
}

impl<T: Debug, M: Debug> std::error::Error for LockError<T, M> {}

/// One step of a deadlock's cycle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait<T = Tag, M = Mode> {
    pub(crate) waiter: HandleId,
    pub(crate) tag: T,
    pub(crate) mode: M,
    pub(crate) holder: HandleId,
}

impl<T, M: Copy> Wait<T, M> {
    /// The handle that waits.
    pub fn waiter(&self) -> HandleId {
        self.waiter
    }

    /// The tag that it asked for.
    pub fn tag(&self) -> &T {
        &self.tag
    }

    /// The mode that it asked for.
    pub fn mode(&self) -> M {
        self.mode
    }

    /// A handle that holds the tag in a conflicting mode: the next step's waiter, or one of its
    /// group.
    pub fn holder(&self) -> HandleId {
        self.holder
    }
}

impl<T: Debug, M: Debug> Display for Wait<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { waiter, tag, mode, holder } = self;
        write!(f, "{waiter} waits for {mode:?} on {tag:?}, blocked by {holder}")
    }
}

/// Why a release, a downgrade or the end of an owner was refused. Nothing has changed.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReleaseError {
    /// The owner does not hold the tag in that mode, though an owner around it may.
    #[error("the owner does not hold the lock in that mode")]
    NotHeld,
    /// The new mode conflicts with a mode that the old one admits, or is unknown.
    #[error("the new mode of a downgrade must admit every mode that the old one admits")]
    NotWeaker,
    /// The handle has no open transaction.
    #[error("no transaction is open")]
    NoTransaction,
}

/// What is wrong with a [`LockMode`](crate::LockMode)'s conflict table.
#[derive(Clone, Copy, Debug, Error, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModeError<M> {
    /// There are no modes, or more than [`MODES_MAX`].
    #[error("a conflict table needs 1 to {MODES_MAX} modes, and this one has {0}")]
    Count(usize),
    /// A mode is listed twice.
    #[error("mode {0:?} is listed twice")]
    Repeated(M),
    /// The first mode conflicts with the second, but not the second with the first.
    #[error("{0:?} conflicts with {1:?}, but not the other way round")]
    Asymmetric(M, M),
    /// Two weak modes conflict, which the fast path would not notice.
    #[error("{0:?} and {1:?} are both weak, but conflict")]
    WeakConflict(M, M),
}
