//! The soak test. `docs/soak.md` says what it does and what it checks.
//!
//! A *round* has one seed, one set of stores and several *lives*. A life opens the stores, works on
//! them until it crashes, and tells the *model* of each call. An *audit* recovers what a crash left
//! and compares it with the model.

mod audit;
mod counts;
mod database;
mod errors;
mod kills;
mod life;
mod model;
mod plan;
mod rounds;
mod scale;
mod simulated;
mod supervisor;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::model::LifeNo;
use crate::plan::{Plan, RoundId};
use crate::supervisor::{Interrupted, Supervisor, install_handlers};

const EXIT_INTERRUPTED: u8 = 130;

/// Crashes a busy store again and again, and compares what comes back with a model
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask soak", args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    soak: rounds::Options,
    /// Where to keep scratch files [default: the system's temporary directory]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Compare time and memory at the usual size and at ten times that
    Scale(scale::Options),
    /// One life on real files, which its parent kills
    #[command(hide = true)]
    Victim {
        #[command(flatten)]
        round: RoundId,
        #[arg(long)]
        life: u8,
        #[arg(long)]
        root: PathBuf,
    },
    /// One job of `scale`, in a process of its own
    #[command(hide = true)]
    Job { job: scale::Job, items: u64, root: PathBuf },
}

fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    if error.is::<Interrupted>() { EXIT_INTERRUPTED.into() } else { ExitCode::FAILURE }
}

fn run(Cli { command, soak, dir }: Cli) -> Result<()> {
    let dir = dir.unwrap_or_else(std::env::temp_dir);
    match command {
        None => install_handlers().and_then(|()| rounds::run(&soak, &dir)),
        Some(Command::Scale(options)) => {
            install_handlers()?;
            scale::run(&options, &Supervisor::start(&dir)?)
        }
        Some(Command::Victim { round, life, root }) => {
            kills::be_victim(&Plan::new(round), LifeNo(life), root)
        }
        Some(Command::Job { job, items, root }) => scale::report_job(job, items, &root),
    }
}
