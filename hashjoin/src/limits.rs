//! How a budget is divided.
//!
//! A third at most goes to the threads' working memory, a thirty-second to the Bloom filter of a
//! spilled join, and the rest to build rows and their index. Each thread's part is spent on
//!
//! | share | for |
//! |---|---|
//! | 1/3 | rows waiting to be spilled, or the piece by which a loaded chunk overshoots |
//! | 1/4 | hashes, candidates and row numbers |
//! | 1/4 | one piece, and its copies on the way to or from a file |
//! | 1/8 | the output batch being assembled |

use crate::role::{PerRole, Role};
use crate::{Error, JoinOptions, Result};

const THREAD_BUDGET_BYTES_MIN: usize = 256 << 10;
const WORK_BYTES_MAX: usize = 32 << 20;
/// A budget divided by this, and by the threads, is the size of a piece.
const PIECES_PER_BUDGET: usize = 48;
/// Working memory for each row of a piece.
pub const SCRATCH_ROW_BYTES: usize = 128;
/// Blocks much smaller than this cost more in calls than in bytes.
const BLOCK_BYTES: usize = 64 << 10;
const FANOUT_MAX: usize = 128;
// A row's partition is kept in a byte, which must also name two for NULL keys and one for none.
static_assertions::const_assert!(FANOUT_MAX + 2 <= u8::MAX as usize);

/// A probe piece and its scratch arrays stay in the second-level cache.
const PROBE_PIECE_ROWS: usize = 8192;
const BUILD_PIECE_ROWS: usize = 1 << 16;

/// The sizes that keep a join within its budget.
#[derive(Clone, Debug)]
pub struct Limits {
    pub budget_bytes: Option<usize>,
    pub threads: usize,
    /// For build rows and their index, all threads together.
    pub table_bytes: usize,
    pub filter_bytes: usize,
    pub buffer_bytes: usize,
    pub piece_bytes: usize,
    pub piece_rows: PerRole<usize>,
    pub fanout: usize,
    admits_wide_rows: bool,
    output_bytes: usize,
    batch_rows: usize,
}

impl Limits {
    /// `piece_overhead_bytes` is what a piece takes whatever its rows, and `index_overhead_bytes`
    /// is the same for an index.
    pub fn new(
        options: &JoinOptions,
        piece_overhead_bytes: usize,
        index_overhead_bytes: usize,
    ) -> Result<Self> {
        let &JoinOptions { threads, batch_rows, budget_bytes, .. } = options;
        if threads == 0 || batch_rows == 0 {
            return Err(Error::Invalid("threads and batch_rows must be at least 1"));
        }
        let Some(budget) = budget_bytes else {
            return Ok(Self::unbounded(threads, batch_rows));
        };
        let thread_bytes_min = 2 * PIECES_PER_BUDGET * piece_overhead_bytes;
        let needed_bytes = thread_bytes_min.max(THREAD_BUDGET_BYTES_MIN).saturating_mul(threads);
        if budget < needed_bytes {
            return Err(Error::BudgetTooSmall { budget_bytes: budget, needed_bytes });
        }
        let piece_bytes = budget / threads / PIECES_PER_BUDGET;
        let work = (budget / threads / 3).min(WORK_BYTES_MAX);
        let rows = work / 4 / SCRATCH_ROW_BYTES;
        let filter_bytes = (budget / 32).min(WORK_BYTES_MAX);
        // A lone row may be larger than other pieces, and its copies need room too.
        let reserved = (work.max(4 * piece_bytes + work * 3 / 4) + index_overhead_bytes) * threads;
        assert!(filter_bytes + reserved < budget, "the least budget leaves room for a table");
        Ok(Self {
            budget_bytes,
            threads,
            table_bytes: budget - filter_bytes - reserved,
            filter_bytes,
            buffer_bytes: work / 3,
            piece_bytes: work / 16,
            piece_rows: PerRole::from_fn(|_| rows.min(PROBE_PIECE_ROWS)),
            fanout: (work / 3 / BLOCK_BYTES).clamp(4, FANOUT_MAX),
            admits_wide_rows: options.admits_wide_rows,
            output_bytes: work / 8,
            batch_rows: batch_rows.min(rows),
        })
    }

    fn unbounded(threads: usize, batch_rows: usize) -> Self {
        Self {
            budget_bytes: None,
            threads,
            table_bytes: usize::MAX,
            filter_bytes: 0,
            buffer_bytes: 0,
            piece_bytes: usize::MAX,
            piece_rows: PerRole { build: BUILD_PIECE_ROWS, probe: PROBE_PIECE_ROWS },
            fanout: 1,
            admits_wide_rows: true,
            output_bytes: usize::MAX,
            batch_rows,
        }
    }

    /// The rows of an output batch, if none is wider than `row_bytes`.
    pub fn batch_rows(&self, row_bytes: usize) -> usize {
        (self.output_bytes / row_bytes.max(1)).clamp(1, self.batch_rows)
    }

    /// How many of the `rows` that are left to cut into the next piece. `weigh` gives the bytes of
    /// that many rows.
    pub fn fit(
        &self,
        role: Role,
        rows: usize,
        mut weigh: impl FnMut(usize) -> usize,
    ) -> Result<usize> {
        let mut rows = rows.min(self.piece_rows[role]);
        let Some(budget_bytes) = self.budget_bytes else { return Ok(rows) };
        loop {
            let bytes = weigh(rows);
            if bytes <= self.piece_bytes {
                return Ok(rows);
            }
            if rows == 1 {
                let needed_bytes = bytes.saturating_mul(PIECES_PER_BUDGET * self.threads);
                let fits = self.admits_wide_rows || needed_bytes <= budget_bytes;
                return fits
                    .then_some(1)
                    .ok_or(Error::BudgetTooSmall { budget_bytes, needed_bytes });
            }
            rows = (rows * self.piece_bytes / bytes * 7 / 8).clamp(1, rows - 1);
        }
    }
}
