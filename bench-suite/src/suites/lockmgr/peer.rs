//! Other lock managers in the place of ours.

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::workload::{LOCKS_PER_BATCH, ROWS, Shape, Workload};
use crate::harness::{Run, Sample, Timed, on_threads};

/// The locks of one transaction.
#[derive(Debug)]
pub struct Request {
    /// What to lock, in this order.
    pub objects: Vec<u64>,
    /// Whether to lock them exclusively, or else in the weakest mode.
    pub is_exclusive: bool,
}

/// A lock manager.
pub trait OtherLocks: Sized + Sync + 'static {
    /// An empty manager whose table has this many partitions.
    fn new(partitions: u32) -> Result<Self>;

    /// Connects the thread with this `number`.
    fn locker(&self, number: usize) -> Result<impl Locker>;
}

/// One thread's connection to a lock manager.
pub trait Locker {
    /// Takes the locks, unless it is a deadlock's victim or is refused. Only if it `may_wait` does
    /// it queue behind a conflicting lock.
    fn lock(&mut self, request: &Request, may_wait: bool) -> Result<bool>;

    /// Ends the transaction.
    fn release_all(&mut self) -> Result<()>;
}

impl Workload {
    /// The body of an arm that runs it on an `L` with this many `partitions`.
    pub fn arm<L: OtherLocks>(&self, partitions: u32) -> impl Fn(&Run) -> Result<Sample> + use<L> {
        let workload = *self;
        move |_| workload.run_on(&L::new(partitions)?)
    }

    fn run_on(self, locks: &impl OtherLocks) -> Result<Sample> {
        let batch = LOCKS_PER_BATCH.div_ceil(self.shape.locks());
        let Timed { output, elapsed } = on_threads(self.threads, |worker| {
            let (mut locker, mut request) = (locks.locker(worker.index())?, self.request());
            let mut rng = Rng::with_seed(worker.index() as u64);
            let mut transaction = || {
                if request.is_exclusive {
                    request.objects.fill_with(|| rng.u64(..ROWS));
                }
                let has_locked = locker.lock(&request, true)?;
                locker.release_all().map(|()| has_locked)
            };
            transaction()?;
            worker.timed_from(|start| {
                let mut commits = 0;
                while commits == 0 || start.elapsed() < self.duration {
                    for _ in 0..batch {
                        commits += usize::from(transaction()?);
                    }
                }
                Ok(commits)
            })
        })?;
        self.check_on(locks)?;
        Ok(Sample::rate(output.iter().sum(), elapsed))
    }

    fn request(self) -> Request {
        let objects = (0..self.shape.locks().into()).collect();
        Request { objects, is_exclusive: matches!(self.shape, Shape::Rows) }
    }

    /// A transaction keeps a rival out until it ends, and no longer.
    fn check_on(self, locks: &impl OtherLocks) -> Result<()> {
        let (mut holder, mut rival) = (locks.locker(0)?, locks.locker(1)?);
        let strong = Request { is_exclusive: true, ..self.request() };
        ensure!(holder.lock(&self.request(), false)?, "a lock outlived its transaction");
        ensure!(!rival.lock(&strong, false)?, "a rival got a lock that is held");
        holder.release_all()?;
        ensure!(rival.lock(&strong, false)?, "a lock outlived its transaction");
        rival.release_all()
    }
}
