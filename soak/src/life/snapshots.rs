//! Snapshots of the primary and the standby, which a worker holds while everything else goes on.

use anyhow::{Result, ensure};
use wal::Durability;

use super::held_snapshot::HeldSnapshot;
use super::stores::Life;
use super::worker::Worker;
use crate::model::{Activity, Answer, Contents, Event, Extent, Outlasts, Position};

impl Worker {
    /// Takes a snapshot, or reads the one that it took some turns ago.
    pub(super) fn use_snapshot(&mut self, life: &Life<'_>) -> Result<()> {
        let Some(held) = self.snapshot.take() else {
            self.snapshot = Some(self.take_snapshot(life)?);
            return Ok(());
        };
        self.read_snapshot(life, &held)?;
        self.snapshot = (self.rng.u8(..4) == 0).then_some(held);
        Ok(())
    }

    /// Reads the snapshot that it still holds when its work is done.
    pub(super) fn finish(mut self, life: &Life<'_>) -> Result<()> {
        let may_run_short = life.world.may_run_short();
        let read = self.snapshot.take().map_or(Ok(()), |held| self.read_snapshot(life, &held));
        read.or_else(|error| life.excuse(error, may_run_short))
    }

    fn take_snapshot(&mut self, life: &Life<'_>) -> Result<HeldSnapshot> {
        let (is_of_standby, may_run_short) = (self.rng.u8(..3) == 0, life.world.may_run_short());
        let (database, durability) = match is_of_standby {
            true => (&life.replica, Durability::Buffered),
            false => (&life.primary, self.read_durability()),
        };
        let after = database.store().position().into();
        let [large, small] = database.indexes.each_ref().map(|it| it.with_durability(durability));
        let first = large.snapshot();
        let indexes = [first.clone(), first.of(&small)?];
        Ok(HeldSnapshot { indexes, is_of_standby, durability, after, may_run_short })
    }

    fn read_snapshot(&mut self, life: &Life<'_>, held: &HeldSnapshot) -> Result<()> {
        let keys = [self.shared_key(), self.private_key(life), *life.last_written.lock()];
        let entries = match held.read(keys, self.rng.u8(..4) == 0) {
            Ok(entries) => entries,
            Err(error) => return life.excuse(life.allow_no_shortage(error), held.may_run_short),
        };
        let (position, after) = (Position::from(held.indexes[0].store().position()), held.after);
        ensure!(position >= after, "a snapshot that was taken at {after} is at {position}");
        if let Some(outlasts) = Outlasts::of(held.durability) {
            let (reader, extent, entries) = (self.id, Extent::All, entries.clone());
            life.world.tell(Event::Read(Answer { reader, outlasts, after, extent, entries }));
        }
        life.world.tell(Event::Snapshot(Contents { position, entries }));
        let database = if held.is_of_standby { &life.replica } else { &life.primary };
        if database.store().stats().snapshot_disk_bytes > 0 {
            life.count(Activity::SnapshotBesideScratch);
        }
        if held.is_of_standby {
            life.count(Activity::StandbySnapshot);
        }
        Ok(())
    }
}
