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
        let limit = StoreError::LimitReached { what: "files ever created", limit: u32::MAX.into() };
        catalog.last_file().get().checked_add(1).map(FileId::new).ok_or(limit)
    }

    pub(super) fn remove_file(&self, file: &FileState) -> Result<()> {
        let _resizing = file.resizing.lock();
        let reshape = Reshape { file: file.id, action: Action::Remove };
        self.commit_reshape(reshape, Logging::Logged).map(drop)
    }

    /// Carries out a reshape that the user asked for.
    pub(super) fn commit_reshape(&self, reshape: Reshape<'_>, logging: Logging) -> Result<Lsn> {
        self.check_writable()?;
        self.reshape(reshape, || {
            self.check_writable()?;
            match logging {
                Logging::Logged => self.append(&reshape.encode()),
                Logging::Unlogged => Ok(Lsn::default()),
            }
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
                let (name, tallies) = (name.to_owned(), Default::default());
                let entry = FileEntry { id: file, name, kind, logging, pages: 0, tallies };
                let state = self.attach(&entry)?;
                let _inside = self.gate.enter(Counter::shard());
                log().inspect(|&lsn| self.catalog.write().insert(state.created(lsn)))
            }
            Action::Grow { pages } => {
                let state = self.file_state(file)?;
                self.pool.extend(file, pages).map_err(|error| self.explain(error))?;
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
            None => self.pool.drop_file(file).map(|()| self.dir.discard_data_file(file)),
        };
        state.cutting.store(false, Ordering::Relaxed);
        cut.map(|()| lsn).map_err(|error| self.poison(self.explain(error)))
    }

    /// Opens a file in the pool, with exactly the pages that `entry` gives it. Any further pages
    /// on the disk are newer than the entry, and the log rebuilds them from zeros.
    pub(super) fn attach(&self, entry: &FileEntry) -> Result<FileState> {
        let path = self.dir.data_path(entry.id);
        if self.options.read_only {
            self.pool.open_file(entry.id, &path, Access::Read)?;
        } else {
            self.dir.fit_data_file(entry.id, entry.pages)?;
            self.pool.open_file(entry.id, &path, Access::Write)?;
        }
        Ok(FileState::new(entry, &self.options.handlers))
    }

    fn file_state(&self, file: FileId) -> Result<Arc<FileState>> {
        self.catalog.read().get(file).cloned().ok_or(StoreError::FileRemoved { file })
    }
}
