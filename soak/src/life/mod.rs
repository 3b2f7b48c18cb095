//! One life of a store: from opening it until it fails, or its work is done.

mod chores;
mod draft;
mod reads;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, ScopedJoinHandle};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use pagecache::fs::FileSystem;
use parking_lot::Mutex;
use wal::Standby;

use self::worker::Worker;
use crate::database::{Database, PRIMARY, STANDBY};
use crate::errors::Cause;
use crate::model::{Entry, Event, Key, LifeNo, WriterId};
use crate::plan::Plan;

/// The surroundings of a life: a simulated disk, or a real one and a parent process.
pub trait World: Sync {
    fn file_system(&self) -> Arc<dyn FileSystem>;

    /// The directory that holds the stores.
    fn root(&self) -> &Path;

    fn tell(&self, event: Event);

    /// Whether the disk may have failed a call, other than for a shortage.
    fn has_failed(&self) -> bool {
        false
    }

    /// Whether a call that begins now may lack space or descriptors.
    fn may_run_short(&self) -> bool {
        false
    }

    /// Whether the disk may hold other pages than were written.
    fn is_damaged(&self) -> bool {
        false
    }

    /// The work is done and the stores are about to close, which is the last chance to crash.
    fn before_closing(&self);
}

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
        Cause::Damage if world.is_damaged() => Ok(()),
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
    /// Where a reader is likely to meet a commit that is not yet durable.
    last_written: Mutex<Key>,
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
            last_written: Mutex::new(Key::shared(0)),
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
        let may_run_short = self.world.may_run_short();
        self.world.before_closing();
        let (store, position) = (self.primary.store(), self.primary.store().position());
        let primary = store.close().map(|()| self.world.tell(Event::Synced(position.into())));
        let standby = self.replica.store().close();
        [primary, standby]
            .into_iter()
            .filter_map(Result::err)
            .try_for_each(|error| self.excuse(error.into(), may_run_short))
    }

    /// Lets an error pass if a user would have to expect it. `may_run_short` is from before the call.
    fn excuse(&self, error: anyhow::Error, may_run_short: bool) -> Result<()> {
        let excused = match Cause::of(&error) {
            Cause::Load => Ok(()),
            Cause::Disk | Cause::Shortage(_) if self.world.has_failed() => Ok(()),
            Cause::Shortage(shortage) if may_run_short => {
                self.world.tell(Event::Lacked(shortage));
                self.expect_sound().with_context(|| format!("after \"{error:#}\""))
            }
            Cause::Damage if self.world.is_damaged() => {
                self.world.tell(Event::MetDamage);
                self.expect_sound().with_context(|| format!("after \"{error:#}\""))
            }
            Cause::Closing if self.is_closing.load(SeqCst) => Ok(()),
            _ => Err(error),
        };
        excused.inspect_err(|error| self.world.tell(Event::Failed(format!("{error:#}"))))
    }

    /// Only a failed I/O may poison a store.
    fn expect_sound(&self) -> Result<()> {
        // Asking first, as a crash or a close may come in between.
        let is_primary_sound = self.primary.store().is_writable();
        let is_standby_sound = self.replica.store().pool().poison_cause().is_none();
        if !self.world.has_failed() && !self.is_closing.load(SeqCst) {
            ensure!(is_primary_sound, "the primary is poisoned");
            ensure!(is_standby_sound, "the standby is poisoned");
        }
        Ok(())
    }
}

fn join(thread: ScopedJoinHandle<'_, Result<()>>) -> Result<()> {
    thread.join().unwrap_or_else(|_| Err(anyhow::anyhow!("a thread panicked")))
}
