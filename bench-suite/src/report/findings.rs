//! What follows from the figures: the cases that we lose, sweeps over threads, and ceilings.

use super::text::quantity;
use super::{CaseReport, Figure, Report, SuiteReport, distinct};
use crate::harness::{Better, HOTTEST_LINE_WRITES, is_baseline, is_rival};
use crate::stats::{Ratio, Verdict, gap};

/// A metric on which one of our arms is behind a rival, beyond the noise.
pub struct Loss<'a> {
    pub case: &'a CaseReport,
    pub ours: &'a Figure,
    pub theirs: &'a Figure,
    /// Ours over theirs, round by round. None if theirs was zero in a round.
    pub ratio: Option<Ratio>,
}

/// An arm, and those that it should not be behind.
#[derive(Clone, Copy)]
pub struct Contest {
    pub arm: &'static str,
    is_rival: fn(&str) -> bool,
}

pub const TUNED: Contest = Contest { arm: "tuned", is_rival };
pub const PATCHED: Contest = Contest { arm: "patched", is_rival: is_baseline };

/// Those of the tuned arm.
pub fn losses(report: &Report) -> Vec<Loss<'_>> {
    report.cases().flat_map(|case| losses_in(case, TUNED)).collect()
}

/// A smaller difference can be proven in one process and absent in the next, whose memory and cores
/// lie otherwise.
pub const LASTING: f64 = 0.1;

/// The largest loss of each case on its headline, if it is [`LASTING`]. The largest of all comes
/// first.
pub fn headline_losses(suite: &SuiteReport, contest: Contest) -> Vec<Loss<'_>> {
    let size = |loss: &Loss<'_>| loss.ratio.map_or(f64::INFINITY, |ratio| gap(ratio.value, 1.0));
    let largest = |case| {
        let losses = losses_in(case, contest).filter(|loss| case.is_headline(loss.ours));
        losses.max_by(|a, b| size(a).total_cmp(&size(b))).filter(|loss| size(loss) > LASTING)
    };
    let mut losses: Vec<_> = suite.cases.iter().filter_map(largest).collect();
    losses.sort_by(|a, b| size(b).total_cmp(&size(a)));
    losses
}

fn losses_in(case: &CaseReport, contest: Contest) -> impl Iterator<Item = Loss<'_>> {
    let Contest { arm, is_rival } = contest;
    let rivals = case.figures.iter().filter(move |figure| is_rival(&figure.arm));
    rivals.filter_map(move |theirs| Loss::of(case, case.figure(arm, &theirs.metric)?, theirs))
}

impl<'a> Loss<'a> {
    fn of(case: &'a CaseReport, ours: &'a Figure, theirs: &'a Figure) -> Option<Self> {
        let ratio = Ratio::of(&ours.rounds, &theirs.rounds);
        let is_behind = match ratio {
            Some(ratio) => Verdict::of(ratio, ours.better) == Some(Verdict::Worse),
            None => ours.better == Better::Lower && ours.spread.low > theirs.spread.high,
        };
        is_behind.then_some(Self { case, ours, theirs, ratio })
    }
}

/// One throughput experiment at several thread counts.
pub struct Sweep<'a> {
    pub name: &'a str,
    pub metric: &'a str,
    /// By rising thread count.
    pub cases: Vec<(usize, &'a CaseReport)>,
}

pub fn sweeps(report: &Report) -> Vec<Sweep<'_>> {
    let points: Vec<_> = report
        .cases()
        .filter_map(|case| {
            let (name, threads) = case.name.rsplit_once("/t")?;
            let metric = case.figures.first()?.metric.as_str();
            let threads: usize = threads.parse().ok().filter(|&threads| threads > 0)?;
            metric.ends_with("_per_s").then_some(((name, metric), (threads, case)))
        })
        .collect();
    let sweep = |(name, metric)| {
        let own = points.iter().filter(|point| point.0 == (name, metric));
        let mut cases: Vec<_> = own.map(|point| point.1).collect();
        cases.sort_by_key(|&(threads, _)| threads);
        cases.dedup_by_key(|&mut (threads, _)| threads);
        (cases.len() > 1).then_some(Sweep { name, metric, cases })
    };
    distinct(points.iter().map(|point| point.0)).into_iter().filter_map(sweep).collect()
}

/// What it may take to move a cache line: between neighbouring cores, across a chip, and between
/// chips.
pub const TRANSFERS_NS: [u32; 3] = [25, 50, 110];

pub const ABOUT_PROJECTIONS: &str = "\
    A projection, not a measurement. On many cores each atomic write to a line that all threads \
    write has to fetch that line, and the writes take turns. So no number of cores does more ops \
    a second than one over the writes to the hottest line times the time of a transfer. Time spent \
    holding a latch is left out, so expect less from a real machine.";

/// What one arm's writes to its hottest cache line imply for a larger machine.
pub struct Projection<'a> {
    pub case: &'a CaseReport,
    pub writes: &'a Figure,
}

impl Projection<'_> {
    /// The most ops a second, at each of [`TRANSFERS_NS`].
    pub fn ceilings(&self) -> [String; 3] {
        TRANSFERS_NS.map(|ns| match self.writes.spread.value {
            0.0 => "no ceiling".to_owned(),
            writes => quantity("ops_per_s", 1e9 / (writes * f64::from(ns))),
        })
    }
}

pub fn projections(report: &Report) -> Vec<Projection<'_>> {
    let figures = report.cases().flat_map(|case| case.figures.iter().map(move |it| (case, it)));
    let counts = figures.filter(|(_, figure)| figure.metric == HOTTEST_LINE_WRITES);
    counts.map(|(case, writes)| Projection { case, writes }).collect()
}
