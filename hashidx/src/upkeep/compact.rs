//! The maintenance that a caller asks for. It is the janitor's, done to the end, and a scrub.

use pagecache::PageNo;

use super::clean::{clean, survey};
use super::pack::Packer;
use super::scrub::{Scrubber, scrub_free_pages};
use super::shrink::Shrink;
use super::split::{expect_load, make_room_for, merge_if_underfull};
use super::sweep::Sweep;
use super::writer::Writer;
use crate::bucket::Buckets;
use crate::error::Result;
use crate::format::{Bucket, FRAGMENTS_BYTES};

/// Moves free their own pages, which a further round can use.
const SHRINK_ROUNDS_MAX: usize = 4;

/// Packs every tree and chain, without waiting for those commits.
pub(crate) fn vacuum(writer: &Writer) -> Result<()> {
    writer.prepare(&[])?;
    let turn = writer.janitor.pause()?;
    Sweep::run(&writer.buckets, &mut Packer)?;
    writer.count.recount(&writer.buckets)?;
    unless_disk_full(make_room_for(&writer.buckets, 0))?;
    drop(turn);
    writer.janitor.look_for_work();
    Ok(())
}

pub(crate) fn compact(writer: &Writer) -> Result<()> {
    writer.prepare(&[])?;
    let (buckets, file, _turn) = (&*writer.buckets, &writer.buckets.file, writer.janitor.pause()?);
    Sweep::run(buckets, &mut Packer)?;
    writer.count.recount(buckets)?;
    expect_load(buckets, 0)?;
    unless_disk_full(make_room_for(buckets, 0))?;
    while file.retry_for_space(|| merge_if_underfull(buckets, 100))? {}
    // On a full disk, the first pass frees the pages that the second needs.
    if !clean_all(buckets, unless_disk_full)? {
        clean_all(buckets, |cleaned| cleaned.map(|()| true))?;
    }
    // Lists can be neither moved nor scrubbed, and there may be room for their trees by now.
    writer.upgrade()?;
    for _ in 0..SHRINK_ROUNDS_MAX {
        let (before, mut shrink) = (file.page_count(), Shrink::new(buckets, 0, Bucket(0)));
        while shrink.step(buckets)? {}
        if file.free_pages() == 0 || file.page_count() >= before {
            break;
        }
    }
    Sweep::run(buckets, &mut Scrubber)?;
    scrub_free_pages(file)
}

/// Cleans the value pages that hold a dead record, or are sparse. Returns whether `judge` was
/// content with each.
fn clean_all(buckets: &Buckets, judge: impl Fn(Result<()>) -> Result<bool>) -> Result<bool> {
    let (mut are_clean, mut has_met_sparse) = (true, false);
    for page in (0..buckets.file.page_count()).map(PageNo::new) {
        let Some(found) = survey(buckets, page)? else { continue };
        // One sparse page is the tail.
        let is_sparse =
            found.live_bytes < FRAGMENTS_BYTES / 2 && std::mem::replace(&mut has_met_sparse, true);
        if found.live_bytes < found.used_bytes || is_sparse {
            are_clean &= judge(clean(buckets, page, PageNo::new(u32::MAX)))?;
        }
    }
    Ok(are_clean)
}

/// For work that may need new pages, while a full disk is the very reason to go on. Returns whether
/// it was done.
pub(super) fn unless_disk_full(outcome: Result<()>) -> Result<bool> {
    match outcome {
        Err(error) if error.is_disk_full() => Ok(false),
        outcome => outcome.map(|()| true),
    }
}
