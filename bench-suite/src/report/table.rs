//! The report for the terminal.

use super::text::{Page, WIDTH, bytes, digits, quantity, times};
use super::{CaseReport, Figure, Report, SuiteReport};
use crate::harness::{Peer, Plan, Proposal};
use crate::stats::Verdict;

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

/// The machine and the settings.
pub fn preamble(report: &Report) -> String {
    let machine = &report.machine;
    let facts = [
        machine.cpu.clone(),
        Some(cores(report)),
        machine.memory_bytes.map(|memory| bytes(memory as f64)),
        Some(format!("{} {}", machine.os, machine.arch)),
        machine.disk_file_system.as_ref().map(|kind| format!("disk: {kind}")),
        machine.transparent_huge_pages.as_ref().map(|mode| format!("huge pages: {mode}")),
    ];
    let size = report.size.pick("quick (small inputs: the figures are rough)", "default", "full");
    let mut page = Page::default();
    page.paragraph("Machine: ", &facts.into_iter().flatten().collect::<Vec<_>>().join(", "));
    page.paragraph("Size:    ", size);
    if let Some(keys) = report.keys {
        page.paragraph("Keys:    ", &format!("{keys} of your own"));
    }
    machine.warnings().for_each(|warning| page.paragraph("Warning: ", warning));
    page.finish() + &peers(&report.peers)
}

/// Each peer's version and set-up, or how to install it.
pub fn peers(peers: &[Peer]) -> String {
    let mut page = Page::default();
    peers.iter().for_each(|peer| page.paragraph("Peer:    ", &peer.describe()));
    page.finish()
}

/// The table of one suite.
pub fn suite(report: &SuiteReport) -> String {
    let mut page = Page::default();
    let title = format!("{} ({:.1} s)", report.about, report.elapsed.as_secs_f64());
    page.line("");
    page.paragraph(&format!("{}: ", report.name), &title);
    page.line(&"=".repeat(WIDTH));
    page.line(&row(["arm", "median", "ratio", "spread", "verdict", "proposal's"]));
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

/// How to read the tables.
pub fn legend(report: &Report) -> String {
    let mut page = Page::default();
    page.line("");
    page.paragraph(
        "ratio       ",
        "The arm over the first arm of its case: the median of the interleaved rounds. The spread \
         is the lowest and the highest round.",
    );
    page.paragraph(
        "A/A noise   ",
        "How far the first arm differed from a second run of itself. A ratio inside that reads \
         \"no difference\", or ~ on the lines of further metrics, where ? is \"rounds disagree\".",
    );
    page.paragraph(
        "proposal's  ",
        &format!(
            "The ratio to the baseline that the proposed PostgreSQL patch reported; not measured \
             here. All proposals but the buffer table's timed whole SQL statements, on up to 64 \
             cores. Ours time components, on {}.",
            cores(report)
        ),
    );
    page.finish()
}

pub(super) fn cores(report: &Report) -> String {
    match report.machine.cores {
        1 => "1 core".to_owned(),
        cores => format!("{cores} cores"),
    }
}

fn row([arm, median, ratio, spread, verdict, proposal]: [&str; 6]) -> String {
    format!("  {arm:<30} {median:>10} {ratio:>8}  {spread:<14}  {verdict:<17} {proposal:>10}")
}

/// The headline metric, and any that a proposal reported, get a row an arm. The rest get a line.
fn write_case(page: &mut Page, case: &CaseReport) {
    page.paragraph(&format!("{}  ", case.name), &case.about);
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
    let spread =
        figure.ratio.map(|ratio| format!("{} to {}", digits(ratio.low), digits(ratio.high)));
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
        &spread.unwrap_or_default(),
        &verdict.unwrap_or_default(),
        &proposal.map(|proposal| times(proposal.ratio)).unwrap_or_default(),
    ])
}

fn brief(figure: &Figure) -> String {
    let remark = match (figure.ratio, figure.verdict) {
        (_, Some(Verdict::NoDifference)) => " (~)".to_owned(),
        (Some(ratio), Some(Verdict::RoundsDisagree)) => format!(" ({}?)", times(ratio.value)),
        (Some(ratio), Some(_)) => format!(" ({})", times(ratio.value)),
        _ => String::new(),
    };
    format!("{} {}{remark}", figure.arm, quantity(&figure.metric, figure.spread.value))
}
