//! Zeroing what removed entries have left behind. A page that has nothing to scrub is not written.

use pagecache::PageNo;
use zerocopy::little_endian::U64;

use crate::core::Core;
use crate::error::{Result, unless_cut_off};
use crate::format::maps::{self, Bitmap};
use crate::format::ops::Stage;
use crate::format::slots::SlotSet;
use crate::write::chain::{Chain, StubAt};

impl Core {
    /// Freeing a page changes only its first byte.
    pub fn scrub_free_pages(&self) -> Result<()> {
        for bitmap in Bitmap::all_covering(0..self.file.page_count()) {
            let Some(bits) = unless_cut_off(self.read(bitmap))?.map(|body| *body) else { break };
            for page in Bitmap::of(&bits).free_from(bitmap) {
                unless_cut_off(self.retry_for_space(|| self.scrub_if_free(page)))?;
            }
        }
        // Left over from a cut that was interrupted, or that lost a race.
        for page in (self.meta()?.pages.get()..self.file.page_count()).map(PageNo::new) {
            unless_cut_off(self.retry_for_space(|| self.scrub_if_free(page)))?;
        }
        Ok(())
    }

    /// The page itself tells: the record that allocates one also zeroes it and gives it a kind.
    fn scrub_if_free(&self, page: PageNo) -> Result<()> {
        if maps::is_fixed(page) {
            return Ok(());
        }
        let mut change = self.store.change();
        let body = self.latch(&mut change, page).map(|it| change.page(it.held))?;
        if self.expect_free(page, body).is_ok() && body.iter().any(|&byte| byte != 0) {
            change.latch_blank(&self.file, page)?;
            change.commit()?;
        }
        Ok(())
    }
}

impl Chain<'_, '_> {
    /// Scrubs the bucket's lists and its chain. Only the primary page may be latched.
    pub fn scrub(&mut self) -> Result<()> {
        self.for_each_list(|chain, _, _, list| chain.scrub_list(list))?;
        let mut littered = Vec::new();
        self.walk(|chain, at| {
            littered.extend(chain.page(at).has_dead_bytes()?.then_some(at.page));
            Ok(false)
        })?;
        for page in littered {
            let page = self.latch(page)?;
            let step = self.step();
            // The op lays the page out afresh, on zeros.
            step.change.drop_slots(page.held, SlotSet::default());
            step.commit()?;
            self.release(page);
        }
        Ok(())
    }

    /// Removes the values below the floor. Any other removal from a list zeroes its value.
    fn scrub_list(&mut self, list: StubAt) -> Result<()> {
        let (id, floor, mut trail) = (list.stub.id.get(), list.stub.floor.get(), self.trail());
        let mut next = Some(self.latch_head(&list)?);
        while let Some(at) = next {
            let (page, mut dead) = (self.list_page(at, id)?, Vec::new());
            let is_last = page.ordinals().end >= floor;
            for value in page.values() {
                let (ordinal, _) = value.map_err(self.core.corrupt(at.page))?;
                dead.extend((ordinal < floor).then_some(U64::new(ordinal)));
            }
            if !dead.is_empty() {
                let step = self.step();
                step.change.remove_ordinals(at.held, &dead);
                step.commit()?;
            }
            next = if is_last { None } else { self.latch_next(&mut trail, at, id)? };
            self.release(at);
        }
        Ok(())
    }
}
