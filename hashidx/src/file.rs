//! An index's file in its store: opening it, its metapage and totals, and errors that name a page.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pagecache::{Body, PageId, PageNo, ReadGuard};
use wal::{Change, Claim, Durability, Held, Logging, Snapshot, Store, StoreError, StoreFile};
use zerocopy::IntoBytes;

use crate::error::{Error, Result};
use crate::format::ops::{self, FILE_KIND};
use crate::format::{
    Bucket, DirectoryPage, ENTRIES, FORMAT_VERSION, HashRange, INITIALISED, LOAD, Link, META_PAGE,
    Malformed, Meta, Settings, Totals, TypeNames, is_fixed,
};

/// It follows the metapage and the first bitmap and directory pages.
const FIRST_PRIMARY: PageNo = PageNo::new(3);

const CLEANER_PAGES: u32 = 2;

/// Other writers may take the space that a checkpoint has made.
pub(crate) const DISK_FULL_RETRIES: u32 = 3;

/// Its handles are `Buffered`, so that upkeep never waits for the log. Whatever answers a caller
/// waits by itself, at that caller's durability. They do not keep the store open, so that work in
/// the background never does.
#[derive(Debug)]
pub(crate) struct IndexFile {
    pub store: Store,
    file: StoreFile,
    pub settings: Settings,
    /// Relaxed: a writer latches whatever it relies on.
    is_current: AtomicBool,
}

/// A page that a change holds exclusively.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Latched {
    pub page: PageNo,
    pub held: Held,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SetTypes {
    Always,
    /// Only if the index has neither types nor entries.
    IfBlank,
}

impl Deref for IndexFile {
    type Target = StoreFile;

    fn deref(&self) -> &StoreFile {
        &self.file
    }
}

/// Creates the file of an index, unless `store` has one of that name.
pub(crate) fn create(store: &Store, name: &str, logging: Logging) -> Result<()> {
    if store.file(name).is_some() {
        return Ok(());
    }
    match store.create_file(name, FILE_KIND, logging) {
        Ok(_) | Err(StoreError::FileExists { .. }) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub(crate) fn find(store: &Store, name: &str) -> Result<StoreFile> {
    let Some(file) = store.file(name) else {
        // In a forked child every file is missing, and this says why.
        store.check_open()?;
        return Err(Error::NotFound { name: name.to_owned() });
    };
    if file.kind() != FILE_KIND {
        return Err(Error::NotAnIndex { name: name.to_owned() });
    }
    Ok(file)
}

/// Refuses the metapage of a later release. Any other bytes are left to [`Meta::of`].
pub(crate) fn check_version(metapage: &Body, name: &str) -> Result<()> {
    match Meta::version(metapage) {
        Ok(version) if version > FORMAT_VERSION => {
            Err(Error::NewerFormat { name: name.to_owned(), version, version_max: FORMAT_VERSION })
        }
        _ => Ok(()),
    }
}

impl IndexFile {
    /// Opens the index in `file`, first giving it one empty bucket if it has no pages yet.
    pub fn open(store: &Store, file: StoreFile, if_new: Settings) -> Result<Self> {
        let file = file.with_durability(Durability::Buffered).unowned();
        let (is_current, settings) = (AtomicBool::new(false), if_new);
        let file = Self { store: file.store().clone(), file, settings, is_current };
        if file.tally(INITIALISED) == 0 {
            file.initialise(store.durability())?;
        }
        check_version(&*file.read(META_PAGE)?, file.name())?;
        Ok(Self { settings: file.meta()?.settings(), ..file })
    }

    /// The same index through another handle of its file.
    pub fn with_handle(&self, file: StoreFile) -> Self {
        let (store, is_current) = (self.store.clone(), AtomicBool::new(false));
        Self { store, file, settings: self.settings, is_current }
    }

    /// One that goes on showing what this one shows now.
    pub fn snapshot(&self) -> Self {
        self.with_handle(self.file.snapshot())
    }

    /// `None` if the index was not there yet.
    pub fn in_snapshot(&self, snapshot: &Snapshot) -> Option<Self> {
        let file = snapshot.of(&self.file).filter(|file| file.tally(INITIALISED) != 0);
        file.map(|file| self.with_handle(file))
    }

    fn initialise(&self, durability: Durability) -> Result<()> {
        if !self.store.is_writable() {
            return Err(Error::NotFound { name: self.name().to_owned() });
        }
        let pages = FIRST_PRIMARY.get() + 1;
        self.grow_to(pages)?;
        let mut change = self.change();
        let meta = change.latch(self, META_PAGE)?;
        if self.tally(INITIALISED) != 0 {
            return Ok(());
        }
        let primary = change.latch(self, FIRST_PRIMARY)?;
        let directory = change.latch(self, DirectoryPage::listing(Bucket(0)))?;
        change.write(meta, 0, Meta::new(self.settings, pages).as_bytes());
        ops::make_primary(&mut change, primary, HashRange::ALL);
        let link = Link::to(Some(FIRST_PRIMARY));
        change.write(directory, DirectoryPage::offset(Bucket(0)), link.as_bytes());
        change.tally(self, INITIALISED, 1);
        change.commit_with(durability)?;
        Ok(())
    }

    /// A copy of the metapage.
    pub fn meta(&self) -> Result<Meta> {
        self.latch_meta().map(|(meta, _)| meta)
    }

    /// Also the latch, under which the copy stays true. There is none while a long change hides it.
    pub fn latch_meta(&self) -> Result<(Meta, ReadGuard<'_>)> {
        let body = self.read(META_PAGE)?;
        let meta = *Meta::of(&body).map_err(self.blame(META_PAGE))?;
        // The file may have moved on from the base of a long change.
        let is_of_base = !body.is_latched() && !self.is_snapshot();
        let fits = is_of_base || meta.buckets.get() + FIRST_PRIMARY.get() <= self.page_count();
        self.ensure(fits, META_PAGE, "it counts more buckets than the file has pages for")?;
        if meta.is_current() && !self.is_current() {
            self.is_current.store(true, Relaxed);
        }
        Ok((meta, body))
    }

    pub fn types(&self) -> Result<Option<TypeNames>> {
        TypeNames::of(&*self.read(META_PAGE)?).map_err(self.blame(META_PAGE))
    }

    pub fn set_types(&self, types: &TypeNames, when: SetTypes) -> Result<()> {
        self.retry_for_space(|| {
            let mut change = self.change();
            let held = change.latch(self, META_PAGE)?;
            let (body, blame) = (change.page(held), self.blame(META_PAGE));
            let entries = Meta::of(body).map_err(&blame)?.totals().entries;
            let is_blank = entries.wrapping_add(self.tally(ENTRIES)) == 0
                && matches!(TypeNames::of(body), Ok(None));
            if is_blank || when == SetTypes::Always {
                change.write(held, TypeNames::OFFSET, &types.encode());
                change.commit()?;
            }
            Ok(())
        })
    }

    /// Whether the metapage has been seen to be of the present version.
    #[inline]
    pub fn is_current(&self) -> bool {
        self.is_current.load(Relaxed)
    }

    /// Whether not even its free pages have been upgraded.
    pub fn is_of_version_1(&self) -> Result<bool> {
        Ok(!self.is_current() && self.meta()?.version == 1)
    }

    /// Comes before the wait for a lock. Its holder may be waiting for the latches of a callback,
    /// or for a long change of this thread, or be a thread that a forked child lacks.
    pub fn check_may_wait(&self) -> Result<()> {
        self.store.check_open()?;
        self.store.check_outside_callback()?;
        Ok(self.wait_for_long_change()?)
    }

    pub fn totals(&self) -> Result<Totals> {
        Ok(self.meta()?.totals() + Totals { entries: self.tally(ENTRIES), load: self.tally(LOAD) })
    }

    /// The number of entries.
    pub fn len(&self) -> Result<u64> {
        Ok(self.totals()?.entries.max(0) as u64)
    }

    /// Stages an addition to the totals, in the file's tallies.
    #[inline]
    pub fn add_totals<'a>(&'a self, change: &mut Change<'a>, delta: Totals) {
        change.tally(self, ENTRIES, delta.entries);
        change.tally(self, LOAD, delta.load);
    }

    /// Checks a page that `from` links to, before it is read.
    #[inline]
    pub fn check_link(&self, from: PageNo, to: PageNo) -> Result<()> {
        self.ensure(to.get() < self.page_count(), from, "it has a link that leads out of the file")
    }

    pub fn allocate<'a>(&'a self, change: &mut Change<'a>) -> Result<Latched> {
        self.spare_the_cleaner()?;
        let (page, held) = change.allocate(self)?;
        Ok(Latched { page, held })
    }

    /// Sets one more page aside, as [`IndexFile::allocate`] would take it.
    pub fn add_to_claim(&self, claim: &mut Claim<'_>) -> Result<PageNo> {
        self.spare_the_cleaner()?;
        Ok(claim.add()?)
    }

    /// Whether a page is free besides those that the cleaner needs to start on a full disk.
    pub fn has_spare_page(&self) -> bool {
        self.free_pages() > CLEANER_PAGES
    }

    /// Grows the file until it has such a page.
    pub fn spare_the_cleaner(&self) -> Result<()> {
        while !self.has_spare_page() {
            self.grow_free()?;
        }
        Ok(())
    }

    pub fn has_free_page_before(&self, page: PageNo) -> bool {
        self.claim().add_within(PageNo::default()..page).is_some()
    }

    /// Stages that a page is free, which nothing may link to once the change commits.
    pub fn free(&self, change: &mut Change<'_>, page: PageNo) -> Result<()> {
        let is_in_use = self.is_in_use(page) && !is_fixed(page);
        self.ensure(is_in_use, page, "a link leads here, but it is not in use")?;
        change.free(self, page);
        Ok(())
    }

    pub fn latch<'a>(&'a self, change: &mut Change<'a>, page: PageNo) -> Result<Latched> {
        Ok(Latched { page, held: change.latch(self, page)? })
    }

    /// Repeats `attempt` while the checkpoint that a full disk calls for may make room for it.
    pub fn retry_for_space<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut retries = 0..DISK_FULL_RETRIES;
        loop {
            match attempt() {
                Err(error) if self.may_find_space(&error) && retries.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }

    /// Whether a call was refused for space, and so has made the store checkpoint before the next.
    pub fn may_find_space(&self, error: &Error) -> bool {
        error.is_disk_full() && self.store.is_writable()
    }

    pub fn corrupt(&self, page: PageNo, problem: &'static str) -> Error {
        // Nothing leads anywhere in a file that has just been removed.
        if let Err(removed) = self.check_exists() {
            return removed.into();
        }
        Error::Corrupt { page: PageId::new(self.id(), page), problem }
    }

    /// Calls `page` corrupt unless the condition `holds`.
    pub fn ensure(&self, holds: bool, page: PageNo, problem: &'static str) -> Result<()> {
        if holds { Ok(()) } else { Err(self.corrupt(page, problem)) }
    }

    /// For `map_err`: turns what `format` found in `page` into an error that names the page.
    pub fn blame(&self, page: PageNo) -> impl Fn(Malformed) -> Error {
        move |Malformed(problem)| self.corrupt(page, problem)
    }
}
