//! Taking disk space for segments as the log grows, and giving it back.

use std::ops::Range;
use std::sync::Arc;

use super::reserve::Reserve;
use crate::log::error::Result;
use crate::log::format::RECORDS_OFFSET;
use crate::log::options::LogOptions;
use crate::log::segments::Segments;

/// How far ahead space is secured: by how much the log has lately grown, within these bounds. The
/// upper one exceeds the usual ring, so that appenders who outrun the writer do not allocate too.
const AHEAD_BYTES_MIN: u64 = 64 << 10;
const AHEAD_BYTES_MAX: u64 = 6 << 20;

pub(super) fn ahead_bytes(load: u64) -> u64 {
    load.clamp(AHEAD_BYTES_MIN, AHEAD_BYTES_MAX)
}

pub(super) struct Allocator {
    segments: Arc<Segments>,
    /// Before this position, its segment holds only zeros.
    wiped: u64,
    /// Segments that start before this position may have holes, and so are not reused.
    dense_from: u64,
    spare_segments: u32,
    pub(super) reserve: Reserve,
}

impl Allocator {
    pub(super) fn new(segments: Arc<Segments>, options: &LogOptions) -> Self {
        let (dense_from, spare_segments) = (segments.secured(), options.spare_segments);
        let reserve = Reserve::new(segments.clone(), options.belongs_to_store);
        Self { segments, wiped: 0, dense_from, spare_segments, reserve }
    }

    /// The position at which the disk would be full.
    pub(super) fn limit(&self) -> u64 {
        self.free_bytes().saturating_add(self.segments.secured() + self.reserve.bytes())
    }

    /// It only guides the log's size, so a file system that cannot tell counts as large.
    fn free_bytes(&self) -> u64 {
        self.segments.dir.0.free_bytes().unwrap_or(u64::MAX)
    }

    /// Secures the positions before `needed`, and up to `ahead` more if the disk can spare them.
    pub(super) fn extend_ahead(&mut self, needed: u64, ahead: u64) -> Result<()> {
        self.extend(needed + ahead.min(self.segments.bytes).min(self.free_bytes() / 4))
    }

    /// Secures the positions before `end`. A failure keeps what it got, for a smaller attempt.
    pub(super) fn extend(&mut self, end: u64) -> Result<()> {
        while let from = self.segments.secured()
            && from < end
        {
            let to = end.min(self.segments.end(from));
            let file = self.segments.writable(from)?.file;
            if file.size()? < RECORDS_OFFSET {
                file.allocate(0..RECORDS_OFFSET)?;
            }
            file.allocate(self.segments.file_range(from..to))?;
            self.segments.set_secured(to);
        }
        Ok(())
    }

    /// Renames the segments before `start` to follow the end, until the spares are complete, and
    /// removes the rest. Overwriting a file is cheaper than filling a new one.
    pub(super) fn retire(&mut self, start: u64) -> Result<()> {
        let segments = &*self.segments;
        self.segments.close_all_but(start..u64::MAX);
        let (trimmed, kept): (Vec<_>, Vec<_>) =
            segments.dir.segment_starts()?.into_iter().partition(|&it| it < segments.start(start));
        let next = self.segments.secured().next_multiple_of(segments.bytes);
        let places = (0..u64::from(self.spare_segments)).map(|ahead| next + ahead * segments.bytes);
        let mut places = places.filter(|place| !kept.contains(place));
        for segment in trimmed {
            let next_place = || (segment >= self.dense_from).then(|| places.next()).flatten();
            match segments.owns(segment)?.then(next_place) {
                Some(Some(place)) => segments.rename(segment, place)?,
                Some(None) => segments.remove(segment)?,
                None => {}
            }
        }
        self.reserve.refill();
        Ok(())
    }

    /// Frees and wipes all but `used`, whose end is all that is secured.
    pub(super) fn cut_to(&mut self, used: Range<u64>) -> Result<()> {
        assert_eq!(used.end, self.segments.secured(), "space that is freed is not secured");
        let segments = &*self.segments;
        self.segments.close_all_but(used.clone());
        let in_use = segments.covering(used.clone());
        for segment in segments.dir.segment_starts()? {
            if !in_use.contains(&segment) && segments.owns(segment)? {
                // A sync or a reader may still have the last segment of an empty log open.
                if used.is_empty() {
                    segments.empty(segment)?;
                }
                segments.remove(segment)?;
            }
        }
        if !used.is_empty() {
            let trimmed = self.wiped.max(in_use.start)..used.start;
            if !trimmed.is_empty() {
                let bytes = segments.offset(trimmed.start)..segments.offset(trimmed.end);
                self.segments.writable(used.start)?.file.deallocate(bytes)?;
            }
            let last = self.segments.writable(used.end - 1)?.file;
            let bytes = segments.file_range(used.end - 1..used.end).end;
            if last.size()? > bytes {
                last.set_size(bytes)?;
            }
        }
        (self.wiped, self.dense_from) = (used.start, self.dense_from.max(used.start));
        Ok(())
    }
}
