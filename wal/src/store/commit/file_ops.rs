//! Creating, renaming, growing, truncating and removing files, on a primary and in replay alike.
//!
//! Space is secured before its record is logged, so a full disk changes nothing. Space is given up
//! only after its record is durable, so the log always explains why a file is short or missing.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use pagecache::fs::Access;
use pagecache::sync::native::{FairGuard, FairMutex};
use pagecache::{FileId, Lsn, PAGE_BYTES, PageNo};

use super::marks::Claimed;
use super::pipeline::Pipeline;
use crate::Durability;
use crate::log::Urgency;
use crate::store::checkpoint::SharedControl;
use crate::store::error::{Result, StoreError};
use crate::store::files::{FileState, Files};
use crate::store::format::{Action, Control, FileEntry, FileOp, FreePages, Logging, check_name};
use crate::store::redo::FileKind;

/// How long growth waits behind a truncation that may itself be waiting for the grower's latch.
const TRUNCATION_PATIENCE: Duration = Duration::from_secs(10);
/// How often a call that waits for its turn looks whether a cut has made it needless.
const TRUNCATION_POLL: Duration = Duration::from_millis(10);

pub struct FileOps {
    pipeline: Pipeline,
    files: Arc<Files>,
    control: SharedControl,
    /// Held from choosing a file's id or name until the catalog has it.
    pub naming: FairMutex<()>,
}

impl FileOps {
    pub fn new(pipeline: Pipeline, files: Arc<Files>, control: SharedControl) -> Self {
        Self { pipeline, files, control, naming: FairMutex::new(()) }
    }

    pub fn create(&self, name: &str, kind: FileKind, logging: Logging) -> Result<Arc<FileState>> {
        let storage = &self.pipeline.storage;
        check_name(name)?;
        if kind != FileKind::PLAIN && storage.settings.handlers.get(kind).is_none() {
            return Err(StoreError::NoRedo { kind });
        }
        storage.check_writable()?;
        let _naming = self.naming.lock();
        let file = self.files.id_for_new_file(name)?;
        self.commit(file, Action::Create { name, kind, logging }, Logging::Logged)?;
        self.files.get(file)
    }

    pub fn rename(&self, file: &FileState, name: &str) -> Result<()> {
        check_name(name)?;
        self.pipeline.storage.check_writable()?;
        let _naming = self.naming.lock();
        file.check_exists()?;
        match self.files.catalog.read().named(name).map(|named| named.id) {
            Some(id) if id == file.id => return Ok(()),
            Some(_) => return Err(StoreError::FileExists { name: name.to_owned() }),
            None => {}
        }
        self.commit(file.id, Action::Rename { name }, Logging::Logged)
    }

    /// Grows a file to the length that `wanted` gives for its present one, and returns the latter.
    pub fn grow(&self, file: &FileState, wanted: impl FnOnce(u32) -> Result<u32>) -> Result<u32> {
        let _resizing = self.begin_growth(file)?;
        let (before, pages) = (file.pages(), wanted(file.pages())?);
        if pages > before {
            self.commit(file.id, Action::Grow { pages, free: 0 }, file.logging)?;
        }
        Ok(before)
    }

    /// Adds as many free pages as `wanted` gives for the present length, or those that come before
    /// the next fixed one.
    pub fn grow_free(&self, file: &FileState, wanted: impl FnOnce(u32) -> u32) -> Result<()> {
        let _resizing = self.begin_growth(file)?;
        let is_fixed = |&page: &u32| file.is_fixed(PageNo::new(page));
        let first = (file.pages()..u32::MAX).find(|page| !is_fixed(page));
        let first = first
            .ok_or(StoreError::LimitReached { what: "pages in a file", limit: u32::MAX.into() })?;
        let end = first.saturating_add(wanted(file.pages()));
        let pages = (first..end).find(is_fixed).unwrap_or(end);
        if pages > first {
            self.commit(file.id, Action::Grow { pages, free: pages - first }, file.logging)?;
        }
        Ok(())
    }

    fn begin_growth<'f>(&self, file: &'f FileState) -> Result<FairGuard<'f, ()>> {
        self.pipeline.storage.check_process()?;
        let mut since = Instant::now();
        let resizing = loop {
            if let Some(guard) = file.resizing.try_lock_for(TRUNCATION_POLL) {
                break guard;
            }
            // A removal may be waiting for the grower's latch.
            file.check_exists()?;
            if !file.cutting.load(Ordering::Relaxed) {
                since = Instant::now();
            } else if since.elapsed() >= TRUNCATION_PATIENCE {
                return Err(StoreError::FileBusy { file: file.id });
            }
        };
        file.check_exists()?;
        self.pipeline.storage.check_writable().map(|()| resizing)
    }

    /// Cuts off the free pages at a file's end, and returns its length.
    pub fn trim(&self, file: &Arc<FileState>) -> Result<u32> {
        self.pipeline.storage.check_writable()?;
        let _resizing = file.resizing.lock();
        file.check_exists()?;
        let (claimed, mut pages) = (Claimed::new(file), file.pages());
        for page in (0..pages).rev().filter(|&page| !file.is_fixed(PageNo::new(page))) {
            let Some(free) = claimed.add(page..page + 1) else { break };
            pages = free.get();
        }
        if pages < file.pages() {
            self.commit(file.id, Action::Truncate { pages }, file.logging)?;
        }
        Ok(pages)
    }

    pub fn truncate(&self, file: &FileState, pages: u32) -> Result<()> {
        self.pipeline.storage.check_process()?;
        let _resizing = loop {
            if let Some(guard) = file.resizing.try_lock_for(TRUNCATION_POLL) {
                break guard;
            }
            // A deeper cut may be waiting for the caller's latch. It is durable by then, and does
            // this one's work too.
            if file.pages() <= pages && file.cutting.load(Ordering::Relaxed) {
                return file.check_exists();
            }
        };
        file.check_exists()?;
        if pages < file.pages() {
            // A claim that outlived its pages would share them with their next owner.
            let take_free_pages = || match file.free.claim_all(pages..file.pages()) {
                true => Ok(()),
                false => Err(StoreError::PagesClaimed { file: file.id }),
            };
            self.commit_if(file.id, Action::Truncate { pages }, file.logging, take_free_pages)?;
        }
        Ok(())
    }

    pub fn remove(&self, file: &FileState) -> Result<()> {
        self.pipeline.storage.check_process()?;
        let _resizing = file.resizing.lock();
        self.commit(file.id, Action::Remove, Logging::Logged)
    }

    fn commit(&self, file: FileId, action: Action<'_>, logging: Logging) -> Result<()> {
        self.commit_if(file, action, logging, || Ok(()))
    }

    /// `check` runs inside the gate, which is closed if pages go.
    fn commit_if(
        &self,
        file: FileId,
        action: Action<'_>,
        logging: Logging,
        check: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (pipeline, op) = (&self.pipeline, FileOp { file, action });
        pipeline.storage.check_writable()?;
        let urgency = match action {
            Action::Create { .. } | Action::Grow { .. } | Action::Rename { .. } => {
                Urgency::Ordinary
            }
            Action::Truncate { .. } | Action::Remove => Urgency::FreesFile,
        };
        let record = op.encode();
        let claim = (logging == Logging::Logged).then(|| pipeline.claim_as(record.len(), urgency));
        let claim = claim.transpose()?;
        self.apply(op, || {
            pipeline.storage.check_writable()?;
            check()?;
            claim.map_or(Ok(Lsn::default()), |claim| pipeline.append(claim, &record))
        })
    }

    /// Carries out `op`. Inside the gate, `log` must see to its record and return its end.
    pub fn apply(&self, op: FileOp<'_>, log: impl FnOnce() -> Result<Lsn>) -> Result<()> {
        let (Pipeline { gate, schedule, .. }, files) = (&self.pipeline, &*self.files);
        match op.action {
            Action::Create { name, kind, logging } => {
                self.make_room(Control::file_bytes_max(name, 0), || ())?;
                let entry = FileEntry::without_pages(op.file, name, kind, logging);
                files.data.make_way_for(op.file)?;
                let mut file = files.attach(&entry, Access::CreateNew)?;
                let _inside = gate.enter();
                file.created_at = log()?;
                assert!(op.file > files.catalog.read().last_file(), "file ids are never reused");
                files.catalog.write().insert(file);
            }
            Action::Grow { pages, free } => {
                let file = files.get(op.file)?;
                assert!(pages >= file.pages(), "a growth cuts nothing");
                self.secure(&file, pages).inspect_err(|error| {
                    if error.is_disk_full() {
                        schedule.note_disk_full(PAGE_BYTES as u64);
                    }
                })?;
                let _inside = gate.enter();
                let lsn = log()?;
                // The claim of a trim, which ends after its cut, may have left bits.
                file.free.mark(file.pages()..pages, false);
                file.free.mark(pages - free..pages, true);
                if file.is_logged() {
                    schedule.discount_new_pages(free);
                }
                file.set_pages(pages, lsn);
            }
            Action::Rename { name } => {
                let file = files.get(op.file)?;
                self.make_room(name.len(), || ())?;
                let _inside = gate.enter();
                // A removal closes the gate, so none can come between this and the record.
                file.check_exists()?;
                let lsn = log()?;
                files.catalog.write().rename(&file, name, lsn);
            }
            Action::Truncate { pages } => self.shrink(op.file, Some(pages), log)?,
            Action::Remove => self.shrink(op.file, None, log)?,
        }
        Ok(())
    }

    /// Secures the space for a file to grow to `pages`, and to list those that are free.
    fn secure(&self, file: &FileState, pages: u32) -> Result<()> {
        self.files.extend(file.id, pages)?;
        let had = FreePages::bytes_max(file.pages_listable.load(Ordering::Relaxed));
        let listed = match FreePages::bytes_max(pages).saturating_sub(had) {
            0 => Ok(()),
            more => self.make_room(more, || file.pages_listable.store(pages, Ordering::Relaxed)),
        };
        listed.or_else(|error| self.files.cut_to(file, Some(file.pages())).and(Err(error)))
    }

    /// Secures `more_bytes` in the control file, and runs `note` before others can count on them.
    fn make_room(&self, more_bytes: usize, note: impl FnOnce()) -> Result<()> {
        if self.pipeline.storage.settings.read_only {
            return Ok(());
        }
        let mut control = self.control.lock();
        control.make_room(more_bytes).map(|()| note())
    }

    /// Cuts a file to the pages that are `kept`, or removes it.
    fn shrink(
        &self,
        id: FileId,
        kept: Option<u32>,
        log: impl FnOnce() -> Result<Lsn>,
    ) -> Result<()> {
        let file = self.files.get(id)?;
        assert!(kept <= Some(file.pages()), "a truncation adds nothing");
        // Commits check their pages inside the gate, so none that follows this record names one
        // that is gone.
        let (closed, before) = (self.pipeline.gate.close(), file.pages());
        let lsn = log()?;
        match kept {
            Some(pages) => file.set_pages(pages, lsn),
            None => self.files.catalog.write().remove(id, lsn),
        }
        drop(closed);
        let storage = &*self.pipeline.storage;
        storage.wait(lsn, Durability::Sync)?;
        if let Some(pages) = kept {
            // This waits for their latches too.
            file.cutting.store(true, Ordering::Relaxed);
            file.keep_cut_pages(storage, pages..before)?;
        }
        self.files.cut(&file, kept)
    }
}
