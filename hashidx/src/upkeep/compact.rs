//! Giving disk space back: merge buckets, move pages from the end of the file into free ones, cut
//! the end off, and scrub what stays. Readers and writers go on meanwhile.

use pagecache::PageNo;

use super::step::Step;
use crate::core::{Core, Latched};
use crate::error::{Result, unless_cut_off};
use crate::format::maps::{self, Bitmap, META_PAGE};
use crate::format::meta::Meta;
use crate::format::ops::Stage;
use crate::hash::Bucket;
use crate::instrument::Purpose;
use crate::write::chain::{Chain, StubAt};

impl Core {
    pub fn compact(&self) -> Result<()> {
        // These two may need new pages, and a full disk is the very reason to go on.
        match self.dissolve_small_lists().and_then(|()| self.make_room_for(0)) {
            Err(error) if error.is_disk_full() => {}
            outcome => outcome?,
        }
        while self.retry_for_space(|| self.merge_if_underfull())? {}
        let pages = self.meta()?.pages.get();
        let limit = PageNo::new(pages - self.free_pages(pages)?);
        self.for_each_chain(|chain, bucket| {
            chain.scrub()?;
            chain.move_below(limit, bucket)
        })?;
        while self.retry_for_space(|| self.cut_free_end())? {}
        self.scrub_free_pages()
    }

    /// How many of the first `pages` pages are marked free.
    pub fn free_pages(&self, pages: u32) -> Result<u32> {
        Bitmap::all_covering(0..pages).try_fold(0, |free, bitmap| {
            let Some(body) = unless_cut_off(self.read(bitmap))? else { return Ok(free) };
            let marked = Bitmap::of(&body).free_from(bitmap).take_while(|page| page.get() < pages);
            Ok(free + marked.count() as u32)
        })
    }

    fn merge_if_underfull(&self) -> Result<bool> {
        let _reshaping = self.lock_reshaping()?;
        let (buckets, load) = (self.meta()?.buckets.get(), self.totals()?.load);
        Ok(buckets > 1 && self.excess(load) <= -self.bucket_capacity() && self.merge(buckets)?)
    }

    /// Cuts off the free pages at the end that the last bitmap covers. Returns whether another
    /// call may find more to cut.
    fn cut_free_end(&self) -> Result<bool> {
        let pages = self.meta()?.pages.get();
        let bitmap = Bitmap::covering(PageNo::new(pages - 1));
        let mut change = self.store.change();
        let mut step = Step::new(self, &mut change);
        if self.space.latches_bitmap_first() {
            if unless_cut_off(step.latch_shared_page(bitmap, Purpose::Reshape))?.is_none() {
                return Ok(false);
            }
            // The holder of the metapage may be another cut, waiting to cut this bitmap off.
            if step.change.try_latch(&self.file, META_PAGE)?.is_none() {
                return Ok(true);
            }
        }
        let (meta_page, meta) = step.latch_meta(Purpose::Reshape)?;
        if meta.pages != pages {
            return Ok(false);
        }
        let held = step.latch_shared_page(bitmap, Purpose::Reshape)?;
        let bits = Bitmap::of(step.change.page(held));
        let is_used = |&page: &PageNo| !maps::is_fixed(page) && !bits.is_free(page);
        let last_used = (bitmap.get()..pages).map(PageNo::new).rfind(is_used);
        let end = last_used.map_or(bitmap.get(), |page| page.get() + 1);
        self.verify_free(end..pages)?;
        step.change.mark(held, end..pages, false);
        step.change.write(meta_page, Meta::PAGES_OFFSET, &end.to_le_bytes());
        change.commit_step()?;
        change.release(held);
        // The metapage stays latched, so that nobody extends the index into what is being cut.
        self.file.truncate(end)?;
        Ok(last_used.is_none())
    }

    fn verify_free(&self, pages: std::ops::Range<u32>) -> Result<()> {
        for page in pages.map(PageNo::new).filter(|&page| !maps::is_fixed(page)) {
            // A page that is latched may be in use, and its holder waiting for this bitmap.
            let body = self.file.locate(page).try_read()?;
            body.map_or(Ok(()), |body| self.expect_free(page, &body))?;
        }
        Ok(())
    }
}

impl Chain<'_, '_> {
    /// Moves the bucket's pages that lie at or past `limit`, as far as earlier ones are free.
    fn move_below(&mut self, limit: PageNo, bucket: Bucket) -> Result<()> {
        self.for_each_list(|chain, _, _, list| chain.move_list_below(limit, list))?;
        let (mut before, mut trail) = (self.primary(), self.trail());
        while let Some(next) = self.page(before).next() {
            let next = self.latch(trail.follow(self.core, next)?)?;
            let next = self.move_page(limit, next, |step, page| {
                step.change.set_next(before.held, Some(page));
                Ok(())
            })?;
            self.release(std::mem::replace(&mut before, next));
        }
        self.release(before);
        let primary = self
            .move_page(limit, self.primary(), |step, page| step.set_primary(bucket, Some(page)))?;
        self.core.note_primary(bucket, Some(primary.page));
        Ok(())
    }

    fn move_list_below(&mut self, limit: PageNo, mut list: StubAt) -> Result<()> {
        let (id, mut trail) = (list.stub.id.get(), self.trail());
        let (mut before, mut next) = (None::<Latched>, Some(self.latch_head(&list)?));
        while let Some(old) = next {
            let at = self.move_page(limit, old, |step, page| {
                match before {
                    Some(before) => step.change.set_next(before.held, Some(page)),
                    None => list.set_head(step, page),
                }
                if list.stub.tail.get() == Some(old.page) {
                    list.set_tail(step, page);
                }
                Ok(())
            })?;
            before.replace(at).into_iter().for_each(|done| self.release(done));
            next = self.latch_next(&mut trail, at, id)?;
        }
        before.into_iter().for_each(|last| self.release(last));
        Ok(())
    }

    /// Returns the page that now holds what `old` held. `relink` points its owner at the copy.
    fn move_page(
        &mut self,
        limit: PageNo,
        old: Latched,
        relink: impl FnOnce(&mut Step<'_, '_>, PageNo) -> Result<()>,
    ) -> Result<Latched> {
        if old.page < limit {
            return Ok(old);
        }
        let mut step = self.step();
        let Some(page) = step.claim_within(0..old.page.get())? else {
            return step.commit().map(|()| old);
        };
        let (fresh, body) = (step.blank(page)?, *step.change.page(old.held));
        step.change.write(fresh.held, 0, &body);
        step.free(old)?;
        relink(&mut step, page)?;
        step.commit()?;
        Ok(fresh)
    }
}
