//! What a running store's users tell the model. Each event is told only once it is true.

use serde::{Deserialize, Serialize};
use wal::{Durability, Lsn};

use super::{Answer, Contents, Effect, Outlasts, Position, WriterId};

/// What is only counted.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Activity {
    Checkpoint,
    Vacuum,
    Compact,
    Check,
    TransactionCommitted,
    TransactionDropped,
    TransactionScan,
    Transfer,
    Conflict,
    LargeBatch,
    BulkLoad,
    LongChangeCommitted,
    LongChangeRolledBack,
    CallInLongChange,
    StandbySnapshot,
    SnapshotBesideScratch,
    SnapshotLost,
}

/// What a call can run out of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shortage {
    Space,
    Descriptors,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// The primary has recovered, and holds this.
    Opened(Contents),
    /// The writer is about to make a call, when the log ends at `after`.
    Began { writer: WriterId, effect: Effect, after: Position },
    /// The call has returned, and `position` is that of its commit.
    Ended { writer: WriterId, position: Position },
    /// The call has returned without a position, and the log now ends at `by`.
    EndedSomewhere { writer: WriterId, by: Position },
    /// The writer's last call will survive such a crash.
    Durable { writer: WriterId, outlasts: Outlasts },
    /// The call has failed in a way that changes nothing.
    Refused { writer: WriterId },
    /// A read has returned, whose handle promises that a crash will not take it back.
    Read(Answer),
    /// A snapshot of the primary or the standby holds this.
    Snapshot(Contents),
    /// A call has failed for lack of this, and the stores have stayed sound.
    Lacked(Shortage),
    /// A call has reported a damaged page.
    MetDamage,
    /// The log up to here will survive a kill.
    Written(Position),
    /// The log up to here will survive a power cut.
    Synced(Position),
    /// This life's backup is durable, and holds the log up to here.
    BackedUp(Position),
    /// The standby durably holds the log up to here.
    Shipped(Position),
    /// Something has happened that the model need not know.
    Did(Activity),
    /// A call went wrong. It is told at once, so that no kill can hide it.
    Failed(String),
}

impl Event {
    /// What it promises that the log up to `lsn` has reached `durability`.
    pub fn of_durability(lsn: Lsn, durability: Durability) -> Option<Self> {
        match durability {
            Durability::Sync => Some(Self::Synced(lsn.into())),
            Durability::Written => Some(Self::Written(lsn.into())),
            Durability::Buffered => None,
        }
    }
}
