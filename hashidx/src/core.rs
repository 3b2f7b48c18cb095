//! What all handles of one index share.

use std::sync::Arc;

use pagecache::{Body, Counter, PageId, PageNo, ReadGuard};
use parking_lot::{Mutex, MutexGuard, RwLock};
use wal::{Change, Durability, Held, Logging, Store, StoreFile, Tally};
use zerocopy::IntoBytes;

use crate::directory::Directory;
use crate::error::{Error, Result};
use crate::format::maps::{self, DirectoryPage, META_PAGE};
use crate::format::meta::{FORMAT_VERSION, Meta};
use crate::format::ops::Stage;
use crate::format::{Kind, Link, Malformed};
use crate::hash::{Bucket, KeyHash, Range, StoredKey};
use crate::instrument::Instruments;
use crate::options::{Keys, Settings};
use crate::upkeep::space::Space;

/// Raised by the commit that writes an index's first pages. Without it, a metapage that damage
/// has zeroed would look like that of an index whose creation a crash cut short.
const INITIALISED: Tally = Tally::new(2);

/// It follows the metapage and the first bitmap and directory pages.
const FIRST_PRIMARY: PageNo = PageNo::new(3);

#[derive(Debug)]
pub(crate) struct Core {
    /// The handle that the index was opened with, for its users.
    pub opened_in: Store,
    /// This and `file` are `Buffered`, so that upkeep never waits for the log. Whatever answers a
    /// caller waits by itself, at that caller's durability.
    pub store: Store,
    pub file: StoreFile,
    pub settings: Settings,
    pub directory: Directory,
    pub space: Box<dyn Space>,
    /// Held to split or merge buckets. Latches alone make those safe; this keeps threads from
    /// racing for the same split, and lets a batch latch its buckets while they stand still.
    pub reshaping: Mutex<()>,
    /// Cloned by each stream for each list that it has yet to read.
    pub list_readers: Arc<()>,
    /// The lists that this opening has dissolved. It is locked while their tally changes.
    pub dissolved_here: RwLock<i64>,
    pub failed_upkeep: Counter,
    pub instruments: Instruments,
}

/// A page that a change holds exclusively.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Latched {
    pub page: PageNo,
    pub held: Held,
}

impl Core {
    /// Opens the index in `file`, first giving it one empty bucket if it has no pages yet.
    pub fn open(
        store: &Store,
        file: StoreFile,
        if_new: Settings,
        space: Box<dyn Space>,
        instruments: Instruments,
    ) -> Result<Self> {
        let mut core = Self {
            opened_in: store.clone(),
            store: store.with_durability(Durability::Buffered),
            file: file.with_durability(Durability::Buffered),
            settings: if_new,
            directory: Directory::new(),
            space,
            reshaping: Mutex::new(()),
            list_readers: Arc::default(),
            dissolved_here: RwLock::new(0),
            failed_upkeep: Counter::new(),
            instruments,
        };
        if core.file.tally(INITIALISED) == 0 {
            core.initialise()?;
        }
        let version = Meta::version(&*core.read(META_PAGE)?).map_err(core.corrupt(META_PAGE))?;
        if version > FORMAT_VERSION {
            let name = core.file.name().to_owned();
            return Err(Error::NewerFormat { name, version, version_max: FORMAT_VERSION });
        }
        core.settings = core.meta()?.settings();
        core.directory.reserve();
        Ok(core)
    }

    fn initialise(&self) -> Result<()> {
        if !self.store.is_writable() {
            return Err(Error::NotFound { name: self.file.name().to_owned() });
        }
        let pages = FIRST_PRIMARY.get() + 1;
        self.file.grow_to(pages)?;
        let mut change = self.store.change();
        let meta = self.latch(&mut change, META_PAGE)?;
        if self.file.tally(INITIALISED) != 0 {
            return Ok(());
        }
        let primary = self.latch(&mut change, FIRST_PRIMARY)?;
        let directory = self.latch(&mut change, DirectoryPage::listing(Bucket(0)))?;
        change.write(meta.held, 0, Meta::new(self.settings, pages).as_bytes());
        change.make_primary(primary.held, Range::ALL);
        let link = Link::to(Some(FIRST_PRIMARY));
        change.write(directory.held, DirectoryPage::offset(Bucket(0)), link.as_bytes());
        change.tally(&self.file, INITIALISED, 1);
        change.commit_with(self.opened_in.durability())?;
        Ok(())
    }

    /// A copy of the metapage. Reading it also brings the cached number of buckets up to date.
    pub fn meta(&self) -> Result<Meta> {
        let body = self.read(META_PAGE)?;
        let meta = *Meta::of(&body).map_err(self.corrupt(META_PAGE))?;
        if meta.pages.get() > self.file.page_count() {
            return Err(self.corrupt(META_PAGE)(Malformed(
                "it counts more pages than the file has",
            )));
        }
        self.directory.set_buckets(meta.buckets.get());
        Ok(meta)
    }

    #[inline(always)]
    pub fn stored_key<'k>(&self, key: &'k [u8]) -> StoredKey<'k> {
        match self.settings.keys {
            Keys::Exact => StoredKey::Exact(key),
            Keys::HashOnly => StoredKey::Hashed(self.hash(key).0.to_le_bytes()),
        }
    }

    #[inline(always)]
    pub fn hash(&self, stored_key: &[u8]) -> KeyHash {
        self.settings.hasher.hash(stored_key)
    }

    #[inline]
    pub fn read(&self, page: PageNo) -> Result<ReadGuard<'_>> {
        Ok(self.file.read(page)?)
    }

    #[inline]
    pub fn latch<'a>(&'a self, change: &mut Change<'a>, page: PageNo) -> Result<Latched> {
        Ok(Latched { page, held: change.latch(&self.file, page)? })
    }

    /// Waits for an answer that may rest on any commit so far, such as a count.
    pub fn confirm_all(&self, durability: Durability) -> Result<()> {
        match self.file.logging() {
            Logging::Logged => Ok(self.file.confirm(self.store.position(), durability)?),
            Logging::Unlogged => Ok(()),
        }
    }

    /// Its holder may be waiting for a bucket, so a callback under latches must not wait for it.
    pub fn lock_reshaping(&self) -> Result<MutexGuard<'_, ()>> {
        self.store.check_outside_callback()?;
        Ok(self.reshaping.lock())
    }

    /// Checks a page that a bitmap calls free: one wrong bit must not destroy entries.
    pub fn expect_free(&self, page: PageNo, body: &Body) -> Result<()> {
        let is_free = !maps::is_fixed(page) && Kind::Plain.is(body);
        is_free
            .then_some(())
            .ok_or(Malformed("it is marked free, but is in use"))
            .map_err(self.corrupt(page))
    }

    /// Turns a finding about `page` into an error that names it.
    #[inline]
    pub fn corrupt(&self, page: PageNo) -> impl Fn(Malformed) -> Error {
        move |Malformed(problem)| Error::Corrupt {
            page: PageId::new(self.file.id(), page),
            problem,
        }
    }
}
