//! What a table refuses.

use std::io;

use pagecache::FrameId;

/// Why a frame could not take a key. The table is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InsertError {
    /// The table has no such frame.
    #[error("frame {frame} is past the end of the table")]
    OutOfRange {
        /// The frame that was offered.
        frame: FrameId,
    },
    /// The frame's last key has not been removed yet.
    #[error("frame {frame} still holds another key")]
    FrameInUse {
        /// The frame that was offered.
        frame: FrameId,
    },
}

/// Why a table could not be built or resized. A table that exists is unchanged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SizeError {
    /// The size is past the table's declared maximum, or past the limit of all tables.
    #[error("{frames} frames are more than the maximum of {frames_max}")]
    #[non_exhaustive]
    TooLarge {
        /// The size that was asked for.
        frames: usize,
        /// The limit.
        frames_max: usize,
    },
    /// A frame that the table would give up still holds a key.
    #[error("frame {frame} still holds a key")]
    #[non_exhaustive]
    FrameInUse {
        /// One such frame.
        frame: FrameId,
    },
    /// The operating system refused the memory.
    #[error("cannot reserve memory for the table: {0}")]
    Resources(#[source] io::Error),
}

impl SizeError {
    pub(crate) fn check(frames: usize, frames_max: usize) -> Result<(), Self> {
        if frames <= frames_max { Ok(()) } else { Err(Self::TooLarge { frames, frames_max }) }
    }
}

impl From<SizeError> for io::Error {
    fn from(error: SizeError) -> Self {
        match error {
            SizeError::Resources(source) => source,
            refusal => Self::new(io::ErrorKind::InvalidInput, refusal),
        }
    }
}
