//! A shortcut, like that for inserts, to remove or replace the only value of a key.

use wal::{Change, Durability, Held};

use super::count::Count;
use super::edit::Edit;
use super::plan::can_overwrite;
use super::shortcut::{self, Outcome};
use crate::bucket::{Buckets, InChain, covering, prefetch_arena, prefetch_slots};
use crate::format::{ChainPage, Extent, Payload, Pointer, Totals, ValuePage, ops};
use crate::values::{Appender, Garbage, Peek, Placement};

/// Commits `edit` in place of all values of its key. If it is no insert, it only removes those.
pub(crate) fn replace(
    buckets: &Buckets,
    count: &dyn Count,
    edit: &Edit<'_>,
    durability: Durability,
) -> Outcome {
    let (file, inserts) = (&buckets.file, edit.action.inserts());
    let guess = prefetch_arena(buckets.guess_with_frame(edit.hash), edit.hash);
    let mut change = file.store.change();
    let primary = change.latch_now(file, guess)?;
    covering(change.page(primary), edit.hash)?;
    let Some(old) = only_value(buckets, &mut change, primary, edit)? else {
        drop(change);
        return if inserts { shortcut::insert(buckets, count, edit, durability) } else { None };
    };
    (!inserts || can_overwrite(edit, &old)).then_some(())?;
    change.touch(primary);

    let (mut garbage, mut is_in_place) = (Garbage::default(), false);
    if let Some(pointer) = old.pointer {
        pointer.is_narrow.then_some(())?;
        let page = file.locate(pointer.first.page);
        if page.frame().is_some() {
            let page = change.latch_now(file, page)?;
            is_in_place = overwrite_in_place(&mut change, page, pointer.first, edit)?;
            if !is_in_place {
                change.release(page);
            }
        } else {
            Peek::new().has_key((page, pointer), edit.key.bytes()).then_some(())?;
        }
        if is_in_place {
            let pointer =
                Pointer { checksum: file.settings.checksum(edit.bytes()), ..pointer }.encode();
            change.write(old.held, old.offset - pointer.len(), &pointer);
        } else {
            garbage.add_head(pointer);
            garbage.stage(file, &buckets.usage, &mut change).ok()?;
        }
    }
    if !inserts {
        ops::remove(&mut change, old.held, old.slot);
    } else if !is_in_place {
        let appender = &mut Appender::new(file, &buckets.usage);
        edit.stage_overwrite(&mut change, appender, old.held, old.offset + old.bytes).ok()?;
    }
    let delta = if inserts { Totals::default() } else { Totals { entries: -1, load: -old.load } };
    let mut outcome = shortcut::finish(buckets, count, change, delta, durability)?;
    if let Ok((commit, due)) = &mut outcome {
        (commit.inserted, commit.removed) = (inserts.into(), 1);
        due.removed_bytes = garbage.bytes() - delta.load;
    }
    Some(outcome)
}

/// The entry that may be the key's, if there is one. `None` if there is more to it.
fn only_value<'a>(
    buckets: &'a Buckets,
    change: &mut Change<'a>,
    primary: Held,
    edit: &Edit<'_>,
) -> Option<Option<InChain>> {
    let (file, mut only) = (&buckets.file, None);
    let next = ChainPage::of(change.page(primary)).next();
    let next = next.map(|it| prefetch_arena(prefetch_slots(file.locate(it), edit.hash), edit.hash));
    let mut search = |change: &Change, held| {
        for found in ChainPage::of(change.page(held)).find(edit.hash, edit.key.bytes()) {
            let found = found.ok().filter(|it| matches!(it.entry.payload, Payload::Value(_)))?;
            only.replace(InChain::of(held, &found)).is_none().then_some(())?;
        }
        Some(())
    };
    search(change, primary)?;
    if let Some(next) = next {
        let overflow = change.latch_now(file, next)?;
        ChainPage::overflow(change.page(overflow)).ok()?.next().is_none().then_some(())?;
        search(change, overflow)?;
    }
    Some(only)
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
