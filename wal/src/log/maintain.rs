//! Trimming, cutting and closing. Each takes effect with one change of the control file.

use pagecache::Lsn;

use super::error::{LogError, Result};
use super::scan::Scanner;
use super::shared::{Bar, Shared};
use super::stage::Turn;
use super::tail::Tail;

impl Shared {
    pub(super) fn trim_front(&self, start: u64) -> Result<()> {
        self.check_process()?;
        let _maintenance = self.maintenance.lock();
        self.check_writable()?;
        if start > self.start() {
            self.sync_to(start)?;
            let synced = self.synced.position();
            self.check_boundary(start, synced)?;
            self.update_control(|control| control.start_at(start, synced))?;
            self.quota.note_start(start);
        }
        self.retire_segments()?;
        // A resting log must look again at what it can give up.
        _ = self.wake_background();
        Ok(())
    }

    pub(super) fn cut_back(&self, end: u64) -> Result<()> {
        self.check_process()?;
        let _maintenance = self.maintenance.lock();
        self.check_writable()?;
        self.raise(Bar::Paused);
        self.ring.quiesce();
        let result = self.cut_paused(end);
        self.lift(Bar::Paused);
        self.quota.wake();
        _ = self.wake_background();
        result
    }

    fn cut_paused(&self, end: u64) -> Result<()> {
        // What stays must be durable, and this also settles everybody who waits for what goes.
        let old_end = self.ring.end();
        self.sync_to(old_end)?;
        self.check_boundary(end, old_end)?;
        if end == old_end {
            return Ok(());
        }
        if let (control, Some(files)) = &mut *self.control.lock() {
            files.make_room(control.bytes_with_next_epoch())?;
        }
        self.rewind_space(old_end, end, || self.rewind(end))
    }

    fn rewind(&self, end: u64) -> Result<()> {
        let leads = (self.synced.turn(u64::MAX), self.written.turn(u64::MAX));
        let (Turn::Lead(sync_lead), Turn::Lead(write_lead)) = leads else {
            return Err(self.stopped());
        };
        // Readers must not find the old end together with the new epoch.
        sync_lead.rewind(end);
        write_lead.rewind(end);
        self.update_control(|control| control.end_at(end))?;
        self.with_writer(|writer| {
            writer.tail =
                Tail::new(self.segments.clone(), self.space.open.clone(), self.salt(), end);
            self.ring.rewind(&mut writer.drain, end);
            Ok(())
        })?;
        write_lead.finish(end);
        sync_lead.finish(end);
        self.written.wake_all();
        self.synced.wake_all();
        Ok(())
    }

    pub(super) fn close(&self) -> Result<()> {
        self.check_process()?;
        let mut directory_lock = self.maintenance.lock();
        if self.is(Bar::Closed) {
            return self.check_not_poisoned();
        }
        self.raise(Bar::Closed);
        let result = if self.is(Bar::ReadOnly) { Ok(()) } else { self.seal() };
        self.dismiss_waiters();
        // In this order, so that no write can follow the release of the directory.
        self.control.lock().1 = None;
        *self.writer.lock() = None;
        self.close_segments();
        *directory_lock = None;
        result
    }

    /// Syncs everything, marks the log as closed cleanly, and gives back its spare space.
    fn seal(&self) -> Result<()> {
        self.ring.quiesce();
        self.check_not_poisoned()?;
        let end = self.ring.end();
        self.sync_to(end)?;
        if !std::thread::panicking() {
            self.update_control(|control| (control.synced, control.clean) = (end, true))?;
        }
        // The log is whole whether or not this works.
        if let Err(error) = self.shrink_to_close() {
            tracing::debug!(%error, "a closed log keeps its spare space");
        }
        Ok(())
    }

    pub(super) fn scanner(&self, position: u64) -> Scanner {
        Scanner::new(self.segments.clone(), self.control.lock().0.epochs.clone(), position)
    }

    /// Checks that a record starts at `position`, or that it is `limit`: an end of a record up to
    /// which the log is written.
    pub(super) fn check_boundary(&self, position: u64, limit: u64) -> Result<()> {
        let start = self.start();
        if !(start..=limit).contains(&position) {
            return Err(self.out_of_range(position));
        } else if position == start || position == limit {
            return Ok(());
        }
        match self.scanner(position).advance(limit) {
            Err(error) if error.is_defect() => {}
            verified => return verified.map(drop),
        }
        // Either the position or the record is bad, and only the records before it can tell.
        let mut scanner = self.scanner(start);
        while scanner.position() < position {
            scanner.advance(limit)?;
        }
        let inside = LogError::InsideRecord { lsn: Lsn::new(position) };
        if scanner.position() == position { Ok(()) } else { Err(inside) }
    }
}
