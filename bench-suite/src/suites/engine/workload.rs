//! One run: enter the orders, join them to their lines, and check everything.

use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use hashjoin::plain::{Matches, Rows};
use hashjoin::{Join, Stats};
use lockmgr::LockManager;
use pagecache::PAGE_BYTES;
use wal::{Durability, StoreFile};

use super::database::{Database, Writer};
use super::heap;
use super::input::{Digest, Input};
use super::parts::Parts;
use crate::harness::{Latencies, Run, Sample, Sampler, Timed, cores, on_threads, time};

const TRANSACTIONS_PER_SAMPLE: u32 = 7;
const BATCH_ROWS: usize = 8192;

const O_CUSTKEY: usize = 1;
const L_EXTENDEDPRICE: usize = 5;

pub fn run(parts: Parts, input: &Input, threads: usize, run: &Run) -> Result<Sample> {
    let dir = run.tmpfs_dir()?;
    let db = Database::create(&dir, parts)?;
    let log_bytes_before = db.store.stats().log_bytes;
    let mut entered = enter(&db, input, threads)?;
    let log_bytes = db.store.stats().log_bytes - log_bytes_before;
    entered.elapsed += time(|| Ok(db.store.checkpoint()?))?.elapsed;

    let scanned =
        time(|| Ok((read(&db.orders.heap, O_CUSTKEY)?, read(&db.lines.heap, L_EXTENDEDPRICE)?)))?;
    let (orders, lines) = scanned.output;
    let joined = time(|| join(parts, orders, lines, threads.min(cores())))?;
    let (matches, stats) = joined.output;

    check_join(&matches, input)?;
    db.orders.check(input.orders.iter().map(|order| &order.row))?;
    db.lines.check(input.orders.iter().flat_map(|order| &order.lines))?;
    let pages: u32 = db.store.files().iter().map(StoreFile::page_count).sum();
    db.store.close()?;

    let end_to_end = (entered.elapsed + scanned.elapsed + joined.elapsed).wall;
    Ok(Sample::rate(input.rows(), entered.elapsed)
        .latencies("commit", &entered.output.into_iter().sum())
        .lower("join_ns", joined.elapsed.wall.as_nanos() as f64)
        .lower("end_to_end_ns", end_to_end.as_nanos() as f64)
        .lower("log_bytes_per_row", log_bytes as f64 / input.rows() as f64)
        .lower("pages_bytes", f64::from(pages) * PAGE_BYTES as f64)
        .lower("join_peak_bytes", stats.peak_memory_bytes as f64))
}

fn enter(db: &Database, input: &Input, threads: usize) -> Result<Timed<Vec<Latencies>>> {
    on_threads(threads, |worker| {
        let share = &input.orders[worker.share(input.orders.len())];
        let mut locks = db.locks.as_ref().map(LockManager::handle);
        let mut sampler = Sampler::new(worker.index(), TRANSACTIONS_PER_SAMPLE);
        let (mut orders, mut lines) = (Writer::new(&db.orders), Writer::new(&db.lines));
        let mut enter =
            |writer: &mut Writer, row| sampler.commit(|| writer.enter(locks.as_mut(), row));
        worker.timed(|| -> Result<()> {
            for order in share {
                enter(&mut orders, &order.row)?;
                order.lines.iter().try_for_each(|line| enter(&mut lines, line).map(drop))?;
            }
            Ok(db.store.wait(db.store.position(), Durability::Written)?)
        })?;
        Ok(sampler.finish())
    })
}

/// The order key of each row in `file`, with the value of another column.
fn read(file: &StoreFile, column: usize) -> Result<Vec<Rows<u64>>> {
    let mut batches: Vec<Rows<u64>> = Vec::new();
    heap::scan(file, |row| {
        let field = |column| row.split('|').nth(column).and_then(number);
        let (key, value) = field(0).zip(field(column)).with_context(|| format!("bad row {row}"))?;
        match batches.last_mut() {
            Some(batch) if batch.len() < BATCH_ROWS => batch.push(&key, value),
            _ => batches.push_mut(Rows::with_capacity(BATCH_ROWS)).push(&key, value),
        }
        Ok(())
    })?;
    Ok(batches)
}

/// A key, or a price in cents.
fn number(field: &str) -> Option<u64> {
    let mut digits = field.chars().filter(|&character| character != '.');
    digits.try_fold(0, |number, digit| Some(number * 10 + u64::from(digit.to_digit(10)?)))
}

fn join(
    parts: Parts,
    orders: Vec<Rows<u64>>,
    lines: Vec<Rows<u64>>,
    threads: usize,
) -> Result<(Vec<Matches>, Stats)> {
    let output = Mutex::new(Vec::new());
    let join = Join::plain::<u64>(parts.join().threads(threads))?;
    let stats = join.run(orders.into_iter().map(Ok), lines.into_iter().map(Ok), |matches| {
        output.lock().expect("a push does not panic").push(matches);
        Ok::<(), hashjoin::Error>(())
    })?;
    Ok((output.into_inner().expect("a push does not panic"), stats))
}

fn check_join(matches: &[Matches], input: &Input) -> Result<()> {
    let mut found = Digest::default();
    for row in matches.iter().flat_map(Matches::iter) {
        found.add(row.left.zip(row.right).context("the join gave half a row")?);
    }
    let (rows, expected) = (found.count, input.joined.count);
    ensure!(found == input.joined, "the join's {rows} rows are not the generator's {expected}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entered(parts: Parts, input: &Input) -> (Database, tempfile::TempDir) {
        let dir = tempfile::tempdir().unwrap();
        let db = Database::create(dir.path(), parts).unwrap();
        enter(&db, input, 3).unwrap();
        (db, dir)
    }

    /// What the checks of the join, the orders and the lines say.
    fn checks(db: &Database, parts: Parts, input: &Input) -> [bool; 3] {
        let orders = read(&db.orders.heap, O_CUSTKEY).unwrap();
        let lines = read(&db.lines.heap, L_EXTENDEDPRICE).unwrap();
        [
            check_join(&join(parts, orders, lines, 2).unwrap().0, input),
            db.orders.check(input.orders.iter().map(|order| &order.row)),
            db.lines.check(input.orders.iter().flat_map(|order| &order.lines)),
        ]
        .map(|check| check.is_ok())
    }

    #[test]
    fn every_mix_of_arms_stores_and_joins_what_the_generator_made() {
        let input = Input::generate(0.0005);
        assert_eq!(input.orders.len(), 750);
        assert!(input.orders.iter().all(|order| (1..=7).contains(&order.lines.len())));
        let arms = Parts::uniform().into_iter().chain(Parts::one_tuned());
        for (name, parts) in arms.chain(Parts::one_patched()) {
            assert_eq!(checks(&entered(parts, &input).0, parts, &input), [true; 3], "{name}");
        }
    }

    #[test]
    fn the_checks_notice_a_lost_line_and_a_wrong_entry() {
        let (_, parts) = Parts::uniform().pop().unwrap();
        let (whole, mut input) = (Input::generate(0.0005), Input::generate(0.0005));
        input.orders[9].lines.pop();
        input.orders[9].row.second_key += 1;
        assert_eq!(checks(&entered(parts, &input).0, parts, &whole), [false; 3]);
    }
}
