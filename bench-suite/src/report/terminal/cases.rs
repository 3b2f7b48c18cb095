//! The cases for the terminal: a line for each, or a table.

use crate::harness::{Plan, Proposal};
use crate::report::findings::{self, TRANSFERS_NS};
use crate::report::text::{Page, WIDTH, interval, quantity, times};
use crate::report::{CaseReport, Figure, Report, SuiteReport};
use crate::stats::{MARGIN, Verdict};

/// Every case with its arms, for `--list`.
pub fn list(plans: &[Plan]) -> String {
    let cases = || plans.iter().flat_map(|plan| &plan.cases);
    let width = cases().map(|case| case.name.len()).max().unwrap_or(0);
    let mut page = Page::default();
    for case in cases() {
        page.fill(&format!("{:width$}  ", case.name), case.arms.iter().map(|arm| &arm.name), " ");
    }
    page.finish()
}

/// A line for each case, with the headline of each arm.
pub fn headlines(report: &SuiteReport) -> String {
    let mut page = Page::default();
    let width = report.cases.iter().map(|case| case.name.len()).max().unwrap_or(0);
    page.line("");
    for case in report.cases.iter().filter(|case| case.failure.is_none()) {
        let headlines = case.figures.iter().filter(|figure| case.is_headline(figure));
        page.fill(&format!("{:width$}  ", case.name), headlines.map(brief), "   ");
    }
    page.finish()
}

/// The table of one suite.
pub fn suite(report: &SuiteReport) -> String {
    let mut page = Page::default();
    let title = format!("{} ({:.1} s)", report.about, report.elapsed.as_secs_f64());
    page.line("");
    page.paragraph(&format!("{}: ", report.name), &title);
    page.line(&"=".repeat(WIDTH));
    page.line(&row(["arm", "median", "ratio", "interval", "verdict", "proposal's"]));
    for case in &report.cases {
        page.line("");
        write_case(&mut page, case);
    }
    if !report.notes.is_empty() {
        page.line("");
    }
    report.notes.iter().for_each(|note| page.paragraph("Note: ", note));
    page.finish()
}

/// The ceilings that follow from the counts of shared writes.
pub fn projection(report: &Report) -> String {
    let (mut page, projections) = (Page::default(), findings::projections(report));
    if projections.is_empty() {
        return page.finish();
    }
    page.line("");
    page.paragraph("", findings::ABOUT_PROJECTIONS);
    let mut row = |case: &str, arm: &str, [a, b, c]: [String; 3]| {
        page.line(&format!("  {case:<30} {arm:<22} {a:>12} {b:>12} {c:>12}"));
    };
    row("case", "arm", TRANSFERS_NS.map(|ns| format!("at {ns} ns")));
    projections.iter().for_each(|it| row(&it.case.name, &it.writes.arm, it.ceilings()));
    page.finish()
}

/// How to read the tables.
pub fn legend() -> String {
    let mut page = Page::default();
    page.line("");
    page.paragraph(
        "ratio       ",
        "The arm over the first arm of its case, round by round: the geometric mean without the \
         highest and the lowest fifth of the rounds.",
    );
    page.paragraph(
        "interval    ",
        &format!(
            "Holds the true ratio with 95% confidence. Unless all of it is more than {:.0}% from 1, \
             the verdict is \"no difference\" (~), or for a large ratio \"rounds disagree\" (?).",
            MARGIN * 100.0
        ),
    );
    page.paragraph("A/A noise   ", "How far the first arm differed from a second run of itself.");
    page.paragraph(
        "proposal's  ",
        "The ratio to the baseline that the proposed PostgreSQL patch reported; not measured here.",
    );
    page.finish()
}

fn row([arm, median, ratio, interval, verdict, proposal]: [&str; 6]) -> String {
    format!("  {arm:<30} {median:>10} {ratio:>8}  {interval:<14}  {verdict:<17} {proposal:>10}")
}

/// The headline metric, and any that a proposal reported, get a row an arm. The rest get a line.
fn write_case(page: &mut Page, case: &CaseReport) {
    page.paragraph(&format!("{}  ", case.name), &case.describe());
    if let Some(failure) = &case.failure {
        return page.paragraph("  FAILED: ", failure);
    }
    let metrics = case.metrics();
    let of = |metric| case.figures.iter().filter(move |figure| figure.metric == metric);
    let (in_rows, in_lines): (Vec<&str>, Vec<&str>) =
        metrics.iter().partition(|metric| case.is_featured(metric));
    for &metric in &in_rows {
        if metric != "ops_per_s" || metric != metrics[0] {
            page.line(&format!("  {metric}:"));
        }
        of(metric).for_each(|figure| page.line(&figure_row(case, figure)));
    }
    for &metric in &in_lines {
        page.fill(&format!("  {:<28} ", format!("{metric}:")), of(metric).map(brief), "   ");
    }
    for Proposal { arm, ratio, setting, .. } in &case.proposals {
        page.paragraph("  proposal: ", &format!("{arm} {}, {setting}", times(*ratio)));
    }
    case.notes.iter().for_each(|note| page.paragraph("  note: ", note));
}

fn figure_row(case: &CaseReport, figure: &Figure) -> String {
    let verdict = if figure.arm == case.reference {
        figure.noise.map(|noise| format!("A/A noise {:.1}%", noise * 100.0))
    } else {
        figure.verdict.map(|verdict| verdict.label().to_owned())
    };
    let proposal = case.proposal(figure);
    row([
        &figure.arm,
        &quantity(&figure.metric, figure.spread.value),
        &figure.ratio.map(|ratio| times(ratio.value)).unwrap_or_default(),
        &figure.ratio.map(interval).unwrap_or_default(),
        &verdict.unwrap_or_default(),
        &proposal.map(|proposal| times(proposal.ratio)).unwrap_or_default(),
    ])
}

fn brief(figure: &Figure) -> String {
    let remark = match (figure.ratio, figure.verdict) {
        (_, Some(Verdict::NoDifference)) => " (~)".to_owned(),
        (Some(ratio), Some(Verdict::RoundsDisagree)) => format!(" ({}?)", times(ratio.value)),
        (Some(ratio), _) => format!(" ({})", times(ratio.value)),
        _ => String::new(),
    };
    format!("{} {}{remark}", figure.arm, quantity(&figure.metric, figure.spread.value))
}
