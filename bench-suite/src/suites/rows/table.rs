//! The rows that some cases share, loaded once by each engine.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::dataset::{Dataset, Record};
use crate::harness::{Run, ScratchDir};
use crate::suites::hashidx::{Db, Engine, Session, Setup, copy_dir};

const ROWS_PER_COMMIT: usize = 1000;
/// With less, `hashidx` refuses such a commit.
pub(super) const LOAD_CACHE_BYTES_MIN: usize = 48 << 20;
const ROWS_PER_CHECK: usize = 37;

/// Clones share the loaded stores, and the last removes them.
#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub dataset: Dataset,
    pub rows: usize,
    pub setup: Setup,
    loaded: Rc<RefCell<HashMap<&'static str, ScratchDir>>>,
}

impl Table {
    pub fn new(dataset: Dataset, rows: usize, cache_bytes: usize) -> Self {
        let setup = Setup {
            value_bytes: dataset.value_bytes,
            exceeds_cache: 4 * rows * (dataset.key_bytes + dataset.value_bytes) > cache_bytes,
            counts_write_buffers: true,
            ..Setup::new(cache_bytes, 2 * rows)
        };
        Self { dataset, rows, setup, loaded: Rc::default() }
    }

    pub fn with_setup(&self, setup: Setup) -> Self {
        Self { setup, ..self.clone() }
    }

    /// What the keys and values of `rows` rows take.
    pub fn bytes_of(&self, rows: usize) -> f64 {
        (rows * (self.dataset.key_bytes + self.dataset.value_bytes)) as f64
    }

    /// Inserts all rows, and makes them last.
    pub fn load(&self, db: &impl Db) -> Result<()> {
        let (mut session, mut batch) = (db.session()?, vec![Record::default(); ROWS_PER_COMMIT]);
        for first in (0..self.rows).step_by(ROWS_PER_COMMIT) {
            let batch = &mut batch[..ROWS_PER_COMMIT.min(self.rows - first)];
            batch.iter_mut().zip(first..).for_each(|(row, at)| self.dataset.fill(at, 0, row));
            session.insert(batch)?;
        }
        drop(session);
        db.settle()
    }

    /// Spares later cases the load: `dir` has a closed store with all rows.
    pub fn keep(&self, engine: &impl Engine, dir: ScratchDir) {
        self.loaded.borrow_mut().insert(engine.format(), dir);
    }

    /// The directory of a closed store that has some version of each row.
    pub fn loaded(&self, engine: &impl Engine, run: &Run) -> Result<PathBuf> {
        if !self.loaded.borrow().contains_key(engine.format()) {
            let dir = run.disk_dir()?;
            let cache_bytes = self.setup.cache_bytes.max(LOAD_CACHE_BYTES_MIN);
            let db = engine.open(&dir, &Setup { direct_io: false, cache_bytes, ..self.setup })?;
            self.load(&db)?;
            db.close()?;
            self.keep(engine, dir);
        }
        Ok(self.loaded.borrow()[engine.format()].to_path_buf())
    }

    /// A warm copy of that store, and its directory.
    pub fn open_copy<E: Engine>(&self, engine: &E, run: &Run) -> Result<(ScratchDir, E::Db)> {
        let dir = run.disk_dir()?;
        copy_dir(&self.loaded(engine, run)?, &dir)?;
        let mut db = engine.open(&dir, &self.setup)?;
        db.warm()?;
        Ok((dir, db))
    }

    /// Checks that `db` holds `rows` rows, and that a sample of them has this `version`.
    pub fn expect(&self, db: &impl Db, rows: usize, version: usize) -> Result<()> {
        let count = db.count()?.unwrap_or(rows);
        ensure!(count == rows, "the store holds {count} rows, not {rows}");
        let (mut session, mut row) = (db.session()?, Record::default());
        for number in (0..rows).rev().step_by(ROWS_PER_CHECK) {
            self.dataset.fill(number, version, &mut row);
            let is_right = session.get(&row.key, |value| value == row.value)?;
            ensure!(is_right == Some(true), "row {number} is missing or wrong");
        }
        Ok(())
    }
}
