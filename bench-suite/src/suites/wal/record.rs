//! The size of the record that every case appends.

use wal::FRAMING_BYTES;

pub(super) const RECORD_BYTES: usize = 64;

/// What a record takes in the log, and so what the limits write for each.
pub(super) const FRAMED_BYTES: usize = FRAMING_BYTES + RECORD_BYTES;
