//! Creating, growing, truncating and removing files, on a primary and in replay alike.
//!
//! Space is secured before its record is logged, so a full disk changes nothing. Space is given up
//! only after its record is durable, so the log always explains why a file is short or missing.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use pagecache::fs::Access;
use pagecache::sync::native::FairMutex;
use pagecache::{FileId, Lsn, PAGE_BYTES};

use super::pipeline::Pipeline;
use crate::Durability;
use crate::log::Urgency;
use crate::store::checkpoint::SharedControl;
use crate::store::error::{Result, StoreError};
use crate::store::files::{FileState, Files};
use crate::store::format::{Action, Control, FileEntry, FileOp, Logging, check_name};
use crate::store::redo::FileKind;

/// How long growth waits behind a truncation that may itself be waiting for the grower's latch.
const TRUNCATION_PATIENCE: Duration = Duration::from_secs(10);
/// How often a truncation that waits for its turn looks whether another has made it needless.
const TRUNCATION_POLL: Duration = Duration::from_millis(10);

pub struct FileOps {
    pipeline: Pipeline,
    files: Arc<Files>,
    control: SharedControl,
    /// Held from choosing a new file's id until the catalog has it.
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

    /// Grows a file to the length that `wanted` gives for its present one, and returns the latter.
    pub fn grow(&self, file: &FileState, wanted: impl FnOnce(u32) -> Result<u32>) -> Result<u32> {
        self.pipeline.storage.check_process()?;
        let _resizing = loop {
            match file.resizing.try_lock_for(TRUNCATION_PATIENCE) {
                Some(guard) => break guard,
                None if file.cutting.load(Ordering::Relaxed) => {
                    return Err(StoreError::FileBusy { file: file.id });
                }
                None => {}
            }
        };
        file.check_exists()?;
        self.pipeline.storage.check_writable()?;
        let (before, pages) = (file.pages(), wanted(file.pages())?);
        if pages > before {
            self.commit(file.id, Action::Grow { pages }, file.logging)?;
        }
        Ok(before)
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
            self.commit(file.id, Action::Truncate { pages }, file.logging)?;
        }
        Ok(())
    }

    pub fn remove(&self, file: &FileState) -> Result<()> {
        self.pipeline.storage.check_process()?;
        let _resizing = file.resizing.lock();
        self.commit(file.id, Action::Remove, Logging::Logged)
    }

    fn commit(&self, file: FileId, action: Action<'_>, logging: Logging) -> Result<()> {
        let (pipeline, op) = (&self.pipeline, FileOp { file, action });
        pipeline.storage.check_writable()?;
        let urgency = match action {
            Action::Create { .. } | Action::Grow { .. } => Urgency::Ordinary,
            Action::Truncate { .. } | Action::Remove => Urgency::FreesFile,
        };
        let record = op.encode();
        let claim = (logging == Logging::Logged).then(|| pipeline.claim_as(record.len(), urgency));
        let claim = claim.transpose()?;
        self.apply(op, || {
            pipeline.storage.check_writable()?;
            claim.map_or(Ok(Lsn::default()), |claim| pipeline.append(claim, &record))
        })
    }

    /// Carries out `op`. Inside the gate, `log` must see to its record and return its end.
    pub fn apply(&self, op: FileOp<'_>, log: impl FnOnce() -> Result<Lsn>) -> Result<()> {
        let (Pipeline { storage, gate, schedule }, files) = (&self.pipeline, &*self.files);
        match op.action {
            Action::Create { name, kind, logging } => {
                if !storage.settings.read_only {
                    self.control.lock().make_room(Control::file_bytes_max(name))?;
                }
                let (name, tallies) = (name.to_owned(), Default::default());
                let entry = FileEntry { id: op.file, name, kind, logging, pages: 0, tallies };
                files.data.make_way_for(op.file)?;
                let mut file = files.attach(&entry, Access::CreateNew)?;
                let _inside = gate.enter();
                file.created_at = log()?;
                assert!(op.file > files.catalog.read().last_file(), "file ids are never reused");
                files.catalog.write().insert(file);
            }
            Action::Grow { pages } => {
                let file = files.get(op.file)?;
                assert!(pages >= file.pages(), "a growth cuts nothing");
                files.extend(op.file, pages).inspect_err(|error| {
                    if error.is_disk_full() {
                        schedule.note_disk_full(PAGE_BYTES as u64);
                    }
                })?;
                let _inside = gate.enter();
                file.set_pages(pages, log()?);
            }
            Action::Truncate { pages } => self.shrink(op.file, Some(pages), log)?,
            Action::Remove => self.shrink(op.file, None, log)?,
        }
        Ok(())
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
        let closed = self.pipeline.gate.close();
        let lsn = log()?;
        match kept {
            Some(pages) => file.set_pages(pages, lsn),
            None => self.files.catalog.write().remove(id, lsn),
        }
        drop(closed);
        self.pipeline.storage.wait(lsn, Durability::Sync)?;
        self.files.cut(&file, kept)
    }
}
