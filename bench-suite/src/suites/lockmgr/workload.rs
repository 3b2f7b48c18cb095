//! Running one kind of transaction on one arm, and checking that its locks were real.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use lockmgr::reference::Arm;
use lockmgr::{FileId, Handle, LockError, LockManager, LockOptions, Mode, Tag};

use crate::harness::{Sample, Timed, on_threads};

pub const ROWS: u64 = 10_000_000;
const ROWS_PER_TRANSACTION: u32 = 10;
/// About this many locks are taken between two looks at the clock.
pub const LOCKS_PER_BATCH: u32 = 2048;

/// What a transaction locks.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// This many relations, weakly. Every thread locks the same ones.
    Relations(u32),
    /// Random rows, exclusively.
    Rows,
}

impl Shape {
    pub fn locks(self) -> u32 {
        match self {
            Self::Relations(count) => count,
            Self::Rows => ROWS_PER_TRANSACTION,
        }
    }

    #[inline]
    fn for_each<E>(
        self,
        rng: &mut Rng,
        mut visit: impl FnMut(Tag, Mode) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut numbers = 0..self.locks();
        match self {
            Self::Relations(_) => numbers
                .try_for_each(|file| visit(Tag::relation(FileId::new(file)), Mode::AccessShare)),
            Self::Rows => numbers.try_for_each(|_| {
                visit(Tag::key(FileId::new(0), rng.u64(..ROWS)), Mode::Exclusive)
            }),
        }
    }

    fn take(self, handle: &mut Handle, rng: &mut Rng) -> Result<(), LockError> {
        self.for_each(rng, |tag, mode| handle.lock(tag, mode))
    }
}

/// Threads that repeat one kind of transaction for a fixed time.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub(super) shape: Shape,
    pub(super) threads: usize,
    pub(super) duration: Duration,
    /// The size of one transaction that each handle runs before the clock starts.
    pub(super) locks_before: u32,
}

#[derive(Default)]
struct Tally {
    commits: usize,
    locking: Duration,
    committing: Duration,
}

impl Workload {
    pub(super) fn throughput(self, arm: Option<Arm>) -> Result<Sample> {
        let timed = self.run(arm, |handle, rng, _| {
            let mut txn = handle.begin();
            self.shape.take(&mut txn, rng)?;
            txn.commit();
            Ok(())
        })?;
        Ok(Sample::rate(timed.output.commits, timed.elapsed))
    }

    /// Reads the clock three times in each transaction, so it suits only large ones.
    pub(super) fn phases(self, arm: Option<Arm>) -> Result<Sample> {
        let Timed { output: tally, elapsed } = self.run(arm, |handle, rng, tally| {
            let began = Instant::now();
            let mut txn = handle.begin();
            self.shape.take(&mut txn, rng)?;
            let locked = Instant::now();
            txn.commit();
            tally.committing += locked.elapsed();
            tally.locking += locked - began;
            Ok(())
        })?;
        let mean_ns = |total: Duration| total.as_nanos() as f64 / tally.commits as f64;
        Ok(Sample::rate(tally.commits, elapsed)
            .lower("lock_ns", mean_ns(tally.locking))
            .lower("commit_ns", mean_ns(tally.committing)))
    }

    fn run(
        self,
        arm: Option<Arm>,
        transaction: impl Fn(&mut Handle, &mut Rng, &mut Tally) -> Result<(), LockError> + Sync,
    ) -> Result<Timed<Tally>> {
        let locks = arm.into_iter().fold(LockOptions::new(), LockOptions::reference).build()?;
        let batch = LOCKS_PER_BATCH.div_ceil(self.shape.locks());
        let Timed { output, elapsed } = on_threads(self.threads, |worker| {
            let (mut handle, mut rng) = (locks.handle(), Rng::with_seed(worker.index() as u64));
            Shape::Relations(self.locks_before).take(&mut handle.begin(), &mut rng)?;
            // A warm-up, which may be a deadlock's victim like any other transaction.
            let _ = transaction(&mut handle, &mut rng, &mut Tally::default());
            let mut tally = Tally::default();
            worker.timed_from(|start| {
                while tally.commits == 0 || start.elapsed() < self.duration {
                    for _ in 0..batch {
                        match transaction(&mut handle, &mut rng, &mut tally) {
                            Ok(()) => tally.commits += 1,
                            Err(LockError::Deadlock { .. }) if self.threads > 1 => {}
                            Err(error) => return Err(error),
                        }
                    }
                }
                Ok(())
            })?;
            Ok((handle, tally))
        })?;

        let (mut handles, tallies): (Vec<_>, Vec<_>) = output.into_iter().unzip();
        self.check(&locks, &mut handles[0])?;
        let output = tallies.into_iter().fold(Tally::default(), |sum, tally| Tally {
            commits: sum.commits + tally.commits,
            locking: sum.locking + tally.locking,
            committing: sum.committing + tally.committing,
        });
        Ok(Timed { output, elapsed })
    }

    /// The commits left nothing behind, and one more such transaction keeps a rival out.
    fn check(self, locks: &LockManager, handle: &mut Handle) -> Result<()> {
        let left = locks.snapshot().locks().len();
        ensure!(left == 0, "{left} locks outlived their transactions");
        let mut rival = locks.handle();
        let mut txn = handle.begin();
        self.shape.take(&mut txn, &mut Rng::with_seed(0))?;
        self.shape.for_each(&mut Rng::with_seed(0), |tag, _| {
            let answer = rival.try_lock(tag, Mode::AccessExclusive);
            ensure!(answer == Err(LockError::WouldBlock), "a rival for {tag} got {answer:?}");
            Ok(())
        })
    }
}
