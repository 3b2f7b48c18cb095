//! A finished table, and the filter that it offers to scans.

use std::sync::Arc;

use super::Prober;
use super::contents::{Body, Contents, Summary};
use super::debug::debug_by_stats;
use super::resident::Resident;
use crate::extent::Extent;
use crate::index::Bloom;
use crate::plan::Context;
use crate::role::{Role, Tracking};
use crate::{Footprint, Format, Result, Stats};

/// The whole build side, in memory or in spill files. It never changes, and any number of threads
/// may probe it at once.
pub struct Table<F: Format>(pub(super) Arc<Contents<F>>);

impl<F: Format> Table<F> {
    pub(super) fn new(context: Context<F>, summary: Summary, body: Body<F>) -> Self {
        Self(Arc::new(Contents { context, summary, body }))
    }

    /// Starts a join of this table with one probe side. To share that side among threads, fork the
    /// prober; another call of this method starts another join, which sees none of the first.
    pub fn prober(&self) -> Prober<F> {
        Prober::new(Arc::clone(&self.0))
    }

    /// The table's memory, or `None` if it was spilled. A spilled table need not
    /// have written any bytes, since rows that cannot match are dropped.
    pub fn footprint(&self) -> Option<Footprint> {
        self.0.resident().map(Resident::footprint)
    }

    /// A test that a scan of the probe side may drop rows by, without changing the join's result.
    /// `None` if this kind of join needs its unmatched probe rows.
    ///
    /// The first call may take a few nanoseconds for each key of the table.
    ///
    /// # Errors
    ///
    /// [`Error::Resources`](crate::Error::Resources).
    pub fn key_filter(&self) -> Result<Option<KeyFilter<F>>> {
        let Contents { context, summary, body } = &*self.0;
        if context.needs_unmatched(Role::Probe) || context.tracking.build == Tracking::NotIn {
            return Ok(None);
        }
        let bloom = match body {
            Body::Resident(resident) => resident.index.bloom()?,
            Body::Spilled(spilled) => Arc::clone(&spilled.bloom),
        };
        Ok(Some(KeyFilter { context: context.clone(), bloom, keys: summary.keys.clone() }))
    }

    /// The counters of the build, and of all probers so far.
    pub fn stats(&self) -> Stats {
        self.0.context.meter.stats()
    }
}

impl<F: Format> Clone for Table<F> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

debug_by_stats!(Table);

/// A Bloom filter and the range of a table's keys, to be pushed down to a scan.
///
/// The filter passes every key of the table, and about one in fifty of the others. That of a
/// spilled table has a thirty-second of the budget, and passes more the fuller it gets.
#[derive(Debug)]
pub struct KeyFilter<F: Format> {
    pub(super) context: Context<F>,
    pub(super) bloom: Arc<Bloom>,
    pub(super) keys: Vec<Extent<i128>>,
}

impl<F: Format> Clone for KeyFilter<F> {
    fn clone(&self) -> Self {
        Self { context: self.context.clone(), bloom: self.bloom.clone(), keys: self.keys.clone() }
    }
}
