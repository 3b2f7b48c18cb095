//! The build rows that all forks of a builder have taken in.

use std::sync::Arc;

use super::contents::{Spilled, Summary};
use super::resident::HeldRows;
use crate::index::Bloom;
use crate::plan::Context;
#[cfg(feature = "reference")]
use crate::reference::Chains;
use crate::role::Role;
use crate::spill::Partitions;
use crate::{Format, Result};

pub struct Gathered<F: Format> {
    pub held: HeldRows<F>,
    pub summary: Summary,
    pub spilled: Option<Spilled>,
    #[cfg(feature = "reference")]
    pub chains: Option<Arc<Chains>>,
}

impl<F: Format> Gathered<F> {
    pub fn new(context: &Context<F>) -> Self {
        Self {
            held: HeldRows::new(context),
            summary: Summary::new(context.format.key_count()),
            spilled: None,
            #[cfg(feature = "reference")]
            chains: early_chains(context),
        }
    }

    /// Starts spilling, unless another fork has. The linker spills the rows held so far.
    pub fn spill(&mut self, context: &Context<F>) -> Result<&Spilled> {
        let spilled = match self.spilled.take() {
            Some(spilled) => spilled,
            None => Spilled {
                partitions: Partitions::new(context, Role::Build, 1, None),
                bloom: Arc::new(Bloom::new(context.limits.filter_bytes, context.policy.mixer)?),
                _charge: Arc::new(context.meter.charge(context.limits.filter_bytes)),
            },
        };
        Ok(self.spilled.insert(spilled))
    }
}

/// The table of a reference arm, if rows can be linked into it as they arrive.
#[cfg(feature = "reference")]
fn early_chains<F: Format>(context: &Context<F>) -> Option<Arc<Chains>> {
    let chaining = context.policy.chaining?;
    let rows = context.options.reference.expected_rows;
    (F::HAS_OWN_VALUES && !context.needs_refs() && context.limits.budget_bytes.is_none())
        .then(|| Arc::new(Chains::new(chaining, rows, context.policy.mixer)))
}
