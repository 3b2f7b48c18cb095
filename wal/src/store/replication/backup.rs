//! Online backup: the last checkpoint, the data files as they come, then the log that mends them.

use std::path::Path;

use pagecache::fs::{Access, Sharing};
use pagecache::{Lsn, PAGE_BYTES, PageId, PageNo, PageVersion, PageVersions, verify_page};

use crate::store::error::{At, Result, StoreError};
use crate::store::files::{CHUNK_PAGES, Versions, VersionsFile, page_offset};
use crate::store::format::{Control, ControlFile, Dir, FileEntry, Logging, State, data_name};
use crate::store::parts::Parts;
use crate::store::recovery::MissingData;
use crate::store::storage::Storage;

/// Returns the position that the copy reaches.
pub fn backup(parts: &Parts, dest: &Path) -> Result<Lsn> {
    let storage = &*parts.storage;
    let (_kept, mut control) = parts.checkpointer.retention.keep_for_backup()?;
    control.checkpoint.empty_unlogged_files();
    let dest = Dir::open_or_create(&*storage.settings.fs, dest)?;
    let mut control_file = claim(&dest)?;
    control.state = State::Copying;
    control_file.save(&control)?;
    dest.sync()?;

    let versions = VersionsFile::new(&dest, control.log_id, Versions::default());
    versions.open(&dest, control.log_id)?;
    let (current, missing) =
        (&*parts.files.versions.table, MissingData::since(control.checkpoint.redo));
    let mut copy = Copier { storage, current, dest, versions, missing };
    control.checkpoint.files.iter().try_for_each(|file| copy.file(file))?;
    // Whatever was copied had been logged before it was written, or by the end of its rollback. So
    // this end covers it.
    parts.long_files.wait_for_rollback();
    let end = storage.sync_log()?;
    copy.log(&control, end)?;
    copy.missing.check(&storage.dir)?;
    copy.dest.sync()?;

    control.state = State::Backup;
    control.log_end_min = end;
    control.timelines = parts.control.lock().saved().timelines.clone();
    control.kept.clear();
    control.checkpoint.removed.clear();
    copy.versions
        .save(|digest| control_file.save(&Control { versions: Some(digest), ..control }))?;
    Ok(end)
}

/// Locks the destination, and makes it as private as any store can be.
fn claim(dest: &Dir) -> Result<ControlFile> {
    dest.check_empty()?;
    let mut file = ControlFile::lock(dest, Sharing::Exclusive)?;
    // Somebody else may have been quicker.
    dest.check_empty()?;
    dest.make_private()?;
    dest.sync_ancestors()?;
    file.open(dest, Sharing::Exclusive, false).map(|()| file)
}

struct Copier<'a> {
    storage: &'a Storage,
    /// What the original's pages should hold.
    current: &'a Versions,
    dest: Dir,
    /// What the copy's pages hold.
    versions: VersionsFile,
    missing: MissingData,
}

impl Copier<'_> {
    /// Reads through the pool's descriptor, as the file's name may since lead elsewhere. A page that
    /// is written meanwhile may look damaged, and then the log has its image.
    fn file(&mut self, file: &FileEntry) -> Result<()> {
        let Self { storage, current, dest, versions, missing } = self;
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
            let chunk = match storage.pool.read_stored(id(copied), wanted) {
                // The file has been cut or removed.
                Ok(0) | Err(pagecache::Error::UnknownFile(_)) => break,
                read => &wanted[..read.map_err(|error| storage.explain(error))?],
            };
            for (bytes, page) in chunk.iter().zip((copied..).map(id)) {
                let version = PageVersion::of(bytes);
                if verify_page(bytes, page).is_err() || !current.is_current(page, version) {
                    missing.note_damage(page);
                }
                versions.table.set(page, version);
            }
            to.write_all_at(chunk.as_flattened(), page_offset(copied)).at("write", &path)?;
            copied += chunk.len() as u32;
        }
        storage.check_open()?;
        missing.note_length(file, Some(copied));
        to.sync().at("sync", &path)
    }

    fn log(&mut self, control: &Control, end: Lsn) -> Result<()> {
        let Self { storage, dest, missing, .. } = self;
        let start = control.checkpoint.log_start();
        let options = storage.settings.bare_log_options().create_at(control.log_id, start);
        let copy = options.inspect(dest.log_or_create()?)?.open()?;
        let mut reader = storage.log.read_from(start)?;
        while copy.end() < end {
            let Some(record) = reader.next()? else {
                let (wanted, start) = (end, storage.log.start());
                return Err(StoreError::LogUnavailable { wanted, start, end: copy.end() });
            };
            if !missing.is_empty() {
                missing
                    .note_record(record.bytes(), record.end())
                    .map_err(|why| why.at(record.end()))?;
            }
            copy.append_ignoring_limit(record.bytes())?;
        }
        Ok(copy.close()?)
    }
}
