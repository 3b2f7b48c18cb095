//! Online backup: the last checkpoint, the data files as they come, then the log that mends them.

use std::path::Path;

use pagecache::fs::{Access, File, Sharing};
use pagecache::{Lsn, PAGE_BYTES, PageId, PageNo, verify_page};

use super::control::{Control, FileEntry, State};
use super::control_file::ControlFile;
use super::dir::{Dir, page_offset};
use super::doubts::Doubts;
use super::error::{At, Result, StoreError, if_found};
use super::shared::{Mode, Shared};
use super::{Logging, Store};

const CHUNK_PAGES: u32 = 128;

impl Store {
    /// Copies the store to `dest`, a missing or empty directory, while other threads go on.
    ///
    /// The copy is durable, has had its checksums verified, and holds every commit up to the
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
        let dest = shared.options.dir(dest.as_ref());
        let (_pin, mut control) = Pin::new(shared)?;
        control.checkpoint.empty_unlogged_files();
        let mut control_file = claim(&dest)?;
        control.state = State::Copying;
        control_file.save(&control)?;
        dest.sync()?;

        let mut doubts = Doubts::default();
        for file in &control.checkpoint.files {
            copy_file(&shared.dir, &dest, file, &mut doubts)?;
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
        control_file.save(&control).map(|()| end)
    }
}

/// Keeps the log from the last checkpoint on.
struct Pin<'a> {
    shared: &'a Shared,
    from: Lsn,
}

impl<'a> Pin<'a> {
    fn new(shared: &'a Shared) -> Result<(Self, Control)> {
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
        if self.shared.mode.is(Mode::Primary) && self.shared.log.is_full() {
            _ = self.shared.trim(&ledger);
        }
    }
}

/// Creates and locks the destination.
fn claim(dest: &Dir) -> Result<ControlFile> {
    let not_empty = || StoreError::NotEmpty { dir: dest.path.clone() };
    if !dest.contents()?.is_empty() {
        return Err(not_empty());
    }
    dest.create()?;
    let mut file = ControlFile::lock(dest, Sharing::Exclusive)?;
    // Somebody else may have been quicker.
    if file.load()?.is_some() { Err(not_empty()) } else { Ok(file) }
}

fn copy_file(source: &Dir, dest: &Dir, file: &FileEntry, doubts: &mut Doubts) -> Result<()> {
    let (from_path, to_path) = (source.data_path(file.id), dest.data_path(file.id));
    let to = dest.open(&to_path, Access::CreateNew).at("open", &to_path)?;
    if file.logging == Logging::Unlogged {
        return Ok(());
    }
    let Some(from) = if_found(source.open(&from_path, Access::Read)).at("open", &from_path)? else {
        doubts.note_length(file, None);
        return Ok(());
    };
    let mut buffer = vec![[0; PAGE_BYTES]; CHUNK_PAGES.min(file.pages) as usize];
    let mut copied = 0;
    while copied < file.pages {
        let wanted = &mut buffer[..CHUNK_PAGES.min(file.pages - copied) as usize];
        let chunk = read_pages(&*from, copied, wanted).at("read", &from_path)?;
        if chunk.is_empty() {
            break;
        }
        for (page, number) in chunk.iter().zip(copied..) {
            let id = PageId::new(file.id, PageNo::new(number));
            if verify_page(page, id).is_err() {
                doubts.note_damage(id);
            }
        }
        to.write_all_at(chunk.as_flattened(), page_offset(copied)).at("write", &to_path)?;
        copied += chunk.len() as u32;
    }
    doubts.note_length(file, Some(copied));
    to.sync().at("sync", &to_path)
}

/// Reads as many whole pages as the file has, from `first` on.
fn read_pages<'b>(
    file: &dyn File,
    first: u32,
    pages: &'b mut [[u8; PAGE_BYTES]],
) -> std::io::Result<&'b [[u8; PAGE_BYTES]]> {
    let bytes = file.read_full_at(pages.as_flattened_mut(), page_offset(first))?;
    Ok(&pages[..bytes / PAGE_BYTES])
}

impl Shared {
    fn copy_log(&self, dest: &Dir, control: &Control, end: Lsn, doubts: &mut Doubts) -> Result<()> {
        let redo = control.checkpoint.redo;
        let options = self.options.log_options().read_only(false).background(false);
        let copy = options.create(true).create_at(control.log_id, redo).open(dest.log_path())?;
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
