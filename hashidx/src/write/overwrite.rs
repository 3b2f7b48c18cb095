//! A shortcut, like that for inserts, for the commonest transaction: it has read a few keys that
//! each have one small value, and puts values of the same lengths in place of some.

use smallvec::SmallVec;
use wal::{Change, Durability};

use super::batch::Batch;
use super::commit::{Commit, is_large};
use super::edit::Action;
use super::replace::only_value;
use crate::bucket::{Buckets, InChain};
use crate::error::Result;

const KEYS_MAX: usize = 8;
/// A primary page and the one after it.
const PAGES_PER_KEY: usize = 2;

/// The keys that have been looked up, each with its value and whether that has been overwritten.
type Found<'k> = SmallVec<[(&'k [u8], InChain, bool); KEYS_MAX]>;

/// Commits `writes` if `facts` hold. Both have keys as pages store them. `None` if nothing was done,
/// and the general path must take over.
#[inline]
pub(crate) fn overwrite(
    buckets: &Buckets,
    (facts, writes): (&Batch, &Batch),
    durability: Durability,
) -> Result<Option<Commit>> {
    let (file, puts) = (&buckets.file, writes.len() / 2);
    let keys = facts.len().max(puts);
    if keys > KEYS_MAX || keys > 2 && is_large(&file.store, keys * PAGES_PER_KEY) {
        return Ok(None);
    }
    let mut change = file.change();
    if stage(buckets, &mut change, facts, writes).is_none() {
        return Ok(None);
    }
    match change.commit_with(durability).map_err(Into::into) {
        Ok(position) => Ok(Some(Commit { position, inserted: puts as u64, removed: puts as u64 })),
        Err(error) if file.may_find_space(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

#[inline]
fn stage<'a>(
    buckets: &'a Buckets,
    change: &mut Change<'a>,
    facts: &Batch,
    writes: &Batch,
) -> Option<()> {
    let is_put = |at| {
        let ((first, key, _), (second, same_key, _)) = (writes.get(at), writes.get(at + 1));
        first == Action::RemoveKey && second == Action::Insert && key == same_key
    };
    (writes.len().is_multiple_of(2) && (0..writes.len()).step_by(2).all(is_put)).then_some(())?;
    let mut found = Found::new();
    for (action, key, value) in facts.iter() {
        let Action::Expect(fact) = action else { return None };
        let (_, old, _) = *find(buckets, change, &mut found, key)?;
        let is_counted =
            !fact.is_of_value || change.page(old.held)[old.offset..][..old.bytes] == *value;
        fact.holds(is_counted.into()).then_some(())?;
    }
    for (_, key, value) in (0..writes.len() / 2).map(|put| writes.get(2 * put + 1)) {
        let (_, old, is_overwritten) = find(buckets, change, &mut found, key)?;
        (old.bytes == value.len() && !std::mem::replace(is_overwritten, true)).then_some(())?;
        change.write(old.held, old.offset, value);
    }
    Some(())
}

#[inline]
fn find<'a, 'f, 'k>(
    buckets: &'a Buckets,
    change: &mut Change<'a>,
    found: &'f mut Found<'k>,
    key: &'k [u8],
) -> Option<&'f mut (&'k [u8], InChain, bool)> {
    if let Some(at) = found.iter().position(|(other, ..)| *other == key) {
        return found.get_mut(at);
    }
    let hash = buckets.file.settings.hash(key);
    // Most have just been read, and need no prefetch.
    let (page, frame) = buckets.directory.guess(hash);
    let old = only_value(buckets, change, buckets.file.locate_at(page, frame), (hash, key))??;
    old.pointer.is_none().then_some(())?;
    found.push((key, old, false));
    found.last_mut()
}
