//! Stores that hold the rows of a preload.

use std::path::PathBuf;

use anyhow::Result;
use hashidx::Durability;

use super::preload::copy_dir;
use super::{Db, Engine, Preload, Setup};
use crate::harness::{Run, ScratchDir};

/// The directory of a closed store with these rows, which the caller must leave as they are.
pub(crate) fn template(preload: &Preload, engine: &impl Engine, run: &Run) -> Result<PathBuf> {
    preload.template(engine.format(), run, |dir| {
        let db = engine.open(dir, &preload.setup())?;
        db.load(preload)?;
        db.close()
    })
}

/// A warm copy of the preloaded store, and its directory.
pub(crate) fn open_copy<E: Engine>(
    preload: &Preload,
    setup: &Setup,
    engine: &E,
    run: &Run,
) -> Result<(ScratchDir, E::Db)> {
    let is_synced = setup.durability == Durability::Sync;
    let dir = if is_synced { run.disk_dir()? } else { run.tmpfs_dir()? };
    copy_dir(&template(preload, engine, run)?, &dir)?;
    let mut db = engine.open(&dir, setup)?;
    db.warm()?;
    Ok((dir, db))
}
