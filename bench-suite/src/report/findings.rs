//! What follows from the figures: the cases that we lose, sweeps over threads, and ceilings.

use super::{CaseReport, Figure, Report, distinct};
use crate::harness::{Better, SERIAL_PER_ROW_NS, TOTAL_PER_ROW_NS};
use crate::stats::{Spread, Verdict};

/// A metric on which the tuned arm is behind a reference arm or a peer.
pub struct Loss<'a> {
    pub case: &'a CaseReport,
    pub ours: &'a Figure,
    pub theirs: &'a Figure,
    /// Ours over theirs, round by round. None if theirs was zero in a round.
    pub ratio: Option<Spread>,
    pub verdict: Verdict,
}

/// Every headline on which we are behind, however little, then the other metrics on which we are
/// behind beyond the noise.
pub fn losses(report: &Report) -> Vec<Loss<'_>> {
    let mut losses = Vec::new();
    for case in report.cases() {
        for theirs in case.figures.iter().filter(|figure| is_rival(&figure.arm)) {
            let ours = case.figure("tuned", &theirs.metric);
            losses.extend(ours.and_then(|ours| Loss::of(case, ours, theirs)));
        }
    }
    losses.retain(|loss| loss.is_headline() || loss.verdict == Verdict::Worse);
    losses.sort_by_key(|loss| !loss.is_headline());
    losses
}

/// A limit is not there to be beaten, and a variant of the tuned arm is ours.
fn is_rival(arm: &str) -> bool {
    !arm.starts_with("limit:") && !arm.contains("tuned")
}

impl<'a> Loss<'a> {
    fn of(case: &'a CaseReport, ours: &'a Figure, theirs: &'a Figure) -> Option<Self> {
        let ratio = Spread::of_ratios(&ours.rounds, &theirs.rounds);
        let (left, right) =
            ratio.map_or((ours.spread.value, theirs.spread.value), |r| (r.value, 1.0));
        let is_behind = match ours.better {
            Better::Higher => left < right,
            Better::Lower => left > right,
            Better::Neither => false,
        };
        let verdict = match ratio {
            Some(ratio) => Verdict::of(ratio, ours.noise.unwrap_or(0.0), ours.better),
            None if ours.spread.low > theirs.spread.high => Verdict::Worse,
            None => Verdict::RoundsDisagree,
        };
        is_behind.then_some(Self { case, ours, theirs, ratio, verdict })
    }

    pub fn is_headline(&self) -> bool {
        self.case.is_headline(self.ours)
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

/// What one arm's serial time a row implies for a larger machine.
pub struct Projection<'a> {
    pub case: &'a CaseReport,
    pub serial: &'a Figure,
    pub total: &'a Figure,
}

impl Projection<'_> {
    /// Rows a second when the serial part never rests.
    pub fn ceiling(&self) -> f64 {
        1e9 / self.serial.spread.value
    }

    /// Rows a second if all but the serial part scaled perfectly.
    pub fn on_cores(&self, cores: u32) -> f64 {
        self.ceiling().min(f64::from(cores) * 1e9 / self.total.spread.value)
    }
}

pub fn projections(report: &Report) -> Vec<Projection<'_>> {
    let arms = report.cases().flat_map(|case| case.arms().into_iter().map(move |arm| (case, arm)));
    arms.filter_map(|(case, arm)| {
        let serial = case.figure(arm, SERIAL_PER_ROW_NS).filter(|f| f.spread.value > 0.0)?;
        Some(Projection { case, serial, total: case.figure(arm, TOTAL_PER_ROW_NS)? })
    })
    .collect()
}
