//! What runs beside the writes: maintenance, the backup, and shipping the log to the standby.

use std::io::Read;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Result, ensure};
use fastrand::Rng;
use wal::{Standby, StoreError, StreamFault};

use super::stores::Life;
use crate::database::{STANDBY, backup_dir, check};
use crate::model::{Activity, Event, INDEXES};

impl Life<'_> {
    pub(super) fn do_chore(&self, rng: &mut Rng) -> Result<()> {
        let index = &self.primary.indexes[rng.usize(..INDEXES)];
        let activity = match rng.u8(..6) {
            0 => index.vacuum().map(|()| Activity::Vacuum)?,
            1 => index.compact().map(|()| Activity::Compact)?,
            _ => return self.do_chore_without_commits(rng),
        };
        self.count(activity);
        Ok(())
    }

    /// One that need not wait for a long change.
    pub(super) fn do_chore_without_commits(&self, rng: &mut Rng) -> Result<()> {
        let activity = match rng.u8(..8) {
            0..2 => {
                let position = self.primary.store().position();
                self.primary.store().checkpoint()?;
                self.world.tell(Event::Synced(position.into()));
                Activity::Checkpoint
            }
            2..4 => {
                let database = if rng.bool() { &self.primary } else { &self.replica };
                let index = &database.indexes[rng.usize(..INDEXES)];
                _ = check(index).map_err(|it| self.allow_no_shortage(it))?;
                Activity::Check
            }
            4 => return self.back_up(),
            _ => return self.standby.try_lock().map_or(Ok(()), |it| self.ship(&it, false, rng)),
        };
        self.count(activity);
        Ok(())
    }

    fn back_up(&self) -> Result<()> {
        if self.may_back_up.swap(false, SeqCst) {
            let before = self.primary.store().position();
            let end = self.primary.store().backup(backup_dir(self.world.root(), self.number))?;
            ensure!(end >= before, "a backup that began at {before} ends at {end}");
            self.world.tell(Event::BackedUp(end.into()));
        }
        Ok(())
    }

    /// Keeps the standby on a live stream until the life ends.
    pub(super) fn follow(&self, mut rng: Rng) -> Result<()> {
        let standby = self.standby.lock();
        while !self.is_closing.load(SeqCst) {
            let may_run_short = self.world.may_run_short();
            if let Err(error) = self.ship(&standby, true, &mut rng) {
                return self.excuse(error, may_run_short);
            }
        }
        Ok(())
    }

    /// Ships the log over a connection that may break at any byte.
    fn ship(&self, standby: &Standby, is_live: bool, rng: &mut Rng) -> Result<()> {
        let store = self.primary.store();
        let (before, stream) = (store.position(), store.ship(standby.position()?)?);
        let stream = if is_live { stream.follow() } else { stream };
        let breaks = is_live || rng.u8(..4) == 0;
        let mut stream = stream.take(if breaks { rng.u64(..1 << 20) } else { u64::MAX });
        let position = match standby.apply(&mut stream) {
            Err(StoreError::Stream(StreamFault::Truncated { .. })) if stream.limit() == 0 => {
                standby.position()?
            }
            applied => {
                let end = applied?;
                ensure!(end >= before, "a stream that began at {before} ends at {end}");
                end
            }
        };
        self.world.tell(Event::Shipped(position.into()));
        Ok(store.keep_log(STANDBY, position)?)
    }
}
