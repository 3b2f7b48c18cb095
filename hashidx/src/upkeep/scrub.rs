//! Zeroing what removed entries have left behind. A page that has nothing to scrub is not written.

use pagecache::PageNo;

use super::sweep::{Visit, Visitor};
use crate::bucket::Chain;
use crate::error::{Error, Result};
use crate::file::{IndexFile, Latched};
use crate::format::{Bucket, SlotSet, ValueHash, ops};
use crate::tree::Tree;

pub(super) fn scrub_free_pages(file: &IndexFile) -> Result<()> {
    for page in (0..file.page_count()).map(PageNo::new) {
        let mut claim = file.claim();
        if claim.add_within(page..PageNo::new(page.get() + 1)).is_none() {
            continue;
        }
        let is_blank = match file.read(page).map_err(Error::from) {
            Err(error) if error.is_damage() => false,
            body => body?.iter().all(|&byte| byte == 0),
        };
        if !is_blank {
            file.retry_for_space(|| {
                let mut change = file.change();
                change.latch_blank(file, page)?;
                Ok(change.commit_step()?)
            })?;
        }
    }
    Ok(())
}

/// Scrubs chains and leaves.
pub(super) struct Scrubber;

impl Visitor for Scrubber {
    fn leaf(&mut self, chain: &mut Chain, tree: &mut Tree, hash: ValueHash) -> Result<Visit> {
        let page = tree.path_to(chain, hash)?.leaf;
        let leaf = tree.latch_leaf(chain, page)?;
        if chain.page(leaf).has_dead_bytes().map_err(chain.file.blame(page))? {
            scrub(chain, leaf)?;
        }
        Ok(Visit::Done)
    }

    fn chain(&mut self, chain: &mut Chain, _: Bucket) -> Result<Visit> {
        for page in chain.collect(|at, page| Ok(page.has_dead_bytes()?.then_some(at)))? {
            let page = chain.latch(page)?;
            scrub(chain, page)?;
            chain.release(page);
        }
        Ok(Visit::Done)
    }
}

/// The op lays the page out afresh, on zeros.
fn scrub(chain: &mut Chain, page: Latched) -> Result<()> {
    chain.commit_step(|change| ops::drop_slots(change, page.held, SlotSet::default()))
}
