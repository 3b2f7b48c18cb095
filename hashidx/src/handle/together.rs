//! One commit over several indexes and the caller's own pages.

use smallvec::SmallVec;
use wal::{Change, StoreError};

use super::index::HashIndex;
use crate::error::{Error, Result};
use crate::upkeep;
use crate::write::commit::batch_max;
use crate::write::{Batch, Commit, Edits};

/// Commits a batch for each of several indexes of one store, and whatever `stage` adds to
/// `change`, atomically: after a crash, all of it is there or none.
///
/// Latch your own pages in `change` first, and stage their ops only in `stage`, which runs once
/// the batches are sure to apply. Every thread thus latches its own pages before any of an index.
/// If the batches are large and you latch pages of your own, first call [`Change::reserve`] for
/// those and for each [`Batch::pages`]. The commit is as durable as the [`wal::Store`] handle that
/// began `change` asks, and so is a refusal; that of the indexes' handles does not count.
///
/// Past [`HashIndex::batch_max`] edits in all, it [lengthens](Change::lengthen) the change, and all
/// other writers of the store wait. Your pages are released for that time, and if one has changed, the
/// call fails with [`Error::Conflict`]. [`HashIndex::within`] does without both.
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
/// an index is named twice or belongs to another store or long change. [`Error::BatchTooLarge`] if the change
/// would have to be lengthened, and cannot be.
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
    if batches.iter().any(|(index, _)| index.writer.is_within_long_change() != change.is_step()) {
        return Err(Error::Invalid("a step of a long change takes just the handles of `within`"));
    }
    if batches.windows(2).any(|pair| pair[0].0.file().id() == pair[1].0.file().id()) {
        return Err(Error::Invalid("an index is named twice in one commit"));
    }
    let durability = change.store().durability();
    let edits = batches.iter().map(|(_, batch)| batch.len()).sum();
    // Beside the caller's pages nothing is reserved here, and the smallest batches fit without.
    let unreserved_max = if change.is_empty() { 0 } else { 2 * batches.len() };
    let edits_max = batch_max(change.store()).max(unreserved_max);
    if edits <= edits_max {
        let (mut parts, mut edits) = (SmallVec::<[_; 4]>::new(), Edits::new());
        for (index, batch) in &batches {
            parts.push((&index.writer, edits.len()..edits.len() + batch.len()));
            batch.add_edits(index.writer.settings(), &mut edits)?;
        }
        return upkeep::commit_together(change, (&parts, &edits), stage, durability);
    }
    batches.iter().try_for_each(|(index, batch)| batch.check(index.writer.settings()))?;
    commit_long(change, &batches, stage).map_err(|error| match error {
        Error::Store(StoreError::PageChanged { .. }) => Error::Conflict,
        Error::Store(StoreError::CannotLengthen) => Error::BatchTooLarge { edits, edits_max },
        error => error,
    })
}

fn commit_long<'a>(
    change: Change<'a>,
    batches: &[(&HashIndex, &Batch)],
    stage: impl FnOnce(&mut Change<'a>),
) -> Result<Commit> {
    let (mut change, done) = change.lengthen(|long| {
        batches.iter().try_fold(Commit::default(), |mut done, (index, batch)| {
            done.add(index.writer.within(long)?.apply_batch(batch)?);
            Ok::<_, Error>(done)
        })
    })?;
    change.lend(stage);
    let position = change.commit()?;
    batches.iter().for_each(|(index, _)| index.writer.janitor.look_for_work());
    Ok(Commit { position, ..done })
}
