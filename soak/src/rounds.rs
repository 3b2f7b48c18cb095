//! Running rounds until the goal is met, and reporting.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;

use crate::counts::Counts;
use crate::plan::{Kind, Plan, RoundId, Sabotage};
use crate::supervisor::{Interrupted, Supervisor};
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
    /// Break a promise on purpose, to see the soak fail
    #[arg(long)]
    sabotage: Option<Sabotage>,
}

impl Options {
    fn is_met(&self, counts: &Counts, elapsed: Duration) -> bool {
        let has_other_goal = self.crashes.or(self.kills).or(self.round).is_some();
        let seconds = self.seconds.unwrap_or(if has_other_goal { 0 } else { DEFAULT_SECONDS });
        counts.rounds > 0
            && elapsed.as_secs() >= seconds
            && counts.simulated_crashes() >= self.crashes.unwrap_or(0)
            && counts.real_kills >= self.kills.unwrap_or(0)
    }
}

pub fn run(options: &Options, supervisor: &Supervisor) -> Result<()> {
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    println!("seed {seed}");
    let (start, mut reported) = (Instant::now(), Instant::now());
    let (mut counts, mut outcome) = (Counts::default(), Ok(()));
    while outcome.is_ok() && !options.is_met(&counts, start.elapsed()) {
        let round = options.round.unwrap_or(counts.rounds);
        let plan = Plan::new(RoundId { seed, round, sabotage: options.sabotage });
        outcome = run_one(&plan, supervisor, &mut counts).map_err(|error| explain(error, &plan));
        if reported.elapsed() >= PROGRESS_INTERVAL {
            reported = Instant::now();
            let (crashes, kills) = (counts.simulated_crashes(), counts.real_kills);
            eprintln!("{:.0?}: {crashes} simulated crashes, {kills} real kills", start.elapsed());
        }
    }
    print!("{counts}");
    outcome?;
    ensure!(counts.writes > 0, "no write succeeded, so nothing was tested");
    println!("nothing acknowledged was lost in {:.1?}", start.elapsed());
    Ok(())
}

fn run_one(plan: &Plan, supervisor: &Supervisor, counts: &mut Counts) -> Result<()> {
    let (plan, mut updated) = (plan.clone(), counts.clone());
    let (updated, outcome) = supervisor.run(move |scratch| {
        let outcome = match plan.kind {
            Kind::Turns | Kind::Threads => simulated::run(&plan, &mut updated),
            Kind::Kills => kills::run(&plan, scratch, &mut updated),
        };
        (updated, outcome)
    })?;
    *counts = updated;
    counts.rounds += 1;
    outcome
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
    anyhow::anyhow!("{error:#}\n\n{plan:?}\n\n{how}\n  cargo xtask soak {}{repeat}", plan.id.args())
}
