//! The figures of one case.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::text::{distinct, with_interval};
use crate::harness::{Better, Case, Feature, Proposal, split_mode};
use crate::rounds::{Measurements, Series};
use crate::stats::{self, Ratio, Spread, Verdict};

#[derive(Debug, Serialize, Deserialize)]
pub struct CaseReport {
    #[serde(rename = "case")]
    pub name: String,
    pub about: String,
    /// The arm that ratios are taken against.
    pub reference: String,
    pub proposals: Vec<Proposal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feature: Option<Feature>,
    pub notes: Vec<String>,
    /// What a cache line took from core to core, if the case ran on several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transfer_ns: Option<Spread>,
    pub failure: Option<String>,
    /// The reference arm's first, which puts its headline metric at the front.
    #[serde(skip)]
    pub figures: Vec<Figure>,
}

/// One metric of one arm.
#[derive(Debug, Serialize, Deserialize)]
pub struct Figure {
    pub arm: String,
    pub metric: String,
    #[serde(flatten)]
    pub spread: Spread,
    pub better: Better,
    pub rounds: Vec<f64>,
    /// What the A/A control showed for this metric, as a fraction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub noise: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ratio: Option<Ratio>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
}

impl CaseReport {
    /// The reports of cases that took turns. Each tells its ratio to the one that it ran beside.
    pub fn of_group(cases: &[Case], outcomes: Vec<Result<Measurements>>) -> Vec<Self> {
        let mut reports: Vec<_> =
            cases.iter().zip(outcomes).map(|(case, outcome)| Self::new(case, outcome)).collect();
        for (position, case) in cases.iter().enumerate() {
            let other = reports.iter().find(|other| Some(&other.name) == case.beside.as_ref());
            let note = other.and_then(|other| reports[position].describe_ratio_to(other));
            reports[position].notes.extend(note);
        }
        reports
    }

    fn describe_ratio_to(&self, other: &Self) -> Option<String> {
        let own = self.figure("tuned", &self.headline()?.metric)?;
        let ratio = Ratio::of(&own.rounds, &other.figure("tuned", &own.metric)?.rounds)?;
        Some(format!("Over {} in the same rounds, tuned is {}.", other.name, with_interval(ratio)))
    }

    fn new(case: &Case, outcome: Result<Measurements>) -> Self {
        let ran = |proposal: &&Proposal| case.arms.iter().any(|arm| arm.name == proposal.arm);
        let mut report = Self {
            name: case.name.clone(),
            about: case.about.clone(),
            reference: case.arms[case.reference()].name.clone(),
            proposals: case.proposals.iter().filter(ran).cloned().collect(),
            feature: case.feature.clone(),
            notes: case.notes.clone(),
            transfer_ns: outcome.as_ref().ok().and_then(transfer_ns),
            failure: outcome.as_ref().err().map(|error| format!("{error:#}")),
            figures: outcome.map(|measured| figures(case, &measured)).unwrap_or_default(),
        };
        report.keep_the_best_mode_of_each_peer();
        report
    }

    /// What is timed, and in how many rounds.
    pub fn describe(&self) -> String {
        match self.headline().map(|figure| figure.rounds.len()) {
            None | Some(1) => self.about.clone(),
            Some(rounds) => format!("{} ({rounds} rounds{})", self.about, self.distance()),
        }
    }

    /// How far apart its cores were, as a further item of a list. Empty if it had one.
    pub fn distance(&self) -> String {
        self.transfer_ns.map(|ns| format!(", cores {:.0} ns apart", ns.value)).unwrap_or_default()
    }

    /// The reference arm's first figure. A case that failed has none.
    pub fn headline(&self) -> Option<&Figure> {
        self.figures.first()
    }

    /// The headline of `arm` over that of `base`.
    pub fn ratio(&self, arm: &str, base: &str) -> Option<Ratio> {
        let metric = &self.headline()?.metric;
        Ratio::of(&self.figure(arm, metric)?.rounds, &self.figure(base, metric)?.rounds)
    }

    /// If the headline is a rate: tuned over the fastest arm that `is_rival`, and that arm.
    pub fn over_fastest(&self, is_rival: impl Fn(&str) -> bool) -> Option<(Ratio, &str)> {
        let is_rate =
            |figure: &&Figure| self.is_headline(figure) && figure.better == Better::Higher;
        let rivals = self.figures.iter().filter(is_rate).filter(|figure| is_rival(&figure.arm));
        let fastest = rivals.max_by(|a, b| a.spread.value.total_cmp(&b.spread.value))?;
        Some((self.ratio("tuned", &fastest.arm)?, &fastest.arm))
    }

    /// Whether `metric` is the headline, or one that a proposal reported.
    pub fn is_featured(&self, metric: &str) -> bool {
        self.headline().is_some_and(|first| first.metric == metric)
            || self.proposals.iter().any(|proposal| proposal.metric == metric)
    }

    pub fn proposal(&self, figure: &Figure) -> Option<&Proposal> {
        self.proposals.iter().find(|it| it.arm == figure.arm && it.metric == figure.metric)
    }

    /// Of the arms `peer:NAME:MODE`, the one with the best headline becomes `peer:NAME`.
    fn keep_the_best_mode_of_each_peer(&mut self) {
        let mut modes: Vec<_> = (self.figures.iter().filter(|figure| self.is_headline(figure)))
            .filter_map(|figure| {
                let sign = if figure.better == Better::Lower { 1.0 } else { -1.0 };
                let (peer, mode) = split_mode(&figure.arm)?;
                Some((peer.to_owned(), sign * figure.spread.value, mode.to_owned()))
            })
            .collect();
        modes.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        for modes in modes.chunk_by(|a, b| a.0 == b.0) {
            let (peer, _, best) = &modes[0];
            let names = self.figures.iter_mut().map(|figure| &mut figure.arm);
            let names = names.chain([&mut self.reference]);
            names.filter(|arm| split_mode(arm) == Some((peer, best))).for_each(|arm| {
                arm.clone_from(peer);
            });
            self.notes.push(format!("{peer} is its mode {best}, the best of {}.", modes.len()));
        }
        let reference = &self.reference;
        self.figures.retain(|figure| split_mode(&figure.arm).is_none() || figure.arm == *reference);
    }

    /// In the order of their first appearance, so the headline leads.
    pub fn metrics(&self) -> Vec<&str> {
        distinct(self.figures.iter().map(|figure| figure.metric.as_str()))
    }

    /// The reference first.
    pub fn arms(&self) -> Vec<&str> {
        distinct(self.figures.iter().map(|figure| figure.arm.as_str()))
    }

    pub fn figure(&self, arm: &str, metric: &str) -> Option<&Figure> {
        self.figures.iter().find(|figure| figure.arm == arm && figure.metric == metric)
    }

    pub fn is_headline(&self, figure: &Figure) -> bool {
        self.headline().is_some_and(|first| first.metric == figure.metric)
    }
}

fn transfer_ns(measured: &Measurements) -> Option<Spread> {
    let rounds: Vec<_> = measured.transfers.iter().map(|time| time.as_nanos() as f64).collect();
    (!rounds.is_empty()).then(|| Spread::of(&rounds))
}

fn figures(case: &Case, measured: &Measurements) -> Vec<Figure> {
    let reference = case.reference();
    let others = (0..case.arms.len()).filter(|&arm| arm != reference);
    let mut figures = Vec::new();
    for arm in std::iter::once(reference).chain(others) {
        for Series { metric, values } in &measured.arms[arm] {
            let divisors = Series::find(&measured.arms[reference], &metric.name);
            let control = Series::find(&measured.control, &metric.name);
            let noise = control.zip(divisors).and_then(|(a, b)| stats::noise(a, b));
            let ratio = divisors.filter(|_| arm != reference).and_then(|by| Ratio::of(values, by));
            figures.push(Figure {
                arm: case.arms[arm].name.clone(),
                metric: metric.name.clone(),
                spread: Spread::of(values),
                better: metric.better,
                rounds: values.clone(),
                noise,
                ratio,
                verdict: ratio.and_then(|ratio| Verdict::of(ratio, metric.better)),
            });
        }
    }
    figures
}
