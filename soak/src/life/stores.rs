//! The open stores of one life, which all of its workers share.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use wal::{Durability, Lsn, Standby};

use super::World;
use crate::database::{Database, PRIMARY, STANDBY};
use crate::errors::Cause;
use crate::model::{Activity, Entry, Event, Key, LifeNo};
use crate::plan::Plan;

pub struct Life<'a> {
    pub plan: &'a Plan,
    pub number: LifeNo,
    pub world: &'a dyn World,
    pub primary: Database,
    pub replica: Database,
    /// Whoever ships the log holds it.
    pub standby: Mutex<Standby>,
    /// Where a reader is likely to meet a commit that is not yet durable.
    pub last_written: Mutex<Key>,
    pub may_back_up: AtomicBool,
    pub calls_left: AtomicUsize,
    pub is_closing: AtomicBool,
}

impl<'a> Life<'a> {
    /// Also returns the entries of the primary.
    pub fn open(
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

    pub fn take_turn(&self) -> bool {
        self.calls_left.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok()
    }

    pub fn count(&self, activity: Activity) {
        self.world.tell(Event::Did(activity));
    }

    pub fn acknowledge(&self, position: Lsn, durability: Durability) {
        if let Some(event) = Event::of_durability(position, durability) {
            self.world.tell(event);
        }
    }

    pub fn close(&self) -> Result<()> {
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
    pub fn excuse(&self, error: anyhow::Error, may_run_short: bool) -> Result<()> {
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
            Cause::SnapshotLost if may_lose_snapshot(self.plan, self.world, may_run_short) => {
                self.count(Activity::SnapshotLost);
                self.expect_sound().with_context(|| format!("after \"{error:#}\""))
            }
            Cause::Closing if self.is_closing.load(SeqCst) => Ok(()),
            _ => Err(error),
        };
        excused.inspect_err(|error| self.world.tell(Event::Failed(format!("{error:#}"))))
    }

    /// Only a failed I/O may poison a store.
    pub fn expect_sound(&self) -> Result<()> {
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

/// Whether a fault explains that a page could not be read, or not be put in the scratch file.
pub fn may_lose_snapshot(plan: &Plan, world: &dyn World, may_run_short: bool) -> bool {
    world.has_failed() || world.is_damaged() || may_run_short && plan.uses_scratch()
}
