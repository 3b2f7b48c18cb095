//! The size of an index that loses most of its rows again and again.

use anyhow::Result;
use hashidx::reference::Arm;

use super::ours::Ours;
use super::reads::{expect_count, expect_rows};
use super::writes::insert_all;
use super::{Db, Engine, Preload, Row, Rows};
use crate::harness::{Run, Sample};

const CYCLES: usize = 3;

/// The proposal does not describe its run. This one fills the index, and then in each cycle deletes
/// the oldest nine tenths, vacuums, and inserts as many new rows.
pub(super) fn delete_heavy(arm: Option<Arm>, rows: usize, run: &Run) -> Result<Sample> {
    let (dir, setup) = (run.tmpfs_dir()?, Preload::new(Rows::Random, rows, 0).setup());
    let db = Ours { arm, ..Ours::default() }.open(&dir, &setup)?;
    insert_all(&db, &Rows::Random, 0..rows, 10)?;
    let (replaced, mut row) = (rows / 10 * 9, Row::default());
    for first in (0..CYCLES).map(|cycle| cycle * replaced) {
        for number in first..first + replaced {
            Rows::Random.fill(number, &mut row);
            db.index.remove(&row.key)?;
        }
        db.index.vacuum()?;
        insert_all(&db, &Rows::Random, first + rows..first + rows + replaced, 10)?;
    }
    expect_count(&db, rows)?;
    expect_rows(&db, &Rows::Random, CYCLES * replaced..CYCLES * replaced + rows, true)?;
    let stats = db.index.stats()?;
    db.close()?;
    Ok(Sample::new()
        .lower("file_pages", stats.pages as f64)
        .lower("unused_pages", stats.free_pages as f64))
}
