//! Trimming, cutting and closing. Each takes effect with one change of the control file.

use super::control::Control;
use super::error::Result;
use super::shared::Shared;
use super::status::State;
use super::tail::Tail;

impl Shared {
    pub(super) fn trim_front(&self, start: u64) -> Result<()> {
        self.status().check_process()?;
        let _maintenance = self.maintenance.lock();
        self.status().check_writable()?;
        if start > self.storage.start() {
            self.sync_to(start)?;
            let synced = self.synced.position();
            self.check_boundary(start, synced)?;
            self.update_control(|control| control.start_at(start, synced))?;
            self.quota.note_start(start);
        }
        self.space.with_allocator(&self.storage, |it| it.retire(self.storage.start()))?;
        // A resting log must look again at what it can give up.
        self.wake_background();
        Ok(())
    }

    pub(super) fn cut_back(&self, end: u64) -> Result<()> {
        self.status().check_process()?;
        let _maintenance = self.maintenance.lock();
        self.status().check_writable()?;
        self.status().set(State::Paused);
        self.ring.quiesce();
        let result = self.cut_paused(end);
        self.status().unpause();
        self.quota.wake();
        self.wake_background();
        result
    }

    pub(super) fn update_control(&self, change: impl FnOnce(&mut Control)) -> Result<()> {
        self.or_poison(|| self.storage.update_control(change))
    }

    fn cut_paused(&self, end: u64) -> Result<()> {
        // What stays must be durable, and this also ends the waits for what goes.
        let old_end = self.ring.end();
        self.sync_to(old_end)?;
        self.check_boundary(end, old_end)?;
        if end == old_end {
            return Ok(());
        }
        self.storage.make_room_for_epoch()?;
        self.mirror.unmap_for_cut(&self.ring, end);
        self.space.rewind(&self.storage, end..old_end, || self.rewind(end))
    }

    fn rewind(&self, end: u64) -> Result<()> {
        let leads = self.synced.lead().zip(self.written.lead());
        let (sync_lead, write_lead) = leads.ok_or_else(|| self.status().stopped())?;
        // Readers must not find the old end together with the new epoch.
        sync_lead.rewind(end);
        write_lead.rewind(end);
        self.update_control(|control| control.end_at(end, 0))?;
        self.with_tail(|tail, drain| {
            *tail = Tail::new(self.storage.segments.clone(), self.storage.salt(), end);
            self.ring.rewind(drain, end);
            Ok(())
        })?;
        write_lead.finish(end);
        sync_lead.finish(end);
        self.written.wake_up_to(u64::MAX);
        self.synced.wake_up_to(u64::MAX);
        Ok(())
    }

    pub(super) fn close(&self) -> Result<()> {
        self.status().check_process()?;
        let mut directory_lock = self.maintenance.lock();
        if self.status().is(State::Closed) {
            return self.status().check_not_poisoned();
        }
        self.status().set(State::Closed);
        let result =
            if self.status().is(State::ReadOnly) { Ok(()) } else { self.sync_and_mark_closed() };
        self.fail_waiters();
        // In this order, so that no write can follow the release of the directory.
        self.mirror.close(&self.ring);
        self.storage.close();
        self.space.close(&self.storage);
        *directory_lock = None;
        result
    }

    /// Syncs everything, marks the log as closed cleanly, and gives back its spare space.
    fn sync_and_mark_closed(&self) -> Result<()> {
        self.ring.quiesce();
        self.status().check_not_poisoned()?;
        let end = self.ring.end();
        self.sync_to(end)?;
        assert_eq!(self.synced.position(), self.ring.end(), "a closed log admits no append");
        if !std::thread::panicking() {
            self.update_control(|control| (control.synced, control.clean) = (end, true))?;
        }
        // The log is whole whether or not this works.
        if let Err(error) = self.remove_mirror().and(self.space.shrink_to_close(&self.storage)) {
            tracing::debug!(%error, "a closed log keeps its spare space");
        }
        Ok(())
    }
}
