//! The control file of an open store.

use std::collections::BTreeMap;
use std::sync::Arc;

use pagecache::Lsn;
use pagecache::sync::native::FairMutex;

use crate::store::error::Result;
use crate::store::files::Files;
use crate::store::format::wire::NUMBER_BYTES_MAX;
use crate::store::format::{Control, ControlFile};
use crate::store::storage::Storage;

pub type SharedControl = Arc<FairMutex<OpenControl>>;

/// The log is trimmed only while this is locked.
pub struct OpenControl {
    storage: Arc<Storage>,
    files: Arc<Files>,
    pub file: ControlFile,
    saved: Control,
    /// The kept positions that have moved forward since. The next save takes them along.
    pub advanced: BTreeMap<String, Lsn>,
}

impl OpenControl {
    pub fn shared(
        storage: Arc<Storage>,
        files: Arc<Files>,
        file: ControlFile,
        saved: Control,
    ) -> SharedControl {
        storage.counters.recovery_from.set(saved.checkpoint.redo.get());
        Arc::new(FairMutex::new(Self { storage, files, file, saved, advanced: BTreeMap::new() }))
    }

    /// Only this decides what is trimmed, so a crash never finds less log than it names.
    pub fn saved(&self) -> &Control {
        &self.saved
    }

    /// Changes the control file durably. A failed write or sync poisons the store.
    pub fn save(&mut self, edit: impl FnOnce(&mut Control)) -> Result<()> {
        let control = self.draft(edit)?;
        self.publish(control)
    }

    /// Like [`OpenControl::save`], together with the page versions.
    pub fn save_with_versions(&mut self, edit: impl FnOnce(&mut Control)) -> Result<()> {
        let (draft, files) = (self.draft(edit)?, Arc::clone(&self.files));
        let publish = |digest| self.publish(Control { versions: Some(digest), ..draft });
        files.versions.save(publish).map_err(|error| self.storage.poison(error))
    }

    /// Secures the space to save the files as they are now, with `more_bytes`.
    pub fn make_room(&mut self, more_bytes: usize) -> Result<()> {
        let rest = self.saved.without_files();
        // A kept position takes more bytes as it advances.
        let growth = more_bytes + rest.kept.len() * NUMBER_BYTES_MAX;
        self.file.make_room(&rest, self.files.catalog.read().encoded_bytes_max() + growth)
    }

    /// The next contents of the control file, with the space to save them.
    fn draft(&mut self, edit: impl FnOnce(&mut Control)) -> Result<Control> {
        let mut control = self.saved.clone();
        control.kept.extend(self.advanced.clone());
        edit(&mut control);
        self.file.make_room(&control, 0).map(|()| control)
    }

    fn publish(&mut self, control: Control) -> Result<()> {
        let (storage, redo) = (&*self.storage, control.checkpoint.redo);
        assert!(!storage.settings.read_only, "a read-only open changes no file");
        assert!(redo >= self.saved.checkpoint.redo, "checkpoints are saved in order");
        assert!(redo.max(control.log_end_min) <= storage.log.synced(), "it names only synced log");
        self.file.save(&control).map_err(|error| storage.poison(error))?;
        storage.counters.recovery_from.set(redo.get());
        self.saved = control;
        self.advanced.clear();
        Ok(())
    }
}
