//! The project's own commands. They depend on little, so that they build quickly.

mod bench;
mod cargo;
mod ci;
mod consumer_check;
mod cross;
mod datafusion;
mod dist;
mod error;
mod imports;
mod loom;
mod peers;
mod project;
mod soak;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

pub(crate) use error::{Result, unknown};
pub(crate) use project::{ARMS, CRATES};

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  bench [SUITE...]  What each proposed patch is worth, and what we add; `bench --help` has more
  bench --peers     The same, with other projects' libraries and a real PostgreSQL
  bench compare OLD.json NEW.json
                    Show what changed beyond noise between two saved runs
  bench datafusion  Measure TPC-H inside DataFusion; it runs only when named, and alone
  loom [CRATE]      Run the loom models of one crate, or of all
  soak              Crash a busy store again and again; `soak --help` lists the options
  dist              Package the crates, and use them from outside the checkout
  ci                Run the usual steps, and end with the benchmark's summary
  ci --step NAME    Run one step; a wrong name lists them
  ci --arm NAME     Run the conformance tests of baseline, patched or tuned";

fn main() -> ExitCode {
    match dispatch(&std::env::args_os().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(args: &[OsString]) -> Result {
    let words: Vec<_> = args.iter().map(|arg| arg.to_string_lossy()).collect();
    match words.iter().map(AsRef::as_ref).collect::<Vec<&str>>()[..] {
        // Becoming the benchmark hands it our signals and our exit code.
        ["bench", ..] => Err(bench::command(&args[1..])?.exec().into()),
        ["soak", ..] => Err(cargo::program("dbparts-soak").args(&args[1..]).exec().into()),
        [] | ["help"] | [.., "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        ["loom"] => loom::all(),
        ["loom", name] => loom::one(name),
        ["dist"] => dist::check(),
        ["ci"] => ci::all(),
        ["ci", "--step", name] => ci::step(name),
        ["ci", "--arm", name] => ci::arm(name),
        _ => Err(format!("cannot understand `{}`\n\n{USAGE}", words.join(" ")).into()),
    }
}
