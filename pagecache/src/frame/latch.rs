//! The reader-writer latch in a frame's state word.
//!
//! A running thread may take a free latch ahead of sleeping ones, because handing it to a sleeper
//! would stall everybody until that thread is scheduled. To bound the unfairness, a waiter turns
//! *impatient* once it has lost several times, or if it is a writer behind readers, who might
//! overlap for ever. While any waiter is impatient, no others get the latch or are woken, so their
//! number drains.
//!
//! A waiter waits for a page, not for a frame: it gives up as soon as the label changes. Otherwise
//! it would wait for some other page, outside its caller's latch order.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::descriptor::Frame;
use super::holders::Wait;
use super::parking;
use super::state::{
    DIRTY, EXCLUSIVE, HIT, HITS_FULL, IMPATIENT, IMPATIENTS, IMPATIENTS_FULL, LABELLED, PARKED,
    READ_ONLY, READER, READERS, READERS_FULL, State, WRITING,
};
use crate::PageId;
use crate::sync::IS_MODEL;

/// A waiter spins this many times, twice as long each time, before it parks.
const SPINS: u32 = if IS_MODEL { 0 } else { 7 };

/// A waiter that was woken this often, and each time lost to a running thread, goes first.
const LOSSES_MAX: u32 = if IS_MODEL { 1 } else { 4 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Shared,
    Exclusive,
}

impl Mode {
    /// What a holder adds to the state word.
    #[inline]
    const fn hold(self) -> u64 {
        match self {
            Self::Shared => READER,
            Self::Exclusive => EXCLUSIVE,
        }
    }

    /// Whether the latch is held in this mode.
    const fn is_held(self, state: u64) -> bool {
        match self {
            Self::Shared => state & READERS != 0 && state & EXCLUSIVE == 0,
            Self::Exclusive => state & (READERS | EXCLUSIVE) == EXCLUSIVE,
        }
    }

    #[inline]
    const fn conflicts(self) -> u64 {
        match self {
            Self::Shared => EXCLUSIVE | READERS_FULL,
            Self::Exclusive => EXCLUSIVE | READERS,
        }
    }
}

/// Why a latch was not granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// It is taken.
    Busy,
    /// The frame does not hold the page.
    Gone,
}

/// The tokens of sleepers.
const PATIENT_READER: usize = 0;
const PATIENT_WRITER: usize = 1;
const IMPATIENT_WAITER: usize = 2;

/// One thread's request for a latch.
struct Request {
    page: PageId,
    mode: Mode,
    impatient: bool,
    losses: u32,
}

impl Request {
    fn new(page: PageId, mode: Mode) -> Self {
        Self { page, mode, impatient: false, losses: 0 }
    }

    fn is_blocked(&self, state: u64) -> bool {
        state & self.mode.conflicts() != 0 || (!self.impatient && state & IMPATIENTS != 0)
    }

    fn loses_patience(&self, state: u64) -> bool {
        let behind_readers = state & READERS != 0 && state & IMPATIENTS == 0;
        let may = !self.impatient && state & IMPATIENTS_FULL == 0;
        may && (behind_readers || self.losses >= LOSSES_MAX)
    }
}

impl Frame {
    /// The hit path: latches `page` and counts a hit, if nothing at all is in the way.
    #[inline]
    pub(super) fn hit(&self, page: PageId, mode: Mode) -> bool {
        let unusual = match mode {
            Mode::Shared => IMPATIENTS | HITS_FULL,
            Mode::Exclusive => IMPATIENTS | HITS_FULL | READ_ONLY,
        };
        let free = |state| state & (mode.conflicts() | unusual | LABELLED) == LABELLED;
        let hold = |state| free(state).then(|| state + mode.hold() + HIT);
        if self.state.fetch_update(Acquire, Relaxed, hold).is_err() {
            return false;
        }
        let right = self.keep_if_holds(page, mode);
        if !right {
            self.take_back_hit();
        }
        right
    }

    /// Uncounts a hit on a frame that held another page, unless the clock has collected it.
    #[cold]
    #[inline(never)]
    fn take_back_hit(&self) {
        let _ = self.state.fetch_update(Relaxed, Relaxed, |state| state.checked_sub(HIT));
    }

    /// Checks the label under a latch just taken, and lets go if it is another page's.
    #[inline]
    fn keep_if_holds(&self, page: PageId, mode: Mode) -> bool {
        let right = self.tag.load(Relaxed) == page.to_bits();
        if !right {
            std::hint::cold_path();
            self.unlatch(mode);
        }
        right
    }

    pub(super) fn try_latch(&self, page: PageId, mode: Mode) -> Result<(), Refusal> {
        self.attempt(&mut Request::new(page, mode))
    }

    /// Waits for the latch on `page`. Returns `false` if the frame does not hold it any more.
    pub(super) fn latch(&self, page: PageId, mode: Mode) -> bool {
        let mut request = Request::new(page, mode);
        let mut spins = 0..SPINS;
        let (mut queued, wait) = (false, Wait::begin());
        let waits_for_itself = loop {
            match self.attempt(&mut request) {
                Ok(()) => return true,
                Err(Refusal::Gone) => break false,
                Err(Refusal::Busy) if queued && self.waits_for_itself(&wait) => break true,
                Err(Refusal::Busy) => {}
            }
            // Where others have gone to sleep, the holder is probably not running.
            if let Some(round) = spins.next().filter(|_| self.state.load(Relaxed) & PARKED == 0) {
                (0..1 << round).for_each(|_| std::hint::spin_loop());
            } else {
                queued = true;
                self.sleep(&mut request);
                spins = 0..SPINS;
            }
        };
        if request.impatient {
            self.state.fetch_sub(IMPATIENT, Relaxed);
        }
        if queued {
            // Waiters for the frame's next page may count on this thread to wake them.
            self.wake_all();
        }
        assert!(!waits_for_itself, "a thread waits for its own latch on {page}");
        false
    }

    fn waits_for_itself(&self, wait: &Wait) -> bool {
        let count = || {
            let state = self.state.load(Relaxed);
            (state & READERS) + u64::from(state & EXCLUSIVE != 0)
        };
        wait.is_for_itself(&self.holders, count)
    }

    fn attempt(&self, request: &mut Request) -> Result<(), Refusal> {
        // Acquire pairs with `label`, so that the tag is no older than the state.
        let mut state = self.state.load(Acquire);
        let held = loop {
            if !self.holds(state, request.page) {
                return Err(Refusal::Gone);
            }
            if request.is_blocked(state) {
                return Err(Refusal::Busy);
            }
            let held = state + request.mode.hold() - u64::from(request.impatient) * IMPATIENT;
            match self.state.compare_exchange(state, held, Acquire, Acquire) {
                Ok(_) => break held,
                Err(now) => state = now,
            }
        };
        let was_impatient = std::mem::take(&mut request.impatient);
        if was_impatient && request.mode == Mode::Shared && held & (IMPATIENTS | PARKED) == PARKED {
            // Readers may now overlap for ever, so wake a sleeping writer to turn impatient.
            self.wake(held);
        }
        if self.keep_if_holds(request.page, request.mode) { Ok(()) } else { Err(Refusal::Gone) }
    }

    fn holds(&self, state: u64, page: PageId) -> bool {
        state & LABELLED != 0 && self.page() == page
    }

    fn sleep(&self, request: &mut Request) {
        let turn = |state| request.loses_patience(state).then(|| state + IMPATIENT);
        request.impatient |= self.state.fetch_update(Relaxed, Relaxed, turn).is_ok();
        let token = match (request.impatient, request.mode) {
            (true, _) => IMPATIENT_WAITER,
            (false, Mode::Shared) => PATIENT_READER,
            (false, Mode::Exclusive) => PATIENT_WRITER,
        };
        let slept = parking::park(&self.state, token, || {
            // Whoever changes the state after this sees the flag. The tag is read afterwards
            // (Acquire), because a new label can leave the state word just as it was.
            let state = self.state.fetch_or(PARKED, Acquire);
            self.holds(state, request.page)
                && request.is_blocked(state)
                && !request.loses_patience(state)
        });
        request.losses += u32::from(slept);
    }

    /// Latches the frame exclusively, whatever it holds, if it is idle and has nothing to write.
    pub(super) fn claim(&self) -> bool {
        let claim = |state| {
            (!State(state).is_latched() && state & (DIRTY | WRITING) == 0)
                .then_some(state | EXCLUSIVE)
        };
        self.state.fetch_update(Acquire, Relaxed, claim).is_ok()
    }

    #[inline]
    pub(super) fn unlatch(&self, mode: Mode) {
        let before = self.state.fetch_sub(mode.hold(), Release);
        debug_assert!(mode.is_held(before), "the latch was not held as {mode:?}");
        if before & PARKED != 0 && before & READERS <= READER {
            self.wake(before);
        }
    }

    /// Turns the exclusive latch into a shared one.
    pub(super) fn downgrade(&self) {
        let before = self.state.fetch_sub(EXCLUSIVE - READER, Release);
        debug_assert!(Mode::Exclusive.is_held(before), "the latch was not exclusive");
        if before & PARKED != 0 {
            self.wake(before);
        }
    }

    /// Wakes the impatient or, if `state` had none, all readers and the oldest writer.
    #[cold]
    #[inline(never)]
    fn wake(&self, state: u64) {
        let readers = state & IMPATIENTS == 0;
        let mut writer = readers;
        self.unpark(|token| match token {
            PATIENT_READER => readers,
            PATIENT_WRITER => std::mem::take(&mut writer),
            _ => true,
        });
    }
}

#[cfg(all(test, not(dbparts_loom)))]
mod tests {
    use std::sync::Arc;
    use std::thread;
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn a_waiter_that_keeps_losing_goes_before_running_threads() {
        for mode in [Mode::Shared, Mode::Exclusive] {
            let (frame, page) = (Arc::new(Frame::default()), PageId::from_bits(1));
            assert!(frame.claim());
            frame.label(page, false, true);
            let waiter = thread::spawn({
                let frame = frame.clone();
                move || frame.latch(page, mode)
            });
            // To the waiter this is a release, after which another thread was quicker.
            let start = Instant::now();
            while frame.state.load(Relaxed) & IMPATIENTS == 0 {
                assert!(start.elapsed() < Duration::from_secs(60), "the waiter stays patient");
                frame.wake_all();
                thread::yield_now();
            }
            frame.unlatch(Mode::Exclusive);
            assert!(!frame.hit(page, Mode::Exclusive));
            assert_eq!(frame.try_latch(page, Mode::Exclusive), Err(Refusal::Busy));
            assert!(waiter.join().unwrap());
        }
    }
}
