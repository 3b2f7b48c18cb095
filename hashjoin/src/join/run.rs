//! The whole join in one call, for callers without a scheduler.

use std::panic::resume_unwind;
// Relaxed: the flag only stops the threads sooner, and publishes nothing.
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use parking_lot::Mutex;

use super::{Join, Prober, Remainder, Step};
use crate::role::PerRole;
use crate::{Error, Format, Side, Stats};

impl<F: Format> Join<F> {
    /// Joins `left` and `right` on [`threads`](crate::JoinOptions::threads) threads, this one
    /// among them, and gives each batch of output to `sink`. It blocks until the end. If the
    /// system refuses some of the threads, the others do their work.
    ///
    /// With one thread the output is in the order of [`Join::stream`]. With more, `sink` is called
    /// from all of them, and batches arrive in any order.
    ///
    /// # Errors
    ///
    /// The first error of an input, of `sink` or of the join stops all threads and is returned.
    ///
    /// # Panics
    ///
    /// A panic of an input, of `sink` or of the filter stops all threads and goes on in this one.
    pub fn run<E: From<Error> + Send>(
        &self,
        left: impl IntoIterator<Item = Result<F::Batch, E>, IntoIter: Send>,
        right: impl IntoIterator<Item = Result<F::Batch, E>, IntoIter: Send>,
        sink: impl Fn(F::Output) -> Result<(), E> + Sync,
    ) -> Result<Stats, E> {
        let (mut left, mut right) = (left.into_iter().fuse(), right.into_iter().fuse());
        let inputs = self.by_role::<Input<'_, F, E>>(Mutex::new(&mut left), Mutex::new(&mut right));
        let workers =
            Workers { threads: self.plan.limits.threads, stopped: AtomicBool::new(false) };
        workers.join(self, &inputs, &sink).map_err(|failure| match failure {
            Failure::Join(error) => error.into(),
            Failure::Caller(error) => error,
        })
    }

    /// Joins `left` and `right` on the thread that pulls from the iterator. The first item waits
    /// for the whole build side. The iterator ends after an error.
    ///
    /// Unless the join spills, the output follows the order of the probe rows, and the build rows
    /// that are returned on their own come last, in their order.
    pub fn stream<'a, E: From<Error> + 'a>(
        &self,
        left: impl IntoIterator<Item = Result<F::Batch, E>, IntoIter: Send + 'a>,
        right: impl IntoIterator<Item = Result<F::Batch, E>, IntoIter: Send + 'a>,
    ) -> Box<dyn Iterator<Item = Result<F::Output, E>> + Send + 'a> {
        let inputs = self
            .by_role::<Batches<'a, F, E>>(Box::new(left.into_iter()), Box::new(right.into_iter()));
        let mut stream = Stream { inputs, state: Some(State::Planned(self.clone())) };
        Box::new(std::iter::from_fn(move || stream.next().transpose()))
    }

    fn by_role<T>(&self, left: T, right: T) -> PerRole<T> {
        match self.plan.options.build_side {
            Side::Left => PerRole { build: left, probe: right },
            Side::Right => PerRole { build: right, probe: left },
        }
    }
}

type Item<F, E> = Result<<F as crate::format::Kernel>::Batch, E>;
type Input<'a, F, E> = Mutex<&'a mut (dyn Iterator<Item = Item<F, E>> + Send)>;
type Batches<'a, F, E> = Box<dyn Iterator<Item = Item<F, E>> + Send + 'a>;

enum Failure<E> {
    Join(Error),
    Caller(E),
}

impl<E> From<Error> for Failure<E> {
    fn from(error: Error) -> Self {
        Self::Join(error)
    }
}

struct Workers {
    threads: usize,
    stopped: AtomicBool,
}

/// Stops all workers if its thread ends in any way but success, a panic included.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Workers {
    fn join<F: Format, E: Send>(
        &self,
        join: &Join<F>,
        inputs: &PerRole<Input<'_, F, E>>,
        sink: &(dyn Fn(F::Output) -> Result<(), E> + Sync),
    ) -> Result<Stats, Failure<E>> {
        let linker = self.share(join.builder(), super::Builder::fork, |mut builder| {
            while let Some(batch) = self.fetch::<F, E>(&inputs.build)? {
                builder.push(batch)?;
            }
            Ok(builder.close()?)
        })?;
        let table = self.share(linker, Clone::clone, |linker| Ok(Some(linker.finish()?)))?;
        let remainder = self.share(table.prober(), Prober::fork, |mut prober| {
            while let Some(batch) = self.fetch::<F, E>(&inputs.probe)? {
                prober.push(batch)?;
                self.drain(|| prober.step(), sink)?;
            }
            Ok(prober.close()?)
        })?;
        self.share(remainder, Remainder::fork, |mut rest| {
            self.drain(|| rest.step(), sink).map(Some)
        })?;
        Ok(table.stats())
    }

    /// Runs `work` on `first` and on its forks, each on a thread, and returns what one of them got.
    fn share<T: Send, R: Send, E: Send>(
        &self,
        first: T,
        fork: fn(&T) -> T,
        work: impl Fn(T) -> Result<Option<R>, Failure<E>> + Sync,
    ) -> Result<R, Failure<E>> {
        let work = |handle| {
            let stop_on_drop = StopOnDrop(&self.stopped);
            work(handle).inspect(|_| std::mem::forget(stop_on_drop))
        };
        let forks: Vec<T> = (1..self.threads).map(|_| fork(&first)).collect();
        let outcomes: Vec<_> = thread::scope(|scope| {
            // A fork that gets no thread has taken no rows, so the others do its share.
            let spawn = |fork| thread::Builder::new().spawn_scoped(scope, || work(fork)).ok();
            let others: Vec<_> = forks.into_iter().filter_map(spawn).collect();
            let own = work(first);
            let join = |other: thread::ScopedJoinHandle<'_, _>| other.join();
            let others =
                others.into_iter().map(join).map(|end| end.unwrap_or_else(|p| resume_unwind(p)));
            others.chain([own]).collect()
        });
        // One thread's failure makes the others give up, so look past their errors for the cause.
        let (mut result, mut abandoned) = (None, false);
        for outcome in outcomes {
            match outcome {
                Ok(got) => result = result.or(got),
                Err(Failure::Join(Error::Abandoned)) => abandoned = true,
                Err(cause) => return Err(cause),
            }
        }
        Ok(result.filter(|_| !abandoned).ok_or(Error::Abandoned)?)
    }

    fn check(&self) -> crate::Result<()> {
        if self.stopped.load(Relaxed) { Err(Error::Abandoned) } else { Ok(()) }
    }

    fn fetch<F: Format, E>(&self, input: &Input<'_, F, E>) -> Result<Option<F::Batch>, Failure<E>> {
        self.check()?;
        input.lock().next().transpose().map_err(Failure::Caller)
    }

    fn drain<T, E>(
        &self,
        mut step: impl FnMut() -> crate::Result<Step<T>>,
        sink: &(dyn Fn(T) -> Result<(), E> + Sync),
    ) -> Result<(), Failure<E>> {
        loop {
            self.check()?;
            match step()? {
                Step::Output(output) => sink(output).map_err(Failure::Caller)?,
                Step::Working => {}
                Step::Done => return Ok(()),
            }
        }
    }
}

struct Stream<'a, F: Format, E> {
    inputs: PerRole<Batches<'a, F, E>>,
    /// `None` after the end, or an error.
    state: Option<State<F>>,
}

enum State<F: Format> {
    Planned(Join<F>),
    Probing(Box<Prober<F>>),
    Ending(Box<Remainder<F>>),
}

impl<F: Format, E: From<Error>> Stream<'_, F, E> {
    fn next(&mut self) -> Result<Option<F::Output>, E> {
        let mut output = None;
        while output.is_none()
            && let Some(state) = self.state.take()
        {
            self.state = self.advance(state, &mut output)?;
        }
        Ok(output)
    }

    fn advance(
        &mut self,
        state: State<F>,
        output: &mut Option<F::Output>,
    ) -> Result<Option<State<F>>, E> {
        match state {
            State::Planned(join) => {
                let mut builder = join.builder();
                for batch in &mut self.inputs.build {
                    builder.push(batch?)?;
                }
                Ok(Some(State::Probing(Box::new(builder.finish()?.prober()))))
            }
            State::Probing(mut prober) => {
                *output = prober.next_batch()?;
                if output.is_none() {
                    let Some(batch) = self.inputs.probe.next() else {
                        return Ok(prober.close()?.map(Box::new).map(State::Ending));
                    };
                    prober.push(batch?)?;
                }
                Ok(Some(State::Probing(prober)))
            }
            State::Ending(mut remainder) => {
                *output = remainder.next_batch()?;
                Ok(output.is_some().then_some(State::Ending(remainder)))
            }
        }
    }
}
