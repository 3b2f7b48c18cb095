//! Online backup: the last checkpoint, the data files as they come, then the log that mends them.

use std::path::Path;

use pagecache::fs::{Access, Sharing};
use pagecache::{Lsn, PAGE_BYTES, PageId, PageNo, PageVersion, PageVersions, verify_page};

use super::control::{Control, FileEntry, State};
use super::control_file::ControlFile;
use super::dir::{Dir, data_name};
use super::doubts::Doubts;
use super::error::{At, Result, StoreError};
use super::files::{CHUNK_PAGES, Versions, VersionsFile, page_offset};
use super::shared::{Mode, Shared};
use super::{Logging, Store};

impl Store {
    /// Copies the store to `dest`, a missing or empty directory, while other threads go on.
    ///
    /// The copy is durable, open to its owner alone, verified page by page, and holds every commit up to the
    /// returned position, which covers all that finished before the call. Open it with
    /// [`StoreOptions::open`](super::StoreOptions::open) to restore it, or with
    /// [`StoreOptions::open_standby`](super::StoreOptions::open_standby). Unlogged files are empty
    /// in it.
    ///
    /// ```
    /// # let scratch = tempfile::tempdir()?;
    /// # let dir = scratch.path().join("db");
    /// # use wal::{FileKind, Logging};
    /// # let store = wal::Store::open(&dir)?;
    /// # let file = store.create_file("rows", FileKind::PLAIN, Logging::Logged)?;
    /// # let copy = scratch.path().join("copy");
    /// store.backup(&copy)?;
    /// let restored = wal::Store::open(&copy)?;
    /// assert!(restored.file("rows").is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `dest` holds files, the store is damaged, or on an I/O error. What is left in `dest`
    /// should then be deleted.
    pub fn backup(&self, dest: impl AsRef<Path>) -> Result<Lsn> {
        let shared = &*self.shared;
        let (_pin, mut control) = Pin::new(shared)?;
        control.checkpoint.empty_unlogged_files();
        let dest = Dir::open_or_create(&*shared.options.fs, dest.as_ref())?;
        let mut control_file = claim(&dest)?;
        control.state = State::Copying;
        control_file.save(&control)?;
        dest.sync()?;

        let mut doubts = Doubts::default();
        let versions = VersionsFile::new(&dest, control.log_id, Versions::default());
        versions.open(&dest, control.log_id)?;
        for file in &control.checkpoint.files {
            shared.copy_file(&dest, file, &versions, &mut doubts)?;
        }
        // Whatever was copied had been logged before it was written, so this end covers it.
        let end = shared.sync_log()?;
        shared.copy_log(&dest, &control, end, &mut doubts)?;
        doubts.verdict(&shared.dir)?;
        dest.sync()?;

        control.state = State::Backup;
        control.log_end_min = end;
        control.history = shared.ledger.lock().control.history.clone();
        control.kept.clear();
        control.checkpoint.removed.clear();
        versions
            .save(|digest| control_file.save(&Control { versions: Some(digest), ..control }))?;
        Ok(end)
    }
}

/// Keeps the log from the last checkpoint on.
struct Pin<'a> {
    shared: &'a Shared,
    from: Lsn,
}

impl<'a> Pin<'a> {
    fn new(shared: &'a Shared) -> Result<(Self, Control)> {
        shared.check_process()?;
        let mut ledger = shared.ledger.lock();
        shared.check_open()?;
        let from = ledger.control.checkpoint.redo;
        ledger.backups.push(from);
        Ok((Self { shared, from }, ledger.control.clone()))
    }
}

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        let mut ledger = self.shared.ledger.lock();
        if let Some(at) = ledger.backups.iter().position(|&from| from == self.from) {
            ledger.backups.swap_remove(at);
        }
        // Writers may be waiting for the room. If trimming fails, the log tells them.
        if self.shared.mode.is(Mode::Primary) {
            _ = self.shared.trim(&ledger);
        }
    }
}

/// Locks the destination, and makes it as private as any store can be.
fn claim(dest: &Dir) -> Result<ControlFile> {
    dest.check_empty()?;
    let mut file = ControlFile::lock(dest, Sharing::Exclusive)?;
    // Somebody else may have been quicker.
    dest.check_empty()?;
    dest.make_private()?;
    dest.sync_ancestors()?;
    file.open(dest, Sharing::Exclusive).map(|()| file)
}

impl Shared {
    /// Reads through the pool's descriptor, as the file's name may since lead elsewhere. A page that
    /// is written meanwhile may look damaged, and then the log has its image.
    fn copy_file(
        &self,
        dest: &Dir,
        file: &FileEntry,
        versions: &VersionsFile,
        doubts: &mut Doubts,
    ) -> Result<()> {
        let to = dest.open_file(&data_name(file.id), Access::CreateNew)?;
        if file.logging == Logging::Unlogged {
            return Ok(());
        }
        versions.grow(file.id, file.pages)?;
        let (path, id) = (dest.data_path(file.id), |page| PageId::new(file.id, PageNo::new(page)));
        let mut buffer = vec![[0; PAGE_BYTES]; CHUNK_PAGES.min(file.pages) as usize];
        let mut copied = 0;
        while copied < file.pages {
            let wanted = &mut buffer[..CHUNK_PAGES.min(file.pages - copied) as usize];
            let chunk = match self.pool.read_stored(id(copied), wanted) {
                // The file has been cut or removed.
                Ok(0) | Err(pagecache::Error::UnknownFile(_)) => break,
                read => &wanted[..read.map_err(|error| self.explain(error))?],
            };
            for (bytes, page) in chunk.iter().zip((copied..).map(id)) {
                let version = PageVersion::of(bytes);
                if verify_page(bytes, page).is_err()
                    || !self.versions.table.is_current(page, version)
                {
                    doubts.note_damage(page);
                }
                versions.table.set(page, version);
            }
            to.write_all_at(chunk.as_flattened(), page_offset(copied)).at("write", &path)?;
            copied += chunk.len() as u32;
        }
        self.check_open()?;
        doubts.note_length(file, Some(copied));
        to.sync().at("sync", &path)
    }

    fn copy_log(&self, dest: &Dir, control: &Control, end: Lsn, doubts: &mut Doubts) -> Result<()> {
        let redo = control.checkpoint.redo;
        let options = self.options.bare_log_options().create_at(control.log_id, redo);
        let copy = options.inspect(dest.log_or_create()?)?.open()?;
        let mut reader = self.log.read_from(redo)?;
        while copy.end() < end {
            let Some(record) = reader.next()? else {
                let (wanted, start) = (end, self.log.start());
                return Err(StoreError::LogUnavailable { wanted, start, end: copy.end() });
            };
            if !doubts.is_empty() {
                doubts.weigh(record.bytes()).map_err(|why| why.at(record.end()))?;
            }
            copy.append_past_limit(record.bytes())?;
        }
        Ok(copy.close()?)
    }
}
