//! Other projects' joins beside ours.

use super::Inputs;
use crate::harness::{Case, Lazy};

/// Adds arms to the case of a whole join.
pub type Peers<'a> = &'a dyn Fn(&mut Case, &Workload);

/// A whole join: build, probe, count the rows and sum each side's payload.
#[derive(Clone, Debug)]
pub struct Workload {
    /// The two sides, and the right answer.
    pub inputs: Lazy<Inputs>,
    /// The number of threads.
    pub threads: usize,
}
