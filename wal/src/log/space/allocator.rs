//! Taking disk space for segments as the log grows, and giving it back.

use std::ops::Range;
use std::sync::Arc;

use pagecache::fs::Access;

use crate::log::dir::NamedFile;
use crate::log::error::Result;
use crate::log::format::RECORDS_OFFSET;
use crate::log::options::LogOptions;
use crate::log::segments::Segments;

/// How far ahead space is secured: by how much the log has lately grown, within these bounds. The
/// upper one exceeds the usual ring, so that appenders who outrun the writer do not allocate too.
const AHEAD_BYTES_MIN: u64 = 64 << 10;
const AHEAD_BYTES_MAX: u64 = 6 << 20;

/// Room for some thirty page images, so that deletions go on between checkpoints on a full disk.
const RESERVE_BYTES: u64 = 256 << 10;
const BLOCK_BYTES: u64 = 4096;

pub(super) fn ahead_bytes(load: u64) -> u64 {
    load.clamp(AHEAD_BYTES_MIN, AHEAD_BYTES_MAX)
}

pub(in crate::log) struct Allocator {
    segments: Arc<Segments>,
    /// Before this position, its segment holds only zeros.
    wiped: u64,
    /// Segments that start before this position may have holes, and so are not reused.
    dense_from: u64,
    spare_segments: u32,
    pub(in crate::log) reserve: Reserve,
}

impl Allocator {
    pub(super) fn new(segments: Arc<Segments>, options: &LogOptions) -> Self {
        let (dense_from, spare_segments) = (segments.secured(), options.spare_segments);
        let is_kept = options.belongs_to_store;
        let reserve = Reserve { segments: segments.clone(), is_kept, bytes: 0 };
        Self { segments, wiped: 0, dense_from, spare_segments, reserve }
    }

    /// The position at which the disk would be full.
    pub(super) fn limit(&self) -> u64 {
        self.free_bytes().saturating_add(self.segments.secured() + self.reserve.bytes)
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
    /// removes the rest. Overwriting a file is cheaper than filling a new one. If this is lost in a
    /// crash or fails, the next trim finds the segments again.
    pub(in crate::log) fn retire(&mut self, start: u64) -> Result<()> {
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

/// A file that only holds space, for a store's log to fall back on when the disk is full.
///
/// It gives up little more than a claim lacks, and takes back whatever comes free, since another
/// program that keeps the disk full would take anything left over.
pub(in crate::log) struct Reserve {
    segments: Arc<Segments>,
    /// Only a store's log has one.
    is_kept: bool,
    /// How much it is known to hold.
    pub(in crate::log) bytes: u64,
}

impl Reserve {
    /// Makes it whole. If that fails for lack of space, it has taken what there was.
    pub(in crate::log) fn restore(&mut self) -> Result<()> {
        if self.bytes == RESERVE_BYTES {
            return Ok(());
        }
        let file = self.open()?;
        let restored = file.allocate(0..RESERVE_BYTES);
        let mut held = file.size()?;
        // Some file systems keep nothing of an allocation that fails.
        let mut piece = RESERVE_BYTES / 2;
        while restored.is_err() && piece >= BLOCK_BYTES {
            if held + piece < RESERVE_BYTES && file.allocate(held..held + piece).is_ok() {
                held += piece;
            }
            piece /= 2;
        }
        // A sparse copy has the length without the space.
        self.bytes = if restored.is_ok() { RESERVE_BYTES } else { held.min(RESERVE_BYTES - 1) };
        restored
    }

    /// Takes back what has come free. Whoever needs the reserve whole calls [`Reserve::restore`].
    pub(super) fn refill(&mut self) {
        if self.is_kept {
            _ = self.restore();
        }
    }

    /// Gives up `bytes`, or what is left. Says whether there was any.
    pub(in crate::log) fn release(&mut self, bytes: u64) -> Result<bool> {
        let file = self.open()?;
        let held = file.size()?;
        self.bytes = held.saturating_sub(bytes.next_multiple_of(BLOCK_BYTES));
        file.set_size(self.bytes)?;
        Ok(self.bytes < held)
    }

    /// The log's id in the name shows that the file is its own.
    fn open(&self) -> Result<NamedFile> {
        self.segments.dir.open(&format!("{}.reserve", self.segments.id), Access::Create)
    }
}
