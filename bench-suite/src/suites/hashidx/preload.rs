//! The rows that a store holds before a run: loaded once, then copied for each run.

use std::cell::RefCell;
use std::collections::hash_map::{Entry, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;

use super::{Row, Rows, Setup};
use crate::harness::{Run, ScratchDir};

/// Beyond this many rows, loading in random order would take a tree or an LSM store minutes.
const UNSORTED_ROWS_MAX: usize = 4_000_000;
const ROWS_PER_LOAD_COMMIT: usize = 100_000;

/// What a store holds at the start. Clones share the loaded files, and the last removes them.
#[derive(Clone, Debug)]
pub struct Preload {
    /// The kind of rows.
    pub rows: Rows,
    /// The store holds the rows numbered below this.
    pub count: usize,
    /// The most rows that a run adds.
    pub growth: usize,
    /// Whether the index has had the rows of its growth before, so that it need not split.
    pub(super) is_grown: bool,
    expects_misses: bool,
    templates: Rc<RefCell<HashMap<&'static str, ScratchDir>>>,
}

impl Preload {
    pub(crate) fn new(rows: Rows, count: usize, growth: usize) -> Self {
        Self {
            rows,
            count,
            growth,
            is_grown: false,
            expects_misses: false,
            templates: Rc::default(),
        }
    }

    pub(super) fn grown(self) -> Self {
        Self { is_grown: true, templates: Rc::default(), ..self }
    }

    /// Has files of its own, as a store builds its filters when it writes them.
    pub(super) fn for_misses(self) -> Self {
        Self { expects_misses: true, templates: Rc::default(), ..self }
    }

    /// `Buffered`, with a cache that holds everything.
    pub(crate) fn setup(&self) -> Setup {
        let bytes_per_row = if matches!(self.rows, Rows::Random) { 64 } else { 256 };
        let rows_max = self.count + self.growth;
        let setup = Setup::new((rows_max * bytes_per_row).max(64 << 20), rows_max);
        Setup { expects_misses: self.expects_misses, ..setup }
    }

    /// Gives `commit` the rows in batches: as they come, or if they are many, by key.
    pub fn in_batches(&self, mut commit: impl FnMut(&[Row]) -> Result<()>) -> Result<()> {
        let (mut row, mut batch) = (Row::default(), vec![Row::default(); ROWS_PER_LOAD_COMMIT]);
        let mut order: Vec<_> = (0..self.count).map(|number| (0, number)).collect();
        if self.count > UNSORTED_ROWS_MAX {
            for (start, number) in &mut order {
                self.rows.fill(*number, &mut row);
                *start = row.key.first_chunk().copied().map_or(0, u64::from_be_bytes);
            }
            order.sort_unstable();
        }
        order.chunks(ROWS_PER_LOAD_COMMIT).try_for_each(|numbers| {
            let batch = &mut batch[..numbers.len()];
            batch.iter_mut().zip(numbers).for_each(|(row, at)| self.rows.fill(at.1, row));
            commit(batch)
        })
    }

    /// The directory of a closed store with these rows, which `load` makes once for each `format`.
    pub(super) fn template(
        &self,
        format: &'static str,
        run: &Run,
        load: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        match self.templates.borrow_mut().entry(format) {
            Entry::Occupied(built) => Ok(built.get().to_path_buf()),
            Entry::Vacant(place) => {
                let dir = run.tmpfs_dir()?;
                load(&dir)?;
                Ok(place.insert(dir).to_path_buf())
            }
        }
    }
}

/// Copies the contents of `from` into `to`, durably, so that no timed sync has to write them.
pub(crate) fn copy_dir(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let copy = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            fs::create_dir(&copy)?;
            copy_dir(&entry.path(), &copy)?;
        } else {
            fs::copy(entry.path(), &copy)?;
            fs::File::open(&copy)?.sync_all()?;
        }
    }
    Ok(())
}

/// The disk space of the files under `dir`, without the files and folders that `is_log` names.
pub fn allocated_bytes(dir: &Path, is_log: &dyn Fn(&Path) -> bool) -> Result<u64> {
    const BLOCK_BYTES: u64 = 512;
    let mut bytes = 0;
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if is_log(&path) {
            continue;
        }
        let file = fs::metadata(&path)?;
        bytes += match file.is_dir() {
            true => allocated_bytes(&path, is_log)?,
            false => file.blocks() * BLOCK_BYTES,
        };
    }
    Ok(bytes)
}
