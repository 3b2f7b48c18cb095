//! Zeroing what removed entries have left behind. A page that has nothing to scrub is not written.

use pagecache::PageNo;
use zerocopy::little_endian::U64;

use crate::bucket::{Chain, List, for_each_list};
use crate::error::{Result, unless_cut_off};
use crate::file::IndexFile;
use crate::format::{Bitmap, SlotSet, is_fixed, ops};
use crate::space::expect_free;

/// Freeing a page changes only its first byte.
pub(super) fn scrub_free_pages(file: &IndexFile) -> Result<()> {
    let scrub = |page| unless_cut_off(file.retry_for_space(|| scrub_if_free(file, page))).map(drop);
    for bitmap in Bitmap::all_covering(0..file.page_count()) {
        let Some(bits) = unless_cut_off(file.read(bitmap))?.map(|body| *body) else { break };
        Bitmap::of(&bits).free_from(bitmap).try_for_each(scrub)?;
    }
    // Left over from a cut that was interrupted, or that lost a race.
    (file.meta()?.pages.get()..file.page_count()).map(PageNo::new).try_for_each(scrub)
}

/// The page's kind says whether it is free: the record that allocates one also gives it a kind.
fn scrub_if_free(file: &IndexFile, page: PageNo) -> Result<()> {
    if is_fixed(page) {
        return Ok(());
    }
    let mut change = file.store.change();
    let body = change.latch(file, page).map(|held| change.page(held))?;
    if expect_free(file, page, body).is_ok() && body.iter().any(|&byte| byte != 0) {
        change.latch_blank(file, page)?;
        change.commit()?;
    }
    Ok(())
}

/// Scrubs a bucket's lists and its chain.
pub(super) fn scrub_bucket(chain: &mut Chain) -> Result<()> {
    for_each_list(chain, |chain, _, list| scrub_list(chain, list))?;
    for page in chain.collect(|at, page| Ok(page.has_dead_bytes()?.then_some(at)))? {
        let page = chain.latch(page)?;
        // The op lays the page out afresh, on zeros.
        chain.commit_step(|change| ops::drop_slots(change, page.held, SlotSet::default()))?;
        chain.release(page);
    }
    Ok(())
}

/// Removes the values below the floor. Any other removal from a list zeroes its value.
fn scrub_list(chain: &mut Chain, list: List) -> Result<()> {
    let (floor, (head, mut walk)) = (list.stub.floor.get(), list.latch_head(chain)?);
    let mut next = Some(head);
    while let Some(at) = next {
        let (page, mut dead) = (chain.list_page(at), Vec::new());
        let is_last = page.ordinals().end >= floor;
        for value in page.values() {
            let (ordinal, _) = value.map_err(chain.file.blame(at.page))?;
            dead.extend((ordinal < floor).then_some(U64::new(ordinal)));
        }
        if !dead.is_empty() {
            chain.commit_step(|change| ops::remove_ordinals(change, at.held, &dead))?;
        }
        next = if is_last { None } else { walk.next(chain, at)? };
        chain.release(at);
    }
    Ok(())
}
