//! What a case claims: the proposals' figures, its row in the summary, and the counts that show a
//! patch at work.

use serde::{Deserialize, Serialize};

/// A ratio that the authors of a proposed PostgreSQL patch reported.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Proposal {
    pub metric: String,
    pub arm: String,
    pub ratio: f64,
    pub setting: String,
}

/// A proposed PostgreSQL patch, for its row in the summary.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Patch {
    pub(crate) name: String,
    pub(crate) change: String,
    pub(crate) reported: f64,
    pub(crate) arm: String,
    pub(crate) baseline: String,
}

impl Patch {
    /// A patch that makes `change`, and whose authors `reported` this ratio for the case's work.
    pub fn new(name: &str, change: &str, reported: f64) -> Self {
        let (name, change) = (name.to_owned(), change.to_owned());
        Self { name, change, reported, arm: "patched".to_owned(), baseline: "baseline".to_owned() }
    }

    /// Names the arms without the patch and with it, if they are not `baseline` and `patched`.
    #[must_use]
    pub fn between(self, baseline: &str, arm: &str) -> Self {
        Self { arm: arm.to_owned(), baseline: baseline.to_owned(), ..self }
    }
}

/// Why a case has a row in the summary.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Feature {
    /// It stands for a proposed patch.
    Patch(Patch),
    /// It compares two programs that the user gave.
    Comparison,
}

/// The most that a count may be.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// This much.
    AtMost(f64),
    /// What the named arm counted, times a share.
    ShareOf(&'static str, f64),
}

#[derive(Clone, Debug)]
pub(crate) struct Bound {
    pub arm: String,
    pub metric: String,
    pub limit: Limit,
}

pub(crate) fn is_baseline(arm: &str) -> bool {
    arm == "baseline"
}

pub(crate) fn is_peer(arm: &str) -> bool {
    arm.starts_with("peer:")
}

/// Whether being behind `arm` is a loss. A limit is not there to be beaten, and a variant of the
/// tuned arm is ours.
pub(crate) fn is_rival(arm: &str) -> bool {
    !arm.starts_with("limit:") && !arm.contains("tuned")
}
