//! What a commit does first while a snapshot is open.

use super::staged::{Role, Slot, slot, slot_mut};
use super::write_set::WriteSet;
use crate::store::error::Result;
use crate::store::storage::Storage;

/// Keeps the pages that `set` is about to change. A failure changes nothing.
#[inline(never)]
pub fn keep_pages(storage: &Storage, set: &mut WriteSet<'_>) -> Result<()> {
    for at in 0..set.buffers.in_commit.len() {
        let held = set.buffers.in_commit[at];
        let page = slot_mut(&mut set.slots, held.slot);
        if page.role == Role::Edited || page.blank {
            page.file.keep(storage, &mut page.guard, page.blank)?;
        }
        if page.blank && needs_before_image(storage, page)? {
            set.clear_by_edit(held);
        }
    }
    Ok(())
}

/// Tells the snapshots of the files that `set` changes that they are out of date.
#[inline(never)]
pub fn note_commit(set: &WriteSet<'_>) {
    let pages = set.buffers.in_commit.iter().map(|held| slot(&set.slots, held.slot).file);
    pages.chain(set.deltas.iter().map(|delta| delta.0)).for_each(|it| it.revision.note_commit());
}

/// Whether a long change is the first to blank a page that was in use. The log must then have its
/// bytes, to roll it back after a crash.
fn needs_before_image(storage: &Storage, page: &mut Slot<'_>) -> Result<bool> {
    let Some(base) = page.file.base().filter(|_| page.file.is_logged()) else { return Ok(false) };
    if !page.file.was_in_use(&base.shape, page.id.page()) {
        return Ok(false);
    }
    storage.pool.fill(&mut page.guard).map_err(|error| storage.explain(error))?;
    Ok(page.guard.lsn() <= base.shape.position)
}
