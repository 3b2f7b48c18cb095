//! What follows from a join's options, settled once.

use std::ops::{Deref, Range};
use std::sync::Arc;

use crate::format::{Kernel, Piece};
use crate::hash::Mixer;
use crate::index::{self, IndexPolicy};
use crate::limits::Limits;
use crate::meter::Meter;
use crate::role::{PerRole, Role, Tracking};
use crate::spill_dir::SpillDir;
use crate::{Error, JoinKind, JoinOptions, Result};

#[derive(Debug)]
pub struct Plan<F> {
    pub format: F,
    pub options: JoinOptions,
    pub limits: Limits,
    pub policy: IndexPolicy,
    pub spill_dir: Arc<SpillDir>,
    pub tracking: PerRole<Tracking>,
    pub returns_pairs: bool,
    /// Whether a NULL key is a candidate for every row of the other side: `NOT IN` with a filter.
    pub crosses_nulls: bool,
    pub build_rows_max: u64,
}

impl<F: Kernel> Plan<F> {
    pub fn new(format: F, options: JoinOptions, mixer: Mixer) -> Result<Self> {
        let null_aware = matches!(options.kind, JoinKind::NullAwareAnti(_));
        if null_aware && (options.nulls_equal || format.key_count() != 1) {
            return Err(Error::Invalid(
                "a null-aware anti join takes one key column, and not nulls_equal",
            ));
        }
        let crosses_nulls = null_aware && format.has_filter() && options.filters_null_keys;
        let tracking = PerRole::from_fn(|role| match options.kind.tracking(options.side(role)) {
            Tracking::NotIn if crosses_nulls => Tracking::Unmatched,
            tracking => tracking,
        });
        let policy = IndexPolicy::new(&options, mixer);
        let mut limits = Limits::new(&options, format.piece_overhead_bytes(), policy.cost().0)?;
        if crosses_nulls {
            // NULL keys would have to go to every partition.
            limits.fanout = 1;
        }
        let rows_max = if options.budget_bytes.is_some() { u64::MAX } else { index::ROWS_MAX };
        let mut plan = Self {
            spill_dir: Arc::new(SpillDir::new(&options)),
            returns_pairs: options.kind.subject().is_none(),
            build_rows_max: options.build_rows_max.min(rows_max),
            format,
            options,
            limits,
            policy,
            tracking,
            crosses_nulls,
        };
        plan.policy.drops_repeats = !plan.needs_repeats();
        Ok(plan)
    }

    /// Whether anyone can tell that a key has more than one build row.
    fn needs_repeats(&self) -> bool {
        self.returns_pairs || self.format.has_filter() || self.needs_refs() || F::HAS_LOOKUP
    }

    /// Whether the join must be able to tell which build row a value belongs to.
    pub fn needs_refs(&self) -> bool {
        !self.format.is_exact() || self.tracking.build.is_tracked() || self.crosses_nulls
    }

    /// Whether a row of this side matters although no key of the other side equals its own.
    pub fn needs_unmatched(&self, role: Role) -> bool {
        self.tracking[role].keeps_unmatched() || self.crosses_nulls
    }

    /// Makes a piece of the first few of `rows`.
    pub fn cut(&self, role: Role, batch: &F::Batch, rows: Range<usize>) -> Result<Piece<F>> {
        let piece = self.format.cut(role, batch, rows, &self.limits)?;
        let rows_max = self.limits.piece_rows[role];
        assert!((1..=rows_max).contains(&piece.len()), "a piece is empty or too long");
        debug_assert!(piece.live.as_ref().is_none_or(|live| live.is_sorted()), "live rows ascend");
        Ok(piece)
    }

    /// The memory that build rows take, once they are indexed.
    pub fn cost(&self, rows: u64, bytes: u64) -> u64 {
        bytes + rows * self.policy.cost().1 as u64
    }

    pub fn piece_cost(&self, piece: &Piece<F>) -> u64 {
        self.cost(piece.len() as u64, piece.bytes as u64)
    }

    /// The cost that one index may have, while `sharers` of them are in memory.
    pub fn room(&self, sharers: usize) -> u64 {
        ((self.limits.table_bytes / sharers) as u64).min(self.cost(index::ROWS_MAX / 2, 0))
    }
}

/// A plan, and the counters of one table made by it.
#[derive(Debug)]
pub struct Context<F> {
    pub plan: Arc<Plan<F>>,
    pub meter: Arc<Meter>,
}

impl<F> Deref for Context<F> {
    type Target = Plan<F>;

    fn deref(&self) -> &Plan<F> {
        &self.plan
    }
}

impl<F> Clone for Context<F> {
    fn clone(&self) -> Self {
        Self { plan: Arc::clone(&self.plan), meter: Arc::clone(&self.meter) }
    }
}
