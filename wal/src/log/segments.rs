//! The segment files: which holds a position, which are open, and how far they have space.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use pagecache::fs::Access;
use pagecache::sync::native::Mutex;
use zerocopy::{FromZeros, IntoBytes};

use super::dir::{Dir, NamedFile, segment_name};
use super::error::{LogError, Result};
use super::format::{LogId, RECORDS_OFFSET, SegmentHeader, TRAILER_BYTES};
use super::rescue::Rescued;

/// Only a group of very many short segments needs more. The tail opens the rest as it closes others.
const OPEN_MAX: usize = 32;

#[derive(Clone)]
pub(super) struct OpenSegment {
    pub(super) file: Arc<NamedFile>,
    /// Whether all its blocks have been written before.
    pub(super) is_recycled: bool,
}

/// The segment files of one log. Each method takes any position inside the segment it concerns.
pub(super) struct Segments {
    pub(super) dir: Dir,
    pub(super) id: LogId,
    /// How many positions a segment holds.
    pub(super) bytes: u64,
    /// Relaxed: a removal comes before the records in the next file of that name are published.
    removals: AtomicU64,
    /// Stored with Release and loaded with Acquire, so that writes come after the allocation.
    secured: AtomicU64,
    /// By their first positions. They are opened ahead of the tail, so a write needs no descriptor.
    writable: Mutex<BTreeMap<u64, OpenSegment>>,
    /// What follows the segments, until a recovery has written it to them, or in a poisoned log.
    pub(super) rescued: Mutex<Option<Rescued>>,
}

impl Segments {
    pub(super) fn new(dir: Dir, id: LogId, bytes: u64) -> Self {
        let (writable, rescued) = Default::default();
        Self { dir, id, bytes, removals: 0.into(), secured: 0.into(), writable, rescued }
    }

    /// The disk has room for the positions before this one.
    pub(super) fn secured(&self) -> u64 {
        self.secured.load(Ordering::Acquire)
    }

    pub(super) fn set_secured(&self, position: u64) {
        self.secured.store(position, Ordering::Release);
    }

    /// When this has changed, a segment's name may stand for another file than it did.
    pub(super) fn removals(&self) -> u64 {
        self.removals.load(Ordering::Relaxed)
    }

    pub(super) fn start(&self, position: u64) -> u64 {
        position - position % self.bytes
    }

    pub(super) fn end(&self, position: u64) -> u64 {
        self.start(position) + self.bytes
    }

    pub(super) fn offset(&self, position: u64) -> u64 {
        RECORDS_OFFSET + position % self.bytes
    }

    /// A range that contains the first positions of just those segments that hold `positions`.
    pub(super) fn covering(&self, positions: Range<u64>) -> Range<u64> {
        if positions.is_empty() { 0..0 } else { self.start(positions.start)..positions.end }
    }

    /// The bytes of a file that `positions`, which lie in one segment, and a trailer after them take.
    pub(super) fn file_range(&self, positions: Range<u64>) -> Range<u64> {
        let offset = self.offset(positions.start);
        offset..offset + (positions.end - positions.start) + TRAILER_BYTES as u64
    }

    /// The length of a segment file that is allocated whole.
    pub(super) fn file_bytes(&self) -> u64 {
        RECORDS_OFFSET + self.bytes + TRAILER_BYTES as u64
    }

    pub(super) fn path(&self, position: u64) -> PathBuf {
        self.dir.path().join(self.name(position))
    }

    pub(super) fn header(&self, position: u64) -> SegmentHeader {
        SegmentHeader::new(self.id, self.bytes, self.start(position))
    }

    /// Opens a segment that exists, and checks its header.
    pub(super) fn open(&self, position: u64, access: Access) -> Result<NamedFile> {
        let file = self.dir.open_if_present(&self.name(position), access)?.ok_or_else(|| {
            LogError::Missing { path: self.path(position), offset: self.offset(position) }
        })?;
        let header = read_header(&file)?;
        match header.newer_version() {
            Some(version) => Err(LogError::NewerFormat { path: file.path, version }),
            None if header != self.header(position) => Err(file.damaged(0)),
            None => Ok(file),
        }
    }

    /// Whether `file` still has the header of a segment that ends by `position`.
    pub(super) fn was_last_used_before(&self, file: &NamedFile, position: u64) -> Result<bool> {
        let header = read_header(file)?;
        Ok(header.start < self.start(position) && header == self.header(header.start.get()))
    }

    /// Keeps a segment open for writing, creating it if it is missing.
    pub(super) fn writable(&self, position: u64) -> Result<OpenSegment> {
        let start = self.start(position);
        if let Some(segment) = self.writable.lock().get(&start) {
            return Ok(segment.clone());
        }
        let name = segment_name(start);
        let mut file = self.dir.open(&name, Access::Create)?;
        if !read_header(&file)?.may_belong_to(self.id) {
            drop(file);
            self.dir.set_aside(&name)?;
            file = self.dir.open(&name, Access::CreateNew)?;
        }
        let is_recycled = position == start && file.size()? >= RECORDS_OFFSET + self.bytes;
        let segment = OpenSegment { file: Arc::new(file), is_recycled };
        let mut writable = self.writable.lock();
        writable.insert(start, segment.clone());
        if writable.len() > OPEN_MAX {
            writable.pop_last();
        }
        Ok(segment)
    }

    /// Closes the writable segments that hold none of `positions`.
    pub(super) fn close_all_but(&self, positions: Range<u64>) {
        let starts = self.covering(positions);
        self.writable.lock().retain(|start, _| starts.contains(start));
    }

    /// Whether the file that has the segment's name is this log's to remove or reuse.
    pub(super) fn owns(&self, position: u64) -> Result<bool> {
        let file = self.dir.open(&self.name(position), Access::Read)?;
        Ok(read_header(&file)?.may_belong_to(self.id))
    }

    /// Frees a segment's space at once. A removal does so only when the file is last closed.
    pub(super) fn empty(&self, position: u64) -> Result<()> {
        self.dir.open(&self.name(position), Access::Write)?.set_size(0)
    }

    pub(super) fn remove(&self, position: u64) -> Result<()> {
        let removed = self.dir.remove(&self.name(position));
        self.removals.fetch_add(1, Ordering::Relaxed);
        removed
    }

    pub(super) fn rename(&self, from: u64, to: u64) -> Result<()> {
        self.dir.rename(&self.name(from), &self.name(to))
    }

    /// The log's id in the name shows that the file is its own.
    pub(super) fn mirror_name(&self) -> String {
        format!("{}.mirror", self.id)
    }

    pub(super) fn mirror_path(&self) -> PathBuf {
        self.dir.path().join(self.mirror_name())
    }

    pub(super) fn remove_mirror(&self) -> Result<()> {
        self.dir.remove(&self.mirror_name())
    }

    fn name(&self, position: u64) -> String {
        segment_name(self.start(position))
    }
}

fn read_header(file: &NamedFile) -> Result<SegmentHeader> {
    let mut header = SegmentHeader::new_zeroed();
    file.read(header.as_mut_bytes(), 0).map(|_| header)
}
