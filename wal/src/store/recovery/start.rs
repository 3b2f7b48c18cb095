//! Starts a store whose directory has been inspected: the first step that writes.

use std::path::Path;

use super::open::{Findings, Opening, Purpose};
use super::roll_forward::roll_forward;
use super::upgrade::adopt_page_versions;
use crate::log::InspectedLog;
use crate::store::error::{Result, StoreError};
use crate::store::files::DataFiles;
use crate::store::format::{Control, State};
use crate::store::long::Images;
use crate::store::parts::Parts;
use crate::store::settings::Settings;
use crate::store::storage::{Mode, Storage};

/// Recovers the store in `dir`, or refuses it unchanged.
pub fn open(settings: &Settings, dir: &Path, purpose: Purpose) -> Result<Parts> {
    let opening = Opening::begin(settings, dir, purpose)?;
    let log = opening.inspect_log()?;
    let findings = opening.inspect_files(&log)?;
    findings.missing.check(&opening.dir)?;
    start(opening, log, findings)
}

pub fn start(opening: Opening, log: InspectedLog, findings: Findings) -> Result<Parts> {
    let (versions, are_versions_whole) = opening.load_versions()?;
    let Opening { settings, dir, file, control, was_closed, purpose } = opening;
    let data = match (settings.read_only, control.state) {
        (false, _) => DataFiles::Writable(dir.clone()),
        (true, State::Closed) => DataFiles::ReadOnly(dir.clone()),
        (true, _) => DataFiles::overlaid(dir.clone(), &settings.fs),
    };
    let has_versions = control.versions.is_some();
    let storage = Storage::new(settings, dir, log.open()?, versions.table.clone())?;
    let parts = Parts::new(storage, (data, versions), (file, control));
    let start = Start { parts: &parts, findings, was_closed, has_versions, are_versions_whole };
    // A failed recovery writes nothing more, neither from the pool nor to close the log.
    start.run(purpose).inspect_err(|_| {
        parts.storage.pool.poison();
        parts.storage.log.poison();
    })?;
    Ok(parts)
}

struct Start<'a> {
    parts: &'a Parts,
    findings: Findings,
    was_closed: bool,
    has_versions: bool,
    are_versions_whole: bool,
}

impl Start<'_> {
    fn run(&self, purpose: Purpose) -> Result<()> {
        let (parts, checkpoint) = (self.parts, &self.findings.checkpoint);
        let Parts { storage, files, control, checkpointer, .. } = parts;
        if purpose == Purpose::Read {
            files.attach_all(checkpoint)?;
            return roll_forward(parts, checkpoint.redo, Images::Keep);
        }
        self.clean_directory()?;
        files.attach_all(checkpoint)?;
        if !self.has_versions {
            let adopt = |file| adopt_page_versions(&storage.pool, &files.versions.table, file);
            checkpoint.files.iter().try_for_each(adopt)?;
            control.lock().save_with_versions(|_| {})?;
        }
        let images = if purpose == Purpose::Follow { Images::Keep } else { Images::PutBack };
        roll_forward(parts, checkpoint.redo, images)?;
        self.secure_space();
        match purpose {
            Purpose::Follow => {
                control.lock().save(|control| control.state = State::Standby)?;
                storage.set_mode(Mode::Standby);
                Ok(())
            }
            Purpose::Salvage => parts.become_primary(&checkpointer.turn.lock(), State::Salvaging),
            _ => parts.become_primary(&checkpointer.turn.lock(), State::Running),
        }
    }

    /// Clears away the unlisted files first, so that replay never needs more disk space than the
    /// store did. Then makes durable what may have been only in the operating system's cache.
    fn clean_directory(&self) -> Result<()> {
        let Parts { storage, files, control, .. } = self.parts;
        let Findings { checkpoint, unlisted, .. } = &self.findings;
        unlisted.disposable.iter().try_for_each(|&file| files.data.remove(file))?;
        // Only a salvage gets here with any.
        unlisted.ahead.iter().try_for_each(|(page, _)| storage.dir.set_aside(page.file()))?;
        storage.with_log_space(|| {
            files.versions.open(&storage.dir, storage.log.id())?;
            // An upgrade gets its space here, so one that finds none leaves the old version.
            if self.has_versions {
                return Ok(());
            }
            checkpoint.files.iter().try_for_each(|it| files.versions.grow(it.id, it.pages))?;
            let listed =
                checkpoint.files.iter().map(|it| Control::file_bytes_max(&it.name, it.pages));
            control.lock().make_room(listed.sum())
        })?;
        storage.dir.sync()?;
        let mut control = control.lock();
        if !(self.was_closed && control.file.was_whole) {
            control.save(|_| {})?;
        }
        if self.was_closed && self.are_versions_whole { Ok(()) } else { files.versions.rewrite() }
    }

    /// Secures what an open store should have, as far as the disk allows. What it cannot get now is
    /// asked for again, or makes a later call fail cleanly.
    fn secure_space(&self) {
        let Parts { storage, files, control, .. } = self.parts;
        let listed = control.lock().make_room(0);
        let filled = files
            .catalog
            .read()
            .files()
            .try_for_each(|it| files.data.fill_holes(it.id, it.pages()));
        let reserved = storage.log.with_reserve_held(|| ()).map_err(StoreError::from);
        if let Err(error) = listed.and(filled).and(reserved) {
            tracing::warn!(dir = %storage.dir.path.display(), %error, "the store is short of space");
        }
    }
}
