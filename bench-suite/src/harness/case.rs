//! One experiment and its arms.

use std::fmt;
use std::rc::Rc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::sample::OPS_PER_S;
use super::{Run, Sample};

/// One experiment: several arms that do the same work.
///
/// Ratios are taken against `baseline`; without one, against the first `limit:*` arm; without one,
/// against the first arm.
#[derive(Debug)]
pub struct Case {
    pub(crate) name: String,
    pub(crate) about: String,
    pub(crate) arms: Vec<Arm>,
    pub(crate) proposals: Vec<Proposal>,
    pub(crate) notes: Vec<String>,
    pub(crate) rounds: Option<usize>,
    /// The whole name of the case that this one is divided by.
    pub(crate) beside: Option<String>,
}

type Body = dyn FnMut(&Run) -> Result<Sample>;

pub(crate) struct Arm {
    pub name: String,
    pub body: Box<Body>,
}

impl fmt::Debug for Arm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// A ratio that the authors of a proposed PostgreSQL patch reported.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Proposal {
    pub metric: String,
    pub arm: String,
    pub ratio: f64,
    pub setting: String,
}

impl Case {
    pub(super) fn new(name: String) -> Self {
        Self {
            name,
            about: String::new(),
            arms: Vec::new(),
            proposals: Vec::new(),
            notes: Vec::new(),
            rounds: None,
            beside: None,
        }
    }

    /// Says in a few words what is timed.
    pub fn about(&mut self, text: impl Into<String>) -> &mut Self {
        self.about = text.into();
        self
    }

    /// Adds an arm. `body` is called at least once a round, and returns an error for a wrong answer.
    ///
    /// # Panics
    /// If the case already has an arm of that name.
    pub fn arm(
        &mut self,
        name: impl Into<String>,
        body: impl FnMut(&Run) -> Result<Sample> + 'static,
    ) -> &mut Self {
        let name = name.into();
        assert!(self.arms.iter().all(|arm| arm.name != name), "{} has {name} twice", self.name);
        self.arms.push(Arm { name, body: Box::new(body) });
        self
    }

    /// Adds an arm for each pair of name and variant, all with the same `body`.
    pub fn arms<V: 'static>(
        &mut self,
        variants: impl IntoIterator<Item = (impl Into<String>, V)>,
        body: impl Fn(&V, &Run) -> Result<Sample> + 'static,
    ) -> &mut Self {
        let body = Rc::new(body);
        for (name, variant) in variants {
            let body = Rc::clone(&body);
            self.arm(name, move |run| body(&variant, run));
        }
        self
    }

    /// Records the throughput of `arm` over the baseline's, as the proposed patch reported it, and
    /// the `setting` in which it was measured: "64 clients on 64 cores".
    pub fn proposal(&mut self, arm: &str, ratio: f64, setting: impl Into<String>) -> &mut Self {
        self.proposal_for(OPS_PER_S, arm, ratio, setting)
    }

    /// Like [`proposal`](Self::proposal), for another metric. A halved latency is a `ratio` of 0.5.
    pub fn proposal_for(
        &mut self,
        metric: &str,
        arm: &str,
        ratio: f64,
        setting: impl Into<String>,
    ) -> &mut Self {
        let (metric, arm, setting) = (metric.to_owned(), arm.to_owned(), setting.into());
        self.proposals.push(Proposal { metric, arm, ratio, setting });
        self
    }

    /// Adds a remark, printed below the case's figures.
    pub fn note(&mut self, text: impl Into<String>) -> &mut Self {
        self.notes.push(text.into());
        self
    }

    /// Runs this many rounds instead of the size's usual number. `--rounds` overrides both.
    ///
    /// # Panics
    /// If `rounds` is zero.
    pub fn rounds(&mut self, rounds: usize) -> &mut Self {
        assert!(rounds > 0, "{} needs at least one round", self.name);
        self.rounds = Some(rounds);
        self
    }

    /// Takes turns, round by round, with the case `other` of this suite, and reports the ratio of
    /// their `tuned` arms. `other` leaves out the suite, and must not run beside a third case.
    ///
    /// The inputs of both are in memory together. Choosing this case does not choose `other`.
    pub fn beside(&mut self, other: &str) -> &mut Self {
        let (suite, _) = self.name.split_once('/').expect("a name starts with its suite");
        self.beside = Some(format!("{suite}/{other}"));
        self
    }

    /// The position of the arm that the others are divided by.
    pub(crate) fn reference(&self) -> usize {
        let baseline = self.arms.iter().position(|arm| arm.name == "baseline");
        let limit = || self.arms.iter().position(|arm| arm.name.starts_with("limit:"));
        baseline.or_else(limit).unwrap_or(0)
    }
}
