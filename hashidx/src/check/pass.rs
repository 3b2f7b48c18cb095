//! One pass over every page of an index. It trusts no cache, and goes on after damage.

use std::collections::HashSet;

use pagecache::PageNo;
use twox_hash::XxHash3_64;
use wal::StoreError;
use zerocopy::IntoBytes;

use super::{PROBLEMS_MAX, Problem};
use crate::core::Core;
use crate::count::Totals;
use crate::error::{Error, Result};
use crate::format::Malformed;
use crate::format::chain::{ChainPage, Found, load_of};
use crate::format::entry::{ENTRY_BYTES_MAX, Payload, Stub};
use crate::format::maps::{self, Bitmap, DirectoryPage, META_PAGE};
use crate::format::slots::Tag;
use crate::hash::{Bucket, Range};
use crate::read::bucket::BucketView;

pub(super) struct Pass<'a> {
    core: &'a Core,
    pub problems: Vec<Problem>,
    /// Problems that a writer could have caused by changing the index during the pass.
    pub doubts: Vec<Problem>,
    /// Of everything that the pass read.
    pub digest: u64,
    pub seen: Totals,
    /// Whether a bucket has claimed each page.
    owned: Vec<bool>,
}

impl<'a> Pass<'a> {
    pub fn run(core: &'a Core, has_exact_totals: bool) -> Result<Self> {
        let (problems, doubts, owned) = (Vec::new(), Vec::new(), Vec::new());
        let mut pass = Self { core, problems, doubts, digest: 0, seen: Totals::default(), owned };
        let outcome = pass.check_index(has_exact_totals);
        pass.note(outcome)?;
        Ok(pass)
    }

    fn check_index(&mut self, has_exact_totals: bool) -> Result<()> {
        let (meta, totals) = (self.core.meta()?, self.core.totals()?);
        let (buckets, pages) = (meta.buckets.get(), meta.pages.get());
        self.absorb(meta.as_bytes());
        self.absorb([totals.entries, totals.load].as_bytes());
        self.owned = vec![false; pages as usize];
        let mut first = 0;
        while DirectoryPage::listing(Bucket(first)).get() < pages {
            let outcome = self.check_directory_page(Bucket(first), buckets);
            self.note(outcome)?;
            first = DirectoryPage::neighbours(Bucket(first)).end;
        }
        // Pages and entries behind a damaged page are out of reach, and not lost in addition.
        let reached_all = self.problems.is_empty() && self.doubts.is_empty();
        for bitmap in Bitmap::all_covering(0..pages) {
            let outcome = self.check_bitmap(bitmap, pages, reached_all);
            self.note(outcome)?;
        }
        if reached_all && has_exact_totals && totals != self.seen {
            let (counted, held) = (totals, self.seen);
            let entries = format!("{} entries of {} bytes", counted.entries, counted.load);
            self.doubt(
                META_PAGE,
                format!("the index counts {entries}, but holds {} of {}", held.entries, held.load),
            );
        }
        Ok(())
    }

    fn check_directory_page(&mut self, first: Bucket, buckets: u32) -> Result<()> {
        let at = DirectoryPage::listing(first);
        let body = *self.core.read(at)?;
        self.absorb(&body);
        for bucket in DirectoryPage::neighbours(first).map(Bucket) {
            match (DirectoryPage::of(&body).primary(bucket), bucket.0 < buckets) {
                (Some(page), true) if (page.get() as usize) < self.owned.len() => {
                    let outcome = self.check_bucket(page, Range::of(bucket, buckets));
                    self.note(outcome)?;
                }
                (_, true) => {
                    self.doubt(at, format!("it lists no page of the index for bucket {}", bucket.0))
                }
                (Some(_), false) => {
                    self.doubt(at, format!("it lists bucket {}, which does not exist", bucket.0))
                }
                (None, false) => {}
            }
        }
        Ok(())
    }

    fn check_bucket(&mut self, page: PageNo, range: Range) -> Result<()> {
        let bucket = BucketView::new(self.core, self.core.read(page)?, range);
        if ChainPage::primary(&bucket.primary).is_none_or(|(_, found)| found != range) {
            self.absorb(&bucket.primary[..]);
            self.doubt(page, format!("it should be the primary page of bucket {}", range.bucket.0));
            return Ok(());
        }
        let mut listed_keys = HashSet::new();
        let walk = bucket.search(|at, page| {
            if !self.claim(at, page.as_bytes()) {
                return Ok(Some(()));
            }
            page.verify().map_err(self.core.corrupt(at))?;
            for found in page.entries() {
                let found = found.map_err(self.core.corrupt(at))?;
                self.check_entry(page, range, found).map_err(self.core.corrupt(at))?;
                if let Payload::Stub(stub) = found.entry.payload {
                    if !listed_keys.insert(found.entry.key.to_vec()) {
                        return Err(self.core.corrupt(at)(Malformed("a key has two lists")));
                    }
                    let outcome = self.check_list(&bucket, at, stub);
                    self.note(outcome)?;
                }
            }
            Ok(None)
        });
        walk.map(drop)
    }

    fn check_entry(
        &mut self,
        page: &ChainPage,
        range: Range,
        found: Found<'_>,
    ) -> Result<(), Malformed> {
        let (key, payload) = (found.entry.key, found.entry.payload);
        let hash = self.core.hash(key);
        self.seen += Totals { entries: payload.values() as i64, load: load_of(found.bytes.len()) };
        if !range.covers(hash) {
            Err(Malformed("it holds an entry of another bucket"))
        } else if !page.leads_to(Tag::of(hash), found.slot) {
            Err(Malformed("it holds an entry that a lookup would not find"))
        } else if matches!(payload, Payload::Value(value) if key.len() + value.len() > ENTRY_BYTES_MAX)
        {
            Err(Malformed("it holds an entry past the size limit"))
        } else {
            Ok(())
        }
    }

    fn check_list(
        &mut self,
        bucket: &BucketView<'_>,
        stub_page: PageNo,
        stub: &Stub,
    ) -> Result<()> {
        let (core, (head, tail)) = (self.core, bucket.ends(stub_page, stub)?);
        let (mut last, mut end, mut live) = (head, 0, 0);
        let stopped = core.search_list(
            bucket.trail().through(stub_page),
            &bucket.seen,
            stub.id.get(),
            head,
            |at, page| {
                if !self.claim(at, page.as_bytes()) {
                    return Ok(Some(()));
                }
                page.verify().map_err(core.corrupt(at))?;
                if page.ordinals().start < end {
                    return Err(core.corrupt(at)(Malformed(
                        "it overlaps the page before it in its list",
                    )));
                }
                (last, end) = (at, page.ordinals().end);
                live += page.values_from(stub.floor.get()).flatten().count() as u64;
                Ok(None)
            },
        )?;
        let agrees = stopped.is_some() || (last == tail && stub.count == live && stub.floor <= end);
        agrees
            .then_some(())
            .ok_or(Malformed("a stub disagrees with its list"))
            .map_err(core.corrupt(stub_page))
    }

    fn check_bitmap(&mut self, at: PageNo, pages: u32, reached_all: bool) -> Result<()> {
        let body = *self.core.read(at)?;
        self.absorb(&body);
        for page in (at.get()..Bitmap::end(at)).map(PageNo::new) {
            let is_for_data = page.get() < pages && !maps::is_fixed(page);
            match (Bitmap::of(&body).is_free(page), is_for_data) {
                (true, false) => {
                    self.doubt(at, format!("it marks page {page} as free, which cannot be"))
                }
                (true, true) => {
                    match self.core.read(page).map(|body| self.core.expect_free(page, &body)) {
                        Ok(Ok(())) => {}
                        Ok(Err(_)) => self.doubt(page, "it is marked free, but is in use".into()),
                        Err(error) => self.note(Err(error))?,
                    }
                }
                (false, true) if reached_all && !self.owned[page.get() as usize] => {
                    self.doubt(page, "it is neither free nor part of a bucket".into());
                }
                (false, _) => {}
            }
        }
        Ok(())
    }

    /// Records that a bucket owns `page`, unless it cannot.
    fn claim(&mut self, page: PageNo, body: &[u8]) -> bool {
        self.absorb(body);
        match self.owned.get_mut(page.get() as usize).map(|owned| std::mem::replace(owned, true)) {
            Some(false) => return true,
            Some(true) => self.doubt(page, "two links lead to it".into()),
            None => self.doubt(page, "it is in use, but lies past the end of the index".into()),
        }
        false
    }

    fn absorb(&mut self, bytes: &[u8]) {
        self.digest = XxHash3_64::oneshot_with_seed(self.digest, bytes);
    }

    fn doubt(&mut self, page: PageNo, description: String) {
        if self.doubts.len() < PROBLEMS_MAX {
            self.doubts.push(Problem { page, description });
        }
    }

    /// Turns an error that is about a page into a problem, and passes any other on.
    fn note(&mut self, outcome: Result<()>) -> Result<()> {
        use pagecache::Error::{Checksum, Misplaced, Stale};
        let (page, description) = match outcome {
            Ok(()) => return Ok(()),
            Err(Error::Corrupt { page, problem }) => (page, problem),
            Err(Error::Store(StoreError::Pool(Checksum { page, .. }))) => {
                (page, "its checksum is wrong")
            }
            Err(Error::Store(StoreError::Pool(Misplaced { page, .. }))) => {
                (page, "it holds another page's bytes")
            }
            Err(Error::Store(StoreError::Pool(Stale { page, .. }))) => {
                (page, "it is not what was last written there")
            }
            Err(Error::Store(StoreError::OutOfRange { page, .. })) => {
                self.doubt(page.page(), "it lies past the end of the file".into());
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        if self.problems.len() < PROBLEMS_MAX {
            self.problems.push(Problem { page: page.page(), description: description.into() });
        }
        Ok(())
    }
}
