//! What each page says of itself, and which bucket is the last to have answered for a hash.
//!
//! A chain page is wiped of its kind when it is freed, so each that has one was in use when it was
//! written. Only a lost write or a lost log makes two of them hold the same entry.

use std::collections::{BTreeMap, BTreeSet};

use pagecache::{Body, FileId, Lsn, PageId, PageNo, ReadGuard};
use wal::{RawFile, StoreFile};

use crate::error::{Error, Result};
use crate::file::check_version;
use crate::format::{
    ChainPage, HashRange, KeyHash, Kind, META_PAGE, Malformed, Meta, Settings, TypeNames,
};
use crate::v1::ListPage;
use crate::values;

/// Recovery rewinds, or cuts off, the pages that were written after the log's good part ends. They
/// may be the only place that old entries have moved to, so those come from the original file.
pub(super) struct Pages {
    pub id: FileId,
    pub original: RawFile,
    pub recovered: Option<StoreFile>,
    pub log_end: Lsn,
    /// Whether they are from one moment, whatever their positions.
    pub is_at_rest: bool,
}

impl Pages {
    /// Whether a page at `lsn` shows commits that were not replayed.
    pub fn is_ahead(&self, lsn: Lsn) -> bool {
        lsn > self.log_end
    }

    /// `Ok(None)` for a page that the index has given up, and an error for one that is damaged.
    pub fn read(&self, page: PageNo) -> Result<Option<ReadGuard<'_>>> {
        match (&self.recovered, self.original.read(page)) {
            (_, Ok(body)) if self.is_ahead(body.lsn()) => Ok(Some(body)),
            (Some(file), _) if file.is_in_use(page) => Ok(Some(file.read(page)?)),
            (Some(_), _) => Ok(None),
            (None, original) => Ok(Some(original?)),
        }
    }

    /// What the metapage says, if it can be read.
    pub fn settings(&self) -> Result<Option<Settings>> {
        let Ok(Some(body)) = self.read(META_PAGE) else { return Ok(None) };
        check_version(&body, self.recovered.as_ref().map_or("", StoreFile::name))?;
        Ok(Meta::of(&body).ok().map(Meta::settings))
    }

    pub fn types(&self) -> Option<TypeNames> {
        let body = self.read(META_PAGE).ok()??;
        Meta::of(&body).and_then(|_| TypeNames::of(&body)).ok()?
    }
}

impl values::Pages for &Pages {
    fn page_count(&self) -> u32 {
        self.original.page_count().max(self.recovered.as_ref().map_or(0, StoreFile::page_count))
    }

    fn corrupt(&self, page: PageNo, problem: &'static str) -> Error {
        Error::Corrupt { page: PageId::new(self.id, page), problem }
    }

    fn look<T>(
        &mut self,
        page: PageNo,
        visit: impl FnOnce(&Body) -> Result<T, Malformed>,
    ) -> Result<T> {
        let body = self.read(page)?.ok_or_else(|| self.corrupt(page, "it is not in use"))?;
        visit(&body).map_err(self.blame(page))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ChainPart {
    pub lsn: Lsn,
    next: Option<PageNo>,
    /// The primary page whose chain leads here.
    pub primary: Option<PageNo>,
}

/// A chain, by its primary page.
#[derive(Clone, Copy, Debug)]
pub(super) struct Owner {
    pub primary: PageNo,
    lsn: Lsn,
    /// The position of its oldest page; `None` if a page is missing.
    whole_since: Option<Lsn>,
}

impl Owner {
    /// Whether it would hold any entry of its range that a page at `lsn` had and that still lives.
    pub fn supersedes(self, lsn: Lsn) -> bool {
        self.whole_since.is_some_and(|since| since > lsn)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ListPart {
    pub page: PageNo,
    pub start: u64,
    pub lsn: Lsn,
}

#[derive(Debug, Default)]
pub(super) struct Inventory {
    pub chain_pages: BTreeMap<PageNo, ChainPart>,
    /// The pages of each list, by its id.
    pub lists: BTreeMap<u64, Vec<ListPart>>,
    /// Each with the id of its tree.
    pub leaves: Vec<(PageNo, u64)>,
    pub damaged: BTreeSet<PageNo>,
    pub has_pages_ahead: bool,
    /// By the bits of a range, then its bucket.
    owners: BTreeMap<u8, BTreeMap<u32, Owner>>,
}

impl Inventory {
    pub fn of(pages: &Pages) -> Self {
        let (mut inventory, mut primaries) = (Self::default(), Vec::new());
        for page in (0..values::Pages::page_count(&pages)).map(PageNo::new) {
            match pages.read(page) {
                Ok(None) => {}
                Ok(Some(body)) if inventory.note(page, &body, body.lsn()).is_ok() => {
                    inventory.has_pages_ahead |= pages.is_ahead(body.lsn());
                    let range = ChainPage::primary_range(&body);
                    primaries.extend(range.map(|range| (body.lsn(), page, range)));
                }
                _ => _ = inventory.damaged.insert(page),
            }
        }
        primaries.sort_unstable_by_key(|&(lsn, ..)| std::cmp::Reverse(lsn));
        for (lsn, primary, HashRange { bucket, bits }) in primaries {
            let owner = Owner { primary, lsn, whole_since: inventory.claim_chain(primary) };
            inventory.owners.entry(bits).or_default().entry(bucket.0).or_insert(owner);
        }
        inventory
    }

    /// The newest chain whose range covers `hash`.
    pub fn owner(&self, hash: KeyHash) -> Option<Owner> {
        let bucket = |bits: u8| (hash.0 & ((1 << bits) - 1)) as u32;
        let covering = self.owners.iter().filter_map(|(&bits, owners)| owners.get(&bucket(bits)));
        covering.max_by_key(|owner| owner.lsn).copied()
    }

    fn note(&mut self, page: PageNo, body: &Body, lsn: Lsn) -> Result<(), Malformed> {
        if Kind::Primary.is(body) || Kind::Overflow.is(body) {
            let chain = ChainPage::of(body);
            chain.verify()?;
            let primary = ChainPage::primary_range(body).map(|_| page);
            self.chain_pages.insert(page, ChainPart { lsn, next: chain.next(), primary });
        } else if let Some(id) = ChainPage::tree_id(body) {
            ChainPage::of(body).verify()?;
            self.leaves.push((page, id));
        } else if let Ok(list) = ListPage::of_any_list(body) {
            list.verify()?;
            let part = ListPart { page, start: list.ordinals().start, lsn };
            self.lists.entry(list.id()).or_default().push(part);
        }
        Ok(())
    }

    /// Gives `primary` the pages that it leads to, up to one that another chain has.
    fn claim_chain(&mut self, primary: PageNo) -> Option<Lsn> {
        let ChainPart { lsn: mut oldest, mut next, .. } = self.chain_pages[&primary];
        while let Some(page) = next {
            let link = self.chain_pages.get_mut(&page).filter(|link| link.primary.is_none())?;
            link.primary = Some(primary);
            (oldest, next) = (oldest.min(link.lsn), link.next);
        }
        Some(oldest)
    }
}
