//! Paths on a simulated disk.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// `path` from the root, without `.` and `..`, and with `/` between its names on any system.
pub(super) fn absolute(path: &Path) -> Arc<Path> {
    let mut absolute = PathBuf::from("/");
    for component in path.components() {
        match component {
            Component::Normal(name) => {
                let separator = if absolute.as_os_str() == "/" { "" } else { "/" };
                absolute.as_mut_os_string().extend([separator.as_ref(), name]);
            }
            Component::ParentDir => _ = absolute.pop(),
            Component::Prefix(_) | Component::RootDir | Component::CurDir => {}
        }
    }
    absolute.into()
}

/// Makes `path` follow a directory that has moved, if it lies in it.
pub(super) fn follow_move(path: &mut Arc<Path>, from: &Path, to: &Path) {
    if let Ok(rest) = path.strip_prefix(from) {
        *path = absolute(&to.join(rest));
    }
}

/// Whether `dir` is the parent of `path`. Both are [`absolute`], so their bytes tell, and far
/// sooner than their components.
pub(super) fn lies_in(path: &Path, dir: &Path) -> bool {
    let [path, dir] = [path, dir].map(|it| it.as_os_str().as_encoded_bytes());
    let dir = dir.strip_suffix(b"/").unwrap_or(dir);
    let Some([b'/', name @ ..]) = path.strip_prefix(dir) else { return false };
    !name.is_empty() && !name.contains(&b'/')
}
