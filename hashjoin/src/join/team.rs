//! Handles that share one step of a join, and find out which of them is the last to leave.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::meter::ThreadShare;
use crate::plan::Context;
use crate::{Error, Result};

struct Team<T> {
    /// `None` once the step has failed or ended.
    shared: Option<T>,
    members: usize,
}

/// One handle's membership.
pub struct Member<T> {
    team: Arc<Mutex<Team<T>>>,
    thread_share: Option<ThreadShare>,
    /// Whether dropping it would leave the others with a wrong answer.
    pub is_needed: bool,
    has_left: bool,
}

impl<T> Member<T> {
    pub fn first(shared: T) -> Self {
        Self::of(Arc::new(Mutex::new(Team { shared: Some(shared), members: 1 })))
    }

    pub fn fork(&self) -> Self {
        self.team.lock().members += 1;
        Self::of(Arc::clone(&self.team))
    }

    fn of(team: Arc<Mutex<Team<T>>>) -> Self {
        Self { team, thread_share: None, is_needed: false, has_left: false }
    }

    /// Checks that work can go on, and takes a thread's share of the budget the first time.
    pub fn start_work<F>(&mut self, context: &Context<F>) -> Result<()> {
        drop(self.shared()?);
        if self.thread_share.is_none() {
            self.thread_share = Some(context.meter.take_thread_share(&context.limits)?);
        }
        Ok(())
    }

    pub fn end_work(&mut self) {
        self.thread_share = None;
    }

    pub fn shared(&self) -> Result<MappedMutexGuard<'_, T>> {
        MutexGuard::try_map(self.team.lock(), |team| team.shared.as_mut())
            .map_err(|_| Error::Abandoned)
    }

    /// Fails the step for everybody if `outcome` is an error, since rows may have been lost.
    pub fn fail_on_error<R>(&self, outcome: Result<R>) -> Result<R> {
        outcome.inspect_err(|_| self.team.lock().shared = None)
    }

    /// Like [`Member::fail_on_error`], for what [`attempt`] gave. A panic goes on once the step
    /// has failed, so that a caller who catches it cannot go on without the rows that were at hand.
    pub fn fail_on_error_or_panic<R>(&self, attempt: thread::Result<Result<R>>) -> Result<R> {
        self.fail_on_error(attempt.unwrap_or_else(|panic| {
            self.team.lock().shared = None;
            resume_unwind(panic)
        }))
    }

    /// The last to leave gets what was shared.
    pub fn leave(mut self) -> Result<Option<T>> {
        self.has_left = true;
        let mut team = self.team.lock();
        team.members -= 1;
        if team.shared.is_none() {
            return Err(Error::Abandoned);
        }
        Ok(if team.members == 0 { team.shared.take() } else { None })
    }
}

impl<T> Drop for Member<T> {
    fn drop(&mut self) {
        if !self.has_left {
            let mut team = self.team.lock();
            team.members -= 1;
            if self.is_needed {
                team.shared = None;
            }
        }
    }
}

/// Does work that runs the caller's filter or file system, for [`Member::fail_on_error_or_panic`].
pub fn attempt<R>(work: impl FnOnce() -> R) -> thread::Result<R> {
    catch_unwind(AssertUnwindSafe(work))
}
