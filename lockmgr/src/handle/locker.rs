//! One handle's locks, and its one request. A request tries the local locks, the fast path and the
//! table, and then waits in a queue.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use crate::cancel::Watch;
use crate::conflicts::ModeNo;
use crate::deadlock::{Contender, Cycle, IfBlocked, Outcome};
use crate::design::{AnyLocalLocks, Design, dispatch};
use crate::fast_path::Member;
use crate::held::{Held, Route};
use crate::ids::LockerId;
use crate::local::Depth;
use crate::release::Release;
use crate::shared::Shared;
use crate::signal::{Signal, Status, thread_waker};
use crate::standing::Standing;
use crate::sync::{IS_MODEL, thread};
use crate::table::Verdict;
use crate::{CancelToken, GroupId, LockError, LockMode, LockTag, ReleaseError, Wait};

/// How often a waiter looks for its grant before it parks.
const SPINS: usize = if IS_MODEL { 1 } else { 100 };

#[derive(Clone, Copy)]
pub(super) struct RequestOptions {
    pub(super) owner: Depth,
    pub(super) if_blocked: IfBlocked,
    /// Whether the request may overdraw the limit on locks.
    pub(super) past_limit: bool,
}

/// A request that is in a queue, or has ended there and is not yet settled.
struct Pending<T> {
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

/// Its caller keeps track of the open owners, and closes them all before dropping it.
pub(super) struct Locker<T: LockTag, M> {
    shared: Arc<Shared<T>>,
    member: Arc<Member<T>>,
    design: Design,
    local: AnyLocalLocks<T>,
    signal: Arc<Signal>,
    /// The request in a queue. Between calls there is one only if its future was leaked.
    pending: Option<Pending<T>>,
    modes: PhantomData<fn() -> M>,
}

impl<T: LockTag, M: LockMode> Locker<T, M> {
    pub(super) fn new(shared: Arc<Shared<T>>, design: Design, group: Option<GroupId>) -> Self {
        let handle = shared.next_handle_id();
        let id = LockerId { handle, group: group.unwrap_or(GroupId(handle.get())) };
        Self {
            member: shared.fast_path.join(id),
            shared,
            design,
            local: design.local_locks(),
            signal: Arc::default(),
            pending: None,
            modes: PhantomData,
        }
    }

    pub(super) fn id(&self) -> LockerId {
        self.member.locker
    }

    pub(super) fn worker(&self) -> Self {
        let worker = Self::new(Arc::clone(&self.shared), self.design, Some(self.id().group));
        worker.standing().set_priority(self.standing().priority());
        self.shared.detector.introduce([&self.member, &worker.member]);
        worker
    }

    #[inline]
    pub(super) fn standing(&self) -> &Standing {
        &self.member.standing
    }

    pub(super) fn holds(&self, tag: &T, mode: M) -> bool {
        let key = self.shared.key(tag.clone());
        ModeNo::of(mode).is_some_and(|mode| dispatch!(&self.local, holds(None, &key, mode)))
    }

    pub(super) fn downgrade(
        &mut self,
        owner: Depth,
        tag: &T,
        from: M,
        to: M,
    ) -> Result<(), ReleaseError> {
        let key = self.shared.key(tag.clone());
        let old = ModeNo::of(from)
            .filter(|&old| dispatch!(&self.local, holds(Some(owner), &key, old)))
            .ok_or(ReleaseError::NotHeld)?;
        if !ModeNo::of(to).is_some_and(|new| self.shared.table.conflicts.covers(old, new)) {
            return Err(ReleaseError::NotWeaker);
        }
        let options = RequestOptions { owner, if_blocked: IfBlocked::GiveUp, past_limit: true };
        // Whoever conflicts with `to` is blocked by `from` already, and so may be overtaken.
        assert!(self.start(key.tag, to, options).is_ok(), "a downgrade met a conflict");
        self.unlock(owner, tag, from)
    }

    pub(super) fn unlock(&mut self, owner: Depth, tag: &T, mode: M) -> Result<(), ReleaseError> {
        self.abandon_pending();
        let mode = ModeNo::of(mode).ok_or(ReleaseError::NotHeld)?;
        let key = self.shared.key(tag.clone());
        let mut release = Release::new(&self.shared, &self.member);
        dispatch!(&mut self.local, unlock(owner, &key, mode, &mut release))
    }

    /// Releases what `owner` alone holds.
    #[inline]
    pub(super) fn close_owner(&mut self, owner: Depth) {
        self.abandon_pending();
        let mut release = Release::new(&self.shared, &self.member);
        dispatch!(&mut self.local, close(owner, &mut release));
    }

    #[inline]
    pub(super) fn open_owner(&mut self, owner: Depth) {
        dispatch!(&mut self.local, open(owner));
    }

    #[inline]
    pub(super) fn commit_savepoint(&mut self, owner: Depth) {
        self.abandon_pending();
        dispatch!(&mut self.local, merge_into_parent(owner));
    }

    /// Takes the lock if it can be had at once, and otherwise queues for it if `options` allow.
    #[inline]
    pub(super) fn start(
        &mut self,
        tag: T,
        mode: M,
        options: RequestOptions,
    ) -> Result<Progress, LockError<T, M>> {
        self.abandon_pending();
        let Some(mode) = ModeNo::of(mode) else { return Err(LockError::UnknownMode(mode)) };
        // Built once and then borrowed: copying a tag that was only just written stalls the CPU.
        let mut held = Held { key: self.shared.key(tag), mode, route: Route::Table };
        if dispatch!(&mut self.local, reenter(options.owner, &held.key, mode)) {
            return Ok(Progress::Granted);
        }
        held.route = self.route(&held.key.tag, mode);
        self.charge_quota(options)?;
        self.standing().add_lock();
        match self.try_take(&mut held) {
            Verdict::Free => {
                dispatch!(&mut self.local, record(options.owner, held));
                Ok(Progress::Granted)
            }
            verdict => self.contend(held, verdict, options),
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
    fn charge_quota(&self, options: RequestOptions) -> Result<(), LockError<T, M>> {
        let Some(quota) = &self.shared.quota else { return Ok(()) };
        if !quota.try_spend(&self.member.allowance, || self.shared.fast_path.reclaim_allowances()) {
            if !options.past_limit {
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
        shared.table.try_grant(&held.key, self.member.locker, held.mode)
    }

    #[cold]
    fn contend(
        &mut self,
        held: Held<T>,
        verdict: Verdict,
        options: RequestOptions,
    ) -> Result<Progress, LockError<T, M>> {
        let RequestOptions { owner, if_blocked, .. } = options;
        if verdict == Verdict::Blocked && if_blocked == IfBlocked::GiveUp {
            return self.refuse(&held, LockError::WouldBlock);
        }
        let (shared, since) = (&*self.shared, Instant::now());
        let (member, signal) = (&self.member, &self.signal);
        let contender = Contender { member, signal, wanted: &held, since, if_blocked };
        match shared.detector.enqueue(&shared.table, &shared.counters, contender) {
            Outcome::Granted => {
                dispatch!(&mut self.local, record(owner, held));
                Ok(Progress::Granted)
            }
            Outcome::Queued => {
                shared.counters.waits.add(1);
                self.pending = Some(Pending { held, owner, since, watch: None });
                Ok(Progress::Queued)
            }
            Outcome::GaveUp => self.refuse(&held, LockError::WouldBlock),
            Outcome::Deadlock(cycle) => self.refuse(&held, deadlock(cycle)),
        }
    }

    fn refuse(&self, held: &Held<T>, why: LockError<T, M>) -> Result<Progress, LockError<T, M>> {
        Release::new(&self.shared, &self.member).never_granted(held);
        Err(why)
    }

    pub(super) fn has_pending(&self) -> bool {
        self.pending.is_some()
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
                return self.settle();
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
            return Poll::Ready(self.settle());
        }
        if self.pending_mut().watch.as_ref().is_some_and(|watch| watch.token.is_cancelled()) {
            return Poll::Ready(self.give_up(|locker, _| locker.cancelled()));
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

    /// Ends the pending request with an error, unless its grant or its refusal came first.
    fn give_up(
        &mut self,
        why: fn(&Self, Duration) -> LockError<T, M>,
    ) -> Result<(), LockError<T, M>> {
        if !self.withdraw() {
            return self.settle();
        }
        let Pending { held, since, .. } = self.end_wait();
        self.refuse(&held, why(self, since.elapsed())).map(drop)
    }

    /// Undoes a request whose future was dropped or leaked, even if it was granted.
    #[inline]
    pub(super) fn abandon_pending(&mut self) {
        if self.pending.is_some() {
            self.abandon();
        }
    }

    #[cold]
    fn abandon(&mut self) {
        let withdrawn = self.withdraw();
        if self.signal.status() == Status::Refused {
            return drop(self.settle());
        }
        self.shared.counters.cancellations.add(1);
        let Pending { held, .. } = self.end_wait();
        let mut release = Release::new(&self.shared, &self.member);
        if withdrawn { release.never_granted(&held) } else { release.one(&held) }
    }

    fn withdraw(&self) -> bool {
        let pending = self.pending.as_ref().expect("a request is pending");
        self.shared.table.withdraw(&pending.held.key, self.id())
    }

    /// Ends the pending request, which was granted or refused.
    fn settle(&mut self) -> Result<(), LockError<T, M>> {
        let Pending { held, owner, .. } = self.end_wait();
        if self.signal.status() == Status::Refused {
            let cycle = self.shared.detector.take_cycle(self.id());
            return self.refuse(&held, deadlock(cycle)).map(drop);
        }
        dispatch!(&mut self.local, record(owner, held));
        Ok(())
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

fn deadlock<T, M: LockMode>(cycle: Cycle<T>) -> LockError<T, M> {
    let with_mode = |wait: Wait<T, ModeNo>| {
        let Wait { waiter, tag, mode, holder } = wait;
        Wait { waiter, tag, mode: mode.mode(), holder }
    };
    LockError::Deadlock { cycle: cycle.into_iter().map(with_mode).collect() }
}

impl<T: LockTag, M> Drop for Locker<T, M> {
    fn drop(&mut self) {
        if let Some(quota) = &self.shared.quota {
            quota.retire(&self.member.allowance);
        }
        self.shared.detector.forget(self.member.locker);
        self.shared.fast_path.leave(self.member.locker.handle);
    }
}

impl<T: LockTag, M> fmt::Debug for Locker<T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.member.locker.fmt(f)
    }
}
