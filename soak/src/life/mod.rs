//! One life of a store: from opening it until it fails, or its work is done.

mod choices;
mod chores;
mod draft;
mod held_snapshot;
mod long;
mod own_work;
mod reads;
mod snapshots;
mod stores;
mod transactions;
mod transfers;
mod worker;
mod world;

use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, ScopedJoinHandle};

use anyhow::Result;
use fastrand::Rng;

use self::stores::{Life, may_lose_snapshot};
use self::worker::Worker;
pub use self::world::World;
use crate::errors::Cause;
use crate::model::{LifeNo, WriterId};
use crate::plan::Plan;

/// Lives for at most `calls` calls. An error is a broken promise, never a fault of the disk.
pub fn live(plan: &Plan, number: LifeNo, world: &dyn World, calls: usize) -> Result<()> {
    let (mut rng, may_run_short) = (plan.calls_rng(number), world.may_run_short());
    let opened = Life::open(plan, number, world, calls);
    let has_opened = opened.is_ok();
    let lived = opened.and_then(|(life, entries)| {
        // Whole lives grow or shrink, so that buckets both split and merge.
        let grows = number.0 == 0 || rng.u8(..3) > 0;
        let hire = |id| Worker::new(WriterId(id), number, &entries, grows, rng.fork());
        let workers = (0..plan.writers).map(hire).collect();
        if plan.has_threads() {
            life.run_threads(workers, rng)
        } else {
            life.run_turns(workers, rng)
        }
    });
    lived.or_else(|error| match Cause::of(&error) {
        Cause::Disk | Cause::Shortage(_) if world.has_failed() => Ok(()),
        Cause::Shortage(_) if may_run_short && !has_opened => Ok(()),
        Cause::SnapshotLost if !has_opened && may_lose_snapshot(plan, world, may_run_short) => {
            Ok(())
        }
        Cause::Damage if world.is_damaged() => Ok(()),
        _ => Err(error),
    })
}

impl Life<'_> {
    fn run_turns(&self, mut workers: Vec<Worker>, mut rng: Rng) -> Result<()> {
        while !workers.is_empty() && self.take_turn() {
            let at = rng.usize(..workers.len());
            if !workers[at].step(self)? {
                workers.swap_remove(at);
            }
        }
        workers.into_iter().try_for_each(|worker| worker.finish(self))?;
        self.close()
    }

    fn run_threads(&self, workers: Vec<Worker>, mut rng: Rng) -> Result<()> {
        thread::scope(|scope| {
            let follower = rng.bool().then(|| scope.spawn(|| self.follow(rng)));
            let workers: Vec<_> =
                workers.into_iter().map(|worker| scope.spawn(|| self.employ(worker))).collect();
            let mut outcomes: Vec<_> = workers.into_iter().map(join).collect();
            // Closing the primary ends the follower's stream.
            let closed = self.close();
            outcomes.extend(follower.map(join));
            outcomes.into_iter().try_for_each(|outcome| outcome).and(closed)
        })
    }

    fn employ(&self, mut worker: Worker) -> Result<()> {
        let work = || {
            while self.take_turn() && worker.step(self)? {}
            worker.finish(self)
        };
        work().inspect_err(|_| self.calls_left.store(0, SeqCst))
    }
}

fn join(thread: ScopedJoinHandle<'_, Result<()>>) -> Result<()> {
    thread.join().unwrap_or_else(|_| Err(anyhow::anyhow!("a thread panicked")))
}
