//! The core workloads of the Yahoo! Cloud Serving Benchmark that need no order of keys.
//!
//! As there, they run one after another on one store. An update replaces the whole record, where
//! YCSB writes one of its ten fields.

use anyhow::{Context, Result};
use fastrand::Rng;

use super::dataset::{Dataset, Record, VERSIONS};
use super::table::Table;
use crate::harness::{Run, Sample, on_threads, time};
use crate::suites::hashidx::{Db, Engine, Session, scramble};

const SKEW: f64 = 0.99;

#[derive(Clone, Copy, Debug)]
pub(super) struct Mix {
    pub name: &'static str,
    pub about: &'static str,
    write_percent: u8,
    reads_before_writing: bool,
}

impl Mix {
    pub const ALL: [Self; 4] = [
        Self::new("ycsb-a", "50% updates", 50, false),
        Self::new("ycsb-b", "5% updates", 5, false),
        Self::new("ycsb-c", "only reads", 0, false),
        Self::new("ycsb-f", "50% read, then write", 50, true),
    ];

    const fn new(name: &'static str, about: &'static str, percent: u8, reads: bool) -> Self {
        Self { name, about, write_percent: percent, reads_before_writing: reads }
    }
}

#[derive(Clone, Copy)]
struct Request {
    number: usize,
    /// The version that it writes.
    writes: Option<usize>,
}

pub(super) fn run(
    table: &Table,
    mix: Mix,
    ops: usize,
    threads: usize,
    engine: &impl Engine,
    run: &Run,
) -> Result<Sample> {
    let mut db = engine.open(&table.loaded(engine, run)?, &table.setup)?;
    db.warm()?;
    let (dataset, popularity) = (table.dataset, Zipf::new(table.rows));
    let mut random = Rng::with_seed(1);
    let requests = Vec::from_iter((0..ops + ops / 4).map(|_| Request {
        // The popular rows are spread over the store.
        number: scramble(popularity.rank(&mut random) as u64) as usize % table.rows,
        writes: (random.u8(..100) < mix.write_percent).then(|| random.usize(..VERSIONS)),
    }));
    let (requests, warm_up) = requests.split_at(ops);
    let reads = Vec::from_iter(warm_up.iter().map(|it| Request { writes: None, ..*it }));
    serve(dataset, mix, &mut db.session()?, &reads)?;

    let served = on_threads(threads, |worker| {
        let (mut session, requests) = (db.session()?, &requests[worker.share(ops)]);
        worker.timed(|| serve(dataset, mix, &mut session, requests))
    })?;
    let settled = time(|| if mix.write_percent > 0 { db.settle() } else { Ok(()) })?;
    let sample = Sample::rate(ops, served.elapsed + settled.elapsed);
    db.close().map(|()| sample)
}

fn serve(
    dataset: Dataset,
    mix: Mix,
    session: &mut impl Session,
    requests: &[Request],
) -> Result<()> {
    let mut row = Record::default();
    for &Request { number, writes } in requests {
        dataset.fill(number, writes.unwrap_or(0), &mut row);
        if writes.is_none() || mix.reads_before_writing {
            let found = session.get(&row.key, |value| dataset.version(number, value))?;
            found.flatten().with_context(|| format!("row {number} is missing or wrong"))?;
        }
        if writes.is_some() {
            session.put(&row)?;
        }
    }
    session.drain()
}

/// Draws rank `r`, from 0, in proportion to `1 / (r + 1)^SKEW`.
struct Zipf {
    /// The weight of each rank and those before it.
    sums: Vec<f64>,
}

impl Zipf {
    fn new(ranks: usize) -> Self {
        let sums = (1..=ranks).scan(0.0, |sum, rank| {
            *sum += (rank as f64).powf(-SKEW);
            Some(*sum)
        });
        Self { sums: sums.collect() }
    }

    fn rank(&self, random: &mut Rng) -> usize {
        let drawn = random.f64() * self.sums[self.sums.len() - 1];
        self.sums.partition_point(|&sum| sum < drawn)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rank_is_drawn_about_ten_times_as_often_as_the_tenth() {
        let (zipf, mut random, mut counts) = (Zipf::new(1000), Rng::with_seed(1), [0.0; 1000]);
        (0..200_000).for_each(|_| counts[zipf.rank(&mut random)] += 1.0);
        assert!((9.0..10.6).contains(&(counts[0] / counts[9])), "{:?}", &counts[..10]);
    }
}
