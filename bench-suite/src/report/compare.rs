//! What changed between two saved runs.

use anyhow::{Result, ensure};

use super::text::{Page, quantity, times};
use super::{CaseReport, Figure, Report};
use crate::harness::Better;
use crate::stats::gap;

/// Runs at different times are never closer than this, whatever their controls showed.
const NOISE_MIN: f64 = 0.03;

#[derive(Debug)]
pub struct Comparison {
    pub text: String,
    /// Headlines that got worse, and cases that began to fail.
    pub regressions: usize,
}

#[derive(Default)]
struct Changes {
    regressions: Vec<String>,
    others_worse: Vec<String>,
    better: Vec<String>,
    not_compared: Vec<String>,
    compared: usize,
    unchanged: usize,
}

pub fn runs(old: &Report, new: &Report) -> Result<Comparison> {
    ensure!(
        (old.size, old.keys) == (new.size, new.keys),
        "the runs did different work: give both the same --quick, --full and --keys"
    );
    let mut changes = Changes::default();
    for case in new.cases() {
        match find(old, case) {
            Some(before) => changes.add_case(before, case),
            None if case.failure.is_some() => changes.regressions.extend(failure(case)),
            None => changes.not_compared.push(format!("{}: only in the new run", case.name)),
        }
    }
    for case in old.cases().filter(|case| find(new, case).is_none()) {
        changes.not_compared.push(format!("{}: only in the old run", case.name));
    }
    ensure!(
        changes.compared + changes.regressions.len() > 0,
        "the runs have no figure in common that was measured in two rounds or more"
    );
    let mut page = Page::default();
    if old.machine != new.machine {
        page.paragraph("Warning: ", "The runs are from different machines or kinds of build.");
    }
    changes.write(&mut page);
    Ok(Comparison { text: page.finish(), regressions: changes.regressions.len() })
}

fn find<'a>(report: &'a Report, case: &CaseReport) -> Option<&'a CaseReport> {
    report.cases().find(|other| other.name == case.name)
}

fn failure(case: &CaseReport) -> Option<String> {
    case.failure.as_ref().map(|failure| format!("{} FAILED: {failure}", case.name))
}

impl Changes {
    fn add_case(&mut self, old: &CaseReport, new: &CaseReport) {
        let name = &new.name;
        if old.failure.is_some() {
            return self.not_compared.push(format!("{name}: failed in the old run"));
        }
        if let Some(failure) = failure(new) {
            return self.regressions.push(failure);
        }
        if old.about != new.about {
            return self.not_compared.push(format!("{name}: the case describes other work now"));
        }
        if old.figures.iter().chain(&new.figures).any(|figure| figure.rounds.len() < 2) {
            return self.not_compared.push(format!("{name}: one round shows no spread"));
        }
        for (run, here, there) in [("old", old, new), ("new", new, old)] {
            for arm in here.arms().into_iter().filter(|arm| !there.arms().contains(arm)) {
                self.not_compared.push(format!("{name} {arm}: only in the {run} run"));
            }
        }
        for after in new.figures.iter().filter(|figure| figure.better != Better::Neither) {
            let Some(before) = old.figure(&after.arm, &after.metric) else { continue };
            self.compared += 1;
            if !is_beyond_noise(before, after) {
                self.unchanged += 1;
                continue;
            }
            let rose = after.spread.value > before.spread.value;
            let list = match (rose == (after.better == Better::Higher), new.is_headline(after)) {
                (true, _) => &mut self.better,
                (false, true) => &mut self.regressions,
                (false, false) => &mut self.others_worse,
            };
            let reference = (old.reference == new.reference).then_some(&*new.reference);
            list.push(format!("{name} {}", describe(before, after, reference)));
        }
    }

    fn write(&self, page: &mut Page) {
        for (title, lines) in [
            ("Regressions:", &self.regressions),
            ("Other metrics that got worse:", &self.others_worse),
            ("Better:", &self.better),
            ("Not compared:", &self.not_compared),
        ] {
            if !lines.is_empty() {
                page.line(title);
                lines.iter().for_each(|line| page.paragraph("  - ", line));
                page.line("");
            }
        }
        if self.regressions.is_empty() {
            page.line("No headline got worse.");
        }
        let summary = format!(
            "{} of {} figures are within the noise. One counts as changed if no round of one run \
             reaches a round of the other, and the medians differ by more than {:.0}% and by more \
             than the A/A noise of either run. If the ratio to the reference held, suspect the \
             machine, or code that the arms share. Confirm with --rounds 15.",
            self.unchanged,
            self.compared,
            NOISE_MIN * 100.0
        );
        page.paragraph("", &summary);
    }
}

fn is_beyond_noise(before: &Figure, after: &Figure) -> bool {
    let noise = before.noise.into_iter().chain(after.noise).fold(NOISE_MIN, f64::max);
    let (old, new) = (before.spread, after.spread);
    gap(old.value, new.value) > noise && (old.high < new.low || new.high < old.low)
}

fn describe(before: &Figure, after: &Figure, reference: Option<&str>) -> String {
    let Figure { arm, metric, .. } = after;
    let (old, new) = (before.spread.value, after.spread.value);
    let mut text =
        format!("{arm} {metric}: {} -> {}", quantity(metric, old), quantity(metric, new));
    if old > 0.0 {
        text += &format!(" ({:+.0}%)", (new / old - 1.0) * 100.0);
    }
    if let (Some(reference), Some(old), Some(new)) = (reference, before.ratio, after.ratio) {
        text += &format!("; over {reference} {} -> {}", times(old.value), times(new.value));
    }
    text
}
