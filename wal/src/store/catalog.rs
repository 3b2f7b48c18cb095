//! The files of an open store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use pagecache::{Counter, FileId, Lsn, PageId, PageNo};
use parking_lot::Mutex;

use super::control::{Checkpoint, FileEntry};
use super::durable::{Counts, Horizon};
use super::error::{Result, StoreError};
use super::redo::Handlers;
use super::{FileKind, Logging, Redo, Tally};

/// One file. Its length and tallies change only inside the gate, together with the log.
pub(super) struct FileState {
    pub(super) id: FileId,
    pub(super) name: String,
    pub(super) kind: FileKind,
    pub(super) logging: Logging,
    pub(super) redo: Option<Arc<dyn Redo>>,
    /// Held from deciding on a new length until the disk has it.
    pub(super) resizing: Mutex<()>,
    /// Set while a truncation waits for latches. Relaxed: it only ends a wait that has timed out.
    pub(super) cutting: AtomicBool,
    /// Released and acquired, so that whoever sees a page counted finds it in the pool's file.
    pages: AtomicU32,
    /// The end of the record that last changed its length. Relaxed: it is stored before `pages`,
    /// and loaded after.
    resized_at: AtomicU64,
    /// The end of the record that created it, or zero if that was before the store was opened.
    pub(super) created_at: Lsn,
    pub(super) horizon: Horizon,
    /// By durability.
    pub(super) durable: [Counts; 3],
    /// Relaxed: it is set behind the closed gate, which orders it for commits.
    removed: AtomicBool,
    /// Whoever sees a commit counted finds it in the log.
    tallies: Counter<{ Tally::COUNT }>,
}

impl FileState {
    pub(super) fn new(entry: &FileEntry, handlers: &Handlers) -> Self {
        let tallies = Counter::new();
        entry.tallies.iter().enumerate().for_each(|(tally, &sum)| _ = tallies.add_to(tally, sum));
        Self {
            id: entry.id,
            name: entry.name.clone(),
            kind: entry.kind,
            logging: entry.logging,
            redo: handlers.get(entry.kind).cloned(),
            resizing: Mutex::new(()),
            cutting: AtomicBool::new(false),
            pages: AtomicU32::new(entry.pages),
            resized_at: AtomicU64::new(0),
            created_at: Lsn::default(),
            horizon: Horizon::new(),
            durable: std::array::from_fn(|_| Counts::new(entry)),
            removed: AtomicBool::new(false),
            tallies,
        }
    }

    #[inline]
    pub(super) fn is_logged(&self) -> bool {
        self.logging == Logging::Logged
    }

    #[inline]
    pub(super) fn pages(&self) -> u32 {
        self.pages.load(Ordering::Acquire)
    }

    pub(super) fn set_pages(&self, pages: u32, at: Lsn) {
        self.resized_at.store(at.get(), Ordering::Relaxed);
        self.pages.store(pages, Ordering::Release);
    }

    #[inline]
    pub(super) fn resized_at(&self) -> Lsn {
        Lsn::new(self.resized_at.load(Ordering::Relaxed))
    }

    /// A position that covers a page with this stamp. One without any may come from a recent growth.
    #[inline]
    pub(super) fn position_of(&self, stamp: Lsn) -> Lsn {
        if stamp == Lsn::default() { self.resized_at() } else { stamp }
    }

    pub(super) fn created(mut self, at: Lsn) -> Self {
        self.created_at = at;
        self
    }

    #[inline]
    pub(super) fn check_exists(&self) -> Result<()> {
        if self.removed.load(Ordering::Relaxed) {
            return Err(StoreError::FileRemoved { file: self.id });
        }
        Ok(())
    }

    #[inline]
    pub(super) fn check_has(&self, page: PageNo) -> Result<()> {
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
    pub(super) fn check_has_redo(&self) -> Result<()> {
        if self.redo.is_none() {
            return Err(StoreError::NoRedo { kind: self.kind });
        }
        Ok(())
    }

    #[inline]
    pub(super) fn add(&self, tally: Tally, delta: i64) {
        self.tallies.add_to(tally.index(), delta);
    }

    pub(super) fn sum(&self, tally: Tally) -> i64 {
        self.tallies.sum_of(tally.index())
    }

    fn entry(&self) -> FileEntry {
        FileEntry {
            id: self.id,
            name: self.name.clone(),
            kind: self.kind,
            logging: self.logging,
            pages: self.pages(),
            tallies: Tally::ALL.map(|tally| self.sum(tally)),
        }
    }
}

#[derive(Default)]
pub(super) struct Catalog {
    files: BTreeMap<FileId, Arc<FileState>>,
    /// Ids are never reused, so that the log means one file by each.
    last_file: FileId,
    /// Removed files that have yet to be deleted.
    removed: BTreeSet<FileId>,
    /// The end of the last record that removed a file.
    last_removed: Lsn,
}

impl Catalog {
    pub(super) fn new(last_file: FileId) -> Self {
        Self { last_file, ..Self::default() }
    }

    pub(super) fn last_file(&self) -> FileId {
        self.last_file
    }

    pub(super) fn last_removed(&self) -> Lsn {
        self.last_removed
    }

    pub(super) fn get(&self, id: FileId) -> Option<&Arc<FileState>> {
        self.files.get(&id)
    }

    pub(super) fn named(&self, name: &str) -> Option<&Arc<FileState>> {
        self.files().find(|file| file.name == name)
    }

    /// In the order of their ids.
    pub(super) fn files(&self) -> impl ExactSizeIterator<Item = &Arc<FileState>> {
        self.files.values()
    }

    pub(super) fn insert(&mut self, file: FileState) {
        self.last_file = self.last_file.max(file.id);
        self.files.insert(file.id, Arc::new(file));
    }

    pub(super) fn remove(&mut self, id: FileId, at: Lsn) {
        self.last_removed = at;
        if let Some(file) = self.files.remove(&id) {
            file.removed.store(true, Ordering::Relaxed);
            self.removed.insert(id);
            file.set_pages(0, at);
        }
    }

    pub(super) fn note_deleted(&mut self, id: FileId) {
        self.removed.remove(&id);
    }

    /// The most that the files take in the control file.
    pub(super) fn encoded_bytes_max(&self) -> usize {
        let names = self.files().map(|file| &*file.name).chain(self.removed.iter().map(|_| ""));
        names.map(FileEntry::encoded_bytes_max).sum()
    }

    /// The files as they are, which is as of `redo` if the gate has been closed since.
    pub(super) fn snapshot(&self, redo: Lsn) -> Checkpoint {
        let files = self.files().map(|file| file.entry()).collect();
        Checkpoint { redo, last_file: self.last_file, files, removed: self.removed.clone() }
    }
}
