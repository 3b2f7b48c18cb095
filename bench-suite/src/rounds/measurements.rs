//! What the rounds of one case measured.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::harness::{Better, Bound, Case, Limit, Metric, is_rival};
use crate::stats::{MARGIN, Ratio, Spread};

/// One metric of one arm, with a value for each round.
#[derive(Debug)]
pub struct Series {
    /// As the first round gave it.
    pub metric: Metric,
    pub values: Vec<f64>,
}

#[derive(Debug)]
pub struct Measurements {
    /// In the order of the case's arms.
    pub arms: Vec<Vec<Series>>,
    /// The reference arm once more: the A/A control. Empty if there is nothing to compare.
    pub control: Vec<Series>,
    /// What a cache line took from core to core before each round, if the case has several.
    pub transfers: Vec<Duration>,
    tuned: Option<usize>,
}

impl Measurements {
    pub(super) fn new(case: &Case) -> Self {
        let arms = case.arms.iter().map(|_| Vec::new()).collect();
        Self { arms, control: Vec::new(), transfers: Vec::new(), tuned: case.position("tuned") }
    }

    /// Adds a run of the arm at this position, or else of the control.
    pub(super) fn append(&mut self, arm: Option<usize>, metrics: Vec<Metric>) -> Result<()> {
        let series = arm.map_or(&mut self.control, |arm| &mut self.arms[arm]);
        if series.is_empty() {
            series.extend(metrics.iter().map(|m| Series { metric: m.clone(), values: Vec::new() }));
        }
        ensure!(
            series.iter().map(|s| &s.metric.name).eq(metrics.iter().map(|m| &m.name)),
            "returned other metrics than in its first round"
        );
        series.iter_mut().zip(metrics).for_each(|(series, new)| series.values.push(new.value));
        Ok(())
    }

    /// Each arm over the reference, and tuned over each arm.
    pub(super) fn headline_ratios(&self, case: &Case) -> impl Iterator<Item = Ratio> {
        let bases = [Some(case.reference()), self.tuned].into_iter().flatten();
        let pairs = bases.flat_map(|base| (0..self.arms.len()).map(move |arm| (arm, base)));
        let pairs = pairs.filter(|(arm, base)| arm != base);
        pairs.filter_map(|(arm, base)| ratio(&self.arms[arm], &self.arms[base]))
    }

    /// Tuned over each rival that it seems to be behind, proven or not.
    pub(super) fn apparent_losses(&self, case: &Case) -> impl Iterator<Item = Ratio> {
        let ours = self.tuned.map_or(&[][..], |tuned| &self.arms[tuned]);
        let rivals = case.arms.iter().zip(&self.arms).filter(|(arm, _)| is_rival(&arm.name));
        rivals.filter_map(|(_, theirs)| ratio(ours, theirs)).filter(|ratio| {
            match ours[0].metric.better {
                Better::Higher => ratio.value < 1.0 / (1.0 + MARGIN),
                Better::Lower => ratio.value > 1.0 + MARGIN,
                Better::Neither => false,
            }
        })
    }

    /// The headline of the tuned arm, over that of an `other` case.
    pub(super) fn tuned_over(&self, other: &Self) -> Option<Ratio> {
        ratio(&self.arms[self.tuned?], &other.arms[other.tuned?])
    }

    /// Holds the medians against the case's bounds, but for those on arms that the user left out.
    pub(super) fn check_bounds(&self, case: &Case) -> Result<()> {
        for Bound { arm, metric, limit } in &case.bounds {
            let median = |arm: &str| {
                let values = Series::find(&self.arms[case.position(arm)?], metric);
                let median = values.map(|values| Spread::of(values).value);
                Some(median.with_context(|| format!("arm {arm}: did not measure {metric}")))
            };
            let Some(value) = median(arm).transpose()? else { continue };
            let (most, source) = match *limit {
                Limit::AtMost(most) => (most, String::new()),
                Limit::ShareOf(other, share) => match median(other).transpose()? {
                    Some(theirs) => (share * theirs, format!(", {share} of {other}'s")),
                    None => continue,
                },
            };
            ensure!(
                value <= most,
                "arm {arm}: {metric} is {value:.3}, and must be at most {most:.3}{source}"
            );
        }
        Ok(())
    }
}

impl Series {
    /// The values of `metric` among `series`.
    pub fn find<'a>(series: &'a [Self], metric: &str) -> Option<&'a [f64]> {
        series.iter().find(|series| series.metric.name == metric).map(|series| &*series.values)
    }
}

fn ratio(own: &[Series], other: &[Series]) -> Option<Ratio> {
    let headline = own.first()?;
    Ratio::of(&headline.values, Series::find(other, &headline.metric.name)?)
}
