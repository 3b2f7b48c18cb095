//! Hands the tasks of each [`IndexPhase`] to the threads that ask for one.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::finished::Index;
use super::phase::{IndexPhase, Next};
use super::source::Source;
use super::writers::Writers;
use crate::meter::Charge;
use crate::{Error, Result};

/// How a thread takes part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkMode {
    /// It returns if the next phase waits for tasks that other threads are running.
    Polling,
    /// It parks in that case.
    Waiting,
    /// No other thread can be there, which saves it atomic instructions.
    Alone,
}

/// An index that is being built.
#[derive(Debug)]
pub struct Linking {
    state: Mutex<State>,
    phase_ended: Condvar,
}

#[derive(Debug)]
struct State {
    /// `None` once there is an index, or an error.
    phase: Option<Arc<IndexPhase>>,
    claimed: usize,
    running: usize,
    conflict: bool,
    index: Option<Arc<Index>>,
    charge: Charge,
}

impl Linking {
    pub fn new(phase: IndexPhase, mut charge: Charge) -> Self {
        charge.set(phase.bytes());
        let phase = Some(Arc::new(phase));
        let state = State { phase, claimed: 0, running: 0, conflict: false, index: None, charge };
        Self { state: Mutex::new(state), phase_ended: Condvar::new() }
    }

    /// Runs one task. Returns `false` if there was none to run, now or ever.
    pub fn step(&self, source: &dyn Source, mode: LinkMode) -> Result<bool> {
        let writers = if mode == LinkMode::Alone { Writers::One } else { Writers::Many };
        let mut state = self.state.lock();
        assert!(mode != LinkMode::Alone || state.running == 0, "another thread is linking");
        let Some(phase) = state.phase.clone() else {
            return state.index.as_ref().map(|_| false).ok_or(Error::Abandoned);
        };
        let tasks = phase.tasks(source);
        if state.claimed < tasks && !state.conflict {
            let task = state.claimed;
            state.claimed += 1;
            state.running += 1;
            let run = AssertUnwindSafe(|| phase.run(task, source, writers));
            let outcome = MutexGuard::unlocked(&mut state, || catch_unwind(run));
            state.running -= 1;
            let outcome = outcome.unwrap_or_else(|panic| {
                // Nobody may wait for this task, or take the phase for complete.
                state.phase = None;
                self.phase_ended.notify_all();
                resume_unwind(panic)
            });
            if state.phase.is_none() {
                return Err(Error::Abandoned);
            }
            state.conflict |= outcome.is_err();
        } else if state.running > 0 {
            drop(phase);
            if mode == LinkMode::Waiting {
                self.phase_ended.wait(&mut state);
            }
            return Ok(mode == LinkMode::Waiting);
        }
        drop(phase);
        if state.running == 0 && (state.claimed == tasks || state.conflict) {
            self.phase_ended.notify_all();
            state.advance()?;
        }
        Ok(true)
    }

    /// The memory of the phase at hand, or of the finished index.
    pub fn bytes(&self) -> usize {
        let state = self.state.lock();
        state.index.as_ref().map_or(state.charge.bytes(), |index| index.bytes())
    }

    /// The index, once it is finished. From then on its memory is the caller's to account for.
    pub fn index(&self) -> Option<Arc<Index>> {
        self.state.lock().index.clone()
    }
}

impl State {
    fn advance(&mut self) -> Result<()> {
        let phase = self.phase.take().and_then(Arc::into_inner).expect("no task is running");
        self.claimed = 0;
        match if std::mem::take(&mut self.conflict) { phase.retry() } else { phase.next() }? {
            Next::Phase(phase) => {
                self.charge.set(phase.bytes());
                self.phase = Some(Arc::new(phase));
            }
            Next::Index(index) => {
                self.charge.set(0);
                self.index = Some(Arc::new(index));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::JoinOptions;
    use crate::hash::Mixer;
    use crate::index::{Conflict, IndexPolicy, Visit, WordStats};
    use crate::meter::Meter;

    struct Broken;

    impl Source for Broken {
        fn parts(&self) -> usize {
            1
        }

        fn read(&self, _: usize, _: &mut Visit<'_>) -> Result<(), Conflict> {
            panic!("broken")
        }

        fn read_words(&self, _: usize, _: &mut dyn FnMut(&[u64])) {
            panic!("broken")
        }
    }

    #[test]
    fn nobody_waits_for_a_task_that_panicked() {
        let mixer = Mixer::new(Some(1));
        let phase =
            IndexPhase::first(IndexPolicy::new(&JoinOptions::new(), mixer), WordStats::new(mixer));
        let linking = Linking::new(phase.unwrap(), Arc::new(Meter::default()).charge(0));
        let step = || linking.step(&Broken, LinkMode::Polling);
        assert!(catch_unwind(AssertUnwindSafe(step)).is_err());
        assert!(matches!(step(), Err(Error::Abandoned)));
    }
}
