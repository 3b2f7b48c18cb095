//! Splitting the next bucket, and merging the last one back.
//!
//! A split sorts one chain and then cuts it. It links a new page at the end of the old bucket's
//! chain, moves the entries of the new bucket there, page by page, and finally makes that page a
//! primary. Until that last record the index merely has a chain that is longer than it need be,
//! so a split that a crash or an error interrupts is simply done again.

use pagecache::PageNo;
use wal::Change;

use super::squeeze::squeeze;
use crate::bucket::{Buckets, Chain, Reshaping};
use crate::error::{Error, Result, unless_cut_off};
use crate::file::{IndexFile, Latched};
use crate::format::{
    BUCKETS_MAX, Bucket, ChainPage, HEAP_BYTES, HashRange, META_PAGE, Meta, Room, SlotSet, ops,
};
use crate::space::{Role, Step};

/// The load and the file's length are not read at one moment, so one misfit proves nothing.
const LOAD_READINGS: u32 = 8;

/// Splits until the buckets can take the present load and `more`.
pub(crate) fn make_room_for(buckets: &Buckets, more: i64) -> Result<()> {
    let reshaping = buckets.lock_reshaping()?;
    let load = buckets.file.totals()?.load.saturating_add(more);
    while split_if_overfull(buckets, &reshaping, load)? {}
    Ok(())
}

/// Makes the buckets for `load` in all, and keeps the janitor from merging them.
pub(crate) fn expect_load(buckets: &Buckets, load: u128) -> Result<()> {
    let (file, reshaping) = (&buckets.file, buckets.lock_reshaping()?);
    let count = u32::try_from(load.div_ceil(file.settings.bucket_load() as u128));
    let count = count.ok().filter(|&count| count <= BUCKETS_MAX).ok_or(Error::Full)?;
    while split_if_overfull(buckets, &reshaping, load as i64)? {}
    if buckets.meta()?.buckets_min != count {
        file.retry_for_space(|| {
            let mut change = file.change();
            let held = change.latch(file, META_PAGE)?;
            change.write(held, Meta::BUCKETS_MIN_OFFSET, &count.to_le_bytes());
            Ok(change.commit_step()?)
        })?;
    }
    buckets.meta().map(drop)
}

/// Adds a bucket if those there are cannot take `load`. Returns `false` if they can, or if the
/// index has been reshaped through another opening meanwhile.
pub(super) fn split_if_overfull(buckets: &Buckets, _: &Reshaping<'_>, load: i64) -> Result<bool> {
    let (file, count) = (&buckets.file, buckets.meta()?.buckets.get());
    if file.settings.excess(load, count) <= 0 || count == BUCKETS_MAX {
        return Ok(false);
    }
    check_load_fits(file)?;
    let (new, mut change) = (Bucket(count).first_range(), file.change());
    let (primary, old) = buckets.latch(&mut change, new.bucket.first_hash())?;
    if old != new.parent() {
        return Ok(false);
    }
    let chain = &mut buckets.chain(&mut change, primary);
    let [last, fresh, target] = move_to_new_pages(chain, new)?;
    let mut step = chain.step();
    if !set_buckets(&mut step, count, count + 1)? {
        return Ok(false);
    }
    step.set_primary(new.bucket, Some(fresh.page))?;
    ops::make_primary(step.change, primary.held, old.lower_half());
    ops::make_primary(step.change, fresh.held, new);
    ops::set_next(step.change, last.held, None);
    step.commit_then(|| {
        buckets.directory.set_primary(file, new.bucket, Some(fresh.page));
        buckets.directory.set_buckets(count + 1);
    })?;
    chain.release(last);
    squeeze(chain)?;
    if target.page != fresh.page {
        chain.release(target);
        squeeze(&mut buckets.chain(chain.change, fresh))?;
    }
    Ok(true)
}

/// A corrupt count must not grow the file without end.
fn check_load_fits(file: &IndexFile) -> Result<()> {
    for _ in 0..LOAD_READINGS {
        if file.totals()?.load <= i64::from(file.page_count()) * HEAP_BYTES as i64 {
            return Ok(());
        }
    }
    Err(file.corrupt(META_PAGE, "it counts more load than the file can hold"))
}

/// Moves the entries that `range` covers to new pages at the end of the chain. Returns the last of
/// the old pages, and the first and the last of the new ones, all latched.
fn move_to_new_pages(chain: &mut Chain, range: HashRange) -> Result<[Latched; 3]> {
    // This also reclaims the pages of an interrupted attempt.
    let sources = squeeze(chain)?;
    let last = chain.latch(sources[sources.len() - 1])?;
    let fresh = chain.link_new_page(last, Role::Primary)?;
    let (mut target, mut room) = (fresh, Room::OF_EMPTY_PAGE);
    for page in sources {
        let source = chain.latch(page)?;
        let (slots, need) = select_covered(chain, source, range)?;
        while !room.take_all(need) {
            let full = target;
            (target, room) = (chain.link_new_page(full, Role::Other)?, Room::OF_EMPTY_PAGE);
            if full.page != fresh.page {
                chain.release(full);
            }
        }
        chain.move_slots(source, target, slots)?;
        if page != last.page {
            chain.release(source);
        }
    }
    Ok([last, fresh, target])
}

/// The entries of `page` that `range` covers, and the room that they take, which an empty page has.
fn select_covered(chain: &Chain, page: Latched, range: HashRange) -> Result<(SlotSet, Room)> {
    let (file, settings, mut need) = (chain.file, chain.file.settings, Room::default());
    let slots = chain.page(page).select(|key, size| {
        let moves = range.covers(settings.hash_of(key));
        need.bytes += size * usize::from(moves);
        need.entries += usize::from(moves);
        moves
    });
    let slots = slots.map_err(file.blame(page.page))?;
    file.ensure(
        { Room::OF_EMPTY_PAGE }.take_all(need),
        page.page,
        "it holds more than a page can",
    )?;
    Ok((slots, need))
}

/// Hangs the chain of the last bucket onto that of the one it was split from, if the load stays
/// within `percent` of the fill factor. Returns `false` if it would not, or if the index has been reshaped meanwhile.
pub(super) fn merge_if_underfull(buckets: &Buckets, percent: i64) -> Result<bool> {
    let (file, _reshaping) = (&buckets.file, buckets.lock_reshaping()?);
    let count = buckets.meta()?.buckets.get();
    if count == 1 || !buckets.may_merge(file.totals()?.load, percent) {
        return Ok(false);
    }
    let (gone, mut change) = (Bucket(count - 1).first_range(), file.change());
    let ranges = [gone.parent().lower_half(), gone];
    let Some([kept, spare]) = latch_pair(buckets, &mut change, ranges)? else { return Ok(false) };
    let chain = &mut buckets.chain(&mut change, kept);
    let pages = squeeze(chain)?;
    let last = chain.latch(pages[pages.len() - 1])?;
    let mut step = chain.step();
    if !set_buckets(&mut step, count, count - 1)? {
        return Ok(false);
    }
    step.set_primary(gone.bucket, None)?;
    ops::make_primary(step.change, kept.held, gone.parent());
    ops::make_overflow(step.change, spare.held);
    ops::set_next(step.change, last.held, Some(spare.page));
    step.commit_then(|| buckets.directory.set_buckets(count - 1))?;
    chain.release(last);
    chain.release(spare);
    squeeze(chain).map(|_| true)
}

/// Latches the primary pages of two ranges in ascending order, if both ranges exist.
fn latch_pair<'a>(
    buckets: &'a Buckets,
    change: &mut Change<'a>,
    ranges: [HashRange; 2],
) -> Result<Option<[Latched; 2]>> {
    let (file, mut pages) = (&buckets.file, [PageNo::default(); 2]);
    for (page, range) in pages.iter_mut().zip(ranges) {
        *page = buckets.read(range.bucket.first_hash())?.primary_page();
    }
    for at in if pages[0] < pages[1] { [0, 1] } else { [1, 0] } {
        let Some(held) = unless_cut_off(change.latch(file, pages[at]))? else { return Ok(None) };
        if ChainPage::primary_range(change.page(held)) != Some(ranges[at]) {
            return Ok(None);
        }
    }
    Ok(Some([file.latch(change, pages[0])?, file.latch(change, pages[1])?]))
}

/// Stages a new number of buckets, if the metapage still has the one that the caller started from.
fn set_buckets(step: &mut Step, from: u32, to: u32) -> Result<bool> {
    let (held, meta) = step.latch_meta()?;
    if meta.buckets == from {
        step.change.write(held, Meta::BUCKETS_OFFSET, &to.to_le_bytes());
    }
    Ok(meta.buckets == from)
}
