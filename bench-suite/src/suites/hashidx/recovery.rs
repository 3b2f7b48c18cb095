//! Replaying the log after a kill.

use anyhow::{Result, ensure};

use super::ours::Ours;
use super::preload::copy_dir;
use super::preloaded::template;
use super::reads::{expect_count, expect_rows};
use super::writes::insert_all;
use super::{Db, Engine, Preload};
use crate::harness::{Lazy, Run, Sample, ScratchDir, time};

/// An arm that times the opening of an index which died after `rows` commits of one row.
pub(super) fn arm(preload: &Preload, rows: usize) -> impl Fn(&Run) -> Result<Sample> + use<> {
    let (preload, its) = (preload.clone(), preload.clone());
    let remains = Lazy::new(move |run| kill_after(&its, rows, run));
    move |run| {
        let dir = run.tmpfs_dir()?;
        copy_dir(remains.get(run)?, &dir)?;
        let opened = time(|| Ours::default().open(&dir, &preload.setup()))?;
        let db = opened.output;
        let replayed = db.index.store().stats().records_replayed;
        ensure!(replayed >= rows as u64, "only {replayed} of {rows} commits were replayed");
        expect_count(&db, preload.count + rows)?;
        expect_rows(&db, &preload.rows, 0..preload.count + rows, true)?;
        db.close().map(|()| Sample::rate(rows, opened.elapsed))
    }
}

/// With no thread in the background, a copy of the open store is just what a kill would leave.
fn kill_after(preload: &Preload, rows: usize, run: &Run) -> Result<ScratchDir> {
    let (engine, living, remains) = (Ours::default(), run.tmpfs_dir()?, run.tmpfs_dir()?);
    copy_dir(&template(preload, &engine, run)?, &living)?;
    let db =
        engine.open_with(&living, &engine.store_options(&preload.setup()).background(false))?;
    insert_all(&db, &preload.rows, preload.count..preload.count + rows, 1)?;
    copy_dir(&living, &remains)?;
    db.close().map(|()| remains)
}
