//! One life of a store: from opening it until it fails, or its work is done.

mod chores;
mod draft;
mod errors;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, ScopedJoinHandle};

use anyhow::Result;
use fastrand::Rng;
use pagecache::fs::FileSystem;
use parking_lot::Mutex;
use wal::Standby;

use self::errors::Cause;
use self::worker::Worker;
use crate::database::{Database, PRIMARY, STANDBY};
use crate::model::{Entry, Event, LifeNo, WriterId};
use crate::plan::Plan;

/// The surroundings of a life: a simulated disk, or a real one and a parent process.
pub trait World: Sync {
    fn file_system(&self) -> Arc<dyn FileSystem>;

    /// The directory that holds the stores.
    fn root(&self) -> &Path;

    fn tell(&self, event: Event);

    /// Whether the disk may have failed a call.
    fn has_failed(&self) -> bool;

    /// The work is done and the stores are about to close, which is the last chance to crash.
    fn before_closing(&self);
}

/// Lives for at most `calls` calls. An error is a broken promise, never a fault of the disk.
pub fn live(plan: &Plan, number: LifeNo, world: &dyn World, calls: usize) -> Result<()> {
    let mut rng = plan.calls_rng(number);
    let lived = Life::open(plan, number, world, calls).and_then(|(life, entries)| {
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
        Cause::Disk if world.has_failed() => Ok(()),
        _ => Err(error),
    })
}

struct Life<'a> {
    plan: &'a Plan,
    number: LifeNo,
    world: &'a dyn World,
    primary: Database,
    replica: Database,
    /// Whoever ships the log holds it.
    standby: Mutex<Standby>,
    may_back_up: AtomicBool,
    calls_left: AtomicUsize,
    is_closing: AtomicBool,
}

impl<'a> Life<'a> {
    /// Also returns the entries of the primary.
    fn open(
        plan: &'a Plan,
        number: LifeNo,
        world: &'a dyn World,
        calls: usize,
    ) -> Result<(Self, Vec<Entry>)> {
        let options = plan.store_options(world.file_system());
        let primary = Database::of(&options.open(world.root().join(PRIMARY))?)?;
        let contents = primary.contents()?;
        world.tell(Event::Opened(contents.clone()));

        let standby = options.open_standby(world.root().join(STANDBY))?;
        let life = Self {
            plan,
            number,
            world,
            primary,
            replica: Database::of(standby.store())?,
            standby: Mutex::new(standby),
            may_back_up: true.into(),
            calls_left: calls.into(),
            is_closing: false.into(),
        };
        Ok((life, contents.entries))
    }

    fn run_turns(&self, mut workers: Vec<Worker>, mut rng: Rng) -> Result<()> {
        while !workers.is_empty() && self.take_turn() {
            let at = rng.usize(..workers.len());
            if !workers[at].step(self)? {
                workers.swap_remove(at);
            }
        }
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
        let mut work = || {
            while self.take_turn() && worker.step(self)? {}
            Ok(())
        };
        work().inspect_err(|_| self.calls_left.store(0, SeqCst))
    }

    fn take_turn(&self) -> bool {
        self.calls_left.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok()
    }

    fn close(&self) -> Result<()> {
        self.is_closing.store(true, SeqCst);
        self.world.before_closing();
        let (store, position) = (self.primary.store(), self.primary.store().position());
        let primary = store.close().map(|()| self.world.tell(Event::Synced(position.into())));
        let standby = self.replica.store().close();
        Ok(primary.and(standby)?)
    }

    /// Lets an error pass if a user would have to expect it.
    fn excuse(&self, error: anyhow::Error) -> Result<()> {
        match Cause::of(&error) {
            Cause::Load => Ok(()),
            Cause::Disk if self.world.has_failed() => Ok(()),
            Cause::Closing if self.is_closing.load(SeqCst) => Ok(()),
            _ => {
                self.world.tell(Event::Failed(format!("{error:#}")));
                Err(error)
            }
        }
    }
}

fn join(thread: ScopedJoinHandle<'_, Result<()>>) -> Result<()> {
    thread.join().unwrap_or_else(|_| Err(anyhow::anyhow!("a thread panicked")))
}
