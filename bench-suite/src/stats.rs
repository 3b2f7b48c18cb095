//! Medians, ratios, and telling a difference from noise.

use serde::{Deserialize, Serialize};

use crate::harness::Better;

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

    /// The ratios, taken round by round so that drift cancels. None if a divisor is zero.
    pub fn of_ratios(values: &[f64], reference: &[f64]) -> Option<Self> {
        let ratios: Vec<_> = values.iter().zip(reference).map(|(value, by)| value / by).collect();
        ratios.iter().all(|ratio| ratio.is_finite()).then(|| Self::of(&ratios))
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
    /// The median is outside the noise, but some round points the other way.
    RoundsDisagree,
    Better,
    Worse,
    /// The metric has no good direction.
    Differs,
}

impl Verdict {
    pub fn of(ratio: Spread, noise: f64, better: Better) -> Self {
        if gap(ratio.value, 1.0) <= noise {
            return Self::NoDifference;
        }
        if (ratio.low..=ratio.high).contains(&1.0) {
            return Self::RoundsDisagree;
        }
        match (better, ratio.value > 1.0) {
            (Better::Higher, true) | (Better::Lower, false) => Self::Better,
            (Better::Higher, false) | (Better::Lower, true) => Self::Worse,
            (Better::Neither, _) => Self::Differs,
        }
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
    use super::*;

    #[test]
    fn a_spread_is_the_median_and_the_extremes() {
        assert_eq!(Spread::of(&[9.0, 1.0, 2.0]), Spread { value: 2.0, low: 1.0, high: 9.0 });
        assert_eq!(Spread::of(&[4.0, 1.0, 2.0, 9.0]).value, 3.0);
        assert_eq!(Spread::of(&[7.0]), Spread { value: 7.0, low: 7.0, high: 7.0 });
    }

    #[test]
    fn drift_between_rounds_leaves_a_ratio_alone() {
        let ratio = Spread::of_ratios(&[2.0, 20.0, 8.0], &[1.0, 10.0, 4.0]);
        assert_eq!(ratio, Some(Spread { value: 2.0, low: 2.0, high: 2.0 }));
        assert_eq!(Spread::of_ratios(&[1.0, 1.0], &[1.0, 0.0]), None);
    }

    #[test]
    fn noise_counts_both_directions_and_forgives_one_round_in_four() {
        assert_eq!(noise(&[4.0, 4.0, 4.0], &[4.0, 5.0, 4.0]), Some(0.25));
        assert_eq!(noise(&[5.0, 4.0, 40.0, 4.0], &[4.0; 4]), Some(0.25));
        assert_eq!(noise(&[0.0], &[0.0]), Some(0.0));
        assert_eq!(noise(&[1.0], &[0.0]), None);
    }

    #[test]
    fn only_a_steady_difference_beyond_the_noise_counts() {
        for (ratios, better, verdict) in [
            ([1.02, 1.04, 1.06], Better::Higher, Verdict::NoDifference),
            ([0.95, 0.96, 0.97], Better::Higher, Verdict::NoDifference),
            ([0.99, 1.20, 1.30], Better::Higher, Verdict::RoundsDisagree),
            ([1.10, 1.20, 1.30], Better::Higher, Verdict::Better),
            ([0.70, 0.80, 0.90], Better::Higher, Verdict::Worse),
            ([1.10, 1.20, 1.30], Better::Lower, Verdict::Worse),
            ([0.00, 0.00, 0.00], Better::Lower, Verdict::Better),
            ([1.10, 1.20, 1.30], Better::Neither, Verdict::Differs),
        ] {
            assert_eq!(Verdict::of(Spread::of(&ratios), 0.05, better), verdict, "{ratios:?}");
        }
    }
}
