//! The workloads that look up, and the checks of what a store holds.

use std::ops::Range;

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::preloaded::{open_copy, template};
use super::workload::COMMITS_PER_SAMPLE;
use super::{Db, Engine, Row, Rows, Session, Workload};
use crate::harness::{Run, Sample, Sampler, Timed, on_threads, time};

/// A lost row also shows in the count, so it is enough to look up one row in so many.
const ROWS_PER_CHECK: usize = 37;
const OPS_PER_PUT: usize = 10;

pub(super) fn expect_count(db: &impl Db, expected: usize) -> Result<()> {
    let count = db.count()?.unwrap_or(expected);
    ensure!(count == expected, "the store holds {count} rows, not {expected}");
    Ok(())
}

/// Checks that a sample of these rows is there with the right values, or else is absent.
pub(super) fn expect_rows(
    db: &impl Db,
    rows: &Rows,
    numbers: Range<usize>,
    are_present: bool,
) -> Result<()> {
    let (mut session, mut row) = (db.session()?, Row::default());
    for number in numbers.rev().step_by(ROWS_PER_CHECK) {
        rows.fill(number, &mut row);
        let is_right = session.get(&row.key, |value| value == row.value)?;
        ensure!(is_right == are_present.then_some(true), "row {number} is missing, wrong or left");
    }
    Ok(())
}

pub(super) fn get(
    workload: &Workload,
    keys_per_call: usize,
    engine: &impl Engine,
    run: &Run,
) -> Result<Sample> {
    let (rows, count) = (&workload.preload.rows, workload.preload.count);
    let mut db = engine.open(&template(&workload.preload, engine, run)?, &workload.setup)?;
    db.warm()?;
    let calls = workload.ops.div_ceil(keys_per_call);
    let timed = on_threads(workload.threads, |worker| {
        let (mut session, mut random) = (db.session()?, Rng::with_seed(worker.index() as u64));
        let (mut batch, calls) = (vec![Row::default(); keys_per_call], worker.share(calls).len());
        let mut look_up = |calls| {
            let mut right = 0;
            for _ in 0..calls {
                batch.iter_mut().for_each(|row| rows.fill(random.usize(..count), row));
                match &batch[..] {
                    [row] => {
                        let is_right = session.get(&row.key, |value| value == row.value)?;
                        right += usize::from(is_right == Some(true));
                    }
                    all => session.get_many(all, |at, value| {
                        right += usize::from(value == all[at].value);
                    })?,
                }
            }
            anyhow::Ok(right)
        };
        // Lets the processor's caches, and a store's cache that is too small, settle.
        look_up(calls / 8)?;
        worker.timed(|| look_up(calls))
    })?;
    let (right, keys) = (timed.output.iter().sum::<usize>(), calls * keys_per_call);
    ensure!(right == keys, "only {right} of {keys} lookups gave the right value");
    db.close().map(|()| Sample::rate(keys, timed.elapsed))
}

pub(super) fn get_absent(workload: &Workload, engine: &impl Engine, run: &Run) -> Result<Sample> {
    let (rows, count, ops) = (&workload.preload.rows, workload.preload.count, workload.ops);
    let mut db = engine.open(&template(&workload.preload, engine, run)?, &workload.setup)?;
    db.warm()?;
    let timed = on_threads(workload.threads, |worker| {
        let (mut session, mut row) = (db.session()?, Row::default());
        let mut look_up = |numbers: Range<usize>| {
            numbers.into_iter().try_for_each(|number| {
                rows.fill(count + number, &mut row);
                ensure!(session.get(&row.key, |_| ())?.is_none(), "an absent key was found");
                Ok(())
            })
        };
        // Other keys, which let the caches settle.
        look_up(ops..ops + ops / 8)?;
        let share = worker.share(ops);
        worker.timed(|| look_up(share))
    })?;
    expect_rows(&db, rows, 0..count, true)?;
    db.close().map(|()| Sample::rate(ops, timed.elapsed))
}

pub(super) fn mixed(workload: &Workload, engine: &impl Engine, run: &Run) -> Result<Sample> {
    let (rows, count) = (&workload.preload.rows, workload.preload.count);
    let (_dir, db) = open_copy(&workload.preload, &workload.setup, engine, run)?;
    let ops = workload.ops;
    let Timed { output, elapsed } = on_threads(workload.threads, |worker| {
        let mut random = Rng::with_seed(worker.index() as u64);
        // A rank whose logarithm is uniform follows Zipf's law.
        let ranks = worker.share(ops).map(|_| (count as f64).powf(random.f64()) as usize);
        let numbers: Vec<_> = ranks.map(|rank| rank - 1).collect();
        let (mut session, mut sampler) =
            (db.session()?, Sampler::new(worker.index(), COMMITS_PER_SAMPLE));
        let mut row = Row::default();
        worker.timed(|| {
            for (op, &number) in numbers.iter().enumerate() {
                rows.fill(number, &mut row);
                if op % OPS_PER_PUT == 0 {
                    // The first byte changes, and the rest stay for readers to check.
                    row.value[0] = op as u8;
                    sampler.commit(|| session.put(&row))?;
                } else {
                    let is_right = |value: &[u8]| value.get(1..) == Some(&row.value[1..]);
                    ensure!(
                        session.get(&row.key, is_right)? == Some(true),
                        "row {number} is wrong"
                    );
                }
            }
            session.drain()
        })?;
        Ok(sampler.finish())
    })?;
    let elapsed = elapsed + time(|| db.settle())?.elapsed;
    expect_count(&db, count)?;
    db.close()?;
    Ok(Sample::rate(ops, elapsed).latencies("commit", &output.into_iter().sum()))
}
