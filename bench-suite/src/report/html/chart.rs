//! The drawings, as inline SVG.

use super::markup::{Html, html};
use crate::report::distinct;
use crate::report::findings::Sweep;
use crate::report::text::quantity;
use crate::stats::{Interval, Ratio, Spread};

// The plot's edges in a drawing of 420 by 230.
const LEFT: f64 = 72.0;
const RIGHT: f64 = 404.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 190.0;

/// The colours `c0` to `c2` of the style sheet belong to these arms in every chart.
const MAIN_ARMS: [&str; 3] = ["baseline", "patched", "tuned"];
const OTHER_COLOURS: usize = 7;

/// A ratio's bar reaches from 1/16 to 16.
const BAR_DOUBLINGS: f64 = 4.0;

/// Throughput from zero, against threads on a logarithmic axis.
pub fn throughput(sweep: &Sweep<'_>) -> Html {
    let arms = distinct(sweep.cases.iter().flat_map(|(_, case)| case.arms()));
    let mut lines: Vec<_> = arms.into_iter().map(|arm| (arm, points(sweep, arm))).collect();
    // One point makes no line, and the baseline's variants would bury it. The tables have both.
    lines.retain(|(arm, points)| points.len() > 1 && !arm.starts_with("baseline:"));
    let highest = lines.iter().flat_map(|line| &line.1).map(|point| point.1.high);
    let axes = Axes::new(sweep, highest.fold(1.0, f64::max));

    let mut others = (MAIN_ARMS.len()..).take(OTHER_COLOURS).cycle();
    let (mut drawn, mut legend) = (Vec::new(), Vec::new());
    for (arm, points) in &lines {
        let colour = MAIN_ARMS.iter().position(|main| main == arm).or_else(|| others.next());
        let class = format!("c{}", colour.unwrap_or_default());
        drawn.push(html!("<g class=\"{}\">{}</g>", &class, axes.line(arm, points)));
        legend.push(html!("<span><i class=\"{}\"></i>{}</span> ", class, arm));
    }
    html!(
        "<figure><figcaption>{}</figcaption><svg viewBox=\"0 0 420 230\" role=\"img\" \
         aria-label=\"Throughput against threads\">{}{}</svg><p class=\"legend\">{}</p></figure>\n",
        sweep.name,
        axes.draw(),
        Html::from_iter(drawn),
        Html::from_iter(legend)
    )
}

fn points(sweep: &Sweep<'_>, arm: &str) -> Vec<(usize, Spread)> {
    let cases = sweep.cases.iter();
    cases.filter_map(|(n, case)| Some((*n, case.figure(arm, sweep.metric)?.spread))).collect()
}

struct Axes<'a> {
    metric: &'a str,
    threads: Vec<usize>,
    /// The value between two grid lines, and how many such steps there are.
    step: f64,
    steps: u32,
}

impl<'a> Axes<'a> {
    fn new(sweep: &Sweep<'a>, highest: f64) -> Self {
        let power = 10f64.powf((highest / 5.0).log10().floor());
        let round = [1.0, 2.0, 5.0].into_iter().find(|round| round * power * 5.0 >= highest);
        let step = round.unwrap_or(10.0) * power;
        let threads = sweep.cases.iter().map(|case| case.0).collect();
        Self { metric: sweep.metric, threads, step, steps: (highest / step).ceil() as u32 }
    }

    fn x(&self, threads: usize) -> String {
        let doublings = |threads: usize| (threads as f64 / self.threads[0] as f64).log2();
        let share = doublings(threads) / doublings(self.threads[self.threads.len() - 1]);
        format!("{:.1}", LEFT + share * (RIGHT - LEFT))
    }

    fn y(&self, value: f64) -> String {
        format!("{:.1}", BOTTOM - value / self.step / f64::from(self.steps) * (BOTTOM - TOP))
    }

    fn draw(&self) -> Html {
        let levels = (0..=self.steps).map(|steps| f64::from(steps) * self.step).map(|value| {
            html!(
                "<path class=\"grid\" d=\"M{0} {2}H{1}\"/>\
                 <text class=\"level\" x=\"{0}\" dx=\"-8\" y=\"{2}\" dy=\"4\">{3}</text>",
                LEFT.to_string(),
                RIGHT.to_string(),
                self.y(value),
                quantity(self.metric, value)
            )
        });
        let counts = self.threads.iter().map(|&threads| {
            html!("<text x=\"{}\" y=\"208\">{}</text>", self.x(threads), threads.to_string())
        });
        levels.chain(counts).chain([html!("<text x=\"238\" y=\"225\">threads</text>")]).collect()
    }

    fn line(&self, arm: &str, points: &[(usize, Spread)]) -> Html {
        let corner =
            |&(n, spread): &(usize, Spread)| html!("{},{} ", self.x(n), self.y(spread.value));
        let mark = |&(threads, spread): &(usize, Spread)| {
            html!(
                "<path d=\"M{0} {1}V{2}\"/>\
                 <circle cx=\"{0}\" cy=\"{3}\" r=\"3\"><title>{4}: {5}</title></circle>",
                self.x(threads),
                self.y(spread.low),
                self.y(spread.high),
                self.y(spread.value),
                arm,
                quantity(self.metric, spread.value)
            )
        };
        let corners: Html = points.iter().map(corner).collect();
        html!("<polyline points=\"{}\"/>{}", corners, points.iter().map(mark).collect::<Html>())
    }
}

/// A ratio and its interval on a logarithmic scale, over a band that shows the noise around 1.
pub fn ratio_bar(ratio: Ratio, noise: f64) -> Html {
    let interval = ratio.interval.unwrap_or(Interval { low: ratio.value, high: ratio.value });
    let x = |ratio: f64| {
        format!("{:.1}", 80.0 + 74.0 * (ratio.log2() / BAR_DOUBLINGS).clamp(-1.0, 1.0))
    };
    html!(
        "<svg class=\"bar\" viewBox=\"0 0 160 14\" aria-hidden=\"true\">\
         <path class=\"noise\" d=\"M{} 7H{}\"/><path class=\"grid\" d=\"M6 7H154M80 0V14\"/>\
         <path d=\"M{} 7H{}\"/><circle cx=\"{}\" cy=\"7\" r=\"3\"/></svg>",
        x(1.0 / (1.0 + noise)),
        x(1.0 + noise),
        x(interval.low),
        x(interval.high),
        x(ratio.value)
    )
}
