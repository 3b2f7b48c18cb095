//! Whether a change may begin. A thread that can wait for checkpoints does so. One that holds
//! latches cannot, since a checkpoint waits for those, and is refused once a limit is passed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::exclusion::{Caller, Exclusion, Pass, Scope};
use super::holds::{Latches, holds_anything};
use crate::LogError;
use crate::store::checkpoint::{Checkpointer, Schedule};
use crate::store::error::{Result, StoreError};
use crate::store::format::State;
use crate::store::storage::{Mode, Storage};

/// What the steps of one change may log however low the limits are: 32 page images.
const STEP_BYTES_MIN: u64 = 256 << 10;

/// Lets a change latch pages of one store, and commit to it. While it lives, its thread counts as
/// holding latches there.
pub struct Ticket<'a> {
    /// What has been committed under it.
    pub logged_bytes: u64,
    pub pass: Pass<'a>,
    _latches: Latches,
}

pub struct Admission {
    storage: Arc<Storage>,
    schedule: Arc<Schedule>,
    checkpointer: Arc<Checkpointer>,
    pub exclusion: Exclusion,
}

impl Admission {
    pub fn new(storage: Arc<Storage>, checkpointer: Arc<Checkpointer>) -> Self {
        let (schedule, exclusion) = (Arc::clone(&checkpointer.schedule), Exclusion::new());
        Self { storage, schedule, checkpointer, exclusion }
    }

    #[inline]
    pub fn admit(&self, scope: Scope) -> Result<Ticket<'_>> {
        if self.schedule.is_behind() {
            self.hold_back()?;
        }
        Ok(self.ticket(self.pass(scope)?))
    }

    /// `None` if [`Admission::admit`] might wait or fail.
    #[inline(always)]
    pub fn admit_now(&self, scope: Scope) -> Option<Ticket<'_>> {
        if self.schedule.is_behind() {
            return None;
        }
        match self.exclusion.enter_quickly(scope) {
            Some(pass) => Some(self.ticket(pass)),
            None => self.admit_now_slowly(scope),
        }
    }

    #[cold]
    #[inline(never)]
    fn admit_now_slowly(&self, scope: Scope) -> Option<Ticket<'_>> {
        self.pass_slowly(scope, Caller::GivesUp).ok().map(|pass| self.ticket(pass))
    }

    /// Waits for a long change that is in the way.
    #[inline]
    pub fn pass(&self, scope: Scope) -> Result<Pass<'_>> {
        self.exclusion
            .enter_quickly(scope)
            .map_or_else(|| self.pass_slowly(scope, Caller::Waits), Ok)
    }

    #[cold]
    #[inline(never)]
    fn pass_slowly(&self, scope: Scope, caller: Caller) -> Result<Pass<'_>> {
        self.storage.check_open()?;
        let caller = if holds_anything(&self.storage) { Caller::IsNested } else { caller };
        self.exclusion.enter(scope, caller)
    }

    #[inline(always)]
    fn ticket<'a>(&self, pass: Pass<'a>) -> Ticket<'a> {
        Ticket { logged_bytes: 0, pass, _latches: Latches::new(&self.storage) }
    }

    /// Comes before each commit. An admitted change may finish, unless it goes on for so long that
    /// it alone would call for a checkpoint.
    #[inline]
    pub fn check_step(&self, ticket: &Ticket<'_>) -> Result<()> {
        let settings = &self.storage.settings;
        let trigger = || settings.checkpoint_bytes.min(settings.log_quarter());
        let is_long = ticket.logged_bytes > STEP_BYTES_MIN && ticket.logged_bytes > trigger();
        if is_long { self.check_limits() } else { Ok(()) }
    }

    /// Back-pressure for a thread that cannot wait.
    #[cold]
    fn check_limits(&self) -> Result<()> {
        if self.storage.is(Mode::Primary)
            && (self.storage.log.is_full() || self.schedule.is_overdue())
        {
            return Err(self.refusal(Duration::ZERO));
        }
        Ok(())
    }

    fn refusal(&self, waited: Duration) -> StoreError {
        match self.storage.log.is_full() {
            true => LogError::Full { limit: self.storage.settings.log.bytes_max, waited }.into(),
            false => StoreError::CheckpointOverdue { waited },
        }
    }

    /// Keeps a writer from outrunning the checkpoints.
    #[cold]
    fn hold_back(&self) -> Result<()> {
        let (storage, schedule) = (&*self.storage, &*self.schedule);
        if Latches::is_held(storage) {
            return self.check_limits();
        }
        storage.check_process()?;
        if !storage.is(Mode::Primary) {
            return Ok(());
        }
        if schedule.lacks_space() {
            self.make_space()?;
        }
        // The wait ends when the next checkpoint begins, even if others then outrun that one too.
        let (cycle, since) = (schedule.cycle(), Instant::now());
        loop {
            let is_running = self.pause_or_start_checkpoint()?;
            // The checkpoint that is running may leave the log full, and then another must follow.
            let must_wait = schedule.is_overdue() || is_running && storage.log.is_full();
            if !must_wait || schedule.cycle() != cycle || !storage.is(Mode::Primary) {
                return storage.log.wait_for_room().map_err(|error| storage.log_failed(error));
            }
            if since.elapsed() >= storage.settings.log.full_timeout {
                return Err(self.refusal(since.elapsed()));
            }
            schedule.pause_in(cycle);
        }
    }

    /// Returns once the checkpoint that a lack of space calls for has run, on any thread.
    fn make_space(&self) -> Result<()> {
        let waited = self.storage.settings.log.full_timeout;
        let turn = self.checkpointer.turn.try_lock_for(waited);
        let turn = turn.ok_or(StoreError::CheckpointOverdue { waited })?;
        if !self.schedule.lacks_space() {
            return Ok(());
        }
        match self.checkpointer.run(&turn, State::Running) {
            // The change may fit all the same, and otherwise says so itself.
            Err(error) if error.is_disk_full() && self.storage.check_open().is_ok() => Ok(()),
            outcome => outcome,
        }
    }

    /// Waits briefly for a running checkpoint, or else sees that one starts, on this thread if there
    /// is no other. Says whether another thread was in the middle of one.
    fn pause_or_start_checkpoint(&self) -> Result<bool> {
        let (storage, schedule) = (&*self.storage, &*self.schedule);
        if schedule.pause() {
            storage.counters.writer_pauses.add(1);
            return Ok(true);
        }
        let is_urgent = storage.log.is_full() || schedule.is_overdue();
        if storage.settings.background && (!is_urgent || schedule.request()) {
            return Ok(false);
        }
        let Some(turn) = self.checkpointer.turn.try_lock() else { return Ok(true) };
        if schedule.is_behind() {
            self.checkpointer.run(&turn, State::Running)?;
        }
        Ok(false)
    }
}
