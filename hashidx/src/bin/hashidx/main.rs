//! The `hashidx` program, which `docs/hashidx-cli.md` describes.

mod args;
mod coding;
mod entries;
mod format;
mod input;
mod load;
mod log;
mod open;
mod output;
mod salvage;
mod upkeep;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::args::Command;
use crate::output::{Outcome, Stdout, complain, describe, is_damage};

const EXIT_ERROR: u8 = 2;

fn main() -> ExitCode {
    let mut out = BufWriter::with_capacity(64 << 10, Stdout);
    let is_closed_pipe = |error: &io::Error| error.kind() == ErrorKind::BrokenPipe;
    let outcome = run(Command::parse(), &mut out);
    let outcome = match (outcome, out.flush()) {
        (Ok(_), Err(error)) if !is_closed_pipe(&error) => Err(error.into()),
        (outcome, _) => outcome,
    };
    match outcome {
        Ok(outcome) => ExitCode::from(outcome as u8),
        Err(error) if error.downcast_ref().is_some_and(is_closed_pipe) => ExitCode::SUCCESS,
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
        Command::Load { place, file, format, existing } => {
            load::run(&place, file.as_deref(), (format, existing), out)
        }
        Command::Put { key, file } => entries::put(&key, file.as_deref(), out),
        Command::Get { key, raw: false } => entries::get(&key, out),
        Command::Get { key, raw: true } => entries::get_raw(&key, out),
        Command::Remove { key, value } => entries::remove(&key, value.as_deref(), out),
        Command::Dump { place, format } => entries::dump(&place, &format, out),
        Command::Stats { place, json } => upkeep::stats(&place, json, out),
        Command::Check(place) => upkeep::check(&place, out),
        Command::Vacuum { place, compact } => upkeep::vacuum(&place, compact, out),
        Command::Rename { place, name } => upkeep::rename(&place, &name),
        Command::Backup { place, dest } => upkeep::backup(&place, &dest, out),
        Command::Log { dir, by_kind } => log::run(&dir, by_kind, out),
        Command::Salvage { dir, dest } => salvage::run(&dir, &dest, out),
        Command::Completions { shell } => args::completions(shell, out),
    }
}
