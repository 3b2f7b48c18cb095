//! The life of a join, for any [`Format`]: build, link, probe, and emit what remains.

mod builder;
mod cross;
mod linker;
mod matcher;
mod partition;
mod picks;
mod plan;
mod prober;
mod remainder;
mod resident;
mod run;
mod table;
mod team;

use std::sync::Arc;

pub use builder::Builder;
pub use linker::Linker;
pub(crate) use plan::{Context, Plan};
pub use prober::Prober;
pub use remainder::Remainder;
pub use table::{KeyFilter, Table};

use crate::hash::Mixer;
use crate::{Format, JoinOptions, Result};

/// A planned join, which can be run any number of times.
///
/// [`Join::run`] and [`Join::stream`] do everything in one call. A caller with a scheduler goes
/// through the steps, each of which any number of threads may share:
///
/// | Step | Handle | Shared by | Ends with |
/// |---|---|---|---|
/// | take in the build side | [`Builder`] | `fork` | `close`, which gives the last one a linker |
/// | make the table | [`Linker`] | `clone` | `table` or `finish` |
/// | match the probe side | [`Prober`] | `fork` | `close`, which gives the last one a remainder |
/// | emit what remains | [`Remainder`] | `fork` | [`Step::Done`] |
///
/// To cancel a join, drop its handles.
///
/// ```
/// use hashjoin::{Join, JoinKind, JoinOptions};
///
/// let mut builder = Join::plain::<u32>(JoinOptions::new().kind(JoinKind::Left))?.builder();
/// builder.insert_slice(&[1, 2], &[10, 20])?;
/// let linker = builder.close()?.expect("there is no other fork");
///
/// let (mut prober, mut rows) = (linker.finish()?.prober(), Vec::new());
/// prober.push_slice(&[2, 3], &[200, 300])?;
/// while let Some(batch) = prober.next_batch()? {
///     rows.extend(batch.iter().map(|row| (row.left, row.right)));
/// }
///
/// let mut remainder = prober.close()?.expect("there is no other fork");
/// while let Some(batch) = remainder.next_batch()? {
///     rows.extend(batch.iter().map(|row| (row.left, row.right)));
/// }
/// assert_eq!(rows, [(Some(20), Some(200)), (Some(10), None)]);
/// # Ok::<(), hashjoin::Error>(())
/// ```
#[derive(Debug)]
pub struct Join<F: Format> {
    pub(crate) plan: Arc<Plan<F>>,
}

impl<F: Format> Join<F> {
    pub(crate) fn plan(
        options: JoinOptions,
        format: impl FnOnce(&JoinOptions, Mixer) -> Result<F>,
    ) -> Result<Self> {
        let mixer = Mixer::new(options.seed);
        let format = format(&options, mixer.derive(1))?;
        Ok(Self { plan: Arc::new(Plan::new(format, options, mixer.derive(2))?) })
    }

    /// Starts a table. Each table has the whole budget to itself.
    pub fn builder(&self) -> Builder<F> {
        Builder::new(Context { plan: Arc::clone(&self.plan), meter: Arc::default() })
    }
}

impl<F: Format> Clone for Join<F> {
    fn clone(&self) -> Self {
        Self { plan: Arc::clone(&self.plan) }
    }
}

/// The outcome of a bounded amount of work.
#[derive(Debug)]
#[must_use]
pub enum Step<T> {
    /// A batch of output, never empty.
    Output(T),
    /// No output yet. This is a good moment to yield, or to give up; otherwise step again.
    Working,
    /// Nothing is left to do.
    Done,
}

/// Steps until there is output, or nothing left.
fn next_output<T>(mut step: impl FnMut() -> Result<Step<T>>) -> Result<Option<T>> {
    loop {
        match step()? {
            Step::Output(output) => return Ok(Some(output)),
            Step::Working => {}
            Step::Done => return Ok(None),
        }
    }
}

/// Handles hold rows by the million, so they show only their counters.
macro_rules! debug_by_stats {
    ($handle:ident) => {
        impl<F: $crate::Format> std::fmt::Debug for $handle<F> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($handle)).field(&self.stats()).finish()
            }
        }
    };
}
use debug_by_stats;
