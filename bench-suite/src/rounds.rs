//! Running cases and their arms in interleaved rounds.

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

impl Measurements {
    fn new(case: &Case) -> Self {
        Self { arms: case.arms.iter().map(|_| Vec::new()).collect(), control: Vec::new() }
    }
}

/// The runs in one round: each arm, and the control if there is more than one.
pub fn runs_per_round(case: &Case) -> usize {
    case.arms.len() + usize::from(case.arms.len() > 1)
}

/// Runs as many `rounds` of each case as it asks for. The cases take turns, and each round starts
/// one case later than the last. One that fails drops out, and the others go on.
///
/// `announce` hears the names of the case and the arm before each run.
pub fn measure(
    cases: &mut [Case],
    rounds: impl Fn(&Case) -> usize,
    run: &Run,
    mut announce: impl FnMut(&str, &str),
) -> Vec<Result<Measurements>> {
    let mut outcomes: Vec<_> = cases.iter().map(|case| Ok(Measurements::new(case))).collect();
    for round in 0..cases.iter().map(&rounds).max().unwrap_or(0) {
        for turn in (0..cases.len()).cycle().skip(round).take(cases.len()) {
            let (case, outcome) = (&mut cases[turn], &mut outcomes[turn]);
            if round < rounds(case)
                && let Ok(measured) = outcome
                && let Err(error) = run_round(case, round, measured, run, &mut announce)
            {
                *outcome = Err(error);
            }
        }
    }
    outcomes
}

/// Each round starts one arm later than the last, so that no arm always has the same place.
fn run_round(
    case: &mut Case,
    round: usize,
    measured: &mut Measurements,
    run: &Run,
    announce: &mut impl FnMut(&str, &str),
) -> Result<()> {
    let (arms, slots, reference) = (case.arms.len(), runs_per_round(case), case.reference());
    let mut order: Vec<_> = (reference..arms).chain(0..reference).collect();
    if slots > arms {
        // Far from the reference: next to it, the control would warm its caches and share its luck.
        order.insert(slots.div_ceil(2), arms);
    }
    order.rotate_left(round % slots);
    for slot in order {
        let (arm, series) = match measured.arms.get_mut(slot) {
            Some(series) => (&mut case.arms[slot], series),
            None => (&mut case.arms[reference], &mut measured.control),
        };
        announce(&case.name, &arm.name);
        run_once(arm, run)
            .and_then(|metrics| append(series, metrics))
            .with_context(|| format!("arm {}", arm.name))?;
    }
    Ok(())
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
