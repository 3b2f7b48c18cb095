//! Looking up rows at random.

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::dataset::Record;
use super::table::Table;
use crate::harness::{Run, Sample, time};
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
    let timed = time(|| look_up(calls))?;
    let sample = Sample::rate(timed.output, timed.elapsed);
    drop(session);
    db.close().map(|()| sample)
}
