//! Moving a key's values to a tree when they outgrow their bucket, and back when they are few.

use pagecache::PageNo;

use super::squeeze::squeeze;
use crate::bucket::{Buckets, Chain, InChain, KeyEntries, RECORD_WEIGHT, WEIGHT_MAX};
use crate::error::Result;
use crate::file::Latched;
use crate::format::{
    Entry, Key, Malformed, Payload, Pointer, Slot, Tag, copies, encode_copies, load_of, ops,
};
use crate::tree::Tree;
use crate::values::{Record, Value};
use crate::write::{Action, Edit, KeyDue};

/// How much of an emptied tree a writer frees itself.
const FREEING_STEPS_MAX: usize = 32;

/// What became of a key's emptied tree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Emptied {
    Freed,
    PartlyFreed,
}

/// Does what a commit has made due for one key.
pub(super) fn tidy_key(buckets: &Buckets, due: &KeyDue) -> Result<Option<Emptied>> {
    let (KeyDue { key, sparse_at }, mut emptied) = (due, None);
    buckets.with_chain(buckets.file.settings.hash(key), |chain, _| {
        if let Some(mut tree) =
            KeyEntries::of(chain, key)?.tree.map(Tree).filter(|it| it.count() > 0)
        {
            for &hash in sparse_at {
                while tree.merge_at(chain, hash)? {}
            }
            dissolve_if_small(chain, key)?;
        }
        let entries = KeyEntries::exactly_of(chain, key)?;
        if let Some(mut tree) = entries.tree.map(Tree).filter(|tree| tree.count() == 0) {
            emptied = Some(Emptied::PartlyFreed);
            for _ in 0..FREEING_STEPS_MAX {
                if !tree.free_some(chain)? {
                    emptied = Some(Emptied::Freed);
                    break;
                }
            }
        }
        if entries.outgrow_the_bucket() && emptied != Some(Emptied::PartlyFreed) {
            let hash = chain.file.settings.hash(key);
            for page in chain.collect(|at, page| Ok(page.find(hash, key).next().map(|_| at)))? {
                move_page_to_tree(chain, page, key)?;
            }
            chain.reset();
            squeeze(chain)?;
        }
        Ok(())
    })?;
    Ok(emptied)
}

/// Moves the values that one page of the chain has of `key`, each in a step.
fn move_page_to_tree(chain: &mut Chain, page: PageNo, key: &[u8]) -> Result<()> {
    let (file, mut tree) = (chain.file, Tree::find_or_create(chain, key)?);
    let source = chain.latch(page)?;
    // Removals leave the other entries where they are.
    let copy = chain.page(source).clone();
    for found in copy.find(file.settings.hash(key), key) {
        let found = found.map_err(file.blame(page))?;
        let Payload::Value(value) = found.entry.payload else { continue };
        let InChain { slot, load, pointer, .. } = InChain::of(source.held, &found);
        let record = pointer.map(|pointer| Record::load(chain, pointer)).transpose()?;
        if record.as_ref().map_or(Ok(true), |record| record.has_key(chain, key))? {
            file.ensure(
                !found.entry.is_too_large(),
                page,
                "it holds an entry past the size limit",
            )?;
            tree.move_in(
                chain,
                key,
                record.as_ref().map_or(Value::Bytes(value), Value::Stored),
                |step| {
                    ops::remove(step.change, source.held, slot);
                    step.add_totals(0, -load);
                },
            )?;
        }
    }
    chain.release(source);
    Ok(())
}

/// Moves the values of a small tree back to the chain, each in a step, and leaves the tree empty.
/// Returns whether it did.
pub(super) fn dissolve_if_small(chain: &mut Chain, key: &[u8]) -> Result<bool> {
    loop {
        let entries = KeyEntries::of(chain, key)?;
        let is_small = |tree: &Tree| {
            tree.is_one_leaf()
                && (1..=Tree::DISSOLVED_COUNT_MAX).contains(&tree.count())
                && tree.0.long_key.is_none()
        };
        let Some(mut tree) = entries.tree.map(Tree).filter(is_small) else { return Ok(false) };
        let root = tree.path_to(chain, Default::default())?.leaf;
        let leaf = tree.latch_leaf(chain, root)?;
        let weighed = weigh(chain, leaf, key).map_err(chain.file.blame(root))?;
        // Half the limit, so that a key does not move back and forth.
        let fits = |&(weight, _): &(i64, _)| {
            weight + entries.weight <= WEIGHT_MAX / 2 || tree.count() + entries.count as u64 == 1
        };
        let first = weighed.filter(fits).map(|(_, first)| first);
        first.map(|slot| move_to_chain(chain, &mut tree, (leaf, slot), key)).transpose()?;
        chain.release(leaf);
        if first.is_none() || tree.count() == 0 {
            return Ok(first.is_some());
        }
    }
}

/// What the members of a leaf would weigh in the chain, and the first of them. `None` if they
/// cannot go there: copies that share a record would each need their own.
fn weigh(chain: &Chain, leaf: Latched, key: &[u8]) -> Result<Option<(i64, Slot)>, Malformed> {
    let (mut weight, mut first) = (0, None);
    for found in chain.page(leaf).entries() {
        let (member, slot) = found.map(|found| (found.entry, found.slot))?;
        let each = match (member.key, copies(&member)?) {
            (Key::Outside(_), 1) => RECORD_WEIGHT,
            (Key::Inline(value), copies @ ..=Tree::DISSOLVED_COUNT_MAX)
                if !member.is_too_large() =>
            {
                Edit::of_stored(&chain.file.settings, Action::Insert, key, value).weight()
                    * copies as i64
            }
            _ => return Ok(None),
        };
        (weight, first) = (weight + each, first.or(Some(slot)));
    }
    Ok(first.map(|first| (weight, first)))
}

fn move_to_chain(
    chain: &mut Chain,
    tree: &mut Tree,
    (leaf, slot): (Latched, Slot),
    key: &[u8],
) -> Result<()> {
    let (file, settings) = (chain.file, &chain.file.settings);
    let member = chain.page(leaf).at(slot).map_err(file.blame(leaf.page))?.entry;
    let left = copies(&member).map_err(file.blame(leaf.page))? - 1;
    let (pointer, value) = (member.key.pointer(), member.key.bytes().to_vec());
    let edit = Edit::of_stored(settings, Action::Insert, key, &value);
    let pointer = pointer.map(|pointer| Pointer { hash: edit.hash.0, ..pointer }.encode());
    let size = pointer.as_deref().map_or(edit.entry_size(), |it| Entry::of_record(it).size());
    let home = chain.place(size)?;

    let (mut appender, mut step) = (chain.appender(), chain.step());
    tree.set_count(file, step.change, tree.count() - 1);
    ops::remove(step.change, leaf.held, slot);
    if left > 0 {
        let tag = Tag::of_member(settings.value_hash(&value));
        ops::insert(step.change, leaf.held, tag, Entry::of_value(&value, &encode_copies(left)));
    }
    match pointer {
        Some(pointer) => {
            ops::insert(step.change, home, Tag::of(edit.hash), Entry::of_record(&pointer))
        }
        None => edit.stage_insert(step.change, &mut appender, home)?,
    }
    step.add_totals(0, load_of(size));
    step.commit()?;
    appender.release(chain.change);
    Ok(())
}
