//! The handle from which every join starts.

use std::sync::Arc;

use super::Builder;
use crate::hash::Mixer;
use crate::plan::{Context, Plan};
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
///
/// [`Linker`]: crate::Linker
/// [`Prober`]: crate::Prober
/// [`Remainder`]: crate::Remainder
/// [`Step::Done`]: crate::Step::Done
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
