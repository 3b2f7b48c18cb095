//! The end of the log on disk: writing across segments, and leaving marks.

use std::io::IoSlice;
use std::mem;
use std::sync::Arc;

use smallvec::SmallVec;
use zerocopy::IntoBytes;

use super::dir::NamedFile;
use super::error::Result;
use super::format::{HEADER_MARK_OFFSET, Mark, Salt, TRAILER_BYTES, Trailer};
use super::segments::Segments;

/// How far the mark in a segment's header may lag while the log is busy. Refreshing it with every
/// sync would make each one write a second block.
const HEADER_MARK_LAG_BYTES: u64 = 64 << 10;

/// The most filled segments that stay open until the next sync.
const UNSYNCED_SEGMENTS_MAX: usize = 32;

/// How much of a new segment is zeroed at once, ahead of syncs of up to a sixteenth of that.
const ZERO_AHEAD_BYTES: u64 = 256 << 10;

pub(super) struct Tail {
    segments: Arc<Segments>,
    salt: Salt,
    /// The position of the next byte to write.
    end: u64,
    current: Option<Current>,
    filled: Vec<Arc<NamedFile>>,
    entered_segment: bool,
    /// What the marks in the segment's header and after the last record say.
    header_mark: u64,
    trailer_mark: u64,
    /// Where the log ended at the last sync.
    last_sync: u64,
}

/// The segment that was written last.
struct Current {
    file: Arc<NamedFile>,
    end: u64,
    /// Up to here, the blocks ahead of the log have been written before.
    initialised: u64,
}

/// What has to be synced to make the log durable up to `end`.
pub(super) struct Unsynced {
    pub(super) end: u64,
    pub(super) files: SmallVec<[Arc<NamedFile>; 2]>,
    /// Whether one of the files may have a name that is not durable yet.
    pub(super) entered_segment: bool,
}

impl Tail {
    pub(super) fn new(segments: Arc<Segments>, salt: Salt, end: u64) -> Self {
        Self {
            segments,
            salt,
            end,
            current: None,
            filled: Vec::new(),
            entered_segment: false,
            header_mark: end,
            trailer_mark: end,
            last_sync: end,
        }
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    /// Appends `parts`, followed by a mark of `synced` that the next write will overwrite.
    pub(super) fn write(&mut self, mut parts: [&[u8]; 2], synced: u64) -> Result<()> {
        debug_assert!(synced <= self.end, "a mark covers only what was written before it");
        let trailer = Trailer::new(self.salt, synced);
        while parts.iter().any(|part| !part.is_empty()) {
            let (position, offset) = (self.end, self.segments.offset(self.end));
            let segment = self.segment()?;
            let mut room = (segment.end - position) as usize;
            let [first, second] = parts.each_mut().map(|part| {
                let (now, later) = part.split_at(part.len().min(room));
                (*part, room) = (later, room - now.len());
                now
            });
            let bytes = (first.len() + second.len()) as u64;
            let mut slices = [first, second, trailer.at(offset + bytes)].map(IoSlice::new);
            segment.file.write_parts(&mut slices, offset)?;
            (self.end, self.trailer_mark) = (self.end + bytes, synced);
        }
        debug_assert!(self.end <= self.segments.secured(), "records lie in secured space");
        if synced >= self.header_mark + HEADER_MARK_LAG_BYTES {
            self.mark_header(synced)?;
        }
        Ok(())
    }

    /// Notes `synced` in the header of the current segment, where no record will overwrite it.
    pub(super) fn mark_header(&mut self, synced: u64) -> Result<()> {
        if let Some(segment) = self.current.as_ref().filter(|_| synced > self.header_mark) {
            segment.file.write(Mark::new(self.salt, synced).as_bytes(), HEADER_MARK_OFFSET)?;
            self.header_mark = synced;
        }
        Ok(())
    }

    /// Begins a sync of a log that is synced up to `synced`.
    #[inline]
    pub(super) fn take_unsynced(&mut self, synced: u64) -> Result<Unsynced> {
        assert_eq!(self.last_sync, synced, "a sync is marked only once it has succeeded");
        self.mark_last_sync()?;
        self.zero_ahead()?;
        self.last_sync = self.end;
        let current = self.current.iter().map(|segment| segment.file.clone());
        Ok(Unsynced {
            end: self.end,
            files: self.filled.drain(..).chain(current).collect(),
            entered_segment: mem::take(&mut self.entered_segment),
        })
    }

    /// Notes that the space after the end is being given up; and the last segment too, if the log
    /// `is_empty`.
    pub(super) fn forget_space_ahead(&mut self, is_empty: bool) {
        self.current.take_if(|_| is_empty);
        self.current.iter_mut().for_each(|segment| segment.initialised = self.end);
    }

    /// Zeroes what a cut, or the file's last use, has left in the space after the end of a log that
    /// begins at `start`.
    pub(super) fn wipe_ahead(&self, start: u64) -> Result<()> {
        if start >= self.end {
            return Ok(());
        }
        let last = self.end - 1;
        let secured = self.segments.secured().min(self.segments.end(last));
        let (offset, stop) =
            (self.segments.offset(last) + 1, self.segments.file_range(last..secured).end);
        let mut bytes = Trailer::new(self.salt, self.trailer_mark).at(offset).to_vec();
        bytes.resize((stop - offset) as usize, 0);
        self.segments.writable(last)?.file.write(&bytes, offset)
    }

    /// Makes each sync store a mark of the one before, even if all it covers was written earlier.
    #[inline]
    fn mark_last_sync(&mut self) -> Result<()> {
        if let Some(segment) = self.current.as_ref().filter(|_| self.trailer_mark < self.last_sync)
        {
            // The log may end exactly where its segment does.
            let offset = self.segments.offset(self.end - 1) + 1;
            let trailer = Trailer::new(self.salt, self.last_sync);
            segment.file.write(trailer.at(offset), offset)?;
            self.trailer_mark = self.last_sync;
        }
        Ok(())
    }

    /// A sync that follows the first write of a block also commits the file system's journal. So
    /// the secured space is zeroed ahead of small syncs.
    #[inline]
    fn zero_ahead(&mut self) -> Result<()> {
        let Some(segment) = &mut self.current else { return Ok(()) };
        let sync_bytes = self.end - self.last_sync;
        let from = self.end + TRAILER_BYTES as u64;
        let to = (from + ZERO_AHEAD_BYTES).min(segment.end).min(self.segments.secured());
        if sync_bytes <= ZERO_AHEAD_BYTES / 16 && (segment.initialised..to).contains(&from) {
            segment.file.write(&vec![0; (to - from) as usize], self.segments.offset(from))?;
            segment.initialised = to;
        }
        Ok(())
    }

    /// The segment that holds the next byte to write.
    fn segment(&mut self) -> Result<&Current> {
        let segment = match self.current.take() {
            Some(segment) if self.end < segment.end => segment,
            filled => {
                self.filled.extend(filled.map(|segment| segment.file));
                self.enter_segment()?
            }
        };
        Ok(self.current.insert(segment))
    }

    fn enter_segment(&mut self) -> Result<Current> {
        if self.filled.len() > UNSYNCED_SEGMENTS_MAX {
            self.filled.remove(0).sync()?;
        }
        self.entered_segment = true;
        self.segments.close_all_but(self.end..u64::MAX);
        let (segment, end) = (self.segments.writable(self.end)?, self.segments.end(self.end));
        segment.file.write(self.segments.header(self.end).as_bytes(), 0)?;
        let initialised = if segment.is_recycled { end } else { self.end };
        Ok(Current { file: segment.file, end, initialised })
    }
}
