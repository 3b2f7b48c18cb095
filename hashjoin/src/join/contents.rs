//! What a finished table holds. Its probers and remainders share it.

use std::sync::Arc;

use super::resident::Resident;
use crate::Format;
use crate::extent::Extent;
use crate::index::Bloom;
use crate::meter::Charge;
use crate::plan::Context;
use crate::role::RowCounts;
use crate::spill::Partitions;

pub struct Contents<F: Format> {
    pub context: Context<F>,
    pub summary: Summary,
    pub body: Body<F>,
}

impl<F: Format> Contents<F> {
    /// The resident rows, unless they were spilled.
    pub fn resident(&self) -> Option<&Resident<F>> {
        match &self.body {
            Body::Resident(resident) => Some(resident),
            Body::Spilled(_) => None,
        }
    }
}

pub enum Body<F: Format> {
    Resident(Resident<F>),
    Spilled(Spilled),
}

#[derive(Clone)]
pub struct Spilled {
    pub partitions: Arc<Partitions>,
    /// Of every build row, whatever its partition.
    pub bloom: Arc<Bloom>,
    pub _charge: Arc<Charge>,
}

/// What is known of all build rows, held or spilled.
#[derive(Clone, Debug)]
pub struct Summary {
    pub counts: RowCounts,
    pub keys: Vec<Extent<i128>>,
}

impl Summary {
    pub fn new(key_count: usize) -> Self {
        Self { counts: RowCounts::default(), keys: vec![Extent::default(); key_count] }
    }

    pub fn merge(&mut self, other: &Self) {
        self.counts.add(other.counts);
        self.keys.iter_mut().zip(&other.keys).for_each(|(ours, &theirs)| ours.add(theirs));
    }
}
