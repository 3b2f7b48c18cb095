//! The `hashidx` program, which `docs/hashidx-cli.md` describes.

mod args;
mod entries;
mod format;
mod lines;
mod load;
mod log;
mod open;
mod progress;
mod salvage;
mod stats;
mod upkeep;

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::args::{Args, Command};

const EXIT_ERROR: u8 = 2;

/// How a command that ran to its end turned out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Success = 0,
    /// Nothing was found, or a check failed.
    Negative = 1,
}

fn main() -> ExitCode {
    let command = Args::parse().command;
    let mut out = BufWriter::with_capacity(64 << 10, Stdout);
    let outcome = run(command, &mut out);
    let outcome = match (outcome, out.flush()) {
        (Ok(_), Err(error)) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        (outcome, _) => outcome,
    };
    match outcome {
        Ok(outcome) => ExitCode::from(outcome as u8),
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            complain(describe(&error));
            if is_damage(&error) {
                complain(salvage::ADVICE);
            }
            ExitCode::from(EXIT_ERROR)
        }
    }
}

fn run(command: Command, out: &mut impl Write) -> Result<Outcome> {
    match command {
        Command::Load { place, file, format } => load::run(&place, file, &format.parse()?, out),
        Command::Get { place, key, coding } => entries::get(&place, &key, coding, out),
        Command::Remove { place, key, value, coding } => {
            entries::remove(&place, &key, value.as_deref(), coding, out)
        }
        Command::Dump { place, format } => entries::dump(&place, &format.parse()?, out),
        Command::Stats { place, json } => stats::run(&place, json, out),
        Command::Check { place } => upkeep::check(&place, out),
        Command::Vacuum { place, compact } => upkeep::vacuum(&place, compact, out),
        Command::Backup { place, dest } => upkeep::backup(&place, &dest, out),
        Command::Log { dir, by_kind } => log::run(&dir, by_kind, out),
        Command::Salvage { dir, dest } => salvage::run(&dir, &dest, out),
    }
}

/// Standard output, with errors that say where they happened.
struct Stdout;

impl Stdout {
    fn explain(error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write to standard output: {error}"))
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).map_err(Self::explain)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().map_err(Self::explain)
    }
}

/// Unlike `eprintln!`, it does not panic when nobody listens.
fn complain(message: impl Display) {
    _ = writeln!(io::stderr(), "hashidx: {message}");
}

/// The error and its causes, without those that an earlier message has quoted.
fn describe(error: &anyhow::Error) -> String {
    error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |message, cause| {
        if message.contains(&cause) { message } else { format!("{message}: {cause}") }
    })
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

fn is_damage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(hashidx::Error::is_damage)
}

/// "1 entry", "2 entries".
fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn entry_count(count: u64) -> String {
    counted(count, "entry", "entries")
}
