//! The workloads that insert and remove.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use hashidx::Durability;

use super::preloaded::{open_copy, template};
use super::reads::{expect_count, expect_rows};
use super::workload::COMMITS_PER_SAMPLE;
use super::{Db, Engine, Row, Rows, Session, Work, Workload};
use crate::harness::{Latencies, Run, Sample, Sampler, Timed, on_threads, time, wake_memory};
use crate::machine::resident_bytes;

/// About what a row adds to the cache, the file and the log, besides a copy of its key in each.
const FRESH_BYTES_PER_ROW: usize = 104;
const DISK_SIZES: usize = 16;

/// The numbers that one thread got through, and its latencies.
type Done = (Range<usize>, Latencies);

/// Commits of rows with consecutive numbers.
struct Commits<'a> {
    rows: &'a Rows,
    numbers: Range<usize>,
    rows_per_commit: usize,
    removes: bool,
    threads: usize,
    time_limit: Option<Duration>,
    times_every_commit: bool,
}

impl Commits<'_> {
    fn run(&self, db: &impl Db) -> Result<Timed<Vec<Done>>> {
        let period = if self.times_every_commit { 1 } else { COMMITS_PER_SAMPLE };
        on_threads(self.threads, |worker| {
            let share = worker.share(self.numbers.len());
            let (first, end) = (self.numbers.start + share.start, self.numbers.start + share.end);
            let (mut session, mut sampler) = (db.session()?, Sampler::new(worker.index(), period));
            let (mut buffer, mut next) = (vec![Row::default(); self.rows_per_commit], first);
            worker.timed_from(|start| {
                let deadline = self.time_limit.map(|limit| start + limit);
                while next < end {
                    let batch = &mut buffer[..self.rows_per_commit.min(end - next)];
                    self.rows.fill_all(next, batch);
                    next += batch.len();
                    let now = sampler.commit(|| match self.removes {
                        true => session.remove(&batch[0].key),
                        false => session.insert(batch),
                    })?;
                    if now.zip(deadline).is_some_and(|(now, deadline)| now > deadline) {
                        break;
                    }
                }
                session.drain()
            })?;
            Ok((first..next, sampler.finish()))
        })
    }
}

/// Inserts the rows with these `numbers` on one thread.
pub(super) fn insert_all(
    db: &impl Db,
    rows: &Rows,
    numbers: Range<usize>,
    rows_per_commit: usize,
) -> Result<()> {
    let commits = Commits {
        rows,
        numbers,
        rows_per_commit,
        removes: false,
        threads: 1,
        time_limit: None,
        times_every_commit: false,
    };
    commits.run(db).map(drop)
}

pub(super) fn write(workload: &Workload, engine: &impl Engine, run: &Run) -> Result<Sample> {
    let &Workload { work, ref preload, threads, ops, time_limit, times_every_commit, .. } =
        workload;
    template(preload, engine, run)?;
    let resident_before = resident_bytes().filter(|_| workload.measures_memory);
    let (_dir, mut db) = open_copy(preload, &workload.setup, engine, run)?;
    let mut held = preload.count;
    if workload.setup.durability == Durability::Sync {
        // So few synced commits fit in a run that each would be the first to change its page.
        held += preload.count / 16;
        insert_all(&db, &preload.rows, preload.count..held, 1000)?;
        db.warm()?;
    }
    let removes = work == Work::Remove;
    let rows = if work == Work::InsertDuplicates { &Rows::OneKey } else { &preload.rows };
    let commits = Commits {
        rows,
        numbers: if removes { held - ops..held } else { held..held + ops },
        rows_per_commit: if let Work::Insert(rows) = work { rows } else { 1 },
        removes,
        threads,
        time_limit,
        times_every_commit,
    };
    let mut row = Row::default();
    rows.fill(commits.numbers.start, &mut row);
    wake_memory(ops * (FRESH_BYTES_PER_ROW + 3 * row.key.len()))?;
    let Timed { output, elapsed } = commits.run(&db)?;
    let elapsed = elapsed + time(|| db.settle())?.elapsed;
    let (done, latencies): (Vec<_>, Vec<_>) = output.into_iter().unzip();
    let written = done.iter().map(Range::len).sum();
    let sample = Sample::rate(written, elapsed).latencies("commit", &latencies.into_iter().sum());
    let sample = match resident_bytes().zip(resident_before) {
        Some((now, before)) => sample.lower("resident_bytes", now.saturating_sub(before) as f64),
        None => sample,
    };
    let sample = db.describe_writes(sample, written)?;

    expect_count(&db, if removes { held - written } else { held + written })?;
    expect_rows(&db, &preload.rows, 0..commits.numbers.start, true)?;
    match work {
        Work::InsertDuplicates => expect_values(&db, commits.numbers)?,
        _ => done.into_iter().try_for_each(|done| expect_rows(&db, rows, done, !removes))?,
    }
    db.close().map(|()| sample)
}

fn expect_values(db: &impl Db, numbers: Range<usize>) -> Result<()> {
    let add = |(count, sum): (usize, u64), value: &[u8]| {
        (count + 1, sum.wrapping_add(value.try_into().map_or(0, u64::from_le_bytes)))
    };
    let (mut row, mut found) = (Row::default(), (0, 0));
    let expected = numbers.fold((0, 0), |total, number| {
        Rows::OneKey.fill(number, &mut row);
        add(total, &row.value)
    });
    db.session()?.values(&row.key, |value| found = add(found, value))?;
    ensure!(found == expected, "the values' count and sum are {found:?}, not {expected:?}");
    Ok(())
}

pub(super) fn load(workload: &Workload, engine: &impl Engine, run: &Run) -> Result<Sample> {
    let (preload, dir) = (&workload.preload, run.tmpfs_dir()?);
    let db = engine.open(&dir, &workload.setup)?;
    let elapsed = time(|| db.load(preload).and_then(|()| db.settle()))?.elapsed;
    expect_count(&db, preload.count)?;
    expect_rows(&db, &preload.rows, 0..preload.count, true)?;
    db.close().map(|()| Sample::rate(preload.count, elapsed))
}

/// The mean over sizes spread evenly through the growth of the preloaded store, off the clock.
pub(super) fn disk_bytes_per_entry(
    workload: &Workload,
    engine: &impl Engine,
    run: &Run,
) -> Result<f64> {
    let preload = &workload.preload;
    let (dir, db) = open_copy(preload, &workload.setup, engine, run)?;
    let (mut held, mut sum) = (preload.count, 0.0);
    for step in 0..DISK_SIZES {
        let size = preload.count + preload.growth * (2 * step + 1) / (2 * DISK_SIZES);
        insert_all(&db, &preload.rows, held..size, 1)?;
        held = size;
        sum += db.disk_bytes(&dir)? as f64 / size.max(1) as f64;
    }
    db.close().map(|()| sum / DISK_SIZES as f64)
}
