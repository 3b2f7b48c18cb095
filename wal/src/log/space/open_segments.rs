//! The segments that have been opened ahead of the tail, so that writing needs no new descriptor.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::log::dir::NamedFile;
use crate::log::error::Result;
use crate::log::format::RECORDS_OFFSET;
use crate::log::segments::Segments;

/// Only a group of very many short segments needs more. The tail opens the rest as it closes others.
const OPEN_MAX: usize = 32;

#[derive(Clone)]
pub(in crate::log) struct OpenSegment {
    pub(in crate::log) file: Arc<NamedFile>,
    /// Whether all its blocks have been written before.
    pub(in crate::log) is_recycled: bool,
}

pub(in crate::log) struct OpenSegments {
    segments: Arc<Segments>,
    /// By their first positions.
    open: Mutex<BTreeMap<u64, OpenSegment>>,
    /// Stored with Release and loaded with Acquire, so that writes come after the allocation.
    secured: AtomicU64,
}

impl OpenSegments {
    pub(super) fn new(segments: Arc<Segments>, end: u64) -> Self {
        Self { segments, open: Mutex::default(), secured: end.into() }
    }

    /// The disk has room for the positions before this one.
    pub(in crate::log) fn secured(&self) -> u64 {
        self.secured.load(Ordering::Acquire)
    }

    pub(super) fn set_secured(&self, position: u64) {
        self.secured.store(position, Ordering::Release);
    }

    /// The segment of `position`, which is created if it is missing.
    pub(in crate::log) fn get(&self, position: u64) -> Result<OpenSegment> {
        let start = self.segments.start(position);
        if let Some(segment) = self.open.lock().get(&start) {
            return Ok(segment.clone());
        }
        let file = Arc::new(self.segments.open_or_create(position)?);
        let is_recycled = position == start && file.size()? >= RECORDS_OFFSET + self.segments.bytes;
        let (segment, mut open) = (OpenSegment { file, is_recycled }, self.open.lock());
        open.insert(start, segment.clone());
        if open.len() > OPEN_MAX {
            open.pop_last();
        }
        Ok(segment)
    }

    /// The segment of `position`, for a tail that is done with all before it.
    pub(in crate::log) fn enter(&self, position: u64) -> Result<OpenSegment> {
        self.keep_only(position..u64::MAX);
        self.get(position)
    }

    /// Closes the segments that hold none of `positions`.
    pub(super) fn keep_only(&self, positions: Range<u64>) {
        let starts = self.segments.covering(positions);
        self.open.lock().retain(|start, _| starts.contains(start));
    }
}
