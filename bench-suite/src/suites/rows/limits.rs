//! What the operating system allows, with no store in the way.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::dataset::Record;
use super::table::Table;
use crate::harness::{Run, Sample, on_threads, time, wake_memory};

/// A sync this often keeps the disk busy while the other file is being written.
const SYNCED_BYTES: usize = 32 << 20;

/// The ceiling for a cache that holds next to no rows: one `pread` of each, from a file of nothing
/// else, with no index and no checksum.
pub(super) fn pread(table: &Table, ops: usize, run: &Run) -> Result<Sample> {
    let (dir, mut row) = (run.disk_dir()?, Record::default());
    let mut file = BufWriter::with_capacity(1 << 20, File::create_new(dir.join("rows"))?);
    for number in 0..table.rows {
        table.dataset.fill(number, 0, &mut row);
        file.write_all(&row.key).and_then(|()| file.write_all(row.value))?;
    }
    let file = file.into_inner()?;
    file.sync_data()?;
    let (mut random, mut bytes) = (Rng::with_seed(1), vec![0; table.bytes_of(1) as usize]);
    let timed = time(|| {
        (0..ops).try_for_each(|_| {
            let number = random.usize(..table.rows);
            let offset = (number * bytes.len()) as u64;
            file.read_exact_at(&mut bytes, offset)?;
            let version = table.dataset.version(number, &bytes[table.dataset.key_bytes..]);
            ensure!(version == Some(0), "row {number} is wrong");
            Ok(())
        })
    })?;
    Ok(Sample::rate(ops, timed.elapsed))
}

/// The ceiling for a store that logs its values: two threads each write all rows to a file.
pub(super) fn write_twice(table: &Table, run: &Run) -> Result<Sample> {
    let (&Table { dataset, rows, .. }, dir) = (table, run.disk_dir()?);
    let rows_per_sync = SYNCED_BYTES.div_ceil(dataset.value_bytes);
    wake_memory(2 * table.bytes_of(rows) as usize)?;
    rustix::fs::sync();
    let timed = on_threads(2, |worker| {
        let mut file = File::create_new(dir.join(worker.index().to_string()))?;
        let mut row = Record::default();
        worker.timed(|| {
            for number in 1..=rows {
                dataset.fill(number, 0, &mut row);
                file.write_all(row.value)?;
                if number % rows_per_sync == 0 || number == rows {
                    file.sync_data()?;
                }
            }
            Ok(())
        })
    })?;
    Ok(Sample::rate(rows, timed.elapsed))
}
