//! Creating a store, and telling what an interrupted creation leaves from other people's files.
//!
//! A creation makes both control files empty, then the log, and then writes the control files. A
//! torn write may hold anything, so its bytes prove nothing: the log beside it does.

use crate::LogOptions;
use crate::store::error::{At, Result, StoreError};
use crate::store::format::{CONTROL_NAMES, Checkpoint, Contents, Control, ControlFile, Dir, State};
use crate::store::settings::Settings;

/// Makes sure that a directory without an intact control file may become a store.
pub fn check_unused(dir: &Dir, may_create: bool) -> Result<()> {
    let (contents, path) = (dir.contents()?, dir.path.clone());
    let is_log_used = !contents.log.iter().all(|name| LogOptions::is_created_first(name));
    let has_data = !contents.data.is_empty();
    if has_data && !contents.log.is_empty()
        || (has_data || is_log_used) && ControlFile::exists(dir)?
    {
        Err(StoreError::ControlDamaged { dir: path })
    } else if !may_create {
        Err(StoreError::NotAStore { dir: path })
    } else if has_data || is_log_used || contents.foreign || !is_begun(dir, &contents)? {
        Err(StoreError::NotEmpty { dir: path })
    } else {
        Ok(())
    }
}

/// Whether the control files and the log, as far as they exist, are a step of a creation.
fn is_begun(dir: &Dir, contents: &Contents) -> Result<bool> {
    let [first, second] = CONTROL_NAMES;
    Ok(match (read_start(dir, first)?, read_start(dir, second)?) {
        (Some(first), Some(second)) if first.is_empty() && second.is_empty() => true,
        (Some(first), Some(second)) => {
            ControlFile::may_be_torn(&second)
                && first.len().max(second.len()) <= ControlFile::NEW_BYTES
                && dir.log()?.map(LogOptions::id_in).transpose()?.flatten().is_some()
        }
        (first, second) => {
            first.or(second).is_none_or(|it| it.is_empty()) && contents.log.is_empty()
        }
    })
}

/// A file's bytes, up to one more than a new control file has. `None` if it is missing.
fn read_start(dir: &Dir, name: &str) -> Result<Option<Vec<u8>>> {
    let Some(file) = dir.read_file(name)? else { return Ok(None) };
    let mut bytes = vec![0; ControlFile::NEW_BYTES + 1];
    let len = file.read_full_at(&mut bytes, 0).at("read", &dir.path.join(name))?;
    bytes.truncate(len);
    Ok(Some(bytes))
}

/// Creates a store in a directory that is unused.
pub fn create(settings: &Settings, dir: &Dir, file: &mut ControlFile) -> Result<Control> {
    // The control files are named durably first, so that the log is never found without them.
    dir.sync_ancestors()?;
    dir.sync()?;
    let log = settings.bare_log_options().inspect(dir.log_or_create()?)?.open()?;
    let control = Control {
        state: State::Closed,
        log_id: log.id(),
        log_end_min: log.end(),
        checkpoint: Checkpoint { redo: log.end(), ..Checkpoint::default() },
        timelines: Default::default(),
        kept: Default::default(),
        versions: Some(Default::default()),
    };
    log.close()?;
    dir.sync()?;
    file.save(&control)?;
    Ok(control)
}
