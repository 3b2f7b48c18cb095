//! Running rounds until the goal is met, and reporting.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use parking_lot::Mutex;

use crate::counts::Counts;
use crate::plan::{Kind, Plan, RoundId, Sabotage};
use crate::supervisor::{Interrupted, Panicked, Supervisor};
use crate::{kills, simulated};

const DEFAULT_SECONDS: u64 = 60;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Args, Debug)]
pub struct Options {
    /// Run for at least this long [default: 60, if there is no other goal]
    #[arg(long)]
    seconds: Option<u64>,
    /// Run until there have been this many simulated crashes
    #[arg(long, conflicts_with = "round")]
    crashes: Option<u64>,
    /// Run until there have been this many real kills
    #[arg(long, conflicts_with = "round")]
    kills: Option<u64>,
    /// The seed of all rounds [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Run only this round: once, or again and again for --seconds
    #[arg(long, requires = "seed")]
    round: Option<u64>,
    /// Run this many rounds at a time [default: one for each core]
    #[arg(long)]
    jobs: Option<NonZero<usize>>,
    /// Break a promise on purpose, to see the soak fail
    #[arg(long)]
    sabotage: Option<Sabotage>,
}

impl Options {
    fn jobs(&self) -> usize {
        if self.round.is_some() && self.seconds.is_none() {
            return 1;
        }
        self.jobs.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZero::get)
    }

    fn is_met(&self, counts: &Counts, elapsed: Duration) -> bool {
        let has_other_goal = self.crashes.or(self.kills).or(self.round).is_some();
        let seconds = self.seconds.unwrap_or(if has_other_goal { 0 } else { DEFAULT_SECONDS });
        counts.rounds > 0
            && elapsed.as_secs() >= seconds
            && counts.simulated_crashes() >= self.crashes.unwrap_or(0)
            && counts.real_kills >= self.kills.unwrap_or(0)
    }
}

pub fn run(options: &Options, dir: &Path) -> Result<()> {
    let supervisors = (0..options.jobs()).map(|_| Supervisor::start(dir));
    let supervisors = supervisors.collect::<Result<Vec<_>>>()?;
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    println!("seed {seed}");
    let (start, progress) = (Instant::now(), Mutex::new(Progress::new(options, seed)));
    thread::scope(|scope| {
        for supervisor in &supervisors {
            scope.spawn(|| run_rounds(&progress, supervisor));
        }
    });
    let (counts, outcome) = progress.into_inner().conclude();
    print!("{counts}");
    outcome?;
    ensure!(counts.writes > 0, "no write succeeded, so nothing was tested");
    println!("nothing acknowledged was lost in {:.1?}", start.elapsed());
    Ok(())
}

fn run_rounds(progress: &Mutex<Progress<'_>>, supervisor: &Supervisor) {
    loop {
        let Some((number, plan)) = progress.lock().begin() else { return };
        let (counts, outcome) = run_one(plan.clone(), supervisor)
            .unwrap_or_else(|abandoned| (Counts::default(), Err(abandoned)));
        progress.lock().end(number, Round { plan, counts, outcome });
    }
}

fn run_one(plan: Plan, supervisor: &Supervisor) -> Result<(Counts, Result<()>)> {
    supervisor.run(move |scratch| {
        let mut counts = Counts { rounds: 1, ..Counts::default() };
        let outcome = match plan.kind {
            Kind::Turns | Kind::Threads => simulated::run(&plan, &mut counts),
            Kind::Kills => kills::run(&plan, scratch, &mut counts),
        };
        (counts, outcome)
    })
}

struct Round {
    plan: Plan,
    counts: Counts,
    outcome: Result<()>,
}

/// Counts rounds in the order of their start, so that a failure reads as it would with one job.
struct Progress<'a> {
    options: &'a Options,
    seed: u64,
    start: Instant,
    reported: Instant,
    begun: u64,
    /// Of the rounds before the first that is running or has failed.
    counts: Counts,
    /// The others that have ended.
    uncounted: BTreeMap<u64, Round>,
}

impl<'a> Progress<'a> {
    fn new(options: &'a Options, seed: u64) -> Self {
        let (start, (counts, uncounted)) = (Instant::now(), Default::default());
        Self { options, seed, start, reported: start, begun: 0, counts, uncounted }
    }

    fn begin(&mut self) -> Option<(u64, Plan)> {
        let has_failed = self.uncounted.values().any(|round| round.outcome.is_err());
        if has_failed || self.options.is_met(&self.counts, self.start.elapsed()) {
            return None;
        }
        let (number, &Options { round, sabotage, .. }) = (self.begun, self.options);
        self.begun += 1;
        Some((
            number,
            Plan::new(RoundId { seed: self.seed, round: round.unwrap_or(number), sabotage }),
        ))
    }

    fn end(&mut self, number: u64, round: Round) {
        self.uncounted.insert(number, round);
        while let Some(next) = self.uncounted.first_entry()
            && *next.key() == self.counts.rounds
            && next.get().outcome.is_ok()
        {
            self.counts += &next.remove().counts;
        }
        if self.reported.elapsed() >= PROGRESS_INTERVAL {
            self.reported = Instant::now();
            let (crashes, kills) = (self.counts.simulated_crashes(), self.counts.real_kills);
            eprintln!(
                "{:.0?}: {crashes} simulated crashes, {kills} real kills",
                self.start.elapsed()
            );
        }
    }

    /// For when no round is running.
    fn conclude(mut self) -> (Counts, Result<()>) {
        let mut failed = self
            .uncounted
            .into_values()
            .filter_map(|round| round.outcome.err().map(|error| (round.plan, round.counts, error)));
        let Some((plan, counts, mut error)) = failed.next() else { return (self.counts, Ok(())) };
        self.counts += &counts;
        // A panic does not tell which of the running rounds it is of.
        let others = Vec::from_iter(failed.map(|(plan, ..)| plan.id.round));
        if error.is::<Panicked>() && !others.is_empty() {
            error = anyhow!("{error}, in this round or in one of {others:?}");
        }
        (self.counts, Err(explain(error, &plan)))
    }
}

fn explain(error: anyhow::Error, plan: &Plan) -> anyhow::Error {
    if error.is::<Interrupted>() {
        return error;
    }
    let (how, repeat) = match plan.kind {
        Kind::Turns => ("This replays the round exactly:", ""),
        Kind::Threads | Kind::Kills => (
            "Threads interleave differently each time, so this repeats the round until it fails:",
            " --seconds 600",
        ),
    };
    anyhow!("{error:#}\n\n{plan:?}\n\n{how}\n  cargo xtask soak {}{repeat}", plan.id.args())
}
