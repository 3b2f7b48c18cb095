//! Build rows in memory: collected, being indexed, and ready to be probed.

use std::sync::Arc;
// Relaxed throughout: a mark only ever goes up, and the sweep that needs them all starts after
// every prober has left through its team's mutex.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Footprint;
use crate::Result;
use crate::format::{Built, Kernel, Keyed, Piece, RowRefs};
use crate::index::{Conflict, Index, IndexPhase, LinkMode, Linking, Source, Visit, WordStats};
use crate::meter::Charge;
use crate::plan::Context;

/// The rows that are indexed at a time, whose values stay in the second-level cache.
const SLICE_ROWS: usize = 8192;

/// Build rows that wait for an index.
pub struct HeldRows<F: Kernel> {
    pieces: Vec<Piece<F>>,
    pub word_stats: WordStats,
    /// Their memory once they have one.
    pub cost: u64,
    charge: Charge,
}

impl<F: Kernel> HeldRows<F> {
    pub fn new(context: &Context<F>) -> Self {
        let word_stats = WordStats::new(context.policy.mixer);
        Self { pieces: Vec::new(), word_stats, cost: 0, charge: context.meter.charge(0) }
    }

    /// The caller adds its words to `word_stats`.
    pub fn add(&mut self, context: &Context<F>, piece: Piece<F>) {
        self.cost += context.piece_cost(&piece);
        self.charge.set(self.charge.bytes() + piece.bytes);
        self.pieces.push(piece);
    }

    pub fn pop(&mut self) -> Option<Piece<F>> {
        self.pieces.pop().inspect(|piece| self.charge.set(self.charge.bytes() - piece.bytes))
    }

    pub fn load(self, context: &Context<F>) -> Result<Loading<F>> {
        let phase = IndexPhase::first(context.policy, self.word_stats.clone())?;
        Ok(self.load_from(context, phase))
    }

    pub fn load_from(self, context: &Context<F>, phase: IndexPhase) -> Loading<F> {
        let (packing, refs) = context.format.pack(&self.pieces, context.needs_refs());
        assert!(refs.is_some() || !context.needs_refs(), "the values must name their rows");
        Loading {
            context: context.clone(),
            built: Arc::new(Built { pieces: self.pieces, packing, refs }),
            charge: Arc::new(self.charge),
            linking: Linking::new(phase, context.meter.charge(0)),
        }
    }
}

/// Build rows whose index is being made.
pub struct Loading<F: Kernel> {
    context: Context<F>,
    built: Arc<Built<F>>,
    charge: Arc<Charge>,
    linking: Linking,
}

impl<F: Kernel> Loading<F> {
    /// See [`Linking::step`].
    pub fn step(&self, mode: LinkMode) -> Result<bool> {
        self.linking.step(self, mode)
    }

    pub fn index(&self) -> Option<Arc<Index>> {
        self.linking.index()
    }

    pub fn index_bytes(&self) -> usize {
        self.linking.bytes() + F::packing_bytes(&self.built.packing)
    }

    /// The outcome, which holds no rows that the index makes needless.
    pub fn resident(&self, index: Arc<Index>) -> Resident<F> {
        let Built { pieces, packing, refs } = &*self.built;
        let built = match refs {
            Some(_) => Arc::clone(&self.built),
            None => Arc::new(Built { pieces: Vec::new(), packing: packing.clone(), refs: None }),
        };
        *self.context.meter.layout.lock() = Some(index.layout());
        Resident {
            built,
            row_bytes: pieces.iter().map(|piece| piece.row_bytes).max().unwrap_or(0),
            rows_charge: refs.map(|_| Arc::clone(&self.charge)),
            _index_charge: self.context.meter.charge(index.bytes() + F::packing_bytes(packing)),
            index,
        }
    }
}

impl<F: Kernel> Source for Loading<F> {
    fn parts(&self) -> usize {
        self.built.pieces.len()
    }

    fn read(&self, part: usize, visit: &mut Visit<'_>) -> Result<(), Conflict> {
        F::complete_packing(&self.built, part);
        let piece = &self.built.pieces[part];
        let (mut values, mut live_words) = (Vec::new(), Vec::new());
        let mut live = piece.live.as_deref();
        for (start, words) in (0..).step_by(SLICE_ROWS).zip(piece.rows.words().chunks(SLICE_ROWS)) {
            let end = start + words.len();
            values.clear();
            self.context.format.values(&self.built, part, start..end, &mut values);
            let Some(rest) = &mut live else {
                visit(words, &values)?;
                continue;
            };
            let rows;
            (rows, *rest) = rest.split_at(rest.partition_point(|&row| (row as usize) < end));
            live_words.clear();
            for (kept, at) in rows.iter().map(|&row| row as usize - start).enumerate() {
                live_words.push(words[at]);
                values[kept] = values[at];
            }
            visit(&live_words, &values[..rows.len()])?;
        }
        Ok(())
    }

    fn read_words(&self, part: usize, visit: &mut dyn FnMut(&[u64])) {
        self.built.pieces[part].live_words(|words| words.chunks(SLICE_ROWS).for_each(&mut *visit));
    }
}

/// Build rows with their index.
pub struct Resident<F: Kernel> {
    pub built: Arc<Built<F>>,
    pub index: Arc<Index>,
    /// The bytes of the widest row, where there is a budget.
    pub row_bytes: usize,
    rows_charge: Option<Arc<Charge>>,
    _index_charge: Charge,
}

impl<F: Kernel> Resident<F> {
    pub fn footprint(&self) -> Footprint {
        let rows: usize = self.built.pieces.iter().map(Piece::len).sum();
        Footprint {
            index_bytes: self.index.bytes()
                + F::packing_bytes(&self.built.packing)
                + rows.div_ceil(8),
            rows_bytes: self.rows_charge.as_ref().map_or(0, |charge| charge.bytes()),
        }
    }
}

/// Which build rows have matched in one pass over the probe side.
pub struct Marks {
    refs: RowRefs,
    /// The bit of each piece's first row.
    starts: Vec<usize>,
    bits: Vec<AtomicU64>,
    rows: usize,
}

impl Marks {
    /// Cleared marks, if the join has a use for any.
    pub fn new<F: Kernel>(context: &Context<F>, built: &Built<F>) -> Option<Self> {
        let refs = built.refs.filter(|_| context.tracking.build.is_tracked())?;
        let mut rows = 0;
        let start_of = |piece: &Piece<F>| {
            rows += piece.len();
            rows - piece.len()
        };
        let starts = built.pieces.iter().map(start_of).collect();
        let bits = (0..rows.div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        Some(Self { refs, starts, bits, rows })
    }

    pub fn are_all_set(&self) -> bool {
        let is_full = |(at, word): (usize, &AtomicU64)| {
            word.load(Relaxed).count_ones() as usize == (self.rows - at * 64).min(64)
        };
        self.bits.iter().enumerate().all(is_full)
    }

    #[inline]
    fn bit(&self, value: u64) -> (&AtomicU64, u64) {
        let (piece, row) = self.refs.locate(value);
        let at = self.starts[piece] + row;
        (&self.bits[at / 64], 1 << (at % 64))
    }

    #[inline]
    pub fn is_set(&self, value: u64) -> bool {
        let (word, bit) = self.bit(value);
        word.load(Relaxed) & bit != 0
    }

    /// Returns whether it was set already. Exactly one caller gets `false`.
    #[inline]
    pub fn set(&self, value: u64) -> bool {
        let (word, bit) = self.bit(value);
        word.load(Relaxed) & bit != 0 || word.fetch_or(bit, Relaxed) & bit != 0
    }
}
