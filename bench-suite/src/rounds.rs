//! Running the arms of a case in interleaved rounds.

use std::panic::{self, AssertUnwindSafe};

use anyhow::{Context, Result, anyhow, ensure};

use crate::harness::{Arm, Case, Metric, Run};

/// One metric of one arm, with a value for each round.
#[derive(Debug)]
pub struct Series {
    /// As the first round gave it.
    pub metric: Metric,
    pub values: Vec<f64>,
}

/// Everything that one case measured.
#[derive(Debug)]
pub struct Measurements {
    /// In the order of the case's arms.
    pub arms: Vec<Vec<Series>>,
    /// The reference arm once more: the A/A control. Empty if there is nothing to compare.
    pub control: Vec<Series>,
}

/// The runs in one round: each arm, and the control if there is more than one.
pub fn runs_per_round(case: &Case) -> usize {
    case.arms.len() + usize::from(case.arms.len() > 1)
}

/// Runs `rounds` rounds, each starting one arm later than the last, so that no arm always has the
/// same place. `announce` hears each arm's name before it runs.
pub fn measure(
    case: &mut Case,
    rounds: usize,
    run: &Run,
    mut announce: impl FnMut(&str),
) -> Result<Measurements> {
    let (arms, slots, reference) = (case.arms.len(), runs_per_round(case), case.reference());
    let mut series: Vec<Vec<Series>> = (0..slots).map(|_| Vec::new()).collect();
    let mut order: Vec<_> = (reference..arms).chain(0..reference).collect();
    if slots > arms {
        // Far from the reference: next to it, the control would warm its caches and share its luck.
        order.insert(slots.div_ceil(2), arms);
    }
    for round in 0..rounds {
        for &slot in order.iter().cycle().skip(round).take(slots) {
            let arm = &mut case.arms[if slot < arms { slot } else { reference }];
            announce(&arm.name);
            run_once(arm, run)
                .and_then(|metrics| append(&mut series[slot], metrics))
                .with_context(|| format!("arm {}", arm.name))?;
        }
    }
    let control = series.split_off(arms).pop().unwrap_or_default();
    Ok(Measurements { arms: series, control })
}

fn run_once(arm: &mut Arm, run: &Run) -> Result<Vec<Metric>> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| (arm.body)(run)));
    let metrics = outcome.map_err(|_| anyhow!("panicked"))??.metrics;
    ensure!(!metrics.is_empty(), "measured nothing");
    for (position, Metric { name, value, .. }) in metrics.iter().enumerate() {
        ensure!(value.is_finite() && *value >= 0.0, "measured {value} for {name}");
        ensure!(metrics[..position].iter().all(|m| m.name != *name), "measured {name} twice");
    }
    Ok(metrics)
}

fn append(series: &mut Vec<Series>, metrics: Vec<Metric>) -> Result<()> {
    if series.is_empty() {
        series.extend(metrics.iter().map(|m| Series { metric: m.clone(), values: Vec::new() }));
    }
    ensure!(
        series.iter().map(|s| &s.metric.name).eq(metrics.iter().map(|m| &m.name)),
        "returned other metrics than in its first round"
    );
    series.iter_mut().zip(metrics).for_each(|(series, metric)| series.values.push(metric.value));
    Ok(())
}
