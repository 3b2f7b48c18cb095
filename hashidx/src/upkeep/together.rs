//! One record for the edits of several indexes.

use std::ops::Range;

use smallvec::SmallVec;
use wal::{Change, Durability};

use super::writer::Writer;
use crate::error::Result;
use crate::write::commit::{commit_or_wait, pages_for, prepare, refuse, reserve};
use crate::write::{Commit, Edit, Edits, Plan, edit};

/// Commits `change` with `edits`, and whatever `stage` adds. Each of `parts` is a writer and its
/// range of the edits, in the order of their files.
pub(crate) fn commit_together<'a>(
    mut change: Change<'a>,
    (parts, edits): (&[(&'a Writer, Range<usize>)], &[Edit<'_>]),
    stage: impl FnOnce(&mut Change<'a>),
    durability: Durability,
) -> Result<Commit> {
    let mut spilled = Vec::new();
    for (writer, range) in parts {
        let edits = &edits[range.clone()];
        // The cache misses of the indexes overlap.
        edits.first().inspect(|edit| writer.buckets.prefetch(edit.hash));
        writer.prepare(edits)?;
        if edits.iter().any(Edit::needs_parts) {
            spilled.extend(edit::spill(&writer.buckets.file, edits)?);
        }
    }
    // Copied, so that they may borrow from `spilled`.
    let (given, mut edits) = (edits, Edits::new());
    edits.extend_from_slice(given);
    edit::attach(&mut edits, &spilled);
    reserve(&mut change, pages_for(edits.len()))?;
    let mut plans = SmallVec::<[_; 2]>::new();
    plans.resize_with(parts.len(), Plan::default);
    // Preparing commits its structural steps, so nothing may be staged until all plans are ready.
    let prepared = change.postpone_blanks(|change| {
        let mut rest = &mut edits[..];
        parts.iter().zip(&mut plans).try_for_each(|((writer, range), plan)| {
            let edits = rest.split_off_mut(..range.len()).expect("the ranges follow each other");
            prepare(&writer.buckets, change, edits, plan)
        })
    });
    if let Err(error) = prepared {
        return Err(refuse(change, error, durability));
    }
    for ((writer, _), plan) in parts.iter().zip(&mut plans) {
        plan.stage(&writer.buckets, &*writer.count, &mut change)?;
    }
    change.lend(stage);
    let mut commit = Commit { position: commit_or_wait(change, durability)?, ..Commit::default() };
    for ((writer, _), plan) in parts.iter().zip(&plans) {
        writer.keep_up(plan);
        commit.add(Commit { inserted: plan.inserted, removed: plan.removed, ..commit });
    }
    Ok(commit)
}
