//! The parts of the page. One that has nothing to show is empty.

use super::chart;
use super::markup::{Html, html, table};
use crate::report::findings::{self, Loss, Projection, TRANSFERS_NS};
use crate::report::summary::{self, Part};
use crate::report::text::{interval, quantity, times};
use crate::report::{CaseReport, Figure, Report, SuiteReport, terminal};
use crate::stats::Verdict;

pub fn summary(report: &Report) -> Html {
    let part = |part: &Part| {
        let headings = part.headings.cells().map(|text| html!("<th>{}</th>", text));
        let row = |cells: [&str; 6]| {
            let cells = cells.map(|text| html!("<td>{}</td>", text));
            html!("<tr class=\"first\">{}</tr>\n", Html::from_iter(cells))
        };
        let rows: Html = part.rows.iter().map(|it| row(it.cells())).collect();
        html!("<tbody><tr>{}</tr>\n{}</tbody>\n", Html::from_iter(headings), rows)
    };
    let parts = summary::parts(report);
    let rows: Html = parts.iter().map(part).collect();
    if parts.is_empty() {
        return rows;
    }
    html!(
        "<div class=\"wide\"><table class=\"summary\">\n{}</table></div>\n<p class=\"quiet\">{}</p>\n",
        rows,
        summary::legend(report, &parts)
    )
}

pub fn losses(report: &Report) -> Html {
    let row = |loss: &Loss<'_>| {
        [
            (&loss.case.name).into(),
            (&loss.ours.metric).into(),
            median(loss.ours),
            (&loss.theirs.arm).into(),
            median(loss.theirs),
            loss.ratio.map(|ratio| times(ratio.value)).unwrap_or_default().into(),
            loss.ratio.map(interval).unwrap_or_default().into(),
        ]
    };
    let headings = ["case", "metric", "#tuned", "behind", "#theirs", "#ratio", "interval"];
    folded(
        "Every metric on which tuned is behind a reference arm or a peer, beyond the noise",
        table(headings, findings::losses(report).iter().map(row)),
    )
}

pub fn peers(report: &Report) -> Html {
    report.peers.iter().map(|peer| html!("<p>{}</p>\n", peer.describe())).collect()
}

pub fn throughput(report: &Report) -> Html {
    let charts: Html = findings::sweeps(report).iter().map(chart::throughput).collect();
    if charts.is_empty() {
        return charts;
    }
    let lead = format!(
        "Medians, each with a line from the lowest round to the highest. This machine has {}; \
         threads beyond that take turns.",
        report.machine.describe_cores()
    );
    introduced(&lead, html!("<div class=\"charts\">\n{}</div>\n", charts))
}

pub fn latency(report: &Report) -> Html {
    let rows = report.cases().flat_map(|case| {
        case.arms().into_iter().filter_map(move |arm| {
            let at = |point| case.figure(arm, &format!("commit_{point}_ns")).map(median);
            Some([(&case.name).into(), arm.into(), at("p50")?, at("p99")?, at("max")?])
        })
    });
    introduced(
        "Each is the median of the rounds. Where a suite's notes say that it times only a sample \
         of the commits, the true maximum can be higher.",
        table(["case", "arm", "#p50", "#p99", "#max"], rows),
    )
}

pub fn memory(report: &Report) -> Html {
    let rows = report.cases().flat_map(|case| {
        let sizes = figures(case, |metric| metric.contains("bytes"));
        sizes.map(|figure| {
            let ratio = figure.ratio.map(|ratio| times(ratio.value)).unwrap_or_default();
            let name = html!("{} <span class=\"quiet\">{}</span>", &case.name, &figure.metric);
            (is_on_disk(&figure.metric), [name, (&figure.arm).into(), median(figure), ratio.into()])
        })
    });
    let (on_disk, in_memory): (Vec<_>, Vec<_>) = rows.partition(|row| row.0);
    let [on_disk, in_memory] = [on_disk, in_memory]
        .map(|rows| table(["case", "arm", "#median", "#ratio"], rows.into_iter().map(|row| row.1)));
    html!("{}{}", in_memory, folded("In files and in the log", on_disk))
}

fn is_on_disk(metric: &str) -> bool {
    ["disk_", "image_", "log_", "spilled_"].iter().any(|start| metric.starts_with(start))
}

pub fn projection(report: &Report) -> Html {
    let row = |projection @ &Projection { case, writes }: &Projection<'_>| {
        let [near, far, farthest] = projection.ceilings().map(Html::from);
        [(&case.name).into(), (&writes.arm).into(), median(writes), near, far, farthest]
    };
    let [near, far, farthest] = TRANSFERS_NS.map(|ns| format!("#projected: at {ns} ns"));
    let headings = ["case", "arm", "#counted: writes an op", &near, &far, &farthest];
    introduced(
        findings::ABOUT_PROJECTIONS,
        table(headings, findings::projections(report).iter().map(row)),
    )
}

pub fn suite(suite: &SuiteReport) -> Html {
    let about = format!("{} ({:.1} s)", suite.about, suite.elapsed.as_secs_f64());
    let cases: Html = suite.cases.iter().map(case).collect();
    html!("<p>{}</p>\n{}{}", about, notes(&suite.notes), cases)
}

fn case(case: &CaseReport) -> Html {
    let ratios = |shown: bool| {
        let rows = figures(case, move |metric| case.is_featured(metric) == shown);
        let headings =
            ["metric", "arm", "#median", "#ratio", "interval", "", "verdict", "proposal's"];
        table(headings, rows.map(|figure| ratio_row(case, figure)))
    };
    html!(
        "<h3>{} <span class=\"quiet\">{}</span></h3>\n{}{}{}",
        &case.name,
        case.describe(),
        case.failure
            .as_ref()
            .map_or_else(|| ratios(true), |_| html!("<p class=\"worse\">Failed.</p>")),
        folded("Other metrics", ratios(false)),
        notes(&case.notes)
    )
}

fn ratio_row(case: &CaseReport, figure: &Figure) -> [Html; 8] {
    let judged = if figure.arm == case.reference {
        figure.noise.map(|noise| format!("A/A noise {:.1}%", noise * 100.0).into())
    } else {
        figure.verdict.map(verdict)
    };
    let proposal = case.proposal(figure);
    let noise = figure.noise.unwrap_or(0.0);
    [
        (&figure.metric).into(),
        (&figure.arm).into(),
        median(figure),
        figure.ratio.map(|ratio| times(ratio.value)).unwrap_or_default().into(),
        figure.ratio.map(interval).unwrap_or_default().into(),
        figure.ratio.map(|ratio| chart::ratio_bar(ratio, noise)).unwrap_or_default(),
        judged.unwrap_or_default(),
        proposal.map(|p| html!("{}, {}", times(p.ratio), &p.setting)).unwrap_or_default(),
    ]
}

pub fn legend() -> Html {
    html!(
        "<pre>{}</pre>\n<p>{}</p>\n",
        terminal::cases::legend().trim(),
        "A bar shows a ratio and its interval on a logarithmic scale from 1/16 to 16. The grey band \
         around 1 is the A/A noise."
    )
}

/// The figures of the metrics that are `wanted`, one metric after the other.
fn figures(case: &CaseReport, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &Figure> {
    let metrics = case.metrics().into_iter().filter(move |metric| wanted(metric));
    metrics.flat_map(|metric| case.figures.iter().filter(move |figure| figure.metric == metric))
}

fn median(figure: &Figure) -> Html {
    quantity(&figure.metric, figure.spread.value).into()
}

fn verdict(verdict: Verdict) -> Html {
    let class = match verdict {
        Verdict::Better => "better",
        Verdict::Worse => "worse",
        Verdict::NoDifference | Verdict::RoundsDisagree | Verdict::Differs => "quiet",
    };
    html!("<span class=\"{}\">{}</span>", class, verdict.label())
}

fn notes(notes: &[String]) -> Html {
    notes.iter().map(|note| html!("<p class=\"quiet\">{}</p>\n", note)).collect()
}

fn introduced(lead: &str, body: Html) -> Html {
    if body.is_empty() { body } else { html!("<p>{}</p>\n{}", lead, body) }
}

fn folded(summary: &str, body: Html) -> Html {
    if body.is_empty() {
        return body;
    }
    html!("<details><summary>{}</summary>\n{}</details>\n", summary, body)
}
