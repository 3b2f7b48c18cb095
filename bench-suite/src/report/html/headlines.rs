//! A picture of chosen cases that stands by itself, as in a README.

use anyhow::{Context, Result, ensure};

use super::markup::{Html, html};
use crate::harness::{is_baseline, is_peer};
use crate::report::{CaseReport, Report};

const WIDTH: f64 = 820.0;
const TOP: f64 = 34.0;
const ROW_HEIGHT: f64 = 24.0;
const BAR_WIDTH_MAX: f64 = 170.0;

/// One column of bars: the tuned arm over the fastest of its rivals.
struct Panel {
    title: &'static str,
    left: f64,
    colour: &'static str,
    is_rival: fn(&str) -> bool,
}

const PANELS: [Panel; 2] = [
    Panel {
        title: "Times PostgreSQL's algorithm",
        left: 220.0,
        colour: "#2a6fb0",
        is_rival: is_baseline,
    },
    Panel {
        title: "Times the fastest other library",
        left: 490.0,
        colour: "#1f8a5b",
        is_rival: is_peer,
    },
];

/// An SVG document with a row for each of the cases called `names`.
pub fn headlines(report: &Report, names: &[String]) -> Result<String> {
    let mut rows = Vec::new();
    for name in names {
        let case = report.cases().find(|case| case.name == *name);
        let case =
            case.with_context(|| format!("the run has no case {name:?}; give its whole name"))?;
        let leads = PANELS.each_ref().map(|panel| lead(case, panel));
        ensure!(
            leads.iter().any(Option::is_some),
            "{name} has no rate of tuned beside one of a baseline or a peer"
        );
        rows.push((name, leads));
    }
    let leads = rows.iter().flat_map(|(_, leads)| leads.iter().flatten());
    let unit = BAR_WIDTH_MAX / leads.map(|lead| lead.ratio).fold(1.0, f64::max);
    let bottom = TOP + ROW_HEIGHT * rows.len() as f64;

    let mut marks = Vec::new();
    for (row, (name, leads)) in rows.iter().enumerate() {
        let top = TOP + ROW_HEIGHT * row as f64;
        marks.push(text(12.0, top + 15.0, name));
        let bars = PANELS.iter().zip(leads);
        marks.extend(bars.filter_map(|(panel, lead)| Some(bar(panel, lead.as_ref()?, top, unit))));
    }
    for (position, panel) in PANELS.iter().enumerate() {
        if rows.iter().all(|(_, leads)| leads[position].is_none()) {
            continue;
        }
        let level = panel.left + unit;
        marks.push(text(panel.left, TOP - 12.0, panel.title));
        marks.push(html!(
            "<path d=\"M{} {}V{}\" stroke=\"#222\" stroke-dasharray=\"2\"/>\n{}",
            at(level),
            at(TOP - 2.0),
            at(bottom),
            text(level - 7.0, bottom + 14.0, "1×")
        ));
    }
    let document = html!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" \
         viewBox=\"0 0 {0} {1}\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#222\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{2}</svg>\n",
        at(WIDTH),
        at(bottom + 24.0),
        Html::from_iter(marks)
    );
    Ok(document.to_string())
}

struct Lead<'a> {
    ratio: f64,
    over: &'a str,
}

fn lead<'a>(case: &'a CaseReport, panel: &Panel) -> Option<Lead<'a>> {
    case.over_fastest(panel.is_rival).map(|(ratio, over)| Lead { ratio: ratio.value, over })
}

fn bar(panel: &Panel, lead: &Lead, top: f64, unit: f64) -> Html {
    let peer = lead.over.strip_prefix("peer:").unwrap_or_default();
    let label = format!("{:.1}× {peer}", lead.ratio);
    html!(
        "<rect x=\"{}\" y=\"{}\" width=\"{}\" height=\"16\" fill=\"{}\"/>\n{}",
        at(panel.left),
        at(top + 2.0),
        at(lead.ratio * unit),
        panel.colour,
        text(panel.left + lead.ratio.max(1.0) * unit + 6.0, top + 15.0, label.trim_end())
    )
}

fn text(x: f64, y: f64, words: &str) -> Html {
    html!("<text x=\"{}\" y=\"{}\">{}</text>\n", at(x), at(y), words)
}

fn at(pixels: f64) -> String {
    format!("{pixels:.0}")
}
