//! Medians, ratios with their confidence intervals, and telling a difference from noise.

use serde::{Deserialize, Serialize};

use crate::harness::Better;

/// A smaller difference can come from where the linker put the code, however many rounds show it.
pub const MARGIN: f64 = 0.03;
/// A ratio this far from 1 is too large to be called no difference, even if it is not proven.
const SUSPECT: f64 = 0.15;
/// The same for either end of its interval.
const VAGUE: f64 = 0.35;
/// An interval is narrow if its ends are this near to its middle.
const NARROW: f64 = 0.03;

/// The median of some rounds, with the lowest and the highest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Spread {
    pub fn of(values: &[f64]) -> Self {
        let sorted = sorted(values.to_vec());
        let last = sorted.len() - 1;
        let value = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Self { value, low: sorted[0], high: sorted[last] }
    }
}

/// One arm over another, taken round by round so that drift cancels.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ratio {
    /// The geometric mean of the rounds, without the highest and the lowest fifth.
    pub value: f64,
    /// The lowest round.
    pub low: f64,
    /// The highest round.
    pub high: f64,
    /// One round has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Interval>,
}

/// Where the true ratio lies, with 95% confidence.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    fn around(log_middle: f64, log_radius: f64) -> Self {
        Self { low: (log_middle - log_radius).exp(), high: (log_middle + log_radius).exp() }
    }

    fn log_radius(self) -> f64 {
        if self.low == self.high { 0.0 } else { (self.high / self.low).ln() / 2.0 }
    }
}

impl Ratio {
    /// None if a divisor is zero.
    pub fn of(values: &[f64], reference: &[f64]) -> Option<Self> {
        let ratios: Vec<_> = values.iter().zip(reference).map(|(value, by)| value / by).collect();
        if !ratios.iter().all(|ratio| ratio.is_finite()) {
            return None;
        }
        let Spread { value: median, low, high } = Spread::of(&ratios);
        // Zero has no logarithm, and equal rounds should give their exact ratio.
        let (value, interval) = if low == 0.0 || low == high {
            (median, Interval { low, high })
        } else {
            let (mean, radius) = trimmed_mean(ratios.iter().map(|ratio| ratio.ln()).collect());
            (mean.exp(), Interval::around(mean, radius))
        };
        Some(Self { value, low, high, interval: (ratios.len() > 1).then_some(interval) })
    }

    /// The geometric mean of independent `ratios`. Its `low` and `high` are those of their values.
    pub fn mean(ratios: &[Self]) -> Self {
        let count = ratios.len() as f64;
        let values: Vec<_> = ratios.iter().map(|ratio| ratio.value).collect();
        let Spread { low, high, .. } = Spread::of(&values);
        let mean = values.iter().map(|value| value.ln()).sum::<f64>() / count;
        let squares: Option<f64> =
            ratios.iter().map(|ratio| Some(ratio.interval?.log_radius().powi(2))).sum();
        let interval = squares.map(|squares| Interval::around(mean, squares.sqrt() / count));
        Self { value: mean.exp(), low, high, interval }
    }

    /// Whether more rounds would tell little more.
    pub fn is_narrow(self) -> bool {
        self.interval.is_some_and(|interval| interval.log_radius() <= NARROW.ln_1p())
    }
}

/// The mean of the middle three fifths, and the radius of its interval by Tukey and McLaughlin.
/// A round that a neighbour on the machine disturbed then widens the interval only a little.
fn trimmed_mean(values: Vec<f64>) -> (f64, f64) {
    let sorted = sorted(values);
    let (all, cut) = (sorted.len(), sorted.len() / 5);
    let kept = &sorted[cut..all - cut];
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let winsorized: Vec<_> =
        sorted.iter().map(|value| value.clamp(kept[0], kept[kept.len() - 1])).collect();
    let middle = mean(&winsorized);
    let squares: f64 = winsorized.iter().map(|value| (value - middle).powi(2)).sum();
    let error = (squares / (kept.len() * (kept.len() - 1)) as f64).sqrt();
    (mean(kept), student_t(kept.len() - 1) * error)
}

/// The 97.5th percentile of Student's t distribution.
fn student_t(degrees_of_freedom: usize) -> f64 {
    match degrees_of_freedom {
        1 => 12.706,
        2 => 4.303,
        // Its expansion in powers of one over the degrees.
        _ => [1.589, 2.556, 2.822, 2.372, 1.960]
            .into_iter()
            .fold(0.0, |sum, term| sum / degrees_of_freedom as f64 + term),
    }
}

/// By what fraction two runs of one arm differ, in three rounds out of four. None if only one of a
/// pair is zero, which no fraction describes.
pub fn noise(control: &[f64], reference: &[f64]) -> Option<f64> {
    let gaps = sorted(control.iter().zip(reference).map(|(&a, &b)| gap(a, b)).collect());
    Some(gaps[(gaps.len() * 3).div_ceil(4) - 1]).filter(|noise| noise.is_finite())
}

/// What a ratio says about an arm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    NoDifference,
    /// The interval is too wide to prove a difference, or to rule out a large one.
    RoundsDisagree,
    Better,
    Worse,
    /// The metric has no good direction.
    Differs,
}

impl Verdict {
    /// A difference counts if its whole interval is beyond the [`MARGIN`]. None for one round.
    pub fn of(ratio: Ratio, better: Better) -> Option<Self> {
        let Interval { low, high } = ratio.interval?;
        let is_proven = low > 1.0 + MARGIN || high < 1.0 / (1.0 + MARGIN);
        let is_open = gap(ratio.value, 1.0) > SUSPECT || gap(low, 1.0).max(gap(high, 1.0)) > VAGUE;
        Some(match (better, ratio.value > 1.0) {
            _ if !is_proven && is_open => Self::RoundsDisagree,
            _ if !is_proven => Self::NoDifference,
            (Better::Higher, true) | (Better::Lower, false) => Self::Better,
            (Better::Higher, false) | (Better::Lower, true) => Self::Worse,
            (Better::Neither, _) => Self::Differs,
        })
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::NoDifference => "no difference",
            Self::RoundsDisagree => "rounds disagree",
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Differs => "differs",
        }
    }
}

/// The fraction by which the larger exceeds the smaller.
pub fn gap(a: f64, b: f64) -> f64 {
    if a == b { 0.0 } else { a.max(b) / a.min(b) - 1.0 }
}

fn sorted(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    values
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn ratio(rounds: &[f64]) -> Ratio {
        Ratio::of(rounds, &vec![1.0; rounds.len()]).unwrap()
    }

    /// Rounds around `truth`, of which one in ten is disturbed by up to a half either way.
    fn noisy(random: &mut Rng, truth: f64, rounds: usize) -> Ratio {
        let round = |_| {
            let scale = if random.u8(..10) == 0 { 0.4 } else { 0.06 };
            let bell: f64 = (0..4).map(|_| random.f64() - 0.5).sum();
            truth * (scale * bell).exp()
        };
        ratio(&Vec::from_iter((0..rounds).map(round)))
    }

    #[test]
    fn a_spread_is_the_median_and_the_extremes() {
        assert_eq!(Spread::of(&[9.0, 1.0, 2.0]), Spread { value: 2.0, low: 1.0, high: 9.0 });
        assert_eq!(Spread::of(&[4.0, 1.0, 2.0, 9.0]).value, 3.0);
        assert_eq!(Spread::of(&[7.0]), Spread { value: 7.0, low: 7.0, high: 7.0 });
    }

    #[test]
    fn drift_between_rounds_leaves_a_ratio_alone() {
        let ratio = Ratio::of(&[2.0, 20.0, 8.0], &[1.0, 10.0, 4.0]).unwrap();
        assert_eq!((ratio.value, ratio.interval), (2.0, Some(Interval { low: 2.0, high: 2.0 })));
        assert_eq!(Ratio::of(&[1.0, 1.0], &[1.0, 0.0]), None);
    }

    #[test]
    fn one_wild_round_in_five_moves_nothing() {
        let (mild, wild) = (ratio(&[1.9, 2.0, 2.1, 2.0, 2.2]), ratio(&[1.9, 2.0, 2.1, 2.0, 50.0]));
        assert_eq!((mild.value, mild.interval), (wild.value, wild.interval));
    }

    #[test]
    fn the_percentiles_are_those_of_the_tables() {
        for (degrees, percentile) in [(3, 3.182), (5, 2.571), (10, 2.228), (100, 1.984)] {
            assert!((student_t(degrees) - percentile).abs() < 0.005, "{degrees}");
        }
    }

    #[test]
    fn an_interval_holds_the_truth_nineteen_times_in_twenty() {
        let random = &mut Rng::with_seed(1);
        for rounds in [2, 3, 5, 9, 30] {
            let holds =
                |ratio: Ratio| ratio.interval.is_some_and(|it| it.low < 2.0 && 2.0 < it.high);
            let alone = (0..2000).filter(|_| holds(noisy(random, 2.0, rounds))).count();
            assert!((1840..1970).contains(&alone), "{rounds} rounds: {alone}");
            let mut mean = || Ratio::mean(&[1.0, 2.0, 4.0].map(|it| noisy(random, it, rounds)));
            assert!((0..2000).filter(|_| holds(mean())).count() > 1840, "{rounds} rounds");
        }
    }

    #[test]
    fn equal_arms_seldom_differ_and_a_gain_of_a_fifth_is_found() {
        let random = &mut Rng::with_seed(2);
        for (truth, verdict) in [(1.0, Verdict::NoDifference), (1.2, Verdict::Better)] {
            let verdicts = (0..1000).map(|_| Verdict::of(noisy(random, truth, 12), Better::Higher));
            assert!(verdicts.filter(|&it| it == Some(verdict)).count() >= 990, "{truth}");
        }
    }

    #[test]
    fn noise_counts_both_directions_and_forgives_one_round_in_four() {
        assert_eq!(noise(&[4.0, 4.0, 4.0], &[4.0, 5.0, 4.0]), Some(0.25));
        assert_eq!(noise(&[5.0, 4.0, 40.0, 4.0], &[4.0; 4]), Some(0.25));
        assert_eq!(noise(&[0.0], &[0.0]), Some(0.0));
        assert_eq!(noise(&[1.0], &[0.0]), None);
    }

    #[test]
    fn only_a_difference_whose_interval_is_beyond_the_margin_counts() {
        for (rounds, better, verdict) in [
            ([1.02, 1.02, 1.02], Better::Higher, Verdict::NoDifference),
            ([0.90, 0.96, 0.99], Better::Higher, Verdict::NoDifference),
            ([0.99, 1.30, 1.40], Better::Higher, Verdict::RoundsDisagree),
            ([0.70, 1.00, 1.40], Better::Higher, Verdict::RoundsDisagree),
            ([1.18, 1.20, 1.22], Better::Higher, Verdict::Better),
            ([0.78, 0.80, 0.82], Better::Higher, Verdict::Worse),
            ([1.18, 1.20, 1.22], Better::Lower, Verdict::Worse),
            ([0.00, 0.00, 0.10], Better::Lower, Verdict::Better),
            ([1.18, 1.20, 1.22], Better::Neither, Verdict::Differs),
        ] {
            assert_eq!(Verdict::of(ratio(&rounds), better), Some(verdict), "{rounds:?}");
        }
        assert_eq!(Verdict::of(ratio(&[9.0]), Better::Higher), None);
    }
}
