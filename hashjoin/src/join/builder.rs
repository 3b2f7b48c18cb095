//! Takes in the build side: holds it while it fits, and partitions it from then on.

use std::sync::Arc;

use super::contents::{Spilled, Summary};
use super::debug::debug_by_stats;
use super::gathered::Gathered;
use super::team::{Member, attempt};
use super::{Linker, Table};
use crate::extent::Extent;
use crate::format::Piece;
use crate::index::{Bloom, WordStats};
use crate::plan::Context;
#[cfg(feature = "reference")]
use crate::reference::ChainWriter;
use crate::role::Role;
use crate::spill::Partitioner;
use crate::{Error, Format, Result, Stats};

/// Adds one thread's rows to a table.
///
/// An error that may have lost rows fails every fork, as does dropping one that has taken rows. A
/// batch that is refused for its types has lost none, and the build may go on.
pub struct Builder<F: Format> {
    pub(super) context: Context<F>,
    pub(super) pending: F::Pending,
    #[cfg(feature = "reference")]
    pub(super) chain: Option<ChainWriter>,
    member: Member<Gathered<F>>,
    summary: Summary,
    word_stats: WordStats,
    spill: Option<(Partitioner<F>, Arc<Bloom>)>,
}

impl<F: Format> Builder<F> {
    pub(super) fn new(context: Context<F>) -> Self {
        let gathered = Gathered::new(&context);
        Self::with(context, Member::first(gathered))
    }

    fn with(context: Context<F>, member: Member<Gathered<F>>) -> Self {
        Self {
            pending: F::Pending::default(),
            #[cfg(feature = "reference")]
            chain: member.shared().ok().and_then(|all| all.chains.clone()).map(ChainWriter::new),
            member,
            summary: Summary::new(context.format.key_count()),
            word_stats: WordStats::new(context.policy.mixer),
            spill: None,
            context,
        }
    }

    /// Another builder of the same table, for another thread.
    #[must_use]
    pub fn fork(&self) -> Self {
        #[cfg(feature = "reference")]
        if let Some(chains) = self.member.shared().ok().and_then(|all| all.chains.clone()) {
            chains.share();
        }
        Self::with(self.context.clone(), self.member.fork())
    }

    /// Adds a batch of the build side.
    ///
    /// # Errors
    ///
    /// - If the batch is not of the planned types.
    /// - [`Error::TooManyRows`], [`Error::TooManyThreads`], or [`Error::BudgetTooSmall`] for a row
    ///   that is too wide.
    /// - [`Error::Resources`], [`Error::DiskFull`] or [`Error::Io`] if spilling fails.
    /// - [`Error::Abandoned`] if any fork failed.
    pub fn push(&mut self, batch: F::Batch) -> Result<()> {
        let len = self.context.format.check(Role::Build, &batch)?;
        self.flush()?;
        let mut done = 0;
        while done < len {
            self.begin()?;
            let piece =
                self.member.fail_on_error(self.context.cut(Role::Build, &batch, done..len))?;
            done += piece.len();
            self.accept(piece)?;
        }
        Ok(())
    }

    /// Ends this builder's input. The last fork to close gets the linker.
    ///
    /// # Errors
    ///
    /// Those of [`Builder::push`].
    pub fn close(mut self) -> Result<Option<Linker<F>>> {
        self.flush()?;
        #[cfg(feature = "reference")]
        if let Some((rows, words)) = self.chain.take().map(ChainWriter::close) {
            self.count(rows)?;
            self.summary.counts.rows += rows as u64;
            self.word_stats.rows += rows;
            self.context.format.extend_key_ranges_by_words(words, &mut self.summary.keys);
        }
        if let Some((mut partitioner, _)) = self.spill.take() {
            partitioner.flush()?;
        }
        let mut gathered = self.member.shared()?;
        gathered.summary.merge(&self.summary);
        gathered.held.word_stats.merge(&self.word_stats);
        drop(gathered);
        self.member.leave()?.map(|gathered| Linker::new(self.context, gathered)).transpose()
    }

    /// Closes the last open builder, and makes the table on this thread. It blocks until then.
    ///
    /// # Errors
    ///
    /// Those of [`Builder::close`] and [`Linker::finish`], and [`Error::Invalid`] if a fork is
    /// open.
    pub fn finish(self) -> Result<Table<F>> {
        self.close()?.ok_or(Error::Invalid("a fork of this builder is still open"))?.finish()
    }

    /// The counters of all forks together.
    pub fn stats(&self) -> Stats {
        self.context.meter.stats()
    }

    /// Must precede taking any rows.
    pub(super) fn begin(&mut self) -> Result<()> {
        self.member.start_work(&self.context)?;
        self.member.is_needed = true;
        Ok(())
    }

    /// Makes a piece of the rows that arrived one at a time.
    pub(super) fn flush(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        self.context.format.seal(pending).map_or(Ok(()), |piece| self.accept(piece))
    }

    fn accept(&mut self, piece: Piece<F>) -> Result<()> {
        let outcome = attempt(|| self.place(piece));
        self.member.fail_on_error_or_panic(outcome)
    }

    fn count(&self, rows: usize) -> Result<()> {
        let rows_max = self.context.build_rows_max;
        let total = self.context.meter.build_rows.add(rows);
        (total <= rows_max).then_some(()).ok_or(Error::TooManyRows { rows_max })
    }

    fn place(&mut self, mut piece: Piece<F>) -> Result<()> {
        #[cfg(feature = "reference")]
        if let Some(chain) = &mut self.chain {
            use crate::format::Keyed;
            let rows = piece.rows.words().iter().zip(piece.rows.own_values()).enumerate();
            let live = rows.filter(|(row, _)| !piece.has_null_key(*row));
            live.for_each(|(_, (&word, &value))| chain.insert(word, value));
            let null_keys = piece.counts().null_keys;
            self.summary.counts.add(crate::role::RowCounts { rows: null_keys, null_keys });
            return self.count(null_keys as usize);
        }
        self.count(piece.len())?;
        self.summary.counts.add(piece.counts());
        let mut words = Extent::default();
        piece.live_words(|live| {
            // Spilled words are counted when their partition is loaded.
            words.add(match self.spill {
                None => self.word_stats.add(live),
                Some(_) => Extent::of(live.iter().map(|&word| word as i64)),
            });
        });
        self.context.format.extend_key_ranges(&piece, words, &mut self.summary.keys);
        if self.spill.is_none() {
            let has_budget = self.context.limits.budget_bytes.is_some();
            piece = self.context.format.keep(piece, has_budget, self.context.needs_refs())?;
            let mut gathered = self.member.shared()?;
            let cost = gathered.held.cost + self.context.piece_cost(&piece);
            if gathered.spilled.is_none() && (!has_budget || cost <= self.context.room(1)) {
                gathered.held.add(&self.context, piece);
                return Ok(());
            }
            let Spilled { partitions, bloom, .. } = gathered.spill(&self.context)?;
            let partitioner = Partitioner::new(&self.context, Arc::clone(partitions), None);
            self.spill = Some((partitioner, Arc::clone(bloom)));
        }
        let (partitioner, bloom) = self.spill.as_mut().expect("set above");
        piece.live_words(|words| bloom.add_shared(words, self.context.limits.threads));
        partitioner.push(&piece)
    }
}

debug_by_stats!(Builder);
