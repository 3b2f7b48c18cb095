//! Many futures that wait at once, on one thread. An op is one of them entering its queue.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use anyhow::{Result, bail, ensure};
use lockmgr::{FileId, Handle, LockError, LockManager, Mode, Tag};

use crate::harness::{Elapsed, Sample, time};

/// A smaller crowd gathers again and again, so that every sample has this many waiters.
const WAITERS_PER_SAMPLE: u32 = 10_000;

/// Who waits for whom. The first waiter's blocker is itself waiting.
#[derive(Clone, Copy, Debug)]
pub enum Formation {
    /// All want one row.
    Queue,
    /// Each holds a row, and wants that of the one before.
    Chain,
}

#[derive(Clone, Copy, Debug)]
pub struct Crowd {
    pub formation: Formation,
    pub waiters: u32,
}

/// A handle's request. It hands the handle back with the lock.
type Task = Pin<Box<dyn Future<Output = Result<Handle, LockError>>>>;

fn row(number: u32) -> Tag {
    Tag::key(FileId::new(0), number.into())
}

fn poll(task: &mut Task) -> Poll<Result<Handle, LockError>> {
    task.as_mut().poll(&mut Context::from_waker(Waker::noop()))
}

fn task(locks: &LockManager, held: Option<Tag>, wanted: Tag) -> Result<Task> {
    let mut handle = locks.handle();
    held.map(|tag| handle.lock(tag, Mode::Exclusive)).transpose()?;
    Ok(Box::pin(async move { handle.request(wanted, Mode::Exclusive).await.map(|()| handle) }))
}

impl Crowd {
    pub fn throughput(self) -> Result<Sample> {
        let locks = LockManager::new();
        let gatherings = WAITERS_PER_SAMPLE.div_ceil(self.waiters);
        self.gather(&locks)?; // A warm-up, in which the manager's tables grow.
        let steps_before = locks.stats().steps;
        let (mut queueing, mut granting) = (Elapsed::default(), Elapsed::default());
        for _ in 0..gatherings {
            let (to_queue, to_grant) = self.gather(&locks)?;
            queueing += to_queue;
            granting += to_grant;
        }
        let (waiters, stats) = (gatherings * self.waiters, locks.stats());
        ensure!(stats.deadlocks + stats.reorderings == 0, "a cycle was found: {stats:?}");
        Ok(Sample::rate(waiters as usize, queueing)
            .lower("grant_ns", granting.wall.as_nanos() as f64 / f64::from(waiters))
            .lower("steps_per_waiter", (stats.steps - steps_before) as f64 / f64::from(waiters)))
    }

    /// Queues the crowd, and lets it through. Returns the time that each took.
    fn gather(self, locks: &LockManager) -> Result<(Elapsed, Elapsed)> {
        let mut running = locks.handle();
        running.lock(row(0), Mode::Exclusive)?;
        let mut holder = task(locks, Some(row(1)), row(0))?;
        ensure!(poll(&mut holder).is_pending(), "the holder did not wait");
        let waiter = |number| match self.formation {
            Formation::Queue => task(locks, None, row(1)),
            Formation::Chain => task(locks, Some(row(number + 1)), row(number)),
        };
        let mut tasks = (1..=self.waiters).map(waiter).collect::<Result<Vec<_>>>()?;

        let queued = time(|| Ok(tasks.iter_mut().all(|task| poll(task).is_pending())))?;
        ensure!(queued.output, "a waiter got a lock that is held");

        tasks.insert(0, holder);
        let mut done = Vec::with_capacity(tasks.len());
        let granted = time(|| {
            running.unlock_all_lasting();
            for turn in 0..tasks.len() {
                let is_early = tasks.get_mut(turn + 1).is_some_and(|next| poll(next).is_ready());
                ensure!(!is_early, "waiter {} was granted out of turn", turn + 1);
                let Poll::Ready(handle) = poll(&mut tasks[turn]) else {
                    bail!("waiter {turn} was not granted in its turn")
                };
                let mut handle = handle?;
                handle.unlock_all_lasting();
                done.push(handle);
            }
            Ok(())
        })?;
        let left = locks.snapshot().locks().len();
        ensure!(left == 0, "{left} locks outlived their waiters");
        Ok((queued.elapsed, granted.elapsed))
    }
}
