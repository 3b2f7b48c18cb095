//! One log record of a structural change, and the allocator that it draws on.

use std::any::Any;
use std::fmt::Debug;

use pagecache::{Body, PageNo};
use smallvec::SmallVec;
use wal::{Change, Held};
use zerocopy::IntoBytes;

use crate::error::Result;
use crate::file::{IndexFile, Latched};
use crate::format::{Bucket, DirectoryPage, Kind, Link, META_PAGE, Meta, Totals, is_fixed, ops};

/// What a new page is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Primary,
    /// An overflow page or a page of a list.
    Other,
}

/// An index's way to keep track of its pages, and the order in which it latches the metapage and
/// the bitmaps for that.
pub(crate) trait Space: Any + Debug + Send + Sync {
    /// Latches a page, and stages that it is in use.
    fn allocate(&self, step: &mut Step, role: Role) -> Result<PageNo>;

    fn free(&self, step: &mut Step, page: PageNo) -> Result<()>;

    /// Cuts free pages off an index of `pages` pages. Returns whether another call may cut more.
    fn shrink(&self, step: Step, pages: u32) -> Result<bool>;

    /// Latches the metapage, a bitmap page or a directory page.
    fn latch<'a>(&self, file: &'a IndexFile, change: &mut Change<'a>, at: PageNo) -> Result<Held> {
        Ok(change.latch(file, at)?)
    }

    /// Runs a split that follows a commit. Like `latch`, it is here to be measured.
    fn run_split(&self, split: &dyn Fn() -> Result<bool>) -> Result<bool> {
        split()
    }
}

/// Holds the metapage, bitmap and directory pages only until it commits; the change keeps the
/// bucket's pages. After an error the change must be dropped, which discards what was staged.
pub(crate) struct Step<'c, 'a> {
    pub file: &'a IndexFile,
    pub change: &'c mut Change<'a>,
    space: &'a dyn Space,
    released_at_commit: SmallVec<[Held; 4]>,
}

impl<'c, 'a> Step<'c, 'a> {
    pub fn new(file: &'a IndexFile, space: &'a dyn Space, change: &'c mut Change<'a>) -> Self {
        assert!(!change.is_staged(), "a step would commit what was staged before it");
        Self { file, change, space, released_at_commit: SmallVec::new() }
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
        let held = self.space.latch(self.file, self.change, page)?;
        if !self.released_at_commit.contains(&held) {
            self.released_at_commit.push(held);
        }
        Ok(held)
    }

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
        self.change.write(listing, DirectoryPage::offset(bucket), Link::to(primary).as_bytes());
        Ok(())
    }

    pub fn add_totals(&mut self, entries: i64, load: i64) {
        self.file.add_totals(self.change, Totals { entries, load });
    }

    /// A page that will be all zero before this step's ops apply to it.
    pub fn allocate(&mut self, role: Role) -> Result<Latched> {
        let page = self.space.allocate(self, role)?;
        self.blank(page)
    }

    /// Prepares a page that was claimed or added, and so is held already, to be overwritten.
    pub fn blank(&mut self, page: PageNo) -> Result<Latched> {
        let latched = self.file.latch(self.change, page)?;
        expect_free(self.file, page, self.change.page(latched.held))?;
        self.change.latch_blank(self.file, page)?;
        Ok(latched)
    }

    /// Frees a page that this step unlinks, and releases it with the step.
    pub fn free(&mut self, latched: Latched) -> Result<()> {
        ops::retire(self.change, latched.held);
        self.released_at_commit.push(latched.held);
        self.space.free(self, latched.page)
    }
}

/// Checks a page that a bitmap calls free: one wrong bit must not destroy entries.
pub(crate) fn expect_free(file: &IndexFile, page: PageNo, body: &Body) -> Result<()> {
    file.ensure(!is_fixed(page) && Kind::Plain.is(body), page, "it is marked free, but is in use")
}
