//! Loading, replacing and removing rows.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::dataset::Record;
use super::table::Table;
use crate::harness::{Latencies, Run, Sample, bytes_written_under, time, wake_memory};
use crate::suites::hashidx::{Db, Engine, Row, Session, allocated_bytes, scramble};

const CHURN_PASSES: usize = 5;

pub(super) fn load(table: &Table, engine: &impl Engine, run: &Run) -> Result<Sample> {
    let dir = run.disk_dir()?;
    let db = engine.open(&dir, &table.setup)?;
    let sample = measure(table, &dir, table.rows, || table.load(&db))?;
    table.expect(&db, table.rows, 0)?;
    let sample = close(table, table.rows, db, &dir, sample)?;
    table.keep(engine, dir);
    Ok(sample)
}

pub(super) fn churn(table: &Table, engine: &impl Engine, run: &Run) -> Result<Sample> {
    let (dir, db) = table.open_copy(engine, run)?;
    let orders = Vec::from_iter((0..CHURN_PASSES).map(|pass| shuffled(table.rows, pass as u64)));
    let (mut latencies, mut row) = (Latencies::new(), Record::default());
    let sample = measure(table, &dir, CHURN_PASSES * table.rows, || {
        let (mut session, mut last) = (db.session()?, Instant::now());
        for (order, version) in orders.iter().zip(1..) {
            for &number in order {
                table.dataset.fill(number, version, &mut row);
                session.put(&row)?;
                let began = std::mem::replace(&mut last, Instant::now());
                latencies.record(last - began);
            }
        }
        drop(session);
        db.settle()
    })?;
    table.expect(&db, table.rows, CHURN_PASSES)?;
    close(table, table.rows, db, &dir, sample.latencies("commit", &latencies))
}

/// Inserts as many rows as were loaded, which is long enough for every store to flush and merge.
pub(super) fn double(table: &Table, engine: &impl Engine, run: &Run) -> Result<Sample> {
    let ((dir, db), mut row) = (table.open_copy(engine, run)?, [Record::default()]);
    let sample = measure(table, &dir, table.rows, || {
        let mut session = db.session()?;
        for number in table.rows..2 * table.rows {
            table.dataset.fill(number, 0, &mut row[0]);
            session.insert(&row)?;
        }
        drop(session);
        db.settle()
    })?;
    table.expect(&db, 2 * table.rows, 0)?;
    close(table, 2 * table.rows, db, &dir, sample)
}

pub(super) fn remove_duplicates(table: &Table, engine: &impl Engine, run: &Run) -> Result<Sample> {
    let (dir, key) = (run.disk_dir()?, vec![b'k'; table.dataset.key_bytes]);
    let (db, order) = (engine.open(&dir, &table.setup)?, shuffled(table.rows, 0));
    let value = |number: usize| scramble(number as u64).to_le_bytes();
    let mut session = db.session()?;
    for first in (0..table.rows).step_by(1000) {
        let numbers = first..table.rows.min(first + 1000);
        let rows = numbers.map(|number| Row { key: key.clone(), value: value(number) });
        session.insert(&Vec::from_iter(rows))?;
    }
    db.settle()?;
    let (gone, kept) = order.split_at(table.rows / 5);
    let sample = measure(table, &dir, gone.len(), || {
        gone.iter().try_for_each(|&number| session.remove_value(&key, &value(number)))?;
        db.settle()
    })?;
    let mut expected = Vec::from_iter(kept.iter().map(|&number| value(number).to_vec()));
    let mut found = Vec::new();
    session.values(&key, |value| found.push(value.to_vec()))?;
    [&mut expected, &mut found].into_iter().for_each(|values| values.sort_unstable());
    ensure!(found == expected, "the key is left with other values");
    drop(session);
    db.close().map(|()| sample)
}

fn shuffled(count: usize, seed: u64) -> Vec<usize> {
    let mut numbers = Vec::from_iter(0..count);
    Rng::with_seed(seed).shuffle(&mut numbers);
    numbers
}

/// Times `work`, which writes so many `rows`.
pub(crate) fn measure(
    table: &Table,
    dir: &Path,
    rows: usize,
    work: impl FnOnce() -> Result<()>,
) -> Result<Sample> {
    // For the cache, and for the operating system's copy of the files.
    wake_memory(3 * table.bytes_of(rows.min(table.rows)) as usize)?;
    // What earlier cases left dirty must not count.
    rustix::fs::sync();
    let written = bytes_written_under(dir);
    let sample = Sample::rate(rows, time(work)?.elapsed);
    Ok(match bytes_written_under(dir).zip(written).map(|(now, before)| now - before) {
        Some(bytes) => sample.lower("write_amplification", bytes as f64 / table.bytes_of(rows)),
        None => sample,
    })
}

/// Closes `db`, which holds so many `rows`, and adds the space that it takes.
pub(crate) fn close(
    table: &Table,
    rows: usize,
    db: impl Db,
    dir: &Path,
    sample: Sample,
) -> Result<Sample> {
    db.close()?;
    let bytes = allocated_bytes(dir, &|_| false)?;
    Ok(sample.lower("space_amplification", bytes as f64 / table.bytes_of(rows)))
}
