//! Verifying an index, in a snapshot.

mod bucket;
mod findings;

use pagecache::PageNo;

pub use self::findings::Problem;
use self::findings::{Findings, PROBLEMS_MAX, Use};
use crate::bucket::BucketView;
use crate::error::Result;
use crate::file::IndexFile;
use crate::format::{
    Bucket, ChainPage, DEAD_BYTES, DirectoryPage, EMPTY_TREES, FRAGMENTS_BYTES, HashRange, Kind,
    META_PAGE, Meta, ValuePage, is_fixed,
};
use crate::v1;

/// How many pages it asks of the disk at once.
const PAGES_AHEAD: u32 = 32;

pub(crate) fn check(file: &IndexFile, has_exact_totals: bool) -> Result<CheckReport> {
    let mut findings = Findings::default();
    findings.attempt(|findings| check_index(file, findings, has_exact_totals))?;
    let Findings { problems, totals, .. } = findings;
    let is_complete = problems.len() < PROBLEMS_MAX;
    Ok(CheckReport { problems, entries: totals.entries.max(0) as u64, is_complete })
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
    /// False if there may be more problems than it lists.
    pub is_complete: bool,
}

fn check_index(file: &IndexFile, findings: &mut Findings, has_exact_totals: bool) -> Result<()> {
    let (meta, totals, pages) = (file.meta()?, file.totals()?, file.page_count());
    findings.attempt(|_| file.types().map(drop))?;
    let (dead_bytes, empty_trees) =
        (file.tally(DEAD_BYTES), file.tally(EMPTY_TREES).wrapping_sub(1));
    findings.uses = vec![Use::None; pages as usize];
    let mut first = 0;
    while DirectoryPage::listing(Bucket(first)).get() < pages {
        findings.attempt(|it| check_directory_page(file, it, Bucket(first), meta.buckets.get()))?;
        first = DirectoryPage::neighbours(Bucket(first)).end;
    }
    let found_dead = check_pages(file, findings, &meta)?;
    if findings.count() > 0 {
        return Ok(());
    }
    let seen = findings.totals;
    if has_exact_totals && totals != seen {
        let counted = format!("{} entries of {} bytes", totals.entries, totals.load);
        let held = format!("{} of {}", seen.entries, seen.load);
        findings.note(META_PAGE, format!("the index counts {counted}, but holds {held}"));
    }
    let others = [
        ("dead bytes", dead_bytes, found_dead),
        ("empty trees", empty_trees, findings.empty_trees),
    ];
    for (what, counted, found) in others.into_iter().filter(|it| it.1 != it.2 && meta.version != 1)
    {
        findings.note(META_PAGE, format!("the index counts {counted} {what}, but has {found}"));
    }
    Ok(())
}

fn check_directory_page(
    file: &IndexFile,
    findings: &mut Findings,
    first: Bucket,
    buckets: u32,
) -> Result<()> {
    let at = DirectoryPage::listing(first);
    let body = *file.read(at)?;
    let primary = |number| DirectoryPage::of(&body).primary(Bucket(number));
    let numbers = DirectoryPage::neighbours(first);
    for number in numbers.clone() {
        if number % PAGES_AHEAD == 0 {
            file.read_ahead((number..numbers.end.min(number + PAGES_AHEAD)).filter_map(primary));
        }
        match (primary(number), number < buckets) {
            (Some(page), true) if (page.get() as usize) < findings.uses.len() => {
                let range = HashRange::of(Bucket(number), buckets);
                findings.attempt(|findings| check_bucket(file, findings, page, range))?;
            }
            (_, true) => {
                findings.note(at, format!("it lists no page of the index for bucket {number}"))
            }
            (Some(_), false) => {
                findings.note(at, format!("it lists bucket {number}, which does not exist"))
            }
            (None, false) => {}
        }
    }
    Ok(())
}

fn check_bucket(
    file: &IndexFile,
    findings: &mut Findings,
    page: PageNo,
    range: HashRange,
) -> Result<()> {
    let bucket = BucketView::new(file, file.read(page)?, range);
    if ChainPage::primary_range(&bucket.primary) != Some(range) {
        let Bucket(number) = range.bucket;
        findings.note(page, format!("it should be the primary page of bucket {number}"));
        return Ok(());
    }
    bucket::check(&bucket, findings)
}

/// Checks that each page is free or has its owner, and returns the dead bytes of the value pages.
fn check_pages(file: &IndexFile, findings: &mut Findings, meta: &Meta) -> Result<i64> {
    let (mut free_in_v1, mut dead_bytes) = (Vec::new(), 0);
    findings.attempt(|_| v1::free_pages(file, meta).map(|free| free_in_v1 = free))?;
    // Pages and entries behind a damaged page are out of reach, and not lost in addition.
    let (uses, reached_all) = (std::mem::take(&mut findings.uses), findings.count() == 0);
    for (page, &usage) in (0..).map(PageNo::new).zip(&uses) {
        if page.get() % PAGES_AHEAD == 0 {
            let next = (page.get()..).zip(&uses[page.get() as usize..]).take(PAGES_AHEAD as usize);
            file.read_ahead(next.filter(|it| *it.1 != Use::Owned).map(|it| PageNo::new(it.0)));
        }
        let is_free = !file.is_in_use(page) || free_in_v1.binary_search(&page).is_ok();
        if is_free && (usage != Use::None || is_fixed(page)) {
            findings.note(page, "it is marked free, but is in use");
        } else if usage != Use::Owned {
            findings.attempt(|findings| {
                let body = file.read(page)?;
                match (is_free, ValuePage::of(&body)) {
                    _ if is_fixed(page) => {}
                    // A stale guess would take it for its bucket.
                    (true, _) if Kind::Primary.is(&body) => {
                        findings.note(page, "it is marked free, but is in use");
                    }
                    (true, _) => {}
                    (false, Ok(values)) => {
                        values
                            .fragments(page)
                            .try_for_each(|it| it.map(drop))
                            .map_err(file.blame(page))?;
                        let live = if let Use::Records(bytes) = usage { bytes } else { 0 };
                        dead_bytes += FRAGMENTS_BYTES as i64 - i64::from(live);
                    }
                    (false, Err(_)) if reached_all => {
                        findings.note(page, "it is neither free nor part of a bucket");
                    }
                    (false, Err(_)) => {}
                }
                Ok(())
            })?;
        }
    }
    Ok(dead_bytes)
}
