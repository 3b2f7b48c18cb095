//! One experiment and its arms.

use std::fmt;
use std::rc::Rc;

use anyhow::Result;

use super::sample::OPS_PER_S;
use super::{Bound, Feature, Limit, Patch, Proposal, Run, Sample};

/// One experiment: several arms that do the same work.
///
/// Ratios are taken against `baseline`; without one, against the first `limit:*` arm; without one,
/// against the first arm. If its name ends in `/tN`, its runs get no more than N cores.
#[derive(Debug)]
pub struct Case {
    pub(crate) name: String,
    pub(crate) about: String,
    pub(crate) arms: Vec<Arm>,
    pub(crate) proposals: Vec<Proposal>,
    pub(crate) feature: Option<Feature>,
    pub(crate) bounds: Vec<Bound>,
    pub(crate) notes: Vec<String>,
    /// How many cores its runs may use, if not all.
    pub(crate) cores: Option<usize>,
    pub(crate) rounds: Option<usize>,
    pub(crate) is_timed: bool,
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

impl Case {
    pub(super) fn new(name: String) -> Self {
        Self {
            cores: name.rsplit_once("/t").and_then(|(_, threads)| threads.parse().ok()),
            name,
            about: String::new(),
            arms: Vec::new(),
            proposals: Vec::new(),
            feature: None,
            bounds: Vec::new(),
            notes: Vec::new(),
            rounds: None,
            is_timed: true,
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
        assert!(self.position(&name).is_none(), "{} has {name} twice", self.name);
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

    /// Gives the case the row of `patch` in the summary, and more time for its rounds.
    pub fn stands_for(&mut self, patch: Patch) -> &mut Self {
        self.feature = Some(Feature::Patch(patch));
        self
    }

    /// Fails the case if the median of `metric` in `arm` is beyond `limit`. It is for counts that
    /// are the same on any machine, never for times.
    ///
    /// # Panics
    /// If the case does not yet have the arms that are named.
    pub fn bound(&mut self, arm: &str, metric: &str, limit: Limit) -> &mut Self {
        let other = if let Limit::ShareOf(other, _) = limit { other } else { arm };
        for name in [arm, other] {
            assert!(self.position(name).is_some(), "{} has no arm {name}", self.name);
        }
        self.bounds.push(Bound { arm: arm.to_owned(), metric: metric.to_owned(), limit });
        self
    }

    /// Lifts the limit that its name sets on the cores, as its work includes further threads.
    pub fn on_all_cores(&mut self) -> &mut Self {
        self.cores = None;
        self
    }

    /// Adds a remark, printed below the case's figures.
    pub fn note(&mut self, text: impl Into<String>) -> &mut Self {
        self.notes.push(text.into());
        self
    }

    /// Runs at least this many rounds instead of the size's usual number. `--rounds` overrides both.
    ///
    /// # Panics
    /// If `rounds` is zero.
    pub fn rounds(&mut self, rounds: usize) -> &mut Self {
        assert!(rounds > 0, "{} needs at least one round", self.name);
        self.rounds = Some(rounds);
        self
    }

    /// Marks the case as one that times nothing, so that one run of each arm tells all.
    pub fn only_counts(&mut self) -> &mut Self {
        self.is_timed = false;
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
        let limit = || self.arms.iter().position(|arm| arm.name.starts_with("limit:"));
        self.position("baseline").or_else(limit).unwrap_or(0)
    }

    pub(crate) fn position(&self, arm: &str) -> Option<usize> {
        self.arms.iter().position(|it| it.name == arm)
    }
}
