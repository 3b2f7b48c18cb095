//! A request's way to its grant: the ledger, the fast path, the table, and at last a queue.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::Handle;
use crate::cancel::Watch;
use crate::conflicts::ModeNo;
use crate::deadlock::{Admission, Patience};
use crate::held::{Held, Route};
use crate::ledger::{Depth, on_ledger};
use crate::release::Release;
use crate::signal::thread_waker;
use crate::sync::{IS_MODEL, thread};
use crate::table::{Verdict, Waiter};
use crate::{CancelToken, LockError, LockMode, LockTag};

/// How often a waiter looks for its grant before it parks.
const SPINS: usize = if IS_MODEL { 1 } else { 100 };

#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) owner: Depth,
    pub(super) patience: Patience,
    /// Whether the request may overdraw the limit on locks.
    pub(super) past_limit: bool,
}

/// A request that is in a queue, or was granted there and is not yet in the ledger.
pub(super) struct Pending<T> {
    held: Held<T>,
    owner: Depth,
    since: Instant,
    watch: Option<Watch>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Granted,
    Queued,
}

impl<T: LockTag, M: LockMode> Handle<T, M> {
    /// Takes the lock if it can be had at once, and otherwise queues for it if `terms` allow.
    #[inline]
    pub(super) fn start(
        &mut self,
        tag: T,
        mode: M,
        terms: Terms,
    ) -> Result<Progress, LockError<T, M>> {
        self.abandon_pending();
        let Some(mode) = ModeNo::of(mode) else { return Err(LockError::UnknownMode(mode)) };
        // Built once and then borrowed: copying a tag that was only just written stalls the CPU.
        let mut held = Held { key: self.shared.key(tag), mode, route: Route::Table };
        if on_ledger!(&mut self.ledger, reenter(terms.owner, &held.key, mode)) {
            return Ok(Progress::Granted);
        }
        held.route = self.route(&held.key.tag, mode);
        self.pay(terms)?;
        match self.try_take(&mut held) {
            Verdict::Free => {
                on_ledger!(&mut self.ledger, record(terms.owner, held));
                Ok(Progress::Granted)
            }
            verdict => self.contend(held, verdict, terms),
        }
    }

    #[inline]
    fn route(&self, tag: &T, mode: ModeNo) -> Route {
        let conflicts = &self.shared.table.conflicts;
        if conflicts.weak.meets(mode) && (self.shared.is_hot)(tag) {
            Route::Fast
        } else if conflicts.strong.meets(mode) && (self.shared.is_hot)(tag) {
            Route::Strong
        } else {
            Route::Table
        }
    }

    /// Counts one more lock against the limit, if there is one.
    #[inline]
    fn pay(&self, terms: Terms) -> Result<(), LockError<T, M>> {
        let Some(quota) = &self.shared.quota else { return Ok(()) };
        if !quota.try_spend(&self.member.allowance, &self.shared.fast_path.members) {
            if !terms.past_limit {
                return Err(LockError::LimitReached { limit: quota.limit });
            }
            self.member.allowance.overdraw();
        }
        Ok(())
    }

    /// Takes the lock if it conflicts with nobody, and notes where.
    #[inline]
    fn try_take(&self, held: &mut Held<T>) -> Verdict {
        let shared = &*self.shared;
        match held.route {
            Route::Fast if shared.fast_path.try_take(&self.member, held) => return Verdict::Free,
            Route::Fast => held.route = Route::Table,
            Route::Strong => shared.fast_path.close(&held.key, &shared.table),
            Route::Table => {}
        }
        shared.table.try_grant(&held.key, self.member.party, held.mode)
    }

    #[cold]
    fn contend(
        &mut self,
        held: Held<T>,
        verdict: Verdict,
        terms: Terms,
    ) -> Result<Progress, LockError<T, M>> {
        let Terms { owner, patience, .. } = terms;
        if verdict == Verdict::Blocked && patience == Patience::GivesUp {
            return self.refuse(&held, LockError::WouldBlock);
        }
        let (shared, since) = (&*self.shared, Instant::now());
        let signal = Arc::clone(&self.signal);
        let waiter = Waiter { party: self.member.party, mode: held.mode, since, signal };
        match shared.detector.admit((&shared.table, &shared.counters), &held.key, waiter, patience)
        {
            Admission::Granted => {
                on_ledger!(&mut self.ledger, record(owner, held));
                Ok(Progress::Granted)
            }
            Admission::Queued => {
                shared.counters.waits.add(1);
                self.pending = Some(Pending { held, owner, since, watch: None });
                Ok(Progress::Queued)
            }
            Admission::GaveUp => self.refuse(&held, LockError::WouldBlock),
            Admission::Deadlock(cycle) => {
                shared.counters.deadlocks.add(1);
                self.refuse(&held, LockError::Deadlock { cycle })
            }
        }
    }

    fn refuse(&self, held: &Held<T>, why: LockError<T, M>) -> Result<Progress, LockError<T, M>> {
        Release::new(&self.shared, &self.member).never_granted(held);
        Err(why)
    }

    /// Lets `token` end the pending request.
    pub(super) fn watch(&mut self, token: Option<&CancelToken>) {
        self.pending_mut().watch = token.map(|token| token.watch(&self.signal));
    }

    /// Blocks until the pending request ends.
    #[cold]
    pub(super) fn block(&mut self, deadline: Option<Instant>) -> Result<(), LockError<T, M>> {
        for _ in 0..SPINS {
            if !self.signal.is_waiting() {
                self.accept();
                return Ok(());
            }
            std::hint::spin_loop();
        }
        let waker = thread_waker();
        loop {
            if let Poll::Ready(result) = self.poll_pending(&waker) {
                return result;
            }
            match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
                None => thread::park(),
                Some(Duration::ZERO) => return self.give_up(Self::timed_out),
                Some(left) => thread::park_timeout(left),
            }
        }
    }

    pub(super) fn poll_pending(&mut self, waker: &Waker) -> Poll<Result<(), LockError<T, M>>> {
        self.signal.set_waker(Some(waker.clone()));
        if !self.signal.is_waiting() {
            self.accept();
            return Poll::Ready(Ok(()));
        }
        if self.pending_mut().watch.as_ref().is_some_and(|watch| watch.token.is_cancelled()) {
            return Poll::Ready(self.give_up(|handle, _| handle.cancelled()));
        }
        Poll::Pending
    }

    pub(super) fn timed_out(&self, waited: Duration) -> LockError<T, M> {
        self.shared.counters.timeouts.add(1);
        LockError::TimedOut { waited }
    }

    pub(super) fn cancelled(&self) -> LockError<T, M> {
        self.shared.counters.cancellations.add(1);
        LockError::Cancelled
    }

    /// Ends the pending request with an error, unless its grant came first.
    fn give_up(
        &mut self,
        why: fn(&Self, Duration) -> LockError<T, M>,
    ) -> Result<(), LockError<T, M>> {
        if !self.withdraw() {
            self.accept();
            return Ok(());
        }
        let Pending { held, since, .. } = self.end_wait();
        self.refuse(&held, why(self, since.elapsed())).map(drop)
    }

    /// Leaves no trace of a request whose future was dropped or leaked, even if it was granted.
    #[inline]
    pub(super) fn abandon_pending(&mut self) {
        if self.pending.is_some() {
            self.abandon();
        }
    }

    #[cold]
    fn abandon(&mut self) {
        self.shared.counters.cancellations.add(1);
        let withdrawn = self.withdraw();
        let Pending { held, .. } = self.end_wait();
        let mut release = Release::new(&self.shared, &self.member);
        if withdrawn { release.never_granted(&held) } else { release.one(&held) }
    }

    fn withdraw(&self) -> bool {
        let pending = self.pending.as_ref().expect("a request is pending");
        self.shared.table.withdraw(&pending.held.key, self.id())
    }

    /// Records the pending request, which was granted.
    fn accept(&mut self) {
        let Pending { held, owner, .. } = self.end_wait();
        on_ledger!(&mut self.ledger, record(owner, held));
    }

    fn end_wait(&mut self) -> Pending<T> {
        self.signal.set_waker(None);
        let pending = self.pending.take().expect("a request is pending");
        self.shared.counters.wait_micros.add(pending.since.elapsed().as_micros() as u64);
        pending
    }

    fn pending_mut(&mut self) -> &mut Pending<T> {
        self.pending.as_mut().expect("a request is pending")
    }
}
