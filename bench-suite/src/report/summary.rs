//! The answer in one table: what each proposed patch is worth, what we add, and where we lose.
//! The terminal, the web page and Markdown all show these same cells.

use super::findings::{self, Contest, LASTING, Loss, PATCHED, TUNED};
use super::text::{digits, times, with_interval};
use super::{CaseReport, Report, SuiteReport};
use crate::harness::{Better, Feature, Patch, is_peer, is_rival};
use crate::stats::{MARGIN, Ratio, Verdict, gap};

/// Some rows under headings of their own.
pub struct Part {
    pub headings: Row<&'static str>,
    pub rows: Vec<Row<String>>,
}

#[derive(Clone, Copy, Default)]
pub struct Row<T> {
    pub subject: T,
    pub detail: T,
    pub reported: T,
    pub patched: T,
    pub tuned: T,
    pub verdict: T,
}

impl<T: AsRef<str>> Row<T> {
    pub fn cells(&self) -> [&str; 6] {
        let Self { subject, detail, reported, patched, tuned, verdict } = self;
        [subject, detail, reported, patched, tuned, verdict].map(T::as_ref)
    }
}

const PATCHES: Row<&str> = Row {
    subject: "Proposed patch",
    detail: "What it changes",
    reported: "Reported",
    patched: "Patched/baseline",
    tuned: "Tuned/baseline",
    verdict: "Verdict",
};
const COMPARISONS: Row<&str> =
    Row { subject: "Your two installations", detail: "Workload", tuned: "", ..PATCHES };
const PEERS: Row<&str> = Row {
    subject: "Against the best peer",
    detail: "Cases",
    reported: "",
    patched: "",
    tuned: "Tuned/peer",
    ..PATCHES
};
const LOSSES: Row<&str> =
    Row { subject: "Losses beyond noise", detail: "Cases", tuned: "Largest", ..PEERS };
const FAILURES: Row<&str> = Row { subject: "Failed cases", detail: "Why", tuned: "", ..PEERS };

/// So many of a suite's losses are named, which keeps the summary on a screen.
const LOSSES_NAMED: usize = 4;

/// What [`LASTING`] is to our arms. An installation against itself shows proven gaps of up to 4%.
const LASTING_IN_SQL: f64 = 0.05;

const UNCLEAR: &str = "unclear";

/// The parts that have rows.
pub fn parts(report: &Report) -> Vec<Part> {
    let (mut failures, mut patches, mut comparisons) = (Vec::new(), Vec::new(), Vec::new());
    for case in report.cases() {
        match (&case.failure, &case.feature) {
            (Some(why), _) => failures.push(row(&case.name, why, "FAILED")),
            (None, Some(Feature::Patch(patch))) => patches.extend(patch_row(case, patch)),
            (None, Some(Feature::Comparison)) => comparisons.extend(comparison_row(case)),
            (None, None) => {}
        }
    }
    let peers = report.suites.iter().filter_map(peer_row).collect();
    let rows_of = |contest| report.suites.iter().filter_map(move |it| loss_row(it, contest));
    let losses = rows_of(PATCHED).chain(rows_of(TUNED)).collect();
    [
        (FAILURES, failures),
        (PATCHES, patches),
        (COMPARISONS, comparisons),
        (PEERS, peers),
        (LOSSES, losses),
    ]
    .into_iter()
    .filter(|(_, rows)| !rows.is_empty())
    .map(|(headings, rows)| Part { headings, rows })
    .collect()
}

/// How to read the table of these `parts`.
pub fn legend(report: &Report, parts: &[Part]) -> String {
    let mut text = format!(
        "In brackets is the 95% confidence interval. A difference counts if it is over \
         {:.0}%, and all of its interval is more than {:.0}% from 1. A smaller one comes and goes \
         with the process.",
        LASTING * 100.0,
        MARGIN * 100.0
    );
    if report.cases().any(is_comparison) {
        let percent = LASTING_IN_SQL * 100.0;
        text += &format!(
            " Between two installations, over {percent:.0}% is enough. Reported is what a proposed \
             PostgreSQL patch claims for that workload, on its author's machine."
        );
    }
    if report.cases().any(|case| matches!(case.feature, Some(Feature::Patch(_)))) {
        text += &format!(
            " Baseline is our version of PostgreSQL's algorithm, patched adds the proposed patch, \
             and tuned is what dbparts ships. The reported gains were not measured here: all but \
             the buffer table's are of whole SQL statements, on up to 64 cores. We time \
             components, on {}.",
            report.machine.describe_cores()
        );
    }
    if report.cases().any(has_a_verdict_on_tuned) {
        text += " The web page also has the smaller losses of tuned, and the unproven ones.";
    }
    if parts.iter().flat_map(|part| &part.rows).any(|row| row.verdict.contains(UNCLEAR)) {
        text += " What is unclear needs more --seconds.";
    }
    text
}

fn is_comparison(case: &CaseReport) -> bool {
    matches!(case.feature, Some(Feature::Comparison))
}

fn has_a_verdict_on_tuned(case: &CaseReport) -> bool {
    let mut rivals = case.arms().into_iter().filter(|arm| is_rival(arm));
    rivals.any(|arm| case.ratio("tuned", arm).is_some_and(|ratio| ratio.interval.is_some()))
}

fn row(subject: &str, detail: &str, verdict: &str) -> Row<String> {
    let [subject, detail, verdict] = [subject, detail, verdict].map(str::to_owned);
    Row { subject, detail, verdict, ..Row::default() }
}

/// One of four wordings: for a gain, a loss, no difference, and no answer.
fn words(case: Option<&CaseReport>, ratio: Ratio, wordings: [&'static str; 4]) -> &'static str {
    let better = case.and_then(CaseReport::headline).map_or(Better::Higher, |it| it.better);
    let least = if case.is_some_and(is_comparison) { LASTING_IN_SQL } else { LASTING };
    let [gain, loss, level, unclear] = wordings;
    match Verdict::of(ratio, better) {
        Some(Verdict::Better | Verdict::Worse) if gap(ratio.value, 1.0) <= least => level,
        Some(Verdict::Better) => gain,
        Some(Verdict::Worse) => loss,
        Some(Verdict::NoDifference) => level,
        Some(Verdict::RoundsDisagree | Verdict::Differs) | None => unclear,
    }
}

fn patch_row(case: &CaseReport, patch: &Patch) -> Option<Row<String>> {
    let patched = case.ratio(&patch.arm, &patch.baseline)?;
    let worth =
        words(Some(case), patched, ["patch gains", "patch loses", "no difference", UNCLEAR]);
    let added = case.ratio("tuned", &patch.arm).map(|added| {
        words(
            Some(case),
            added,
            [", tuned adds", ", tuned is behind", ", tuned is level", ", tuned unclear"],
        )
    });
    let detail = format!("{} ({}{})", patch.change, case.name, case.distance());
    Some(Row {
        reported: times(patch.reported),
        patched: with_interval(patched),
        tuned: case.ratio("tuned", &patch.baseline).map(with_interval).unwrap_or_default(),
        ..row(&patch.name, &detail, &[worth, added.unwrap_or_default()].concat())
    })
}

fn comparison_row(case: &CaseReport) -> Option<Row<String>> {
    let ratio = case.ratio("patched", "baseline")?;
    let verdict = words(Some(case), ratio, ["faster", "slower", "no difference", UNCLEAR]);
    let proposal = case.proposals.iter().find(|proposal| proposal.arm == "patched");
    Some(Row {
        reported: proposal.map(|proposal| times(proposal.ratio)).unwrap_or_default(),
        patched: with_interval(ratio),
        ..row(&case.name, &case.about, verdict)
    })
}

/// The geometric mean over all cases of a suite that have peers, so that none is picked.
fn peer_row(suite: &SuiteReport) -> Option<Row<String>> {
    let (ratios, peers): (Vec<_>, Vec<_>) =
        suite.cases.iter().filter_map(|case| case.over_fastest(is_peer)).unzip();
    let wins = |peer: &&&str| peers.iter().filter(|other| other == peer).count();
    let peer = peers.iter().max_by_key(wins)?.trim_start_matches("peer:");
    let mean = Ratio::mean(&ratios);
    let detail = match ratios.len() {
        1 => format!("1 case, over {peer}"),
        cases => {
            let (low, high) = (digits(mean.low), digits(mean.high));
            format!("mean of {cases} cases, from {low} to {high}; most often over {peer}")
        }
    };
    let verdict = words(None, mean, ["ahead", "behind", "level", UNCLEAR]);
    Some(Row { tuned: with_interval(mean), ..row(&suite.name, &detail, verdict) })
}

fn loss_row(suite: &SuiteReport, contest: Contest) -> Option<Row<String>> {
    let mut losses = findings::headline_losses(suite, contest);
    // Those have rows of their own.
    losses.retain(|loss| !is_comparison(loss.case));
    let tuned = losses.first()?.ratio.map(with_interval).unwrap_or_default();
    let mut cases: Vec<_> = losses.iter().take(LOSSES_NAMED).map(describe_loss).collect();
    if losses.len() > LOSSES_NAMED {
        cases.push(format!("and {} more", losses.len() - LOSSES_NAMED));
    }
    let subject = format!("{}, {}", suite.name, contest.arm);
    Some(Row { tuned, ..row(&subject, &cases.join(", "), Verdict::Worse.label()) })
}

fn describe_loss(Loss { case, theirs, ratio, .. }: &Loss<'_>) -> String {
    let name = case.name.split_once('/').map_or(&*case.name, |(_, name)| name);
    let size = ratio.map_or("behind".to_owned(), |ratio| format!("{} of", digits(ratio.value)));
    format!("{name} {size} {}", theirs.arm.trim_start_matches("peer:"))
}
