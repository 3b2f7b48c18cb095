//! One record for the edits of several indexes.

use smallvec::SmallVec;
use wal::{Change, Durability};

use super::writer::Writer;
use crate::error::Result;
use crate::write::commit::{commit_or_wait, pages_for, prepare, refuse, reserve};
use crate::write::{Commit, Edit, Edits, Plan, edit};

/// Commits `change` with the edits of each writer, and whatever `stage` adds. The writers come in
/// the order of their files.
pub(crate) fn commit_together<'a, 'e>(
    mut change: Change<'a>,
    parts: impl Iterator<Item = Result<(&'a Writer, Edits<'e>)>>,
    stage: impl FnOnce(&mut Change<'a>),
    durability: Durability,
) -> Result<Commit> {
    let mut spilled = Vec::new();
    let (mut writers, mut edits) = (SmallVec::<[_; 2]>::new(), SmallVec::<[Edits; 2]>::new());
    for part in parts {
        let (writer, of_writer) = part?;
        writer.prepare(&of_writer)?;
        writers.push(writer);
        // Copied, so that they may borrow from `spilled`.
        edits.push(Edits::from_slice(&of_writer));
    }
    if edits.iter().flatten().any(Edit::needs_parts) {
        let spill =
            |(writer, edits): (&&'a Writer, &Edits)| edit::spill(&writer.buckets.file, edits);
        spilled = writers.iter().zip(&edits).map(spill).collect::<Result<_>>()?;
    }
    edits.iter_mut().zip(&spilled).for_each(|(edits, spilled)| edit::attach(edits, spilled));
    reserve(&mut change, pages_for(edits.iter().map(|edits| edits.len()).sum()))?;
    let mut plans = SmallVec::<[_; 2]>::new();
    plans.resize_with(writers.len(), Plan::default);
    // Preparing commits its structural steps, so nothing may be staged until all plans are ready.
    let prepared = change.postpone_blanks(|change| {
        let mut parts = writers.iter().zip(&mut edits).zip(&mut plans);
        parts.try_for_each(|((writer, edits), plan)| prepare(&writer.buckets, change, edits, plan))
    });
    if let Err(error) = prepared {
        return Err(refuse(change, error, durability));
    }
    for (writer, plan) in writers.iter().zip(&mut plans) {
        plan.stage(&writer.buckets, &*writer.count, &mut change)?;
    }
    change.lend(stage);
    let mut commit = Commit { position: commit_or_wait(change, durability)?, ..Commit::default() };
    for (writer, plan) in writers.iter().zip(&plans) {
        writer.keep_up(plan);
        commit.add(Commit { inserted: plan.inserted, removed: plan.removed, ..commit });
    }
    Ok(commit)
}
