//! An index's file in its store: opening it, its metapage and totals, and errors that name a page.

use std::ops::Deref;

use pagecache::{Body, PageId, PageNo, ReadGuard};
use wal::{Change, Durability, Held, Logging, Store, StoreError, StoreFile};
use zerocopy::IntoBytes;

use crate::error::{Error, Result};
use crate::format::ops::{self, FILE_KIND};
use crate::format::{
    Bucket, DirectoryPage, ENTRIES, FORMAT_VERSION, HashRange, INITIALISED, LOAD, Link, META_PAGE,
    Malformed, Meta, Settings, Totals,
};

/// It follows the metapage and the first bitmap and directory pages.
const FIRST_PRIMARY: PageNo = PageNo::new(3);

/// Other writers may take the space that a checkpoint has made.
pub(crate) const DISK_FULL_RETRIES: u32 = 3;

/// Its handles are `Buffered`, so that upkeep never waits for the log. Whatever answers a caller
/// waits by itself, at that caller's durability.
#[derive(Debug)]
pub(crate) struct IndexFile {
    pub store: Store,
    file: StoreFile,
    pub settings: Settings,
}

/// A page that a change holds exclusively.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Latched {
    pub page: PageNo,
    pub held: Held,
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
        let buffered = store.with_durability(Durability::Buffered);
        let file = Self {
            store: buffered,
            file: file.with_durability(Durability::Buffered),
            settings: if_new,
        };
        if file.tally(INITIALISED) == 0 {
            file.initialise(store.durability())?;
        }
        check_version(&*file.read(META_PAGE)?, file.name())?;
        Ok(Self { settings: file.meta()?.settings(), ..file })
    }

    fn initialise(&self, durability: Durability) -> Result<()> {
        if !self.store.is_writable() {
            return Err(Error::NotFound { name: self.name().to_owned() });
        }
        let pages = FIRST_PRIMARY.get() + 1;
        self.grow_to(pages)?;
        let mut change = self.store.change();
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

    /// Also the latch, under which the copy stays true.
    pub fn latch_meta(&self) -> Result<(Meta, ReadGuard<'_>)> {
        let body = self.read(META_PAGE)?;
        let meta = *Meta::of(&body).map_err(self.blame(META_PAGE))?;
        let fits = meta.pages.get() <= self.page_count();
        self.ensure(fits, META_PAGE, "it counts more pages than the file has")?;
        Ok((meta, body))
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
