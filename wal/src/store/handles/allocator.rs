//! Allocating and freeing the pages of a file.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use pagecache::PageNo;

use super::change::Change;
use super::file::StoreFile;
use crate::store::commit::{Claimed, Held, Scope};
use crate::store::error::{Result, StoreError};

/// By how much a file of `pages` pages grows: an eighth up to 512 KiB, then a 128th up to 16 MiB.
fn growth(pages: u32) -> u32 {
    (pages / 8).clamp(1, 64).max((pages / 128).min(2048))
}

const ANYWHERE: Range<PageNo> = PageNo::new(0)..PageNo::new(u32::MAX);

/// Free pages that are set aside, to be filled by any number of commits and then allocated by one.
///
/// They count as free until [`Change::take`] commits, so a crash leaks none of them. Neither does
/// dropping the claim. [`StoreFile::trim`] leaves them alone, and [`StoreFile::truncate`] refuses them.
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # use wal::{FileKind, Logging};
/// # let store = wal::Store::open(scratch.path().join("db"))?;
/// # let file = store.create_file("films", FileKind::PLAIN, Logging::Logged)?;
/// let mut claim = file.claim();
/// for part in ["a long", "film"] {
///     let (page, mut change) = (claim.add()?, store.change());
///     let held = change.latch_blank(&file, page)?;
///     change.write(held, 0, part.as_bytes());
///     change.commit()?;
/// }
/// let mut change = store.change();
/// change.take(&claim);
/// change.commit()?;
/// assert_eq!(file.page_count() - file.free_pages(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Claim<'a> {
    file: &'a StoreFile,
    scope: Scope,
    claimed: Arc<Claimed>,
}

impl<'a> Claim<'a> {
    fn new(file: &'a StoreFile, scope: Scope) -> Self {
        let claimed = Arc::new(Claimed::new(&file.state));
        if matches!(scope, Scope::Long(_)) && file.store.storage.check_process().is_ok() {
            file.store.parts.long_files.own_claims.add(&claimed.0);
        }
        Self { file, scope, claimed }
    }

    /// Sets aside one more page, the first that is free, and grows the file if none is.
    ///
    /// # Errors
    ///
    /// As for [`StoreFile::grow_free`].
    pub fn add(&mut self) -> Result<PageNo> {
        loop {
            let pages = self.file.state.pages();
            if let Some(page) = self.add_within(ANYWHERE) {
                return Ok(page);
            }
            self.file.grow_if_still(pages, self.scope)?;
        }
    }

    /// Sets aside the first free page of `pages`, if there is one.
    pub fn add_within(&mut self, pages: Range<PageNo>) -> Option<PageNo> {
        // A page that a long change has freed may come back into use.
        let _pass = self.file.store.parts.admission.pass(self.scope).ok()?;
        self.claimed.add(pages.start.get()..pages.end.get())
    }
}

impl fmt::Debug for Claim<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim").field("file", self.file).finish_non_exhaustive()
    }
}

/// Allocating and freeing. Both are part of the commit, and latch no page that writers share.
impl<'a> Change<'a> {
    /// Latches a free page as [`Change::latch_blank`] does, and stages that it is in use. The file
    /// grows if it has none. This waits for no latch, so it fits anywhere in a latch order.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir()?;
    /// # use wal::{FileKind, Logging};
    /// # let store = wal::Store::open(scratch.path().join("db"))?;
    /// # let file = store.create_file("nodes", FileKind::PLAIN, Logging::Logged)?;
    /// let mut change = store.change();
    /// let (page, held) = change.allocate(&file)?;
    /// change.write(held, 0, b"a new node");
    /// change.commit()?;
    ///
    /// let mut change = store.change();
    /// change.free(&file, page);
    /// change.commit()?;
    /// assert_eq!(file.trim()?, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`Change::latch`] and [`StoreFile::grow_free`].
    pub fn allocate(&mut self, file: &'a StoreFile) -> Result<(PageNo, Held)> {
        loop {
            let pages = file.state.pages();
            if let Some(allocated) = self.allocate_within(file, ANYWHERE)? {
                return Ok(allocated);
            }
            file.grow_if_still(pages, self.scope_for(file)?)?;
        }
    }

    /// Like [`Change::allocate`] for the first free page of `pages`, if there is one.
    ///
    /// # Errors
    ///
    /// As for [`Change::latch`].
    pub fn allocate_within(
        &mut self,
        file: &'a StoreFile,
        pages: Range<PageNo>,
    ) -> Result<Option<(PageNo, Held)>> {
        // A page that is latched stays claimed for now, so that the search passes over it.
        let mut busy = Vec::new();
        loop {
            let mut claim = Claim::new(file, self.scope_for(file)?);
            let Some(page) = claim.add_within(pages.clone()) else { return Ok(None) };
            if let Some(held) = self.try_latch_blank(file, page)? {
                self.take(&claim);
                return Ok(Some((page, held)));
            }
            busy.push(claim);
        }
    }

    /// Stages that the pages of `claim` are in use. The commit leaves the claim empty; if the change
    /// fails or is dropped, the claim keeps them.
    pub fn take(&mut self, claim: &Claim<'_>) {
        if let Some(marks) = self.marks_of(claim.file) {
            marks.take(Arc::clone(&claim.claimed));
        }
    }

    /// Stages that a page is free. It need not be latched, and keeps its bytes until it is reused.
    /// Nothing stops a later read or change of it: that is for your links to rule out.
    ///
    /// The commit fails if the page does not exist, is [fixed](crate::Redo::is_fixed), or is free
    /// already, as one still is that this very commit allocates.
    pub fn free(&mut self, file: &StoreFile, page: PageNo) {
        if page.get() == u32::MAX || file.state.is_fixed(page) {
            return self
                .note_mistake(StoreError::InvalidChange { reason: "it frees a fixed page" });
        }
        if let Some(marks) = self.marks_of(file) {
            marks.free(&file.state, page);
        }
    }
}

/// Free pages.
impl StoreFile {
    /// An empty claim on this file's free pages.
    pub fn claim(&self) -> Claim<'_> {
        Claim::new(self, self.scope())
    }

    /// Adds some free pages to the end of the file, as [`Change::allocate`] does when it finds none.
    ///
    /// # Errors
    ///
    /// As for [`StoreFile::grow_to`], or past 2<sup>32</sup> - 1 pages.
    pub fn grow_free(&self) -> Result<()> {
        self.grow_if_still(self.state.pages(), self.scope())
    }

    /// Cuts the free pages off the end of the file, as [`StoreFile::truncate`] does, and returns its
    /// length. [Fixed](crate::Redo::is_fixed) pages among them go too.
    ///
    /// # Errors
    ///
    /// As for [`StoreFile::truncate`].
    pub fn trim(&self) -> Result<u32> {
        let _pass = self.pass_to_shrink()?;
        self.store.parts.file_ops.trim(&self.state)
    }

    /// Grows the file, unless another thread has changed its length since it had `pages`.
    fn grow_if_still(&self, pages: u32, scope: Scope) -> Result<()> {
        let (_pass, step) = (self.store.parts.admission.pass(scope)?, growth(pages));
        let grow = |count| {
            let count_for = |now| if now == pages { count } else { 0 };
            self.store.parts.file_ops.grow_free(&self.state, count_for)
        };
        // The last of the disk's space is used too.
        grow(step).or_else(|it| if it.is_disk_full() && step > 1 { grow(1) } else { Err(it) })
    }
}
