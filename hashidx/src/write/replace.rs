//! A shortcut, like that for inserts, to remove or replace the only value of a key.

use wal::{Change, Durability, Held, Located};

use super::commit::Commit;
use super::count::Count;
use super::due::Due;
use super::edit::Edit;
use super::plan::can_overwrite;
use super::shortcut::{self, Done, Outcome};
use crate::bucket::{Buckets, InChain, covering, prefetch_arena, prefetch_slots};
use crate::format::{ChainPage, Extent, KeyHash, Payload, Pointer, Tag, Totals, ValuePage, ops};
use crate::values::{Appender, Garbage, Peek, Placement};

/// Commits `edit` in place of all values of its key. If it is no insert, it only removes those.
pub(crate) fn replace(
    buckets: &Buckets,
    count: &dyn Count,
    edit: &Edit<'_>,
    durability: Durability,
) -> Outcome {
    let guess = buckets.guess_alone(edit.hash);
    let (inserts, mut is_absent, mut removed_bytes) = (edit.action.inserts(), false, 0);
    let done = shortcut::attempt(buckets, count, durability, |change| {
        let only = only_value(buckets, change, guess, (edit.hash, edit.key.bytes()))?;
        is_absent = only.is_none();
        let old = only.as_ref().filter(|old| !inserts || can_overwrite(edit, old))?;
        let delta =
            if inserts { Totals::default() } else { Totals { entries: -1, load: -old.load } };
        removed_bytes = stage(buckets, change, old, edit)? - delta.load;
        Some(delta)
    })?;
    if is_absent && inserts {
        return shortcut::insert(buckets, count, edit, durability);
    }
    Ok(done.map(|Done { commit, due }| Done {
        commit: Commit { inserted: inserts.into(), removed: 1, ..commit },
        due: Due { removed_bytes, ..due },
    }))
}

/// Returns the bytes of the record that dies, if one does.
#[inline]
fn stage<'a>(
    buckets: &'a Buckets,
    change: &mut Change<'a>,
    old: &InChain,
    edit: &Edit<'_>,
) -> Option<i64> {
    let (file, mut dead_bytes) = (&buckets.file, 0);
    if let Some(pointer) = old.pointer {
        pointer.is_narrow.then_some(())?;
        let page = file.locate(pointer.first.page);
        if page.frame().is_some() {
            let page = change.latch_now(file, page)?;
            if overwrite_in_place(change, page, pointer.first, edit)? {
                let checksum = file.settings.checksum(edit.bytes());
                let pointer = Pointer { checksum, ..pointer }.encode();
                change.write(old.held, old.offset - pointer.len(), &pointer);
                return Some(0);
            }
            change.release(page);
        } else {
            Peek::new().has_key((page, pointer), edit.key.bytes()).then_some(())?;
        }
        let mut garbage = Garbage::default();
        garbage.add_head(pointer);
        garbage.stage(file, &buckets.usage, change).ok()?;
        dead_bytes = garbage.bytes();
    }
    if edit.action.inserts() {
        let appender = &mut Appender::new(file, &buckets.usage);
        edit.stage_overwrite(change, appender, old.held, old.offset + old.bytes).ok()?;
    } else {
        ops::remove(change, old.held, old.slot);
    }
    Some(dead_bytes)
}

/// Latches the bucket, and finds the entry that may be the key's, if there is one. `None` if there
/// is more to it.
#[inline(always)]
pub(super) fn only_value<'a>(
    buckets: &'a Buckets,
    change: &mut Change<'a>,
    guess: Located<'a>,
    (hash, key): (KeyHash, &[u8]),
) -> Option<Option<InChain>> {
    let (file, mut only) = (&buckets.file, None);
    let primary = change.latch_now(file, guess)?;
    change.touch(primary);
    covering(change.page(primary), hash)?;
    let next = ChainPage::of(change.page(primary)).next();
    let next = next.map(|it| prefetch_arena(prefetch_slots(file.locate(it), hash), hash));
    note_values(change, primary, (hash, key), &mut only)?;
    if let Some(next) = next {
        let overflow = change.latch_now(file, next)?;
        ChainPage::overflow(change.page(overflow)).ok()?.next().is_none().then_some(())?;
        note_values(change, overflow, (hash, key), &mut only)?;
    }
    Some(only)
}

/// `None` if the key has a tree, or a second value.
#[inline(always)]
fn note_values(
    change: &Change<'_>,
    held: Held,
    (hash, key): (KeyHash, &[u8]),
    only: &mut Option<InChain>,
) -> Option<()> {
    for found in ChainPage::of(change.page(held)).tagged(Tag::of(hash)) {
        let found = found.ok()?;
        if found.entry.key.may_be(hash.0, key) {
            (only.is_none() && matches!(found.entry.payload, Payload::Value(_))).then_some(())?;
            *only = Some(InChain::of(held, &found));
        }
    }
    Some(())
}

/// Stages the new value over the old if that is as long, and its page has to be written anyway.
/// Returns whether it did, or `None` if the record is another key's.
fn overwrite_in_place(
    change: &mut Change<'_>,
    page: Held,
    record: Extent,
    edit: &Edit<'_>,
) -> Option<bool> {
    let values = ValuePage::of(change.page(page)).ok()?;
    let ((key, value), (count_at, count)) =
        (values.narrow_at(record).ok()?, values.count_overwrite());
    (key == edit.key.bytes()).then_some(())?;
    let fits = edit.action.inserts()
        && edit.placement == Placement::Narrow
        && value.len() == edit.bytes().len()
        && !change.needs_image(page);
    if fits {
        change.write(page, usize::from(record.offset + record.bytes) - value.len(), edit.bytes());
        change.write(page, count_at, &count);
    }
    Some(fits)
}
