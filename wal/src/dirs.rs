//! What a log and a store both do with their directory.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use pagecache::fs::{Directory, FileSystem, Sharing};

/// Whether a sync failed where this process cannot have written anything.
pub(crate) fn is_not_writable(error: &io::Error) -> bool {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | InvalidInput | Unsupported)
}

/// Turns "not found" into `None`.
pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Whether `error` shows a thing that cannot be a file of ours.
pub(crate) fn is_unreadable(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::IsADirectory)
}

/// Opens `dir`, first creating it and its ancestors if they are missing. Their names are durable
/// only after [`sync_ancestors`].
pub(crate) fn open_or_create(fs: &dyn FileSystem, dir: &Path) -> io::Result<Arc<dyn Directory>> {
    if_found(fs.open_dir(dir))?.map_or_else(|| create(fs, dir).and_then(|()| fs.open_dir(dir)), Ok)
}

fn create(fs: &dyn FileSystem, dir: &Path) -> io::Result<()> {
    let mut created = fs.create_dir(dir);
    if let (Err(error), Some(parent)) = (&created, dir.parent())
        && error.kind() == ErrorKind::NotFound
    {
        create(fs, parent)?;
        created = fs.create_dir(dir);
    }
    match created {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Makes the whole path of `dir` durable: a process that was killed may have created any part of
/// it. An error comes with the directory that could not be synced.
pub(crate) fn sync_ancestors(dir: &dyn Directory) -> Result<(), (PathBuf, io::Error)> {
    let names = dir.path().components().filter(|part| matches!(part, Component::Normal(_)));
    let mut up = PathBuf::new();
    for height in 0..names.count() {
        up.push("..");
        match dir.sync_dir(&up) {
            Err(error) if height > 0 && is_not_writable(&error) => {}
            synced => synced.map_err(|error| (dir.path().join(&up), error))?,
        }
    }
    Ok(())
}

/// A number that no other call, in any process, is likely to give.
pub(crate) fn unique_number() -> u64 {
    RandomState::new().hash_one(std::time::SystemTime::now())
}

/// Frees a name that is needed, without destroying a file that may be somebody else's.
pub(crate) fn set_aside(dir: &dyn Directory, name: &str) -> io::Result<()> {
    let new_name = format!("{name}.aside-{:016x}", unique_number());
    dir.rename(name.as_ref(), new_name.as_ref())?;
    tracing::warn!(dir = %dir.path().display(), name, new_name, "set a file aside");
    Ok(())
}

/// The lock on a directory. A lock on a file in it would end with that file's name.
#[derive(Debug)]
pub(crate) struct DirLock(Arc<dyn Directory>);

impl DirLock {
    /// `None` if somebody else holds the directory.
    pub(crate) fn take(dir: &Arc<dyn Directory>, sharing: Sharing) -> io::Result<Option<Self>> {
        Ok(dir.try_lock(sharing)?.then(|| Self(Arc::clone(dir))))
    }
}

impl Drop for DirLock {
    fn drop(&mut self) {
        self.0.unlock();
    }
}
