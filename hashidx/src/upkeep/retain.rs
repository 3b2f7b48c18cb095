//! Removing entries by a predicate.

use wal::Durability;

use super::compact::unless_disk_full;
use super::writer::Writer;
use crate::error::Result;
use crate::pairs::Pairs;
use crate::read::{Cursor, IndexView};
use crate::write::commit::batch_max;
use crate::write::{Action, Edit};

/// Bounds the memory of removals that wait for the end of their key.
const PENDING_BYTES_MAX: usize = 2 << 20;
const EDITS_PER_COMMIT: usize = 256;

/// Removes the entries that `keep` rejects and returns their number, without waiting for those
/// commits. It asks about durable copies, so the caller's code never runs under a latch.
pub(crate) fn remove_rejected(
    writer: &Writer,
    durability: Durability,
    mut keep: impl FnMut(&[u8], &[u8]) -> bool,
) -> Result<u64> {
    // Changing a list would interrupt the scan of it.
    unless_disk_full(writer.upgrade())?;
    writer.prepare(&[])?;
    // Not in a snapshot, which would keep each page that this changes, even on a full disk.
    let view = IndexView::of(&writer.buckets, durability);
    let (mut cursor, mut rejected, mut removed) = (Cursor::over_all(), Pairs::default(), 0);
    while cursor.advance(view)? {
        while let Some((key, value)) = cursor.chunk.pop() {
            if !keep(key, value) {
                rejected.push(key, value);
            }
            if rejected.bytes() > PENDING_BYTES_MAX {
                removed += remove(writer, &mut rejected)?;
            }
        }
        // After a removal, the next chunk of the same bucket would wait for a sync.
        if !cursor.is_within_bucket() {
            removed += remove(writer, &mut rejected)?;
        }
    }
    Ok(removed + remove(writer, &mut rejected)?)
}

fn remove(writer: &Writer, pairs: &mut Pairs) -> Result<u64> {
    let (pairs, file) = (std::mem::take(pairs), &writer.buckets.file);
    let removal = |(key, value)| Edit::of_stored(&file.settings, Action::RemoveValue, key, value);
    let mut edits: Vec<_> = pairs.iter().map(removal).collect();
    let commit = |edits| Ok(writer.commit(edits, Durability::Buffered)?.removed());
    edits.chunks_mut(batch_max(&file.store).min(EDITS_PER_COMMIT)).map(commit).sum()
}
