//! A finished table, and the filter that it offers to scans.

use std::sync::Arc;

use super::resident::Resident;
use super::{Context, Prober, debug_by_stats};
use crate::index::{Bloom, Extent};
use crate::meter::Charge;
use crate::role::{Census, Fate, Role};
use crate::spill::Partitions;
use crate::{Footprint, Format, Result, Stats};

/// The whole build side, in memory or in spill files. It never changes, and any number of threads
/// may probe it at once.
pub struct Table<F: Format>(pub(crate) Arc<Contents<F>>);

pub(crate) struct Contents<F: Format> {
    pub context: Context<F>,
    pub summary: Summary,
    pub body: Body<F>,
}

pub(crate) enum Body<F: Format> {
    Resident(Resident<F>),
    Spilled(Spilled),
}

#[derive(Clone)]
pub(crate) struct Spilled {
    pub partitions: Arc<Partitions>,
    /// Of every build row, whatever its partition.
    pub bloom: Arc<Bloom>,
    pub _charge: Arc<Charge>,
}

/// What is known of all build rows, held or spilled.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    pub census: Census,
    pub keys: Vec<Extent<i128>>,
}

impl Summary {
    pub fn new(key_count: usize) -> Self {
        Self { census: Census::default(), keys: vec![Extent::default(); key_count] }
    }

    pub fn merge(&mut self, other: &Self) {
        self.census.add(other.census);
        self.keys.iter_mut().zip(&other.keys).for_each(|(ours, &theirs)| ours.add(theirs));
    }
}

impl<F: Format> Table<F> {
    pub(super) fn new(context: Context<F>, summary: Summary, body: Body<F>) -> Self {
        Self(Arc::new(Contents { context, summary, body }))
    }

    /// Starts a join of this table with one probe side. To share that side among threads, fork the
    /// prober; another call of this method starts another join, which sees none of the first.
    pub fn prober(&self) -> Prober<F> {
        Prober::new(self.clone())
    }

    /// The memory that the table stands on, or `None` if it was spilled. A spilled table need not
    /// have written any bytes, since rows that cannot match are dropped.
    pub fn footprint(&self) -> Option<Footprint> {
        self.resident().map(Resident::footprint)
    }

    /// The resident rows, unless they were spilled.
    pub(crate) fn resident(&self) -> Option<&Resident<F>> {
        match &self.0.body {
            Body::Resident(resident) => Some(resident),
            Body::Spilled(_) => None,
        }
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
        if context.needs_strangers(Role::Probe) || context.fates.build == Fate::NotIn {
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
    pub(crate) context: Context<F>,
    pub(crate) bloom: Arc<Bloom>,
    pub(crate) keys: Vec<Extent<i128>>,
}

impl<F: Format> Clone for KeyFilter<F> {
    fn clone(&self) -> Self {
        Self { context: self.context.clone(), bloom: self.bloom.clone(), keys: self.keys.clone() }
    }
}
