//! Timing work on one thread or many.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};

use super::clock::Reading;
use super::{Elapsed, cores};

/// What some work returned, and how long it took.
#[derive(Debug)]
pub struct Timed<T> {
    /// What the work returned.
    pub output: T,
    /// The time that it took.
    pub elapsed: Elapsed,
}

/// Times `work` on this thread.
pub fn time<T>(work: impl FnOnce() -> Result<T>) -> Result<Timed<T>> {
    let start = Reading::start();
    let output = std::hint::black_box(work()?);
    Ok(Timed { output, elapsed: Reading::end().since(start) })
}

/// Runs `body` on `threads` new threads, and returns their outputs in order.
///
/// Each body sets up, calls [`Worker::timed`], then checks and cleans up. The clock runs from the
/// moment when all are ready until the last one leaves `timed`.
///
/// # Panics
/// If a body panics, or succeeds without calling `timed`.
pub fn on_threads<T: Send>(
    threads: usize,
    body: impl Fn(Worker<'_>) -> Result<T> + Sync,
) -> Result<Timed<Vec<T>>> {
    let race = Race::new(threads);
    let output = thread::scope(|scope| {
        // All workers exist before any thread, so that those dropped after a failed spawn open the
        // gates for the rest.
        let workers: Vec<_> = (0..threads).map(|index| Worker::new(index, &race)).collect();
        let handles = workers
            .into_iter()
            .map(|worker| thread::Builder::new().spawn_scoped(scope, || body(worker)))
            .collect::<Result<Vec<_>, _>>()
            .with_context(|| format!("cannot start {threads} threads"))?;
        handles
            .into_iter()
            .map(|handle| handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect::<Result<Vec<T>>>()
    })?;
    assert_eq!(race.timed.into_inner(), threads, "every thread must call Worker::timed");
    Ok(Timed { output, elapsed: race.finish.wait().since(race.start.wait()) })
}

/// One of the threads of [`on_threads`].
#[derive(Debug)]
pub struct Worker<'a> {
    index: usize,
    race: &'a Race,
    started: bool,
}

impl<'a> Worker<'a> {
    fn new(index: usize, race: &'a Race) -> Self {
        Self { index, race, started: false }
    }

    /// This thread's number, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// This thread's part of `0..total`. The parts are disjoint, complete and nearly equal.
    pub fn share(&self, total: usize) -> Range<usize> {
        let boundary = |index| total * index / self.race.threads;
        boundary(self.index)..boundary(self.index + 1)
    }

    /// Waits for all threads, runs `work` on the clock, and waits for all again, so that no
    /// thread's set-up or checks take a core from another's timed work.
    pub fn timed<T>(self, work: impl FnOnce() -> T) -> T {
        self.timed_from(|_| work())
    }

    /// Like [`timed`](Self::timed), and tells `work` the common start, to run for a fixed time.
    pub fn timed_from<T>(mut self, work: impl FnOnce(Instant) -> T) -> T {
        let race = self.race;
        self.started = true;
        // Relaxed: read only after the threads are joined.
        race.timed.fetch_add(1, Ordering::Relaxed);
        race.start.arrive();
        let start = if race.all_have_a_core { race.start.spin() } else { race.start.wait() };
        let output = std::hint::black_box(work(start.wall));
        drop(self);
        race.finish.wait();
        output
    }
}

/// Arriving on drop means that a thread that fails or panics leaves nobody waiting.
impl Drop for Worker<'_> {
    fn drop(&mut self) {
        if !self.started {
            self.race.start.arrive();
        }
        self.race.finish.arrive();
    }
}

#[derive(Debug)]
struct Race {
    threads: usize,
    all_have_a_core: bool,
    timed: AtomicUsize,
    start: Gate,
    finish: Gate,
}

impl Race {
    fn new(threads: usize) -> Self {
        assert!(threads > 0, "a run needs at least one thread");
        Self {
            threads,
            all_have_a_core: threads <= cores(),
            timed: AtomicUsize::new(0),
            start: Gate::new(threads, Reading::start),
            finish: Gate::new(threads, Reading::end),
        }
    }
}

/// Opens when the last thread arrives, and remembers when. Unlike `std::sync::Barrier`, it lets a
/// thread arrive without waiting, and wakes all waiters at once.
#[derive(Debug)]
struct Gate {
    missing: AtomicUsize,
    read_clocks: fn() -> Reading,
    opened: OnceLock<Reading>,
}

impl Gate {
    fn new(threads: usize, read_clocks: fn() -> Reading) -> Self {
        Self { missing: AtomicUsize::new(threads), read_clocks, opened: OnceLock::new() }
    }

    fn arrive(&self) {
        // AcqRel: whatever each thread did before arriving happens before the gate opens.
        if self.missing.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.opened.get_or_init(self.read_clocks);
        }
    }

    fn wait(&self) -> Reading {
        *self.opened.wait()
    }

    /// Waits without sleeping, which keeps the wake-up out of the time.
    fn spin(&self) -> Reading {
        loop {
            match self.opened.get() {
                Some(&opened) => return opened,
                None => thread::yield_now(),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use anyhow::ensure;

    use super::*;

    #[test]
    fn shares_cover_the_range_once() {
        for (threads, total) in [(1, 5), (3, 10), (7, 4)] {
            let shares = on_threads(threads, |worker| {
                let share = worker.share(total);
                Ok(worker.timed(|| share))
            });
            assert!(shares.unwrap().output.into_iter().flatten().eq(0..total));
        }
    }

    #[test]
    fn the_clock_spans_all_timed_work_and_no_set_up_or_check() {
        let run = on_threads(5, |worker| {
            thread::sleep(Duration::from_millis(worker.index() as u64));
            let ready = Instant::now();
            let (began, ended) = worker.timed(|| (Instant::now(), Instant::now()));
            Ok([ready, began, ended, Instant::now()])
        })
        .unwrap();
        let first = |step: usize| run.output.iter().map(|times| times[step]).min().unwrap();
        let last = |step: usize| run.output.iter().map(|times| times[step]).max().unwrap();
        assert!(last(0) <= first(1) && last(2) <= first(3));
        assert!((last(2) - first(1)..=first(3) - last(0)).contains(&run.elapsed.wall));
    }

    #[test]
    fn a_failed_set_up_leaves_nobody_waiting() {
        let outcome = on_threads(4, |worker| {
            ensure!(worker.index() != 2, "no input");
            worker.timed(|| Ok(()))
        });
        assert_eq!(outcome.unwrap_err().to_string(), "no input");
    }

    #[test]
    #[should_panic = "in mid-run"]
    fn a_panic_reaches_the_caller() {
        let _ = on_threads(4, |worker| {
            let index = worker.index();
            worker.timed(|| assert_ne!(index, 1, "in mid-run"));
            Ok(())
        });
    }

    #[test]
    #[should_panic = "must call Worker::timed"]
    fn untimed_work_yields_no_time() {
        let _ = on_threads(2, |_| Ok(()));
    }
}
