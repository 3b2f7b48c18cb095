//! Building and starting the benchmarks.

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use crate::{Result, cargo, datafusion, peers};

/// Tells the suite `sharing` where its instrumented program is.
const SHARING_VARIABLE: &str = "DBPARTS_SHARING";

/// The benchmark that `args` call for, ready to run.
pub fn command(args: &[OsString]) -> Result<Command> {
    let mut command = match args {
        _ if datafusion::is_named(args) => datafusion::bench()?,
        _ if peers::are_wanted(args) => peers::bench()?,
        _ => cargo::program("dbparts-bench"),
    };
    if may_run_sharing(args) {
        command.env(SHARING_VARIABLE, build_sharing()?);
    }
    command.args(args);
    Ok(command)
}

/// Builds what [`check`] runs, so that this can be done beside other steps.
pub fn build() -> Result {
    build_sharing()?;
    cargo::run(&mut cargo::command("build --locked --release --package dbparts-bench"))
}

/// Runs every arm briefly, and leaves the report in the target folder. A wrong answer fails it, as
/// does a count past its bound. A time never does.
pub fn check() -> Result {
    let folder = cargo::target_dir()?.join("bench");
    fs::create_dir_all(&folder)?;
    let mut args = vec![OsString::from("--quick")];
    for (option, file) in
        [("--html", "report.html"), ("--json", "report.json"), ("--markdown", "summary.md")]
    {
        args.extend([option.into(), folder.join(file).into()]);
    }
    cargo::run(&mut command(&args)?)
}

/// Only a first word that names another suite, or a subcommand, surely spares the build: a later
/// word may be the value of an option.
fn may_run_sharing(args: &[OsString]) -> bool {
    let starts = |arg: &OsString, start: &str| arg.to_string_lossy().starts_with(start);
    args.iter().any(|arg| starts(arg, "sharing"))
        || args.first().is_none_or(|first| starts(first, "-") && first != "--help" && first != "-h")
}

/// The wrapper instruments our crates alone, and cargo keeps their builds apart from the plain ones.
/// Naming the benchmark's package too gives the dependencies its features, and so its builds.
fn build_sharing() -> Result<String> {
    let mut build = cargo::command(
        "build --release --package dbparts-bench --package dbparts-sharing --bin dbparts-sharing",
    );
    build.env("RUSTC_WORKSPACE_WRAPPER", cargo::root().join("xtask/instrumenting-rustc"));
    let messages = cargo::output(build.arg(cargo::MESSAGES))?;
    Ok(cargo::executable(&messages, "dbparts-sharing")?.to_owned())
}
