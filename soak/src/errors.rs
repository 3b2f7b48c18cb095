//! Telling the errors that a user must expect from those that show a defect.

use std::io;

use rustix::io::Errno;
use wal::{LogError, StoreError, StreamFault};

use crate::database::CheckFailed;
use crate::model::Shortage;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Too many writers for so small a cache, or for the checkpoints.
    Load,
    /// An I/O failed, now or earlier.
    Disk,
    /// The disk is full, or the process has no descriptor left.
    Shortage(Shortage),
    /// A page is not what was written, and the store says so before it uses the page.
    Damage,
    /// A commit could not keep a page that a snapshot needs.
    SnapshotLost,
    /// Another thread has closed the store.
    Closing,
    /// Anything else: a corrupt structure, a wrong answer, a refusal without reason.
    Defect,
}

impl Cause {
    pub fn of(error: &anyhow::Error) -> Self {
        match (error.downcast_ref(), error.downcast_ref()) {
            (Some(hashidx::Error::Store(error)), _) | (_, Some(error)) => Self::of_store(error),
            (Some(hashidx::Error::Scratch(error)), _) => Self::of_io(error),
            _ if error.is::<CheckFailed>() => Self::Damage,
            _ => Self::Defect,
        }
    }

    fn of_store(error: &StoreError) -> Self {
        use pagecache::Error::{Io, Log, Poisoned, PoolFull};
        match error {
            StoreError::Pool(PoolFull) | StoreError::CheckpointOverdue { .. } => Self::Load,
            StoreError::Pool(Io { source, .. }) | StoreError::Io { source, .. } => {
                Self::of_io(source)
            }
            StoreError::Pool(Log { .. } | Poisoned) | StoreError::Poisoned { .. } => Self::Disk,
            StoreError::Pool(error) if error.damaged_page().is_some() => Self::Damage,
            StoreError::PageDamaged { .. } | StoreError::FileShort { .. } => Self::Damage,
            StoreError::SnapshotLost { .. } => Self::SnapshotLost,
            StoreError::Closed => Self::Closing,
            StoreError::Log(error) => Self::of_log(error),
            StoreError::Stream(StreamFault::Read(error)) => Self::of_stream(error),
            _ => Self::Defect,
        }
    }

    fn of_log(error: &LogError) -> Self {
        match error {
            LogError::Io { source, .. } => Self::of_io(source),
            LogError::Poisoned { .. } => Self::Disk,
            LogError::Closed => Self::Closing,
            _ => Self::Defect,
        }
    }

    fn of_io(error: &io::Error) -> Self {
        if pagecache::fs::is_disk_full(error) {
            Self::Shortage(Shortage::Space)
        } else if Errno::from_io_error(error) == Some(Errno::MFILE) {
            Self::Shortage(Shortage::Descriptors)
        } else {
            Self::Disk
        }
    }

    fn of_stream(error: &io::Error) -> Self {
        error.get_ref().and_then(|inner| inner.downcast_ref()).map_or(Self::Defect, Self::of_log)
    }
}
