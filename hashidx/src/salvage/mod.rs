//! Copying what is readable from a damaged store into a new one.
//!
//! The log is replayed on a scratch copy, as far as it goes. Then every page is read on its own, so
//! that the loss of the metapage, a directory page or a link costs no entry.

mod copy;
mod inventory;
mod scratch_fs;

use std::io;
use std::path::Path;
use std::sync::Arc;

use pagecache::fs::{FileSystem, OsFileSystem};
use pagecache::{FileId, Lsn};
use wal::{Store, StoreError};

pub use self::copy::SalvagedIndex;
use self::inventory::Pages;
use self::scratch_fs::ScratchFs;
use crate::error::{Error, Result};
use crate::file::IndexFile;
use crate::format::Settings;
use crate::format::ops::FILE_KIND;
use crate::handle::options::{DEFAULT_CACHE_BYTES, DEFAULT_NAME, store_options};

/// What [`salvage()`] saved, and what it could not.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Salvage {
    /// Why the log was replayed only in part, or not at all. The latest commits may be missing, so
    /// entries that they removed may be back.
    pub log_damage: Option<String>,
    /// Whether neither control file was intact. None of the log can be replayed then, however sound
    /// it is, and `lost_log_bytes` does not count it.
    pub has_lost_control: bool,
    /// Whether the record of what each page should hold was lost. A page whose last write the disk
    /// lost was then copied as it is.
    pub has_lost_versions: bool,
    /// How much durable log is known to be lost.
    pub lost_log_bytes: u64,
    /// The indexes of the new store.
    pub indexes: Vec<SalvagedIndex>,
}

/// Copies the readable entries of every index in the store in `dir` to a new store in `dest`, and
/// never changes `dir`. Files that are not indexes are left behind. The copy is open to its owner
/// alone.
///
/// While it runs, the disk of `dest` needs room for a copy of `dir` as well.
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let dir = scratch.path().join("db");
/// # let index = hashidx::HashIndex::open(&dir)?;
/// # index.insert(b"ada", b"1815")?;
/// # index.close()?;
/// # let dest = scratch.path().join("new");
/// for index in hashidx::salvage(&dir, &dest)?.indexes {
///     println!("{}: {} entries, {} bad pages", index.name, index.copied, index.damaged_pages.len());
/// }
/// assert!(hashidx::HashIndex::open(&dest)?.contains(b"ada")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// If `dir` holds no store, one of a newer format or one that a writer has open; if `dest` is not
/// empty or lies in `dir`; or if `dest` cannot be written. What is in `dest` after an error or an
/// interruption is incomplete.
pub fn salvage(dir: impl AsRef<Path>, dest: impl AsRef<Path>) -> Result<Salvage> {
    let (dir, dest) = (dir.as_ref(), dest.as_ref());
    let dest_or_parent = std::path::absolute(dest).map_err(io_error("resolve", dest))?;
    let nearest = dest_or_parent.ancestors().find_map(|path| path.canonicalize().ok());
    if nearest.zip(dir.canonicalize().ok()).is_some_and(|(dest, dir)| dest.starts_with(dir)) {
        return Err(Error::Invalid("the new index must lie outside the damaged one's directory"));
    }
    salvage_on(Arc::new(OsFileSystem), dir, dest)
}

/// Like [`salvage`], on another file system. The caller sees to it that `dest` is outside `dir`.
///
/// # Errors
///
/// As for [`salvage`].
pub fn salvage_on(fs: Arc<dyn FileSystem>, dir: &Path, dest: &Path) -> Result<Salvage> {
    let options = store_options(DEFAULT_CACHE_BYTES).file_system(Arc::clone(&fs));
    let source = options.open_damaged(dir)?;
    let new = options.create_new(dest)?;
    let (scratch, copy) =
        ScratchFs::with_dir(fs.open_dir(dest).map_err(io_error("open", dest))?, dir);
    source.copy_to(&copy)?;
    let mut report = Salvage::default();
    let replayed = replay(scratch.clone(), dir, &mut report)?;
    // Ask the copy: it has no unreadable sector, and without a control file its log is untouched.
    let is_at_rest =
        report.has_lost_control && options.file_system(scratch).open_damaged(dir)?.was_closed();

    let (old, log_end) = replayed.map_or((None, Lsn::default()), |(old, end)| (Some(old), end));
    let pages_of = |id, recovered| {
        source.raw_file(id).map(|original| Pages { id, original, recovered, log_end, is_at_rest })
    };
    let files = old.iter().flat_map(Store::files).collect::<Vec<_>>();
    for file in files.iter().filter(|file| file.kind() == FILE_KIND) {
        let pages = pages_of(file.id(), Some(file.clone()))?;
        let mut index = copy::index(&pages, &new, file.name())?;
        let old = old.as_ref().filter(|_| !index.is_mixed);
        let opened = old.map(|old| IndexFile::open(old, file.clone(), Settings::default()));
        index.expected = opened.and_then(|opened| opened.ok()?.len().ok());
        report.indexes.push(index);
    }
    // With a sound log, a file that the store does not list is one that it has removed.
    let on_disk = source.file_ids();
    let is_unlisted = |&&id: &&FileId| files.iter().all(|file| file.id() != id);
    for &id in on_disk.iter().filter(is_unlisted).filter(|_| report.log_damage.is_some()) {
        let pages = pages_of(id, None)?;
        if on_disk.len() == 1 || pages.settings()?.is_some() {
            let is_taken = new.file(DEFAULT_NAME).is_some();
            let name = if is_taken { format!("file-{id}") } else { DEFAULT_NAME.to_owned() };
            report.indexes.push(copy::index(&pages, &new, &name)?);
        }
    }
    new.close()?;
    Ok(report)
}

/// Recovers the copy on `scratch`. Returns its store and how far the log went, if it can be opened.
fn replay(
    scratch: Arc<ScratchFs>,
    dir: &Path,
    report: &mut Salvage,
) -> Result<Option<(Store, Lsn)>> {
    let options = store_options(DEFAULT_CACHE_BYTES).file_system(scratch);
    match options.salvage(dir).map_err(Error::from) {
        Ok(saved) => {
            report.lost_log_bytes = saved.lost_log_bytes;
            report.has_lost_versions = saved.has_lost_versions;
            let is_short = (saved.lost_log_bytes > 0).then(|| "the log ends too early".to_owned());
            report.log_damage = saved.log_damage.map(|damage| damage.to_string()).or(is_short);
            Ok(Some((options.read_only(true).open(dir)?, saved.end)))
        }
        Err(error) => {
            use StoreError::{ControlDamaged, NotAStore};
            report.has_lost_control =
                matches!(error, Error::Store(ControlDamaged { .. } | NotAStore { .. }));
            report.log_damage = Some(error.to_string());
            if report.has_lost_control || error.is_damage() { Ok(None) } else { Err(error) }
        }
    }
}

fn io_error(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| StoreError::Io { action, path: path.into(), source }.into()
}
