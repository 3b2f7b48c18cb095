//! The choice of an arm, and of when it links its rows.

/// Whose algorithm makes the table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arm {
    /// PostgreSQL today: each row is linked into its chain at once.
    Baseline,
    /// The proposed patch: from 65,536 buckets up, prefetch, and link in groups of 32.
    Patched,
    /// The default.
    #[default]
    Tuned,
    /// PostgreSQL's table with any way of linking, for experiments.
    Custom(Chaining),
}

/// When rows are linked into their chains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Chaining {
    /// How many rows wait before any is linked.
    pub(super) queue_rows: usize,
    /// How many of them are left waiting then.
    pub(super) kept_rows: usize,
    pub(super) prefetch: bool,
    pub(super) buckets_min: usize,
}

impl Chaining {
    pub(super) const AT_ONCE: Self =
        Self { queue_rows: 1, kept_rows: 0, prefetch: false, buckets_min: 0 };

    /// Links `rows` at a time, with a prefetch, from 65,536 buckets up.
    pub fn grouped(rows: usize) -> Self {
        Self { queue_rows: rows.max(1), kept_rows: 0, prefetch: true, buckets_min: 1 << 16 }
    }

    /// Links each row `rows` rows after it arrived, with a prefetch, from 65,536 buckets up.
    pub fn delayed(rows: usize) -> Self {
        Self { kept_rows: rows, ..Self::grouped(rows.saturating_add(1)) }
    }

    /// Whether a row's bucket is prefetched as the row joins the queue.
    pub fn prefetch(self, prefetch: bool) -> Self {
        Self { prefetch, ..self }
    }

    /// Smaller tables link each row at once.
    pub fn buckets_min(self, buckets_min: usize) -> Self {
        Self { buckets_min, ..self }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub arm: Arm,
    pub expected_rows: usize,
}

impl Settings {
    pub fn chaining(&self) -> Option<Chaining> {
        match self.arm {
            Arm::Baseline => Some(Chaining::AT_ONCE),
            Arm::Patched => Some(Chaining::grouped(32)),
            Arm::Tuned => None,
            Arm::Custom(chaining) => Some(chaining),
        }
    }
}
