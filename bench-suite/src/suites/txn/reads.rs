//! Lookups with and without a snapshot.

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::{Snapshot, Transactional, Work};
use crate::harness::{Run, Sample, Worker, on_threads};
use crate::suites::hashidx::{Db, Engine, Preload, Row, Rows, Session, template};

pub(super) fn run(
    preload: &Preload,
    work: Work,
    ops: usize,
    threads: usize,
    engine: &impl Engine<Db: Transactional>,
    run: &Run,
) -> Result<Sample> {
    let mut db = engine.open(&template(preload, engine, run)?, &preload.setup())?;
    db.warm()?;
    let rows = preload.count;
    let timed = on_threads(threads, |worker| {
        if work == Work::SnapshotGet {
            let snapshot = db.snapshot()?;
            look_up(worker, rows, ops, |row| snapshot.get(&row.key, |value| value == row.value))
        } else {
            let mut session = db.session()?;
            look_up(worker, rows, ops, |row| session.get(&row.key, |value| value == row.value))
        }
    })?;
    db.close().map(|()| Sample::rate(ops, timed.elapsed))
}

/// Times the worker's share of `ops` lookups among so many `rows`.
fn look_up(
    worker: Worker<'_>,
    rows: usize,
    ops: usize,
    mut is_right: impl FnMut(&Row) -> Result<Option<bool>>,
) -> Result<()> {
    let (mut random, mut row) = (Rng::with_seed(worker.index() as u64), Row::default());
    let mut repeat = |ops| {
        let mut right = 0;
        for _ in 0..ops {
            Rows::Random.fill(random.usize(..rows), &mut row);
            right += usize::from(is_right(&row)? == Some(true));
        }
        ensure!(right == ops, "only {right} of {ops} lookups gave the right value");
        Ok(())
    };
    let ops = worker.share(ops).len();
    // Lets the processor's caches settle.
    repeat(ops / 8)?;
    worker.timed(|| repeat(ops))
}
