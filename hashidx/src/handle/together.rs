//! One commit over several indexes and the caller's own pages.

use smallvec::SmallVec;
use wal::Change;

use super::index::HashIndex;
use crate::error::{Error, Result};
use crate::write::commit::{commit_or_wait, pages_for, prepare, refuse, reserve};
use crate::write::{Batch, Commit, Edit, Plan, edit};

/// Commits a batch for each of several indexes of one store, and whatever `stage` adds to
/// `change`, as one log record: after a crash, all of it is there or none.
///
/// Latch your own pages in `change` first, and stage their ops only in `stage`, which runs once
/// the batches are sure to apply. Every thread thus latches its own pages before any of an index.
/// If the batches are large and you latch pages of your own, first call [`Change::reserve`] for
/// those and for each [`Batch::pages`]. The commit is as durable as the [`wal::Store`] handle that
/// began `change` asks, and so is a refusal; that of the indexes' handles does not count.
///
/// `stage` runs under the latches of the batches' buckets. Any call from there that could wait for
/// them, on any index or file of the store, fails with [`wal::StoreError::WouldDeadlock`].
///
/// ```
/// use hashidx::{Batch, IndexOptions};
/// use wal::{FileKind, Logging};
///
/// # let dir = tempfile::tempdir()?;
/// let store = hashidx::store_options(64 << 20).open(dir.path())?;
/// let by_id = IndexOptions::new().open_in(&store, "by-id")?;
/// let by_mail = IndexOptions::new().open_in(&store, "by-mail")?;
/// let rows = store.create_file("rows", FileKind::PLAIN, Logging::Logged)?;
/// let page = rows.allocate(1)?;
///
/// let (mut ids, mut mails) = (Batch::new(), Batch::new());
/// ids.insert_unique(b"42", &page.get().to_le_bytes());
/// mails.insert(b"ada@example.com", &page.get().to_le_bytes());
///
/// let mut change = store.change();
/// let row = change.latch(&rows, page)?;
/// hashidx::commit_together(change, &[(&by_id, &ids), (&by_mail, &mails)], |change| {
///     change.write(row, 0, b"42,ada@example.com");
/// })?;
/// assert!(by_id.contains(b"42")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// Those of [`HashIndex::commit`], and [`Error::Invalid`] if `change` has ops staged already, or
/// an index is named twice or belongs to another store. Batches that are too large only in sum
/// give [`wal::StoreError::ChangeTooLarge`].
pub fn commit_together<'a>(
    mut change: Change<'a>,
    batches: &[(&'a HashIndex, &Batch)],
    stage: impl FnOnce(&mut Change<'a>),
) -> Result<Commit> {
    let mut batches = SmallVec::<[_; 4]>::from_slice(batches);
    batches.sort_unstable_by_key(|(index, _)| index.file().id());
    if change.postpone_blanks(|change| change.is_staged()) {
        return Err(Error::Invalid("stage your ops in the closure, not before the call"));
    }
    if !batches.iter().all(|(index, _)| index.file().belongs_to(change.store())) {
        return Err(Error::Invalid("an index belongs to another store than the change"));
    }
    if batches.windows(2).any(|pair| pair[0].0.file().id() == pair[1].0.file().id()) {
        return Err(Error::Invalid("an index is named twice in one commit"));
    }
    let (mut spilled, mut edits) = (Vec::new(), SmallVec::<[_; 2]>::new());
    for (index, batch) in &batches {
        let of_batch = batch.edits(index.file())?;
        index.writer.prepare(&of_batch)?;
        edits.push(of_batch);
    }
    if edits.iter().flatten().any(Edit::needs_parts) {
        let spill = |((index, _), edits): (&(&'a HashIndex, _), &SmallVec<_>)| {
            edit::spill(index.file(), edits)
        };
        spilled = batches.iter().zip(&edits).map(spill).collect::<Result<_>>()?;
    }
    edits.iter_mut().zip(&spilled).for_each(|(edits, spilled)| edit::attach(edits, spilled));
    reserve(&mut change, pages_for(batches.iter().map(|(_, batch)| batch.len()).sum()))?;
    let mut plans = SmallVec::<[_; 2]>::new();
    plans.resize_with(batches.len(), Plan::default);
    let writers = || batches.iter().map(|(index, _)| &index.writer);
    let durability = change.store().durability();
    // Preparing commits its structural steps, so nothing may be staged until all plans are ready.
    let prepared = change.postpone_blanks(|change| {
        let mut parts = writers().zip(&mut edits).zip(&mut plans);
        parts.try_for_each(|((writer, edits), plan)| prepare(&writer.buckets, change, edits, plan))
    });
    if let Err(error) = prepared {
        return Err(refuse(change, error, durability));
    }
    for (writer, plan) in writers().zip(&mut plans) {
        plan.stage(&writer.buckets, &*writer.count, &mut change)?;
    }
    change.lend(stage);
    let position = commit_or_wait(change, durability)?;
    let mut commit = Commit { position, inserted: 0, removed: 0 };
    for (writer, plan) in writers().zip(&plans) {
        writer.keep_up(plan);
        commit.inserted += plan.inserted;
        commit.removed = commit.removed.wrapping_add(plan.removed);
    }
    Ok(commit)
}
