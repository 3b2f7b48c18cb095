//! Making durable the unsynced records that an open has found.

use std::ops::Range;

use pagecache::fs::Access;
use zerocopy::IntoBytes;

use super::dir::segment_name;
use super::error::{LogError, Result};
use super::format::RecordHeader;
use super::rescue::Rescued;
use super::scan::READ_BYTES;
use super::segments::Segments;
use crate::dirs::is_not_writable;

/// What a killed writer left may be only in the cache, and a reader must not act on that.
pub(super) fn sync_for_reading(
    segments: &Segments,
    unsynced: Range<u64>,
    needs_mirror: bool,
) -> Result<()> {
    let starts = segments.covering(unsynced).step_by(segments.bytes as usize);
    let mirror = needs_mirror.then(|| segments.dir.open(&segments.mirror_name(), Access::Read));
    let mut files = starts.map(|start| segments.open(start, Access::Read)).chain(mirror);
    let synced = files.try_for_each(|file| file?.sync().and_then(|()| segments.dir.sync()));
    match synced {
        Err(LogError::Io { action: "sync", source, .. }) if is_not_writable(&source) => Ok(()),
        outcome => outcome,
    }
}

/// Makes the bytes from `position` to `end` durable. A sync alone would not do: after one has
/// failed, the cache can hold bytes that it no longer means to write. So they are written again.
pub(super) fn rewrite_and_sync(segments: &Segments, mut position: u64, end: u64) -> Result<()> {
    let mut chunk = vec![0; READ_BYTES.min(end.saturating_sub(position)) as usize];
    while position < end {
        let file = segments.open(position, Access::Write)?;
        file.write(segments.header(position).as_bytes(), 0)?;
        let stop = end.min(segments.end(position));
        while position < stop {
            let (len, offset) = (READ_BYTES.min(stop - position), segments.offset(position));
            let chunk = &mut chunk[..len as usize];
            if file.read(chunk, offset)? < chunk.len() {
                return Err(file.damaged(offset));
            }
            file.write(chunk, offset)?;
            position += len;
        }
        file.sync()?;
    }
    Ok(())
}

/// Writes and syncs the rescued bytes at `positions`. Their space was secured, though a power cut
/// may have freed it again.
pub(super) fn move_to_segments(
    segments: &Segments,
    rescued: &Rescued,
    positions: Range<u64>,
) -> Result<()> {
    let Range { mut start, end } = positions;
    if start < end {
        spoil_record_at(segments, end)?;
    }
    while start < end {
        let (file, stop) = (segments.writable(start)?.file, end.min(segments.end(start)));
        file.write(segments.header(start).as_bytes(), 0)?;
        file.write(rescued.get(start..stop), segments.offset(start))?;
        file.sync()?;
        segments.close_all_but(0..0);
        start = stop;
    }
    Ok(())
}

/// A power cut may have left whole records behind the gap that the mirror fills. If this recovery is
/// interrupted, the next must not run on into them: a read-only open may have shown them as lost.
fn spoil_record_at(segments: &Segments, start: u64) -> Result<()> {
    let position = start + RecordHeader::TAG_OFFSET;
    let name = segment_name(segments.start(position));
    let Some(file) = segments.dir.open_if_present(&name, Access::Write)? else { return Ok(()) };
    if !segments.owns(position)? {
        return Ok(());
    }
    let (mut byte, offset) = ([0], segments.offset(position));
    if file.read(&mut byte, offset)? == 0 {
        return Ok(());
    }
    // Even over a zero, which may be that of an attempt whose sync failed. One that needs space
    // lies in a hole.
    match file.write(&[0], offset) {
        Err(error) if error.is_disk_full() && byte == [0] => Ok(()),
        written => written.and_then(|()| file.sync()),
    }
}
