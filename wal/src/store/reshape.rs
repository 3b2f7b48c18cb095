//! Creating, growing, truncating and removing files, on a primary and in replay alike.
//!
//! Space is secured before its record is logged, so a full disk changes nothing. Space is given up
//! only after its record is durable, so the log always explains why a file is short or missing.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use pagecache::fs::Access;
use pagecache::{Counter, FileId, Lsn};

use super::catalog::FileState;
use super::control::FileEntry;
use super::error::{Result, StoreError};
use super::record::{Action, Reshape};
use super::shared::Shared;
use super::{FileKind, Logging};
use crate::Durability;
use crate::log::Urgency;

/// Each takes a file descriptor, and a place in the control file.
const FILES_MAX: usize = 16_384;

pub(super) fn check_name(name: &str) -> Result<()> {
    match name.len() {
        1..=255 => Ok(()),
        bytes => Err(StoreError::BadName { bytes }),
    }
}

impl Shared {
    pub(super) fn create_file(
        &self,
        name: &str,
        kind: FileKind,
        logging: Logging,
    ) -> Result<(Arc<FileState>, Lsn)> {
        check_name(name)?;
        if kind != FileKind::PLAIN && self.options.handlers.get(kind).is_none() {
            return Err(StoreError::NoRedo { kind });
        }
        self.check_writable()?;
        let _naming = self.naming.lock();
        let file = self.id_for_new_file(name)?;
        let reshape = Reshape { file, action: Action::Create { name, kind, logging } };
        let lsn = self.commit_reshape(reshape, Logging::Logged)?;
        Ok((self.file_state(file)?, lsn))
    }

    fn id_for_new_file(&self, name: &str) -> Result<FileId> {
        let catalog = self.catalog.read();
        if catalog.named(name).is_some() {
            return Err(StoreError::FileExists { name: name.to_owned() });
        }
        if catalog.files().len() >= FILES_MAX {
            return Err(StoreError::LimitReached { what: "files", limit: FILES_MAX as u64 });
        }
        let last = catalog.last_file().get();
        drop(catalog);
        // A file that has the name already is somebody else's.
        for id in (last..u32::MAX).map(|before| FileId::new(before + 1)) {
            if !self.dir.has_data_file(id)? {
                return Ok(id);
            }
        }
        Err(StoreError::LimitReached { what: "files ever created", limit: u32::MAX.into() })
    }

    pub(super) fn remove_file(&self, file: &FileState) -> Result<()> {
        self.check_process()?;
        let _resizing = file.resizing.lock();
        let reshape = Reshape { file: file.id, action: Action::Remove };
        self.commit_reshape(reshape, Logging::Logged).map(drop)
    }

    /// Carries out a reshape that the user asked for.
    pub(super) fn commit_reshape(&self, reshape: Reshape<'_>, logging: Logging) -> Result<Lsn> {
        self.check_writable()?;
        let urgency = match reshape.action {
            Action::Create { .. } | Action::Grow { .. } => Urgency::Ordinary,
            Action::Truncate { .. } | Action::Remove => Urgency::FreesFile,
        };
        let record = reshape.encode();
        let claim = (logging == Logging::Logged).then(|| self.claim_as(record.len(), urgency));
        let claim = claim.transpose()?;
        self.reshape(reshape, || {
            self.check_writable()?;
            claim.map_or(Ok(Lsn::default()), |claim| self.append(claim, &record))
        })
    }

    /// Carries out `reshape`. Inside the gate, `log` must see to its record and return its end.
    pub(super) fn reshape(
        &self,
        Reshape { file, action }: Reshape<'_>,
        log: impl FnOnce() -> Result<Lsn>,
    ) -> Result<Lsn> {
        match action {
            Action::Create { name, kind, logging } => {
                self.make_room_for_file(name)?;
                let (name, tallies) = (name.to_owned(), Default::default());
                let entry = FileEntry { id: file, name, kind, logging, pages: 0, tallies };
                self.data_files.make_way_for(file)?;
                let state = self.attach(&entry, Access::CreateNew)?;
                let _inside = self.gate.enter(Counter::shard());
                log().inspect(|&lsn| self.catalog.write().insert(state.created(lsn)))
            }
            Action::Grow { pages } => {
                let state = self.file_state(file)?;
                self.extend(file, pages)?;
                let _inside = self.gate.enter(Counter::shard());
                log().inspect(|&lsn| state.set_pages(pages, lsn))
            }
            Action::Truncate { pages } => self.give_up(file, Some(pages), log),
            Action::Remove => self.give_up(file, None, log),
        }
    }

    /// Cuts a file to the pages that are `kept`, or removes it.
    fn give_up(
        &self,
        file: FileId,
        kept: Option<u32>,
        log: impl FnOnce() -> Result<Lsn>,
    ) -> Result<Lsn> {
        let state = self.file_state(file)?;
        // Commits check their pages inside the gate, so none that follows this record names one
        // that is gone.
        let closed = self.gate.close();
        let lsn = log()?;
        match kept {
            Some(pages) => state.set_pages(pages, lsn),
            None => self.catalog.write().remove(file, lsn),
        }
        drop(closed);
        self.wait(lsn, Durability::Sync)?;

        state.cutting.store(true, Ordering::Relaxed);
        let cut = match kept {
            Some(pages) => self.pool.truncate(file, pages),
            None => self.pool.drop_file(file).map(|()| self.delete(file)),
        };
        state.cutting.store(false, Ordering::Relaxed);
        cut.map_err(|error| self.poison(self.explain(error)))?;
        self.versions.table.cut(file, kept.unwrap_or(0));
        Ok(lsn)
    }

    /// Deletes a file that has been removed. If that fails, the next open does it.
    fn delete(&self, file: FileId) {
        match self.data_files.remove(file) {
            Ok(()) => self.catalog.write().note_deleted(file),
            Err(error) => tracing::warn!(%error, "a removed file stays on the disk"),
        }
    }

    /// Opens a file in the pool. `access` says whether it may exist.
    pub(super) fn attach(&self, entry: &FileEntry, access: Access) -> Result<FileState> {
        self.data_files.attach(&self.pool, entry, access)?;
        self.versions.grow(entry.id, entry.pages)?;
        Ok(FileState::new(entry, &self.options.handlers))
    }

    fn file_state(&self, file: FileId) -> Result<Arc<FileState>> {
        self.catalog.read().get(file).cloned().ok_or(StoreError::FileRemoved { file })
    }
}
