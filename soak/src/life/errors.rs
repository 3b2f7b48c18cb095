//! Telling the errors that a user must expect from those that show a defect.

use std::io;

use wal::{LogError, StoreError, StreamFault};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Too many writers for so small a cache, or for the checkpoints.
    Load,
    /// An I/O failed, now or earlier.
    Disk,
    /// Another thread has closed the store.
    Closing,
    /// Anything else: damage, a wrong answer, a refusal without reason.
    Defect,
}

impl Cause {
    pub fn of(error: &anyhow::Error) -> Self {
        match (error.downcast_ref(), error.downcast_ref()) {
            (Some(hashidx::Error::Store(error)), _) | (_, Some(error)) => Self::of_store(error),
            (Some(hashidx::Error::Scratch(_)), _) => Self::Disk,
            _ => Self::Defect,
        }
    }

    fn of_store(error: &StoreError) -> Self {
        use pagecache::Error::{Io, Log, Poisoned, PoolFull};
        match error {
            StoreError::Pool(PoolFull) | StoreError::CheckpointOverdue { .. } => Self::Load,
            StoreError::Pool(Io { .. } | Log { .. } | Poisoned)
            | StoreError::Io { .. }
            | StoreError::Poisoned { .. } => Self::Disk,
            StoreError::Closed => Self::Closing,
            StoreError::Log(error) => Self::of_log(error),
            StoreError::Stream(StreamFault::Read(error)) => Self::of_stream(error),
            _ => Self::Defect,
        }
    }

    fn of_log(error: &LogError) -> Self {
        match error {
            LogError::Io { .. } | LogError::Poisoned { .. } => Self::Disk,
            LogError::Closed => Self::Closing,
            _ => Self::Defect,
        }
    }

    fn of_stream(error: &io::Error) -> Self {
        error.get_ref().and_then(|inner| inner.downcast_ref()).map_or(Self::Defect, Self::of_log)
    }
}
