//! The build alone, with rows arriving one at a time through a virtual call, as from a plan node.

use std::hint::black_box;
use std::ops::Range;
use std::sync::{Barrier, Mutex};

use anyhow::{Context, Result, ensure};
use hashjoin::plain::Plain;
use hashjoin::reference::{Arm, Chaining};
use hashjoin::{Builder, Join, JoinOptions, Table};

use super::cases::{ARMS, TABLE_ROW_BYTES, long_case};
use super::inputs::scatter;
use crate::harness::{Case, Elapsed, Patch, Plan, Sample, Size, on_threads, wake_memory};

const WIDE_ROW_BYTES: usize = 100;
const ARENA_CHUNK_BYTES: usize = 32 << 10;

/// The fewest rows that a timing covers; smaller tables are built again and again.
const TIMED_ROWS_MIN: usize = 600_000;

#[derive(Clone, Copy)]
struct Build {
    rows: usize,
    rows_per_key: usize,
    expected_rows: usize,
    is_wide: bool,
    threads: usize,
    repeats: usize,
}

pub fn declare(plan: &mut Plan) {
    let size = plan.size();
    let large = Build::of(size.pick(100_000, 3_000_000, 3_000_000), size);
    declare_proposed(plan, large);

    let setting = "3M rows, in PostgreSQL";
    let (delayed, grouped) = (Chaining::delayed(8), Chaining::grouped(32));
    let ways = [
        ("patched", grouped),
        ("patched:no-prefetch", grouped.prefetch(false)),
        ("patched:delayed", delayed),
        ("patched:delayed-no-prefetch", delayed.prefetch(false)),
    ];
    experiment(plan, "linking/t1", large, ways)
        .about("groups of 32 against a delay of 8 rows, each with and without the prefetch")
        .proposal("patched:no-prefetch", speed_up(-40.0), setting)
        .proposal("patched:delayed", speed_up(-38.0), setting)
        .proposal("patched:delayed-no-prefetch", speed_up(1.0), setting);

    for (name, build, about) in [
        ("l3", Build::of(large.rows.min(300_000), size), "300K rows, whose 4 MB of buckets fit L3"),
        ("rebuilt", large.underestimated(), "3M rows, 100K expected, so the table is rebuilt"),
    ] {
        let ways = [("patched:no-prefetch", grouped.prefetch(false)), ("patched", grouped)];
        long_case(plan, &format!("prefetch-{name}/t1"))
            .about(format!("groups of 32 without and with the prefetch: {about}"))
            .note("Reported for the prefetch: 1.05 to 1.10.")
            .arms(ways, move |&chaining, _| build.measure(Arm::Custom(chaining)));
    }

    let groups: &[usize] = size.pick(&[4, 32], &[8, 32, 128], &[2, 4, 8, 16, 32, 64, 128, 256]);
    let groups = groups.iter().map(|&rows| (format!("patched:{rows}"), Chaining::grouped(rows)));
    let build = Build::of(size.pick(100_000, 1_000_000, 3_000_000), size);
    experiment(plan, "group-size/t1", build, groups)
        .about(format!("how many of {} rows are linked at a time", build.rows));

    for &bits in size.pick::<&[u32]>(&[14], &[14, 16, 18], &[12, 14, 15, 16, 17, 18, 19, 20, 21]) {
        let name = format!("threshold-{}k/t1", 1 << (bits - 10));
        let always = [("patched:always", grouped.buckets_min(0))];
        experiment(plan, &name, Build::of(1 << bits, size), always)
            .about(format!("groups of 32 in a table of {} buckets and rows", 1 << bits));
    }
}

/// The seven builds of the proposal, each with the change in time that it reports, in percent.
fn declare_proposed(plan: &mut Plan, large: Build) {
    let size = plan.size();
    let mut builds = vec![
        // Never smaller, as it is the patch's row in the summary.
        ("3m", Build::of(3_000_000, size), "3M unique keys", -36.0),
        ("wide", Build { is_wide: true, ..large }, "3M rows of 100 bytes", -23.9),
        ("300k", Build::of(large.rows.min(300_000), size), "300K unique keys", -6.5),
        ("underestimated", large.underestimated(), "3M rows, 100K expected", -6.4),
        ("60k", Build::of(60_000, size), "60K unique keys, at the threshold", 0.7),
        ("duplicates", Build { rows_per_key: 3000, ..large }, "3M rows of 1,000 keys", 0.7),
    ];
    for threads in plan.threads(&[2]).into_iter().filter(|&threads| threads > 1) {
        builds.insert(2, ("3m", Build { threads, ..large }, "3M unique keys, in parallel", -30.3));
    }
    for (name, build, about, percent) in builds {
        let setting = if build.threads > 1 { "SQL, 2 workers" } else { "SQL, 1 process" };
        let is_long = build.is_wide || build.expected_rows < build.rows;
        let name = format!("build-{name}/t{}", build.threads);
        let case = if is_long { long_case(plan, &name) } else { plan.case(&name) };
        if name == "build-3m/t1" {
            let change = "links 32 rows into their buckets at a time";
            case.stands_for(Patch::new("Join build", change, speed_up(percent)));
        }
        case.about(format!("the build alone, a row at a time: {about}"))
            .arms(ARMS, move |&arm, _| build.measure(arm))
            .proposal("patched", speed_up(percent), setting);
    }
}

fn speed_up(percent_of_time: f64) -> f64 {
    100.0 / (100.0 + percent_of_time)
}

/// A case of the baseline and some ways of linking.
fn experiment<'a>(
    plan: &'a mut Plan,
    name: &str,
    build: Build,
    ways: impl IntoIterator<Item = (impl Into<String>, Chaining)>,
) -> &'a mut Case {
    let ways = ways.into_iter().map(|(name, chaining)| (name.into(), Arm::Custom(chaining)));
    let arms = [("baseline".to_owned(), Arm::Baseline)].into_iter().chain(ways);
    long_case(plan, name).arms(arms, move |&arm, _| build.measure(arm))
}

/// Where the threads meet, and one of them deals a handle to each.
struct Deal<T> {
    threads: usize,
    dealt: Barrier,
    handles: Mutex<Vec<T>>,
}

impl<T> Deal<T> {
    fn new(threads: usize) -> Self {
        Self { threads, dealt: Barrier::new(threads), handles: Mutex::default() }
    }

    fn take(&self, first: Option<T>, fork: fn(&T) -> T) -> Result<T> {
        let handles = || self.handles.lock().expect("no holder panics");
        if let Some(first) = first {
            handles().extend((1..self.threads).map(|_| fork(&first)));
            handles().push(first);
        }
        self.dealt.wait();
        handles().pop().context("another thread failed")
    }
}

impl Build {
    fn of(rows: usize, size: Size) -> Self {
        let repeats = size.pick(1, TIMED_ROWS_MIN.div_ceil(rows), TIMED_ROWS_MIN.div_ceil(rows));
        Self { rows, rows_per_key: 1, expected_rows: rows, is_wide: false, threads: 1, repeats }
    }

    fn underestimated(self) -> Self {
        Self { expected_rows: self.rows / 30, ..self }
    }

    fn measure(&self, arm: Arm) -> Result<Sample> {
        let options =
            JoinOptions::new().reference(arm).expected_build_rows(self.expected_rows as u32);
        let join = Join::plain::<u64>(options)?;
        let (mut elapsed, mut peak_bytes) = (Elapsed::default(), 0);
        wake_memory(self.rows * (TABLE_ROW_BYTES + usize::from(self.is_wide) * WIDE_ROW_BYTES))?;
        for _ in 0..self.repeats {
            let (builders, linkers) = (Deal::new(self.threads), Deal::new(self.threads));
            let timed = on_threads(self.threads, |worker| {
                let (is_first, rows) = (worker.index() == 0, worker.share(self.rows));
                worker.timed(|| {
                    // On the clock, since a chained table makes its buckets here.
                    let mut builder =
                        builders.take(is_first.then(|| join.builder()), Builder::fork)?;
                    let arena = self.fill(&mut builder, rows);
                    let mut closed = builder.close();
                    let linker =
                        linkers.take(closed.as_mut().ok().and_then(Option::take), Clone::clone);
                    let (arena, _) = (arena?, closed?);
                    Ok((linker?.finish()?, arena))
                })
            })?;
            let table = &timed.output[0].0;
            self.check(table)?;
            (elapsed, peak_bytes) = (elapsed + timed.elapsed, table.stats().peak_memory_bytes);
        }
        Ok(Sample::rate(self.rows * self.repeats, elapsed).lower("peak_bytes", peak_bytes as f64))
    }

    fn keys(&self) -> u64 {
        (self.rows / self.rows_per_key) as u64
    }

    /// Returns the wide rows, which every arm copies into chunks of the same kind.
    fn fill(&self, builder: &mut Builder<Plain<u64>>, rows: Range<usize>) -> Result<Vec<Vec<u8>>> {
        let (keys, mut key) = (self.keys(), rows.start as u64 % self.keys());
        let mut source = rows.map(|row| {
            let next = if key + 1 == keys { 0 } else { key + 1 };
            (scatter(std::mem::replace(&mut key, next)), row as u64)
        });
        let source: &mut dyn Iterator<Item = (u64, u64)> = black_box(&mut source);
        let (mut arena, mut chunk) = (Vec::new(), Vec::new());
        for (key, value) in source {
            if self.is_wide {
                if chunk.len() + WIDE_ROW_BYTES > chunk.capacity() {
                    arena
                        .push(std::mem::replace(&mut chunk, Vec::with_capacity(ARENA_CHUNK_BYTES)));
                }
                chunk.extend_from_slice(&[key as u8; WIDE_ROW_BYTES]);
            }
            builder.insert(&key, value)?;
        }
        arena.push(chunk);
        Ok(arena)
    }

    /// Looks up keys from all over the input, and the last ones, which may have been left queued.
    fn check(&self, table: &Table<Plain<u64>>) -> Result<()> {
        ensure!(table.stats().build_rows == self.rows as u64, "the table miscounts its rows");
        let keys = self.keys();
        for key in (0..keys)
            .step_by(101)
            .chain(keys.saturating_sub(300 / self.rows_per_key as u64 + 1)..keys)
        {
            let mut values: Vec<_> = table.get(&scatter(key))?.collect();
            values.sort_unstable();
            let expected = (key..self.rows as u64).step_by(keys as usize);
            ensure!(values.into_iter().eq(expected), "key {key} has the wrong rows");
        }
        Ok(())
    }
}
