//! Creating the directory of a log or a store.

use std::io::{self, ErrorKind};
use std::iter;
use std::path::Path;

use pagecache::fs::FileSystem;

/// How the sync of a directory fails if we cannot have created anything in it.
const NOT_OURS: [ErrorKind; 4] = [
    ErrorKind::PermissionDenied,
    ErrorKind::ReadOnlyFilesystem,
    ErrorKind::InvalidInput,
    ErrorKind::Unsupported,
];

/// Creates `dir` and its missing ancestors, and makes the whole path durable: a process that was
/// killed may have created any part of it. `error` gets the action that failed, and its place.
pub(crate) fn create<E>(
    fs: &dyn FileSystem,
    dir: &Path,
    error: impl Fn(&'static str, &Path, io::Error) -> E,
) -> Result<(), E> {
    create_unsynced(fs, dir).map_err(|(path, source)| error("create", path, source))?;
    for (height, ancestor) in iter::successors(parent(dir), |dir| parent(dir)).enumerate() {
        match fs.sync_dir(ancestor) {
            Err(source) if height > 0 && NOT_OURS.contains(&source.kind()) => {}
            synced => synced.map_err(|source| error("sync", ancestor, source))?,
        }
    }
    Ok(())
}

fn create_unsynced<'a>(fs: &dyn FileSystem, dir: &'a Path) -> Result<(), (&'a Path, io::Error)> {
    let Some(parent) = parent(dir) else { return Ok(()) };
    let mut created = fs.create_dir(dir);
    if created.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        create_unsynced(fs, parent)?;
        created = fs.create_dir(dir);
    }
    match created {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err((dir, error)),
        _ => Ok(()),
    }
}

fn parent(dir: &Path) -> Option<&Path> {
    let parent = dir.parent()?;
    let parent = if parent == Path::new("") { Path::new(".") } else { parent };
    (parent != dir).then_some(parent)
}
