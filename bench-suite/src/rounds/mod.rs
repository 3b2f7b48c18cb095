//! Running cases and their arms in interleaved rounds.

mod effort;
pub mod groups;
mod measurements;

use std::panic::{self, AssertUnwindSafe};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};

use self::effort::Doubt;
pub use self::effort::Effort;
pub use self::measurements::{Measurements, Series};
use crate::harness::{Arm, Case, Confinement, Metric, Run, reset_heap, transfer_time};

/// Runs the `cases` of a group for as many rounds as `effort` allows and their ratios need. The
/// cases take turns, and each round starts one case later than the last. One that fails drops out,
/// and the others go on.
///
/// `announce` hears the names of the case and the arm before each run.
pub fn measure(
    cases: &mut [Case],
    effort: Effort,
    run: &Run,
    mut announce: impl FnMut(&str, &str),
) -> Vec<Result<Measurements>> {
    let mut outcomes: Vec<_> = cases.iter().map(|case| Ok(Measurements::new(case))).collect();
    let mut start = Instant::now();
    for round in 0.. {
        if !effort.allows(round, start.elapsed(), || doubt(cases, &outcomes)) {
            break;
        }
        for turn in (0..cases.len()).cycle().skip(round).take(cases.len()) {
            let (case, outcome) = (&mut cases[turn], &mut outcomes[turn]);
            if let Ok(measured) = outcome
                && let Err(error) = run_round(case, round, measured, run, &mut announce)
            {
                *outcome = Err(error);
            }
        }
        if round == 0 {
            // This one also built the input.
            start = Instant::now();
        }
    }
    let checked = |(case, outcome): (&Case, Result<Measurements>)| {
        outcome.and_then(|measured| measured.check_bounds(case).map(|()| measured))
    };
    cases.iter().zip(outcomes).map(checked).collect()
}

fn doubt(cases: &[Case], outcomes: &[Result<Measurements>]) -> Doubt {
    let measured =
        || cases.iter().zip(outcomes).filter_map(|(case, it)| Some((case, it.as_ref().ok()?)));
    let doubts = measured().map(|(case, own)| {
        let other = measured().find(|(other, _)| Some(&other.name) == case.beside.as_ref());
        let beside = other.and_then(|(_, other)| own.tuned_over(other));
        if own.headline_ratios(case).chain(beside).all(|ratio| ratio.is_narrow()) {
            Doubt::None
        } else if case.feature.is_some() || own.apparent_losses(case).any(|it| !it.is_narrow()) {
            Doubt::WideInSummary
        } else {
            Doubt::Wide
        }
    });
    doubts.max().unwrap_or(Doubt::None)
}

fn run_round(
    case: &mut Case,
    round: usize,
    measured: &mut Measurements,
    run: &Run,
    announce: &mut impl FnMut(&str, &str),
) -> Result<()> {
    let _confinement = case.cores.map(Confinement::to).transpose()?;
    if case.is_timed && case.cores.is_some() {
        measured.transfers.extend(transfer_time());
    }
    let reference = case.reference();
    for slot in order(case, round) {
        let arm = &mut case.arms[slot.unwrap_or(reference)];
        announce(&case.name, &arm.name);
        run_once(arm, run)
            .and_then(|metrics| measured.append(slot, metrics))
            .with_context(|| format!("arm {}", arm.name))?;
    }
    Ok(())
}

/// The positions of the arms in one round, where `None` is the control. Each round starts one arm
/// later than the last, and the direction changes when all have been first. So no arm always has
/// the same place, or finds the caches as the same other arm left them.
fn order(case: &Case, round: usize) -> Vec<Option<usize>> {
    let (arms, reference) = (case.arms.len(), case.reference());
    let mut order: Vec<_> = (reference..arms).chain(0..reference).map(Some).collect();
    if arms > 1 && case.is_timed {
        // Far from the reference: next to it, the control would warm its caches and share its luck.
        order.insert((arms + 1).div_ceil(2), None);
    }
    let slots = order.len();
    if round / slots % 2 == 1 {
        order[1..].reverse();
    }
    order.rotate_left(round % slots);
    order
}

fn run_once(arm: &mut Arm, run: &Run) -> Result<Vec<Metric>> {
    reset_heap();
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| (arm.body)(run)));
    let metrics = outcome.map_err(|_| anyhow!("panicked"))??.metrics;
    ensure!(!metrics.is_empty(), "measured nothing");
    for (position, Metric { name, value, .. }) in metrics.iter().enumerate() {
        ensure!(value.is_finite() && *value >= 0.0, "measured {value} for {name}");
        ensure!(metrics[..position].iter().all(|m| m.name != *name), "measured {name} twice");
    }
    Ok(metrics)
}
