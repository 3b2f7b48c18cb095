//! The settings of a join.

use std::path::PathBuf;
use std::sync::Arc;

use pagecache::fs::{FileSystem, OsFileSystem};

#[cfg(feature = "reference")]
use crate::reference::{Arm, Settings};
use crate::role::Role;
use crate::{JoinKind, Side};

/// The settings of a join. The default is an inner join that builds on the left, on one thread,
/// without a budget.
///
/// The customers who have no order, with the table built from the orders, on two threads and in
/// 16 MiB:
///
/// ```
/// use hashjoin::plain::Rows;
/// use hashjoin::{Error, Join, JoinKind, JoinOptions, Side};
///
/// let options = JoinOptions::new()
///     .kind(JoinKind::Anti(Side::Left))
///     .build_side(Side::Right)
///     .threads(2)
///     .budget_bytes(16 << 20);
/// let customers: Rows<u64> = (0..1000).map(|id| (id, id)).collect();
/// let orders: Rows<u64> = (0..10).map(|order| (order * 7, order)).collect();
///
/// let stats = Join::plain(options)?.run([Ok(customers)], [Ok(orders)], |_| Ok::<(), Error>(()))?;
/// assert_eq!((stats.build_rows, stats.output_rows), (10, 990));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct JoinOptions {
    pub(crate) kind: JoinKind,
    pub(crate) build_side: Side,
    pub(crate) nulls_equal: bool,
    pub(crate) filters_null_keys: bool,
    pub(crate) batch_rows: usize,
    pub(crate) threads: usize,
    pub(crate) budget_bytes: Option<usize>,
    pub(crate) admits_wide_rows: bool,
    pub(crate) pads_index: bool,
    pub(crate) build_rows_max: u64,
    pub(crate) spill_dir: Option<PathBuf>,
    pub(crate) file_system: Arc<dyn FileSystem>,
    pub(crate) seed: Option<u64>,
    #[cfg(feature = "reference")]
    pub(crate) reference: Settings,
}

impl Default for JoinOptions {
    fn default() -> Self {
        Self {
            kind: JoinKind::Inner,
            build_side: Side::Left,
            nulls_equal: false,
            filters_null_keys: true,
            batch_rows: 8192,
            threads: 1,
            budget_bytes: None,
            admits_wide_rows: false,
            pads_index: true,
            build_rows_max: u64::MAX,
            spill_dir: None,
            file_system: Arc::new(OsFileSystem),
            seed: None,
            #[cfg(feature = "reference")]
            reference: Settings::default(),
        }
    }
}

impl JoinOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Which rows the join returns.
    pub fn kind(self, kind: JoinKind) -> Self {
        Self { kind, ..self }
    }

    /// The side that the table is built from, best the smaller. It changes the order of the output
    /// rows, and never the rows or their columns.
    pub fn build_side(self, build_side: Side) -> Self {
        Self { build_side, ..self }
    }

    /// Whether a NULL key equals another, as in `IS NOT DISTINCT FROM`. By default it does not.
    pub fn nulls_equal(self, nulls_equal: bool) -> Self {
        Self { nulls_equal, ..self }
    }

    /// Whether the filter of a [`JoinKind::NullAwareAnti`] also judges the pairs that a NULL key
    /// makes. By default it does, as in SQL. If not, a NULL key matches every row of the other side
    /// whatever the filter says, as in DataFusion.
    pub fn filters_null_keys(self, filters_null_keys: bool) -> Self {
        Self { filters_null_keys, ..self }
    }

    /// The most rows in an output batch: 8,192 by default. A tight budget makes batches smaller.
    pub fn batch_rows(self, batch_rows: usize) -> Self {
        Self { batch_rows, ..self }
    }

    /// How many threads [`Join::run`](crate::Join::run) uses, and among how many a budget is
    /// divided. Without a budget, any number of the caller's threads may take part.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// The most memory that the join may hold, at least 256 KiB a thread. Past it, both sides are
    /// partitioned to spill files.
    ///
    /// A batch is the caller's memory while it is being pushed, and again once it is returned.
    pub fn budget_bytes(self, budget_bytes: usize) -> Self {
        Self { budget_bytes: Some(budget_bytes), ..self }
    }

    /// Whether a row that is too wide for the budget is joined all the same, on its own. The join
    /// may then exceed its budget by a few copies of that row. By default the row is refused with
    /// [`Error::BudgetTooSmall`](crate::Error::BudgetTooSmall).
    pub fn admits_wide_rows(self, admits_wide_rows: bool) -> Self {
        Self { admits_wide_rows, ..self }
    }

    /// Whether an index may take more than its rows need, where that is faster: up to 4 MiB, and
    /// 32 bytes a row for a copy of short string keys. By default it may, unless there is a budget.
    pub fn pads_index(self, pads_index: bool) -> Self {
        Self { pads_index, ..self }
    }

    /// Refuses a build side of more rows with [`Error::TooManyRows`](crate::Error::TooManyRows).
    /// Without a budget there is also a fixed limit of `u32::MAX`.
    pub fn build_rows_max(self, build_rows_max: u64) -> Self {
        Self { build_rows_max, ..self }
    }

    /// An existing directory for spill files; by default [`std::env::temp_dir`], which on some
    /// systems is itself in memory.
    pub fn spill_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { spill_dir: Some(dir.into()), ..self }
    }

    /// Where spill files live; by default the operating system's files.
    pub fn file_system(self, file_system: Arc<dyn FileSystem>) -> Self {
        Self { file_system, ..self }
    }

    /// Fixes the hash seed, to repeat a run. By default each join draws its own, so that no input
    /// can be prepared to collide.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    pub(crate) fn side(&self, role: Role) -> Side {
        match role {
            Role::Build => self.build_side,
            Role::Probe => self.build_side.other(),
        }
    }
}

#[cfg(feature = "reference")]
impl JoinOptions {
    /// Chooses the arm.
    pub fn reference(mut self, arm: Arm) -> Self {
        self.reference.arm = arm;
        self
    }

    /// The planner's estimate, by which a chained table sizes its buckets. If it proves too low,
    /// all rows are linked again at the end. The tuned arm ignores it.
    pub fn expected_build_rows(mut self, rows: u32) -> Self {
        self.reference.expected_rows = rows as usize;
        self
    }
}
