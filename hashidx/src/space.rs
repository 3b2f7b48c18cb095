//! One log record of a structural change, and the way in which it gets and frees pages.

use std::any::Any;
use std::fmt::Debug;

use pagecache::PageNo;
use pagecache::sync::native::Mutex;
use smallvec::SmallVec;
use wal::{Change, Held};
use zerocopy::IntoBytes;

use crate::error::Result;
use crate::file::{IndexFile, Latched};
use crate::format::{Bucket, DirectoryPage, Link, META_PAGE, Meta, Totals, is_fixed, ops};

/// What a new page is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Primary,
    /// An overflow page or a page of a tree.
    Other,
}

/// Which of the store's free pages an index takes for its buckets, and what it latches for that.
pub(crate) trait Space: Any + Debug + Send + Sync {
    /// Latches a page that will be all zero, and stages that it is in use.
    fn allocate(&self, step: &mut Step, role: Role) -> Result<Latched>;

    fn free(&self, step: &mut Step, page: PageNo) -> Result<()> {
        step.file.free(step.change, page)
    }

    /// Latches the metapage, a bitmap page or a directory page.
    fn latch<'a>(&self, file: &'a IndexFile, change: &mut Change<'a>, at: PageNo) -> Result<Held> {
        Ok(change.latch(file, at)?)
    }

    /// Runs a split that follows a commit. Like `latch`, it is here to be measured.
    fn run_split(&self, split: &dyn Fn() -> Result<bool>) -> Result<bool> {
        split()
    }
}

/// A smaller file grows by too little at a time to keep two kinds of pages apart.
const APART_PAGES_MIN: u32 = 4096;

/// What ships: any page serves any role, and nothing else is latched.
///
/// Value pages fill what a file has grown by from its start, and buckets from its end. So both are
/// written in long runs.
#[derive(Debug, Default)]
pub(crate) struct Pooled {
    /// The file's length, and how many pages were taken from that end.
    taken: Mutex<(u32, u32)>,
}

impl Pooled {
    fn next_from_end(&self, file: &IndexFile) -> Option<u32> {
        let end = file.page_count();
        let is_growing = end >= APART_PAGES_MIN && file.free_pages() <= end / 32;
        let mut taken = is_growing.then(|| self.taken.lock())?;
        *taken = (end, if taken.0 == end { taken.1.saturating_add(1) } else { 1 });
        end.checked_sub(taken.1)
    }
}

impl Space for Pooled {
    fn allocate(&self, step: &mut Step, _: Role) -> Result<Latched> {
        step.file.spare_the_cleaner()?;
        if let Some(page) = self.next_from_end(step.file)
            && let Some((page, held)) =
                step.change.allocate_within(step.file, PageNo::new(page)..PageNo::new(page + 1))?
        {
            return Ok(Latched { page, held });
        }
        step.file.allocate(step.change)
    }
}

/// Holds the metapage, bitmap and directory pages only until it commits; the change keeps the
/// bucket's pages. After an error the change must be dropped, which discards what was staged.
pub(crate) struct Step<'c, 'a> {
    pub file: &'a IndexFile,
    pub change: &'c mut Change<'a>,
    space: &'a dyn Space,
    released_at_commit: SmallVec<[Held; 4]>,
    /// A directory page comes last in the latch order.
    holds_directory: bool,
}

impl<'c, 'a> Step<'c, 'a> {
    pub fn new(file: &'a IndexFile, space: &'a dyn Space, change: &'c mut Change<'a>) -> Self {
        assert!(!change.is_staged(), "a step would commit what was staged before it");
        Self { file, change, space, released_at_commit: SmallVec::new(), holds_directory: false }
    }

    pub fn commit(self) -> Result<()> {
        self.commit_then(|| ())
    }

    /// Runs `publish` while the latches still keep others from seeing the new state.
    pub fn commit_then(self, publish: impl FnOnce()) -> Result<()> {
        self.change.commit_step()?;
        publish();
        self.released_at_commit.into_iter().for_each(|held| self.change.release(held));
        Ok(())
    }

    /// Latches the metapage, a bitmap page or a directory page.
    pub fn latch_fixed(&mut self, page: PageNo) -> Result<Held> {
        debug_assert!(is_fixed(page), "a bucket's pages are latched through its chain");
        assert!(!self.holds_directory, "page {page} is latched after a directory page");
        let held = self.space.latch(self.file, self.change, page)?;
        if !self.released_at_commit.contains(&held) {
            self.released_at_commit.push(held);
        }
        Ok(held)
    }

    #[cfg(feature = "reference")]
    pub fn release(&mut self, held: Held) {
        self.released_at_commit.retain(|other| *other != held);
        self.change.release(held);
    }

    pub fn latch_meta(&mut self) -> Result<(Held, Meta)> {
        let held = self.latch_fixed(META_PAGE)?;
        Ok((held, *Meta::of(self.change.page(held)).map_err(self.file.blame(META_PAGE))?))
    }

    /// Lists `primary` as the first page of `bucket`.
    pub fn set_primary(&mut self, bucket: Bucket, primary: Option<PageNo>) -> Result<()> {
        let listing = self.latch_fixed(DirectoryPage::listing(bucket))?;
        self.holds_directory = true;
        self.change.write(listing, DirectoryPage::offset(bucket), Link::to(primary).as_bytes());
        Ok(())
    }

    pub fn add_totals(&mut self, entries: i64, load: i64) {
        self.file.add_totals(self.change, Totals { entries, load });
    }

    /// A page that will be all zero before this step's ops apply to it.
    pub fn allocate(&mut self, role: Role) -> Result<Latched> {
        self.space.allocate(self, role)
    }

    /// Frees a page that this step unlinks, and releases it with the step.
    pub fn free(&mut self, latched: Latched) -> Result<()> {
        ops::retire(self.change, latched.held);
        self.released_at_commit.push(latched.held);
        self.space.free(self, latched.page)
    }
}
