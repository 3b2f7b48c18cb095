//! Removing entries by a predicate.

use wal::Durability;
use zerocopy::little_endian::U64;

use super::writer::Writer;
use crate::bucket::{Buckets, KeyEntries};
use crate::error::Result;
use crate::format::{ListPage, ops};
use crate::pairs::Pairs;
use crate::read::{Cursor, ListCursor, StreamSource};
use crate::write::commit::batch_max;
use crate::write::{Action, Edit};

/// Bounds the memory of removals that wait for the end of their bucket.
const PENDING_CHUNKS_MAX: usize = 256;

/// Removes the entries that `keep` rejects and returns their number, without waiting for those
/// commits. It asks about durable copies, so the caller's code never runs under a latch.
pub(crate) fn remove_rejected(
    writer: &Writer,
    streams: &StreamSource,
    durability: Durability,
    mut keep: impl FnMut(&[u8], &[u8]) -> bool,
) -> Result<u64> {
    let (mut inline, mut listed, mut removed) = (Pairs::default(), Vec::new(), 0);
    let (buckets, mut cursor) = (&*writer.buckets, Cursor::over_all(durability));
    while cursor.advance(streams)? {
        let entries = (0..cursor.len()).map(|at| (at, cursor.get(at)));
        let rejected = entries.filter(|(_, (key, value))| !keep(key, value));
        if let Some((list, ordinals)) = cursor.list() {
            listed.push((list.clone(), rejected.map(|(at, _)| ordinals[at]).collect::<Vec<_>>()));
        } else {
            rejected.for_each(|(_, (key, value))| inline.push(key, value));
        }
        // After a removal, the next chunk of the same bucket would wait for a sync.
        if !cursor.is_within_bucket() || listed.len() >= PENDING_CHUNKS_MAX {
            removed += remove_inline(writer, &std::mem::take(&mut inline))?;
            for (list, at) in listed.drain(..) {
                removed += buckets.file.retry_for_space(|| remove_listed(buckets, &list, &at))?;
            }
        }
    }
    Ok(removed)
}

fn remove_inline(writer: &Writer, pairs: &Pairs) -> Result<u64> {
    let file = &writer.buckets.file;
    let removal = |(key, value)| Edit::of_stored(&file.settings, Action::RemoveValue, key, value);
    let mut edits: Vec<_> = pairs.iter().map(removal).collect();
    let commit = |edits| Ok(writer.commit(edits, Durability::Buffered)?.removed());
    edits.chunks_mut(batch_max(&file.store)).map(commit).sum()
}

/// Removes what is left of some values that were in one page of a list, and so still are.
fn remove_listed(buckets: &Buckets, cursor: &ListCursor, ordinals: &[U64]) -> Result<u64> {
    let (file, Some(first)) = (&buckets.file, ordinals.first()) else { return Ok(0) };
    let (hash, mut change) = (file.settings.hash(&cursor.key), file.store.change());
    let (primary, _) = buckets.latch(&mut change, hash)?;
    let chain = &mut buckets.chain(&mut change, primary);
    let list = KeyEntries::of(chain, &cursor.key)?.list;
    let Some(mut list) = list.filter(|list| list.stub.id == cursor.id) else { return Ok(0) };
    let start = cursor.page_before(file, first.get());
    let reaches_first = |page: &ListPage| Ok((page.ordinals().end > first.get()).then_some(()));
    let Some((at, ())) = list.search(chain, start, |_| false, reaches_first)? else { return Ok(0) };
    let mut left = Vec::new();
    for value in chain.list_page(at).values_from(list.stub.floor.get()) {
        let ordinal = U64::new(value.map_err(file.blame(at.page))?.0);
        left.extend(ordinals.binary_search(&ordinal).ok().map(|_| ordinal));
    }
    let (mut step, removed) = (chain.step(), left.len() as u64);
    ops::remove_ordinals(step.change, at.held, &left);
    list.set_count(&mut step, list.stub.count.get().saturating_sub(removed));
    step.add_totals(-(removed as i64), 0);
    step.commit().map(|()| removed)
}
