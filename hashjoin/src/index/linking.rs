//! Hands the tasks of each [`Stage`] to the threads that ask for one.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::finished::Index;
use super::phase::{Next, Stage};
use super::source::Source;
use super::writers::Writers;
use crate::meter::Charge;
use crate::{Error, Result};

/// How a thread takes part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    /// It returns if the next stage waits for tasks that other threads are running.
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
    stage_ended: Condvar,
}

#[derive(Debug)]
struct State {
    /// `None` once there is an index, or an error.
    stage: Option<Arc<Stage>>,
    claimed: usize,
    running: usize,
    conflict: bool,
    index: Option<Arc<Index>>,
    charge: Charge,
}

impl Linking {
    pub fn new(stage: Stage, mut charge: Charge) -> Self {
        charge.set(stage.bytes());
        let stage = Some(Arc::new(stage));
        let state = State { stage, claimed: 0, running: 0, conflict: false, index: None, charge };
        Self { state: Mutex::new(state), stage_ended: Condvar::new() }
    }

    /// Runs one task. Returns `false` if there was none to run, now or ever.
    pub fn step(&self, source: &dyn Source, manner: Manner) -> Result<bool> {
        let writers = if manner == Manner::Alone { Writers::One } else { Writers::Many };
        let mut state = self.state.lock();
        assert!(manner != Manner::Alone || state.running == 0, "another thread is linking");
        let Some(stage) = state.stage.clone() else {
            return state.index.as_ref().map(|_| false).ok_or(Error::Abandoned);
        };
        let tasks = stage.tasks(source);
        if state.claimed < tasks && !state.conflict {
            let task = state.claimed;
            state.claimed += 1;
            state.running += 1;
            let run = AssertUnwindSafe(|| stage.run(task, source, writers));
            let outcome = MutexGuard::unlocked(&mut state, || catch_unwind(run));
            state.running -= 1;
            let outcome = outcome.unwrap_or_else(|panic| {
                // Nobody may wait for this task, or take the stage for complete.
                state.stage = None;
                self.stage_ended.notify_all();
                resume_unwind(panic)
            });
            if state.stage.is_none() {
                return Err(Error::Abandoned);
            }
            state.conflict |= outcome.is_err();
        } else if state.running > 0 {
            drop(stage);
            if manner == Manner::Waiting {
                self.stage_ended.wait(&mut state);
            }
            return Ok(manner == Manner::Waiting);
        }
        drop(stage);
        if state.running == 0 && (state.claimed == tasks || state.conflict) {
            self.stage_ended.notify_all();
            state.advance()?;
        }
        Ok(true)
    }

    /// The memory of the stage at hand, or of the finished index.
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
        let stage = self.stage.take().and_then(Arc::into_inner).expect("no task is running");
        self.claimed = 0;
        match if std::mem::take(&mut self.conflict) { stage.retry() } else { stage.next() }? {
            Next::Stage(stage) => {
                self.charge.set(stage.bytes());
                self.stage = Some(Arc::new(stage));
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
    use crate::index::{Conflict, Method, Survey, Visit};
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
        let stage = Stage::first(Method::new(&JoinOptions::new(), mixer), Survey::new(mixer));
        let linking = Linking::new(stage.unwrap(), Arc::new(Meter::default()).charge(0));
        let step = || linking.step(&Broken, Manner::Polling);
        assert!(catch_unwind(AssertUnwindSafe(step)).is_err());
        assert!(matches!(step(), Err(Error::Abandoned)));
    }
}
