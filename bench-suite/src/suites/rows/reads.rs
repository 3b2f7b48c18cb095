//! Looking up rows at random.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::dataset::Record;
use super::table::Table;
use crate::harness::{Run, Sample, Usage, time};
use crate::suites::hashidx::{Db, Engine, Session};

pub(super) fn get(
    table: &Table,
    ops: usize,
    keys_per_call: usize,
    engine: &impl Engine,
    run: &Run,
) -> Result<Sample> {
    let mut db = engine.open(&table.loaded(engine, run)?, &table.setup)?;
    if !table.setup.direct_io {
        db.warm()?;
    }
    let (mut session, mut random) = (db.session()?, Rng::with_seed(1));
    let (mut numbers, mut batch) = (vec![0; keys_per_call], vec![Record::default(); keys_per_call]);
    let mut look_up = |calls: usize| {
        let mut right = 0;
        for _ in 0..calls {
            for (number, row) in numbers.iter_mut().zip(&mut batch) {
                *number = random.usize(..table.rows);
                table.dataset.fill(*number, 0, row);
            }
            let mut found = |at: usize, value: &[u8]| {
                right += usize::from(table.dataset.version(numbers[at], value).is_some());
            };
            match &batch[..] {
                [row] => _ = session.get(&row.key, |value| found(0, value))?,
                all => session.get_many(all, found)?,
            }
        }
        ensure!(right == calls * keys_per_call, "only {right} lookups gave the right value");
        Ok(right)
    };
    // Lets a cache that is too small settle.
    let calls = ops.div_ceil(keys_per_call);
    look_up(calls / 2)?;
    let (before, timed) = (Usage::so_far(), time(|| look_up(calls))?);
    let sample = before.add_cpu_since(Sample::rate(timed.output, timed.elapsed), timed.output);
    drop(session);
    db.close().map(|()| sample)
}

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
