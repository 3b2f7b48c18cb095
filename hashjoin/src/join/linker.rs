//! Turns the gathered build side into a table, a task at a time.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::Table;
use super::contents::{Body, Spilled, Summary};
use super::debug::debug_by_stats;
use super::gathered::Gathered;
use super::resident::{HeldRows, Loading};
use crate::index::LinkMode;
use crate::plan::Context;
use crate::spill::Partitioner;
use crate::{Error, Format, Result, Stats};

/// Makes the table once all build rows are in. Clone it for each thread that can help; threads
/// may arrive and leave at any time.
///
/// Drop every clone afterwards: a linker holds build rows that the table may not need.
pub struct Linker<F: Format>(Arc<Shared<F>>);

struct Shared<F: Format> {
    context: Context<F>,
    summary: Summary,
    work: Work<F>,
    table: OnceLock<Table<F>>,
}

enum Work<F: Format> {
    Index(Loading<F>),
    /// Spill the rows that were held before memory ran out; `None` once that has ended.
    Spill(Spilled, Mutex<Option<(HeldRows<F>, Partitioner<F>)>>),
}

impl<F: Format> Linker<F> {
    pub(super) fn new(context: Context<F>, gathered: Gathered<F>) -> Result<Self> {
        let Gathered { held, summary, spilled, .. } = gathered;
        let work = match spilled {
            Some(spilled) => {
                let partitioner = Partitioner::new(&context, Arc::clone(&spilled.partitions), None);
                Work::Spill(spilled, Mutex::new(Some((held, partitioner))))
            }
            #[cfg(feature = "reference")]
            None if let Some(chains) = gathered.chains => {
                let linking = crate::reference::ChainLinking::regrow(chains, held.word_stats.rows);
                let phase = crate::index::IndexPhase::chain(
                    linking,
                    held.word_stats.clone(),
                    context.policy,
                );
                Work::Index(held.load_from(&context, phase))
            }
            None => Work::Index(held.load(&context)?),
        };
        Ok(Self(Arc::new(Shared { context, summary, work, table: OnceLock::new() })))
    }

    /// Does one task of a few milliseconds at most, and never waits for another thread's.
    ///
    /// Returns `false` if there was none to do: then either [`Linker::table`] has the table, or
    /// other threads hold the tasks of this phase, and there may be more once they are through.
    ///
    /// # Errors
    ///
    /// If memory is refused or spilling fails. The other threads then get [`Error::Abandoned`].
    pub fn step(&self) -> Result<bool> {
        self.work(LinkMode::Polling)
    }

    /// Like [`Linker::step`], but needs no atomic instructions while this linker has no clone.
    ///
    /// # Errors
    ///
    /// Those of [`Linker::step`].
    pub fn step_mut(&mut self) -> Result<bool> {
        let is_alone = Arc::get_mut(&mut self.0).is_some();
        self.work(if is_alone { LinkMode::Alone } else { LinkMode::Polling })
    }

    /// The memory of the index so far, which any step may change. Zero for a spilled table.
    pub fn index_bytes(&self) -> usize {
        match &self.0.work {
            Work::Index(loading) => loading.index_bytes(),
            Work::Spill(..) => 0,
        }
    }

    /// The table, once it is finished.
    pub fn table(&self) -> Option<Table<F>> {
        let Shared { context, summary, work, table } = &*self.0;
        if let Work::Index(loading) = work
            && let Some(index) = loading.index()
        {
            let body = || Body::Resident(loading.resident(index));
            table.get_or_init(|| Table::new(context.clone(), summary.clone(), body()));
        }
        table.get().cloned()
    }

    /// Helps until the table is finished. It blocks until then.
    ///
    /// # Errors
    ///
    /// Those of [`Linker::step`].
    pub fn finish(mut self) -> Result<Table<F>> {
        let mode =
            if Arc::get_mut(&mut self.0).is_some() { LinkMode::Alone } else { LinkMode::Waiting };
        while self.work(mode)? {}
        self.table().ok_or(Error::Abandoned)
    }

    /// The counters so far.
    pub fn stats(&self) -> Stats {
        self.0.context.meter.stats()
    }

    fn work(&self, mode: LinkMode) -> Result<bool> {
        let Shared { context, summary, work, table } = &*self.0;
        let (spilled, rest) = match work {
            Work::Index(loading) => return loading.step(mode),
            Work::Spill(spilled, rest) => (spilled, rest),
        };
        let rest = if mode == LinkMode::Polling { rest.try_lock() } else { Some(rest.lock()) };
        let Some(mut rest) = rest else { return Ok(false) };
        let Some((mut held, mut partitioner)) = rest.take() else {
            return table.get().map(|_| false).ok_or(Error::Abandoned);
        };
        if let Some(piece) = held.pop() {
            piece.live_words(|words| spilled.bloom.add_shared(words, context.limits.threads));
            partitioner.push(&piece)?;
            *rest = Some((held, partitioner));
        } else {
            partitioner.flush()?;
            let body = Body::Spilled(spilled.clone());
            table.get_or_init(|| Table::new(context.clone(), summary.clone(), body));
        }
        Ok(true)
    }
}

impl<F: Format> Clone for Linker<F> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

debug_by_stats!(Linker);
