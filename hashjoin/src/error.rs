//! What a join can refuse or fail with.

use std::io;
use std::path::PathBuf;

#[cfg(feature = "arrow")]
use arrow_schema::{ArrowError, DataType};

#[cfg(feature = "arrow")]
use crate::Side;

/// The result of a join's operations.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a join was refused or could not finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The budget does not hold the threads' working memory, or one of the rows.
    #[error("a budget of {budget_bytes} bytes is too small: this join needs {needed_bytes}")]
    #[non_exhaustive]
    BudgetTooSmall {
        /// The budget that was given.
        budget_bytes: usize,
        /// The least that would have done.
        needed_bytes: usize,
    },
    /// The build side has more rows than allowed.
    #[error("the build side has more than {rows_max} rows")]
    #[non_exhaustive]
    TooManyRows {
        /// The limit.
        rows_max: u64,
    },
    /// More threads are at work than the budget was divided among.
    #[error("the budget was divided among {threads} threads, and one more set to work")]
    #[non_exhaustive]
    TooManyThreads {
        /// The value of [`JoinOptions::threads`](crate::JoinOptions::threads).
        threads: usize,
    },
    /// The system refused the memory for a table.
    #[error("no memory for a table of {bytes} bytes")]
    #[non_exhaustive]
    Resources {
        /// The size that was asked for.
        bytes: usize,
    },
    /// The spill directory's disk, or the user's quota on it, is full.
    #[error("no space left for spill files in {}", dir.display())]
    #[non_exhaustive]
    DiskFull {
        /// The spill directory.
        dir: PathBuf,
    },
    /// A spill file could not be created, written or read.
    #[error("cannot spill to {}: {source}", dir.display())]
    #[non_exhaustive]
    Io {
        /// The spill directory.
        dir: PathBuf,
        /// The system's error.
        source: io::Error,
    },
    /// A spill file did not give back what was written to it.
    #[error("a spill file in {} is damaged at byte {offset}", dir.display())]
    #[non_exhaustive]
    SpillDamaged {
        /// The spill directory.
        dir: PathBuf,
        /// Where the bad block starts.
        offset: u64,
    },
    /// An earlier call failed, or a fork was dropped while it held rows.
    #[error("the join lost rows to an earlier error or to a dropped fork")]
    Abandoned,
    /// The options or arguments contradict each other, or a call came out of turn.
    #[error("{0}")]
    Invalid(&'static str),
    /// Two key columns hold different kinds of value.
    #[cfg(feature = "arrow")]
    #[error("key {key} is {left} on the left and {right} on the right: cast one side")]
    #[non_exhaustive]
    KeyMismatch {
        /// The position among the keys.
        key: usize,
        /// The left column's type.
        left: DataType,
        /// The right column's type.
        right: DataType,
    },
    /// Columns of this type cannot be keys.
    #[cfg(feature = "arrow")]
    #[error("a column of type {0} cannot be a key")]
    UnsupportedKey(DataType),
    /// A column number is past the end of its schema.
    #[cfg(feature = "arrow")]
    #[error("the {side} side has no column {column}")]
    #[non_exhaustive]
    NoSuchColumn {
        /// The side that was named.
        side: Side,
        /// The column that was named.
        column: usize,
    },
    /// A batch, or a set of key columns, is not of the types that the join was planned for.
    #[cfg(feature = "arrow")]
    #[error("column {column} does not fit the schema of the {side} side")]
    #[non_exhaustive]
    SchemaMismatch {
        /// The side that the batch was for.
        side: Side,
        /// The first column that is missing, surplus, of another type, or wrongly holds NULL.
        column: usize,
    },
    /// The residual filter or an Arrow kernel failed.
    #[cfg(feature = "arrow")]
    #[error(transparent)]
    Arrow(#[from] ArrowError),
}

impl Error {
    /// Whether the rows were too many for one array, so that fewer at a time would do.
    pub(crate) fn is_overflow(&self) -> bool {
        #[cfg(feature = "arrow")]
        if let Self::Arrow(error) = self {
            use ArrowError as E;
            return matches!(
                error,
                E::DictionaryKeyOverflowError
                    | E::OffsetOverflowError(_)
                    | E::RunEndIndexOverflowError
            );
        }
        false
    }
}

#[cfg(feature = "arrow")]
impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        match error {
            Error::Arrow(error) => error,
            other => Self::ExternalError(Box::new(other)),
        }
    }
}
