//! The state of one open file.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use pagecache::sync::native::{FairMutex, Mutex};
use pagecache::{Counter, FileId, Lsn, PageId, PageNo};

use super::durable::{DurableCounts, DurableEnd};
use super::free_map::FreeMap;
use crate::store::error::{Result, StoreError};
use crate::store::format::{FileEntry, Logging, Tally};
use crate::store::redo::{FileKind, Handlers, Redo};
use crate::store::snapshot::{FileHistory, Pin, Revision};

/// One file. Its name, length, tallies and free pages change only inside the gate, together with the log.
pub struct FileState {
    pub id: FileId,
    name: Mutex<Arc<str>>,
    pub kind: FileKind,
    pub logging: Logging,
    pub redo: Option<Arc<dyn Redo>>,
    /// Held from deciding on a new length until the disk has it.
    pub resizing: FairMutex<()>,
    /// Set while a truncation waits for latches. Relaxed: it only ends a wait that has timed out.
    pub cutting: AtomicBool,
    /// Released and acquired, so that whoever sees a page counted finds it in the pool's file.
    pages: AtomicU32,
    /// The end of the record that last changed its length. Relaxed: it is stored before `pages`,
    /// and loaded after.
    resized_at: AtomicU64,
    /// The length for which the control file has room. Relaxed: it changes under that file's lock.
    pub pages_listable: AtomicU32,
    pub free: FreeMap,
    /// The end of the record that created it, or zero if that was before the store was opened.
    pub created_at: Lsn,
    pub durable_end: DurableEnd,
    /// By durability.
    pub durable_counts: [DurableCounts; 3],
    /// Relaxed: it is set behind the closed gate, which orders it for commits.
    removed: AtomicBool,
    /// Whoever sees a commit counted finds it in the log.
    tallies: Counter<{ Tally::COUNT }>,
    pub history: Arc<FileHistory>,
    pub revision: Revision,
    /// The file before the long change that it is in. It changes behind the closed gate.
    base: Mutex<Option<Arc<Pin>>>,
    /// Whether it has a base. Released and acquired, so that whoever finds it cleared sees all that
    /// the long change or its rollback did.
    is_hidden: AtomicBool,
    /// The end of its last long change. Released and acquired, and stored before `is_hidden`.
    long_ended_at: AtomicU64,
    /// The number of the long change whose handles show its steps, or zero. Relaxed: it is cleared
    /// before a page is rolled back or the next one joins, and read under that page's latch.
    owner: AtomicU32,
}

impl FileState {
    pub fn new(entry: &FileEntry, handlers: &Handlers) -> Self {
        let tallies = Counter::new();
        entry.tallies.iter().enumerate().for_each(|(tally, &sum)| _ = tallies.add_to(tally, sum));
        Self {
            id: entry.id,
            name: Mutex::new(entry.name.as_str().into()),
            kind: entry.kind,
            logging: entry.logging,
            redo: handlers.get(entry.kind).cloned(),
            resizing: FairMutex::new(()),
            cutting: AtomicBool::new(false),
            pages: AtomicU32::new(entry.pages),
            resized_at: AtomicU64::new(0),
            pages_listable: AtomicU32::new(entry.pages),
            free: FreeMap::new(&entry.free),
            created_at: Lsn::default(),
            durable_end: DurableEnd::new(),
            durable_counts: std::array::from_fn(|_| DurableCounts::new(entry)),
            removed: AtomicBool::new(false),
            tallies,
            history: Arc::new(FileHistory::new()),
            revision: Revision::default(),
            base: Mutex::default(),
            is_hidden: AtomicBool::new(false),
            long_ended_at: AtomicU64::new(0),
            owner: AtomicU32::new(0),
        }
    }

    pub fn name(&self) -> Arc<str> {
        Arc::clone(&self.name.lock())
    }

    pub fn is_named(&self, name: &str) -> bool {
        **self.name.lock() == *name
    }

    pub fn rename(&self, name: &str) {
        *self.name.lock() = name.into();
    }

    pub fn is_fixed(&self, page: PageNo) -> bool {
        self.redo.as_ref().is_some_and(|redo| redo.is_fixed(page))
    }

    #[inline]
    pub fn is_logged(&self) -> bool {
        self.logging == Logging::Logged
    }

    #[inline]
    pub fn pages(&self) -> u32 {
        self.pages.load(Ordering::Acquire)
    }

    pub fn set_pages(&self, pages: u32, at: Lsn) {
        self.resized_at.store(at.get(), Ordering::Relaxed);
        let before = self.pages.swap(pages, Ordering::Release);
        self.free.mark(pages..before, false);
    }

    /// A truncation lowers the length before it clears the bits, so this reads them the other way
    /// round.
    pub fn is_in_use(&self, page: PageNo) -> bool {
        let page = page.get();
        self.free.are(page..page.saturating_add(1), false) && page < self.pages()
    }

    #[inline]
    pub fn resized_at(&self) -> Lsn {
        Lsn::new(self.resized_at.load(Ordering::Relaxed))
    }

    /// A position that covers a page with this stamp. One without any may come from a recent growth,
    /// and a step counts only from the end of its long change.
    #[inline]
    pub fn position_of(&self, stamp: Lsn) -> Lsn {
        if stamp == Lsn::default() { self.resized_at() } else { stamp }.max(self.long_ended_at())
    }

    #[inline]
    pub fn is_hidden(&self) -> bool {
        self.is_hidden.load(Ordering::Acquire)
    }

    #[inline]
    pub fn long_ended_at(&self) -> Lsn {
        Lsn::new(self.long_ended_at.load(Ordering::Acquire))
    }

    pub fn base(&self) -> Option<Arc<Pin>> {
        self.is_hidden().then(|| self.base.lock().clone())?
    }

    pub fn hide(&self, base: Arc<Pin>) {
        *self.base.lock() = Some(base);
        self.is_hidden.store(true, Ordering::Release);
    }

    pub fn show(&self, long_ended_at: Lsn) {
        self.long_ended_at.store(long_ended_at.get(), Ordering::Release);
        self.is_hidden.store(false, Ordering::Release);
        self.set_owner(0);
        *self.base.lock() = None;
    }

    #[inline]
    pub fn owner(&self) -> u32 {
        self.owner.load(Ordering::Relaxed)
    }

    pub fn set_owner(&self, owner: u32) {
        self.owner.store(owner, Ordering::Relaxed);
    }

    #[inline]
    pub fn check_exists(&self) -> Result<()> {
        if self.removed.load(Ordering::Relaxed) {
            return Err(StoreError::FileRemoved { file: self.id });
        }
        Ok(())
    }

    #[inline]
    pub fn check_has(&self, page: PageNo) -> Result<()> {
        let pages = self.pages();
        if page.get() >= pages {
            self.check_exists()?;
            return Err(StoreError::OutOfRange {
                page: PageId::new(self.id, page),
                page_count: pages,
            });
        }
        Ok(())
    }

    #[inline]
    pub fn check_has_redo(&self) -> Result<()> {
        if self.redo.is_none() {
            return Err(StoreError::NoRedo { kind: self.kind });
        }
        Ok(())
    }

    #[inline]
    pub fn add(&self, tally: Tally, delta: i64) {
        self.tallies.add_to(tally.index(), delta);
    }

    pub fn sum(&self, tally: Tally) -> i64 {
        self.tallies.sum_of(tally.index())
    }

    pub fn mark_removed(&self, at: Lsn) {
        self.removed.store(true, Ordering::Relaxed);
        self.set_pages(0, at);
    }

    pub fn entry(&self) -> FileEntry {
        FileEntry {
            id: self.id,
            name: self.name().to_string(),
            kind: self.kind,
            logging: self.logging,
            pages: self.pages(),
            tallies: Tally::ALL.map(|tally| self.sum(tally)),
            free: self.free.save(),
        }
    }
}
