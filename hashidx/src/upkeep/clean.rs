//! Cleaning a value page: look up each of its records, move those that live, and free it.

use pagecache::PageNo;
use wal::Held;

use crate::bucket::{Buckets, Chain, StubAt};
use crate::error::{Result, unless_cut_off};
use crate::format::{
    DEAD_BYTES, Extent, FRAGMENTS_BYTES, Found, Fragment, KeyHash, Pointer, Settings, Tag,
    ValueHash, ValuePage,
};
use crate::tree::Tree;
use crate::values::{Appender, Garbage, Record};

/// A writer that found the page as its tail before it was closed may still add to it.
const ATTEMPTS_MAX: usize = 8;

/// What a look at each record of a value page shows.
pub(super) struct Survey {
    pub used_bytes: usize,
    pub live_bytes: usize,
}

/// `None` if `page` is no value page.
pub(super) fn survey(buckets: &Buckets, page: PageNo) -> Result<Option<Survey>> {
    let Some(copy) = copy_of(buckets, page)? else { return Ok(None) };
    let mut live_bytes = 0;
    for_each_live(buckets, page, &copy, |_, _, holder| {
        live_bytes += usize::from(holder.extent.bytes);
        Ok(())
    })?;
    // The room in a tail is not dead. Cleaning for it would only fill another tail as far.
    let used_bytes = copy.used_bytes();
    let spent_bytes = if buckets.usage.is_tail(page) { used_bytes } else { FRAGMENTS_BYTES };
    buckets.usage.set_dead(page, spent_bytes.saturating_sub(live_bytes));
    Ok(Some(Survey { used_bytes, live_bytes }))
}

/// Frees `page` if it is a value page. Its records go to a tail before `below`, or a new one.
pub(super) fn clean(buckets: &Buckets, page: PageNo, below: PageNo) -> Result<()> {
    for _ in 0..ATTEMPTS_MAX {
        buckets.usage.close(page);
        let Some(copy) = copy_of(buckets, page)? else { break };
        buckets.usage.set_dead(page, 0);
        for_each_live(buckets, page, &copy, |chain, hash, holder| {
            move_record(chain, hash, holder, below)
        })?;
        if buckets.file.retry_for_space(|| free_if_unchanged(buckets, page, &copy))? {
            break;
        }
    }
    buckets.usage.set_dead(page, 0);
    Ok(())
}

fn copy_of(buckets: &Buckets, page: PageNo) -> Result<Option<ValuePage>> {
    let file = &buckets.file;
    if !file.is_in_use(page) {
        return Ok(None);
    }
    let body = unless_cut_off(file.read(page))?.filter(|_| file.is_in_use(page));
    Ok(body.and_then(|body| ValuePage::of(&body).ok().cloned()))
}

/// A record gets its pointer in the commit that adds it, and never another. So if the page is still
/// like `copy`, and none of those in it lived when it was looked up, none does now.
fn free_if_unchanged(buckets: &Buckets, page: PageNo, copy: &ValuePage) -> Result<bool> {
    let (file, mut change) = (&buckets.file, buckets.file.change());
    let Some(held) = unless_cut_off(change.latch(file, page))? else { return Ok(false) };
    let is_same = ValuePage::of(change.page(held)).is_ok_and(|now| now.state() == copy.state());
    if !is_same || !file.is_in_use(page) {
        return Ok(false);
    }
    file.free(&mut change, page)?;
    change.tally(file, DEAD_BYTES, -(FRAGMENTS_BYTES as i64));
    Ok(change.commit_step().map(|_| true)?)
}

/// The entry that points to a fragment, in a page that is latched.
#[derive(Clone, Copy)]
struct Holder {
    held: Held,
    /// Of the pointer.
    offset: usize,
    pointer: Pointer,
    extent: Extent,
}

impl Holder {
    fn of(held: Held, found: &Found<'_>, extent: Extent) -> Option<Self> {
        let pointer = found.entry.key.pointer().filter(|it| it.extents().any(|it| it == extent))?;
        Some(Self { held, offset: found.key_offset(), pointer, extent })
    }
}

fn for_each_live(
    buckets: &Buckets,
    page: PageNo,
    copy: &ValuePage,
    mut visit: impl FnMut(&mut Chain, KeyHash, Holder) -> Result<()>,
) -> Result<()> {
    let (file, settings) = (&buckets.file, &buckets.file.settings);
    let fragments =
        copy.fragments(page).collect::<Result<Vec<_>, _>>().map_err(file.blame(page))?;
    let hashes: Vec<_> = fragments.iter().map(|&(_, it)| key_hash(settings, it)).collect();
    buckets.read_ahead(hashes.iter().copied());
    hashes.iter().for_each(|&hash| _ = buckets.guess(hash));
    for ((extent, fragment), hash) in fragments.into_iter().zip(hashes) {
        buckets.with_chain(hash, |chain, _| {
            let holder = find_holder(chain, hash, extent, || value_hash(settings, fragment))?;
            holder.map_or(Ok(()), |holder| visit(chain, hash, holder))
        })?;
    }
    Ok(())
}

fn key_hash(settings: &Settings, fragment: Fragment<'_>) -> KeyHash {
    match fragment {
        Fragment::Narrow { key, .. } => settings.hash(key),
        Fragment::Wide { owner, .. } => owner.key,
    }
}

fn value_hash(settings: &Settings, fragment: Fragment<'_>) -> ValueHash {
    match fragment {
        Fragment::Narrow { value, .. } => settings.value_hash(value),
        Fragment::Wide { owner, .. } => owner.value,
    }
}

fn find_holder(
    chain: &mut Chain,
    hash: KeyHash,
    extent: Extent,
    value_hash: impl Fn() -> ValueHash,
) -> Result<Option<Holder>> {
    let (file, mut holder, mut trees) = (chain.file, None, Vec::new());
    chain.search(None, |at, page| {
        let mut keep = false;
        for found in page.tagged(Tag::of(hash)) {
            let found = found?;
            // The page may have been reused since it was copied, for a key with the same tag.
            if file.settings.hash_of(found.entry.key) != hash {
                continue;
            }
            if let Some(it) = Holder::of(at.held, &found, extent) {
                (holder, keep) = (Some(it), true);
            }
            trees.extend(StubAt::of(at, &found).map(Tree));
        }
        Ok(keep)
    })?;
    if holder.is_some() {
        return Ok(holder);
    }
    for tree in trees {
        let hash = value_hash();
        let path = tree.path_to(chain, hash)?;
        let leaf = tree.latch_leaf(chain, path.leaf)?;
        for found in chain.page(leaf).tagged(Tag::of_member(hash)) {
            let found = found.map_err(file.blame(leaf.page))?;
            if let Some(holder) = Holder::of(leaf.held, &found, extent) {
                return Ok(Some(holder));
            }
        }
        chain.release(leaf);
    }
    Ok(None)
}

fn move_record(chain: &mut Chain, hash: KeyHash, holder: Holder, below: PageNo) -> Result<()> {
    let (file, usage, old) = (chain.file, chain.usage, holder.pointer);
    let (record, mut garbage) = (Record::load(chain, old)?, Garbage::default());
    garbage.add_head(old);
    let step = chain.step();
    let new = Appender::for_cleaner(file, usage, below).append(step.change, hash, &record)?;
    step.change.write(holder.held, holder.offset, &Pointer { hash: old.hash, ..new }.encode());
    garbage.stage(file, usage, step.change)?;
    step.commit()
}
