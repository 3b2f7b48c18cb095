//! Verifying an index.
//!
//! What one latched bucket shows is certain. What spans buckets (each page has one owner, the
//! totals add up) can only be judged of an index at rest. A suspected problem of that kind is
//! reported only if a second pass reads the very same bytes, and nothing was logged meanwhile.

use std::collections::HashSet;
use std::fmt;

use pagecache::PageNo;
use twox_hash::XxHash3_64;
use wal::StoreError;
use zerocopy::IntoBytes;

use crate::bucket::BucketView;
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::format::{
    Bitmap, Bucket, ChainPage, DirectoryPage, HashRange, META_PAGE, Payload, Stub, Tag, Totals,
    is_fixed,
};
use crate::space::expect_free;

pub(crate) fn check(file: &IndexFile, has_exact_totals: bool) -> Result<CheckReport> {
    let position = file.store.position();
    let mut pass = Pass::run(file, has_exact_totals)?;
    let mut is_complete = pass.suspected.is_empty();
    if !is_complete {
        let first = std::mem::replace(&mut pass, Pass::run(file, has_exact_totals)?);
        let is_at_rest = pass.digest == first.digest && file.store.position() == position;
        is_complete = pass.suspected.is_empty() || is_at_rest;
    }
    let mut problems = pass.problems;
    if is_complete {
        problems.append(&mut pass.suspected);
        problems.truncate(PROBLEMS_MAX);
    }
    Ok(CheckReport { problems, entries: pass.seen.entries.max(0) as u64, is_complete })
}

/// One broken invariant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The page of the index's file where it shows.
    pub page: PageNo,
    /// What is wrong.
    pub description: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "page {}: {}", self.page, self.description)
    }
}

/// What [`HashIndex::check`](crate::HashIndex::check) found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "a damaged index is reported here, not as an error"]
pub struct CheckReport {
    /// The first thousand problems; none if the index is sound.
    pub problems: Vec<Problem>,
    /// The entries that it read.
    pub entries: u64,
    /// False if writers kept it from verifying the totals and that each page has one owner.
    pub is_complete: bool,
}

/// Enough to see the pattern, and few enough to read.
const PROBLEMS_MAX: usize = 1000;

struct Pass<'a> {
    file: &'a IndexFile,
    problems: Vec<Problem>,
    /// Problems that a writer could have caused by changing the index during the pass.
    suspected: Vec<Problem>,
    /// Of everything that the pass read.
    digest: u64,
    seen: Totals,
    /// Whether a bucket has claimed each page.
    owned: Vec<bool>,
}

impl<'a> Pass<'a> {
    fn run(file: &'a IndexFile, has_exact_totals: bool) -> Result<Self> {
        let (problems, suspected, owned) = (Vec::new(), Vec::new(), Vec::new());
        let mut pass =
            Self { file, problems, suspected, digest: 0, seen: Totals::default(), owned };
        pass.attempt(|pass| pass.check_index(has_exact_totals))?;
        Ok(pass)
    }

    fn check_index(&mut self, has_exact_totals: bool) -> Result<()> {
        let (meta, totals) = (self.file.meta()?, self.file.totals()?);
        let (buckets, pages) = (meta.buckets.get(), meta.pages.get());
        self.add_to_digest(meta.as_bytes());
        self.add_to_digest(totals.encode().as_bytes());
        self.owned = vec![false; pages as usize];
        let mut first = 0;
        while DirectoryPage::listing(Bucket(first)).get() < pages {
            self.attempt(|pass| pass.check_directory_page(Bucket(first), buckets))?;
            first = DirectoryPage::neighbours(Bucket(first)).end;
        }
        // Pages and entries behind a damaged page are out of reach, and not lost in addition.
        let reached_all = self.problems.is_empty() && self.suspected.is_empty();
        for bitmap in Bitmap::all_covering(0..pages) {
            self.attempt(|pass| pass.check_bitmap(bitmap, pages, reached_all))?;
        }
        if reached_all && has_exact_totals && totals != self.seen {
            let counted = format!("{} entries of {} bytes", totals.entries, totals.load);
            let held = format!("{} of {}", self.seen.entries, self.seen.load);
            self.suspect(META_PAGE, format!("the index counts {counted}, but holds {held}"));
        }
        Ok(())
    }

    fn check_directory_page(&mut self, first: Bucket, buckets: u32) -> Result<()> {
        let at = DirectoryPage::listing(first);
        let body = *self.file.read(at)?;
        self.add_to_digest(&body);
        for number in DirectoryPage::neighbours(first) {
            match (DirectoryPage::of(&body).primary(Bucket(number)), number < buckets) {
                (Some(page), true) if (page.get() as usize) < self.owned.len() => {
                    let range = HashRange::of(Bucket(number), buckets);
                    self.attempt(|pass| pass.check_bucket(page, range))?;
                }
                (_, true) => {
                    self.suspect(at, format!("it lists no page of the index for bucket {number}"))
                }
                (Some(_), false) => {
                    self.suspect(at, format!("it lists bucket {number}, which does not exist"))
                }
                (None, false) => {}
            }
        }
        Ok(())
    }

    fn check_bucket(&mut self, page: PageNo, range: HashRange) -> Result<()> {
        let bucket = BucketView::new(self.file, self.file.read(page)?, range);
        if ChainPage::primary_range(&bucket.primary) != Some(range) {
            let Bucket(number) = range.bucket;
            self.add_to_digest(&bucket.primary[..]);
            self.suspect(page, format!("it should be the primary page of bucket {number}"));
            return Ok(());
        }
        let mut listed_keys = HashSet::new();
        let walk = bucket.search(|at, page| {
            if !self.claim(at, page.as_bytes()) {
                return Ok(Some(()));
            }
            page.verify().map_err(self.file.blame(at))?;
            for found in page.entries() {
                let found = found.map_err(self.file.blame(at))?;
                let (file, hash) = (self.file, self.file.settings.hash(found.entry.key));
                self.seen = self.seen + Totals::of(&found);
                file.ensure(range.covers(hash), at, "it holds an entry of another bucket")?;
                let is_reachable = page.leads_to(Tag::of(hash), found.slot);
                file.ensure(is_reachable, at, "it holds an entry that a lookup would not find")?;
                let is_small = !found.entry.is_too_large();
                file.ensure(is_small, at, "it holds an entry past the size limit")?;
                if let Payload::Stub(stub) = found.entry.payload {
                    let is_first = listed_keys.insert(found.entry.key.to_vec());
                    file.ensure(is_first, at, "a key has two lists")?;
                    self.attempt(|pass| pass.check_list(&bucket, at, stub))?;
                }
            }
            Ok(None)
        });
        walk.map(drop)
    }

    fn check_list(&mut self, bucket: &BucketView<'_>, home: PageNo, stub: &Stub) -> Result<()> {
        let (head, tail) = stub.ends().map_err(self.file.blame(home))?;
        let (mut last, mut end, mut live) = (head, 0, 0);
        let stopped = bucket.search_list((home, stub), head, |at, page| {
            if !self.claim(at, page.as_bytes()) {
                return Ok(Some(()));
            }
            page.verify().map_err(self.file.blame(at))?;
            let follows = page.ordinals().start >= end;
            self.file.ensure(follows, at, "it overlaps the page before it in its list")?;
            (last, end) = (at, page.ordinals().end);
            live += page.values_from(stub.floor.get()).flatten().count() as u64;
            Ok(None)
        })?;
        let agrees = stopped.is_some() || (last == tail && stub.count == live && stub.floor <= end);
        self.file.ensure(agrees, home, "a stub disagrees with its list")
    }

    fn check_bitmap(&mut self, at: PageNo, pages: u32, reached_all: bool) -> Result<()> {
        let body = *self.file.read(at)?;
        self.add_to_digest(&body);
        for page in (at.get()..Bitmap::end(at)).map(PageNo::new) {
            let is_for_data = page.get() < pages && !is_fixed(page);
            match (Bitmap::of(&body).is_free(page), is_for_data) {
                (true, false) => {
                    self.suspect(at, format!("it marks page {page} as free, which cannot be"))
                }
                (true, true) => self.attempt(|pass| {
                    if expect_free(pass.file, page, &*pass.file.read(page)?).is_err() {
                        pass.suspect(page, "it is marked free, but is in use");
                    }
                    Ok(())
                })?,
                (false, true) if reached_all && !self.owned[page.get() as usize] => {
                    self.suspect(page, "it is neither free nor part of a bucket");
                }
                (false, _) => {}
            }
        }
        Ok(())
    }

    /// Records that a bucket owns `page`, unless it cannot.
    fn claim(&mut self, page: PageNo, body: &[u8]) -> bool {
        self.add_to_digest(body);
        match self.owned.get_mut(page.get() as usize).map(|owned| std::mem::replace(owned, true)) {
            Some(false) => return true,
            Some(true) => self.suspect(page, "two links lead to it"),
            None => self.suspect(page, "it is in use, but lies past the end of the index"),
        }
        false
    }

    fn add_to_digest(&mut self, bytes: &[u8]) {
        self.digest = XxHash3_64::oneshot_with_seed(self.digest, bytes);
    }

    fn suspect(&mut self, page: PageNo, description: impl Into<String>) {
        if self.suspected.len() < PROBLEMS_MAX {
            self.suspected.push(Problem { page, description: description.into() });
        }
    }

    /// Runs a part of the check. Turns an error that is about a page into a problem, and passes any
    /// other on.
    fn attempt(&mut self, part: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        use pagecache::Error::{Checksum, Misplaced, Stale};
        let (page, description) = match part(self) {
            Ok(()) => return Ok(()),
            Err(Error::Corrupt { page, problem }) => (page, problem),
            Err(Error::Store(StoreError::Pool(error))) => match error {
                Checksum { page, .. } => (page, "its checksum is wrong"),
                Misplaced { page, .. } => (page, "it holds another page's bytes"),
                Stale { page, .. } => (page, "it is not what was last written there"),
                error => return Err(error.into()),
            },
            Err(Error::Store(StoreError::OutOfRange { page, .. })) => {
                self.suspect(page.page(), "it lies past the end of the file");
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
