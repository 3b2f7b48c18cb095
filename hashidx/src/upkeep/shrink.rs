//! Giving disk space back: move the pages at the end of the file into free ones, and cut it off.

use std::collections::HashMap;

use pagecache::PageNo;

use super::clean::clean;
use super::squeeze::squeeze;
use super::sweep::{Sweep, Visit, Visitor};
use crate::bucket::{Buckets, Chain};
use crate::error::Result;
use crate::file::Latched;
use crate::format::{Bucket, PartPage, Pointer, ValueHash, ops};
use crate::tree::Tree;
use crate::values::{Pages, PartLink, Record};

/// How many parts are moved while their bucket stays latched.
const PARTS_PER_VISIT: usize = 64;

/// One round of moves, a step at a time.
pub(super) struct Shrink {
    /// The pages from here on are to go.
    limit: PageNo,
    /// The value pages before this one are yet to be cleaned.
    end: u32,
    sweep: Sweep,
    links_seen: LinksSeen,
}

/// How many links of each record, by its id, the visits to one chain or leaf have dealt with.
type LinksSeen = HashMap<u64, usize>;

impl Shrink {
    /// Aims to leave `spare` free pages.
    pub fn new(buckets: &Buckets, spare: u32, first: Bucket) -> Self {
        let (end, free) = (buckets.file.page_count(), buckets.file.free_pages());
        let limit = PageNo::new(end.saturating_sub(free).saturating_add(spare));
        Self { limit, end, sweep: Sweep::from(first), links_seen: LinksSeen::new() }
    }

    /// Whether only the cut is left.
    pub fn is_at_end(&self) -> bool {
        self.sweep.is_over()
    }

    /// Returns `false` once it has cut the file. After an error it goes on with the next page.
    pub fn step(&mut self, buckets: &Buckets) -> Result<bool> {
        let file = &buckets.file;
        let is_used = |&page: &u32| file.is_in_use(PageNo::new(page));
        if let Some(page) = (self.limit.get()..self.end).rfind(is_used).map(PageNo::new) {
            self.end = page.get();
            if file.has_free_page_before(page) {
                clean(buckets, page, self.limit)?;
            }
            return Ok(true);
        }
        self.end = 0;
        let mover = &mut Mover { buckets, limit: self.limit, links_seen: &mut self.links_seen };
        if self.sweep.step(buckets, mover)? {
            return Ok(true);
        }
        file.retry_for_space(|| Ok(file.trim()?)).map(|_| false)
    }
}

/// Moves the pages that only a walk from their bucket can find the owner of.
struct Mover<'a> {
    buckets: &'a Buckets,
    limit: PageNo,
    links_seen: &'a mut LinksSeen,
}

impl Visitor for Mover<'_> {
    fn leaf(&mut self, chain: &mut Chain, tree: &mut Tree, hash: ValueHash) -> Result<Visit> {
        tree.move_path_below(chain, hash, self.limit)?;
        let page = tree.path_to(chain, hash)?.leaf;
        let leaf = tree.latch_leaf(chain, page)?;
        let pointers = chain.page(leaf).pointers().map_err(chain.file.blame(page))?;
        self.move_parts(chain, pointers.into_iter().map(|(_, pointer)| pointer))
    }

    fn chain(&mut self, chain: &mut Chain, bucket: Bucket) -> Result<Visit> {
        squeeze(chain)?;
        let pointers = chain.collect(|_, page| page.pointers())?;
        if self.move_parts(chain, pointers.into_iter().map(|(_, it)| it))? == Visit::Again {
            return Ok(Visit::Again);
        }
        let (mut before, mut guard) = (chain.primary(), chain.cycle_guard());
        while let Some(next) = chain.page(before).next() {
            let next = chain.latch(guard.follow(chain.file, next)?)?;
            let next = chain.move_page(self.limit, next, |step, page| {
                ops::set_next(step.change, before.held, Some(page));
                Ok(())
            })?;
            chain.release(std::mem::replace(&mut before, next));
        }
        chain.release(before);
        let old = chain.primary();
        let Latched { page, .. } =
            chain.move_page(self.limit, old, |step, page| step.set_primary(bucket, Some(page)))?;
        self.buckets.directory.set_primary(chain.file, bucket, Some(page));
        Ok(Visit::Done)
    }
}

impl Mover<'_> {
    fn move_parts(
        &mut self,
        chain: &mut Chain,
        pointers: impl Iterator<Item = Pointer>,
    ) -> Result<Visit> {
        let links = self.next_links(chain, pointers)?;
        chain.file.read_ahead(links.iter().map(|link| link.to));
        let mut has_more = links.len() == PARTS_PER_VISIT;
        for link in links {
            if !self.move_part(chain, link)? {
                has_more = false;
                break;
            }
        }
        if has_more {
            return Ok(Visit::Again);
        }
        self.links_seen.clear();
        Ok(Visit::Done)
    }

    /// The links to the parts that this visit moves.
    fn next_links(
        &mut self,
        chain: &mut Chain,
        pointers: impl Iterator<Item = Pointer>,
    ) -> Result<Vec<PartLink>> {
        let mut chosen = Vec::new();
        for pointer in pointers.filter(|pointer| pointer.parts > 0) {
            let record = Record::load(chain, pointer)?;
            let seen = self.links_seen.entry(record.shape().id()).or_default();
            while let links = record.links_from(chain, *seen)?
                && !links.is_empty()
            {
                for link in links {
                    *seen += 1;
                    chosen.extend((link.to >= self.limit).then_some(link));
                    if chosen.len() == PARTS_PER_VISIT {
                        return Ok(chosen);
                    }
                }
            }
        }
        Ok(chosen)
    }

    /// Returns `false` if no page before the limit is free.
    fn move_part(&self, chain: &mut Chain, link: PartLink) -> Result<bool> {
        let file = chain.file;
        let body = chain.look(link.to, |body| PartPage::of(body, link.header).map(|_| *body))?;
        let (from, step) = (file.latch(chain.change, link.from)?, chain.step());
        let fresh = step.change.allocate_within(file, PageNo::default()..self.limit)?;
        if let Some((page, held)) = fresh {
            step.change.write(held, 0, &body);
            step.change.write(from.held, link.offset, &page.get().to_le_bytes());
            file.free(step.change, link.to)?;
        }
        step.commit()?;
        fresh.into_iter().for_each(|(_, held)| chain.change.release(held));
        chain.release(from);
        Ok(fresh.is_some())
    }
}
