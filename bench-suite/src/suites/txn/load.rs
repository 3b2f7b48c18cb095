//! Filling an empty store in one transaction.

use std::hash::{BuildHasher, RandomState};

use anyhow::{Result, ensure};

use super::{Snapshot, Transactional};
use crate::harness::{Run, Sample};
use crate::suites::hashidx::{Db, Engine};
use crate::suites::rows::{Record, Table, close, measure};

pub(super) fn run(
    table: &Table,
    engine: &impl Engine<Db: Transactional>,
    run: &Run,
) -> Result<Sample> {
    let mut rows = vec![Record::default(); table.rows];
    rows.iter_mut().zip(0..).for_each(|(row, number)| table.dataset.fill(number, 0, row));
    let dir = run.disk_dir()?;
    let db = engine.open(&dir, &table.setup)?;
    let load = || db.insert_atomically(&rows).and_then(|()| db.settle());
    let sample = measure(table, &dir, table.rows, load)?;
    expect_all(&db.snapshot()?, &rows)?;
    table.expect(&db, table.rows, 0)?;
    close(table, table.rows, db, &dir, sample)
}

/// Compares sums of hashes, as a scan has an order of its own.
fn expect_all(snapshot: &impl Snapshot, rows: &[Record]) -> Result<()> {
    let hasher = RandomState::new();
    let add = |sum: u64, key: &[u8], value: &[u8]| sum.wrapping_add(hasher.hash_one((key, value)));
    let expected = rows.iter().fold(0, |sum, row| add(sum, &row.key, row.value));
    let mut found = 0;
    snapshot.scan(|key, value| found = add(found, key, value))?;
    ensure!(found == expected, "the store holds other rows than were loaded");
    Ok(())
}
