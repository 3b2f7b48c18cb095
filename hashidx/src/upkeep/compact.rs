//! Giving disk space back: merge buckets, move pages from the end of the file into free ones, cut
//! the end off, and scrub what stays. Readers and writers go on meanwhile.

use pagecache::PageNo;

use super::lists::dissolve_small_lists;
use super::scrub::{scrub_bucket, scrub_free_pages};
use super::split::{make_room_for, merge_if_underfull};
use crate::bucket::{Buckets, Chain, List, for_each_list};
use crate::error::Result;
use crate::file::Latched;
use crate::format::{Bucket, ops};
use crate::read::StreamSource;
use crate::space::{Step, free_map};

pub(crate) fn compact(buckets: &Buckets, streams: &StreamSource) -> Result<()> {
    let (file, space) = (&buckets.file, &*buckets.space);
    // These two may need new pages, and a full disk is the very reason to go on.
    match dissolve_small_lists(buckets, streams).and_then(|()| make_room_for(buckets, 0)) {
        Err(error) if error.is_disk_full() => {}
        outcome => outcome?,
    }
    while file.retry_for_space(|| merge_if_underfull(buckets))? {}
    let pages = file.meta()?.pages.get();
    let limit = PageNo::new(pages - free_map::count(file, pages)?);
    buckets.for_each_chain(|chain, bucket| {
        scrub_bucket(chain)?;
        let primary = move_bucket_below(chain, limit, bucket)?;
        buckets.directory.set_primary(file, bucket, Some(primary.page));
        Ok(())
    })?;
    while file.retry_for_space(|| {
        let pages = file.meta()?.pages.get();
        space.shrink(Step::new(file, space, &mut file.store.change()), pages)
    })? {}
    scrub_free_pages(file)
}

/// Moves the bucket's pages that lie at or past `limit`, as far as earlier ones are free. Returns
/// its primary page.
fn move_bucket_below(chain: &mut Chain, limit: PageNo, bucket: Bucket) -> Result<Latched> {
    for_each_list(chain, |chain, _, list| move_list_below(chain, limit, list))?;
    let (mut before, mut guard) = (chain.primary(), chain.cycle_guard());
    while let Some(next) = chain.page(before).next() {
        let next = chain.latch(guard.follow(chain.file, next)?)?;
        let next = move_page(chain, limit, next, |step, page| {
            ops::set_next(step.change, before.held, Some(page));
            Ok(())
        })?;
        chain.release(std::mem::replace(&mut before, next));
    }
    chain.release(before);
    move_page(chain, limit, chain.primary(), |step, page| step.set_primary(bucket, Some(page)))
}

fn move_list_below(chain: &mut Chain, limit: PageNo, mut list: List) -> Result<()> {
    let (head, mut walk) = list.latch_head(chain)?;
    let (mut before, mut next) = (None::<Latched>, Some(head));
    while let Some(old) = next {
        let at = move_page(chain, limit, old, |step, page| {
            match before {
                Some(before) => ops::set_next(step.change, before.held, Some(page)),
                None => list.set_head(step, page),
            }
            if list.stub.tail.get() == Some(old.page) {
                list.set_tail(step, page);
            }
            Ok(())
        })?;
        before.replace(at).into_iter().for_each(|done| chain.release(done));
        next = walk.next(chain, at)?;
    }
    before.into_iter().for_each(|last| chain.release(last));
    Ok(())
}

/// Returns the page that now holds what `old` held. `relink` points its owner at the copy.
fn move_page(
    chain: &mut Chain,
    limit: PageNo,
    old: Latched,
    relink: impl FnOnce(&mut Step, PageNo) -> Result<()>,
) -> Result<Latched> {
    if old.page < limit {
        return Ok(old);
    }
    let mut step = chain.step();
    let Some(page) = free_map::claim(&mut step, 0..old.page.get())? else {
        return step.commit().map(|()| old);
    };
    let (fresh, body) = (step.blank(page)?, *step.change.page(old.held));
    step.change.write(fresh.held, 0, &body);
    step.free(old)?;
    relink(&mut step, page)?;
    step.commit()?;
    Ok(fresh)
}
