//! Transfers between accounts, alone or beside scans.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::accounts::draw;
use super::totals::{Totals, weight};
use super::{Transactional, Work};
use crate::harness::{Latencies, Run, Sample, Sampler, Timed};
use crate::harness::{on_threads, time, wake_memory};
use crate::suites::hashidx::{
    COMMITS_PER_SAMPLE, Db, Durability, Engine, Preload, Setup, open_copy,
};

/// Room for the accounts, and for the old versions that a scan holds on to.
const CACHE_BYTES_PER_ACCOUNT: usize = 256;
/// Sizes LMDB's sparse map, as it reuses no page that was freed since the oldest snapshot.
const ROWS_MAX_BESIDE_SCAN: usize = 32 << 20;
/// About what the quickest store adds to its log and its cache.
const FRESH_BYTES_PER_S: f64 = 200e6;

/// What one thread got through.
struct Done {
    transfers: usize,
    retries: usize,
    weight: u64,
    latencies: Latencies,
}

pub(super) fn run(
    accounts: &Preload,
    work: Work,
    duration: Duration,
    threads: usize,
    engine: &impl Engine<Db: Transactional>,
    run: &Run,
) -> Result<Sample> {
    let (_dir, db) = open_copy(accounts, &setup(accounts, work), engine, run)?;
    let opening = Totals::opening(accounts.count);
    let period = if work == Work::TransferSync { 1 } else { COMMITS_PER_SAMPLE };
    let transfer = || transfer_for(duration, &db, opening.accounts, threads, period);
    wake_memory((FRESH_BYTES_PER_S * duration.as_secs_f64()) as usize)?;

    let (Timed { output: done, elapsed }, scans) = match work {
        Work::BesideScan => beside_scans(&db, opening, transfer).map(|(it, n)| (it, Some(n)))?,
        _ => (transfer()?, None),
    };
    let elapsed = elapsed + time(|| db.settle())?.elapsed;
    let transfers = done.iter().map(|it| it.transfers).sum();
    let sample = Sample::rate(transfers, elapsed);

    let weighted = done.iter().fold(opening.weighted, |sum, it| sum.wrapping_add(it.weight));
    let (found, expected) = (Totals::of(&db.snapshot()?)?, Totals { weighted, ..opening });
    ensure!(found == expected, "the transfers left {found:?}, not {expected:?}");
    db.close()?;

    let retries: usize = done.iter().map(|it| it.retries).sum();
    let sample = scans.into_iter().fold(sample, |it, scans| it.higher("scans", scans as f64));
    let sample = sample.neutral("retries_per_1000", 1000.0 * retries as f64 / transfers as f64);
    Ok(sample.latencies("commit", &done.into_iter().map(|it| it.latencies).sum()))
}

fn setup(accounts: &Preload, work: Work) -> Setup {
    let usual = accounts.setup();
    Setup {
        durability: if work == Work::TransferSync { Durability::Sync } else { usual.durability },
        cache_bytes: usual.cache_bytes.max(accounts.count * CACHE_BYTES_PER_ACCOUNT),
        rows_max: if work == Work::BesideScan { ROWS_MAX_BESIDE_SCAN } else { usual.rows_max },
        ..usual
    }
}

/// Times one transfer in `period`, and looks at the deadline only then.
fn transfer_for(
    duration: Duration,
    db: &impl Transactional,
    accounts: usize,
    threads: usize,
    period: u32,
) -> Result<Timed<Vec<Done>>> {
    on_threads(threads, |worker| {
        let (mut commit, mut random) = (db.connect()?, Rng::with_seed(worker.index() as u64));
        let mut sampler = Sampler::new(worker.index(), period);
        let (mut transfers, mut retries, mut weights) = (0, 0, 0u64);
        worker.timed_from(|start| {
            loop {
                let transfer = draw(accounts, &mut random);
                let now = sampler.commit(|| commit(&transfer).map(|again| retries += again))?;
                transfers += 1;
                weights = weights.wrapping_add(weight(&transfer));
                if now.is_some_and(|now| now > start + duration) {
                    return anyhow::Ok(());
                }
            }
        })?;
        Ok(Done { transfers, retries, weight: weights, latencies: sampler.finish() })
    })
}

/// Scans snapshots while another thread does `work`, and counts the scans that ended in time.
fn beside_scans<T: Send>(
    db: &impl Transactional,
    opening: Totals,
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<(T, usize)> {
    thread::scope(|scope| {
        let (worker, mut scans) = (scope.spawn(work), 0);
        loop {
            let found = Totals::of(&db.snapshot()?)?;
            let expected = Totals { weighted: found.weighted, ..opening };
            ensure!(found == expected, "a scan found {found:?}, not {expected:?}");
            if worker.is_finished() {
                break;
            }
            scans += 1;
        }
        let output = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok((output, scans))
    })
}
