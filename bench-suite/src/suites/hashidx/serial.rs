//! The part of an insert that only one thread can do at a time, which more cores cannot speed up.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hashidx::reference::{Arm, Purpose};
use hashidx::{Batch, Durability, HashIndex};

use super::cases::{ALL_ARMS, Cases};
use super::ours::Ours;
use super::{Row, Rows};
use crate::harness::{Run, Sample};

const CACHE_BYTES: usize = 256 << 20;

impl Cases<'_> {
    pub fn serial_time(&mut self) {
        let rows = self.size.pick(5_000, 50_000, 500_000);
        for batch in [1, 10] {
            let about = format!("{rows} rows into an empty index, {batch} a commit");
            self.case(&format!("serial-{batch}"), 1, &about)
                .arms(ALL_ARMS.iter().copied(), move |&arm, run| insert(arm, rows, batch, run))
                .note(
                    "The serial time is the longer of two: splits, which run one at a time, and \
                     commits that hold the metapage to count. It leaves out the log and the \
                     allocation of pages. The clock is read inside each commit, which slows it.",
                );
        }
    }
}

#[derive(Default)]
struct Times {
    committing: Duration,
    holding_metapage: Duration,
    splitting: Duration,
}

impl Times {
    fn commit(&mut self, index: &HashIndex, batch: &Batch) -> Result<()> {
        let began = Instant::now();
        let mut latched = began;
        // The closure runs when the commit has all its latches. It keeps them until it has logged,
        // and then makes its splits.
        let change = index.store().change();
        hashidx::commit_together(change, &[(index, batch)], |_| latched = Instant::now())?;
        let ended = Instant::now();

        let measured = index.take_measurements();
        let splitting = measured.splits.iter().sum();
        let mut counts = measured.waits.iter().filter(|wait| wait.purpose == Purpose::Count);
        if counts.any(|wait| !wait.metapage.is_zero()) {
            self.holding_metapage += (ended - latched).saturating_sub(splitting);
        }
        self.committing += ended - began;
        self.splitting += splitting;
        Ok(())
    }
}

fn insert(arm: Option<Arm>, rows: usize, rows_per_commit: usize, run: &Run) -> Result<Sample> {
    let dir = run.tmpfs_dir()?;
    let store = hashidx::store_options(CACHE_BYTES).durability(Durability::Buffered);
    let index = Ours { arm, times_latches: true, ..Ours::default() }.open_with(&dir, &store)?.index;
    let (mut times, mut batch, mut row) = (Times::default(), Batch::new(), Row::default());
    for first in (0..rows).step_by(rows_per_commit) {
        batch.clear();
        for number in first..rows.min(first + rows_per_commit) {
            Rows::Random.fill(number, &mut row);
            batch.insert(&row.key, &row.value);
        }
        times.commit(&index, &batch)?;
    }
    for number in 0..rows {
        Rows::Random.fill(number, &mut row);
        let found = index.get_with(&row.key, |value| *value == row.value[..])?;
        ensure!(found == Some(true), "row {number} is missing or wrong");
    }
    index.close()?;

    let per_row = |time: Duration| time.as_nanos() as f64 / rows as f64;
    Ok(Sample::new()
        .serial(per_row(times.holding_metapage.max(times.splitting)), per_row(times.committing))
        .lower("metapage_per_row_ns", per_row(times.holding_metapage))
        .lower("splits_per_row_ns", per_row(times.splitting)))
}
