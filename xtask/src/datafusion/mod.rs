//! The DataFusion package, a workspace of its own. Its dependencies take many minutes to build, so
//! they are built once for all checks, in a folder that outlives the checkout.

mod dist;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use crate::Result;
use crate::cargo::{self, run, run_tests};

const FOLDER: &str = "hashjoin/datafusion";

const SUITE: &str = "datafusion";

const PATH_OPTIONS: [&str; 4] = ["--keys", "--dir", "--json", "--html"];

const TARGET_DIR_VARIABLE: &str = "DBPARTS_DATAFUSION_TARGET_DIR";

/// Formatting, lints, tests, documentation, and use from outside the checkout.
pub fn check() -> Result {
    // Without `--all`, which would follow path dependencies into the main workspace.
    run(&mut command(
        "fmt --check -p dbparts-hashjoin-datafusion -p dbparts-tpch -p dbparts-bench-datafusion",
    )?)?;
    run(&mut linting("build --locked --workspace --all-targets")?)?;
    run_tests(&mut linting("test --locked --workspace --no-fail-fast")?)?;
    doc()?;
    dist::check()
}

/// `cargo doc` would check every dependency anew, whereas doctests are given the ones just built.
fn doc() -> Result {
    run(linting("test --locked --workspace --doc")?
        .env("RUSTDOC", cargo::root().join("xtask/documenting-rustdoc")))
}

/// Whether a benchmark's arguments name this suite, or a case of it.
pub fn is_named(args: &[OsString]) -> bool {
    let is_path = |at: usize| at > 0 && PATH_OPTIONS.iter().any(|option| args[at - 1] == *option);
    let names_it = |arg: &OsString| arg.to_string_lossy().split('/').next() == Some(SUITE);
    args.iter().enumerate().any(|(at, arg)| names_it(arg) && !is_path(at))
}

/// The benchmark, awaiting its arguments. It stays in the user's folder, where their paths start.
pub fn bench() -> Result<Command> {
    let mut command = cargo::cargo();
    command.args(["run", "--release", "--package", "dbparts-bench-datafusion", "--manifest-path"]);
    command.arg(folder().join("Cargo.toml")).arg("--target-dir").arg(target_dir()?).arg("--");
    Ok(command)
}

/// Clippy as the compiler of our own crates: `cargo clippy` would check every dependency anew.
fn linting(args: &str) -> Result<Command> {
    let mut command = command(args)?;
    command.env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver").env("CLIPPY_ARGS", "-Dwarnings");
    Ok(command)
}

fn command(args: &str) -> Result<Command> {
    let mut command = cargo::command(args);
    command.current_dir(folder()).env("CARGO_TARGET_DIR", target_dir()?);
    Ok(command)
}

fn folder() -> PathBuf {
    cargo::root().join(FOLDER)
}

fn target_dir() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let dir = variable(TARGET_DIR_VARIABLE).or_else(|| Some(cache?.join("dbparts/datafusion")));
    let dir = dir.ok_or(format!("there is no home folder: set {TARGET_DIR_VARIABLE}"))?;
    Ok(std::path::absolute(dir)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_suite_runs_only_when_named() {
        let is_named = |args: &str| is_named(&args.split(' ').map(Into::into).collect::<Vec<_>>());
        assert!(is_named("datafusion") && is_named("--quick datafusion/q03"));
        assert!(!is_named("--quick") && !is_named("hashjoin --json datafusion.json"));
        assert!(!is_named("hashjoin --keys datafusion/keys.txt") && !is_named("--dir datafusion"));
        assert!(is_named("--dir datafusion datafusion"));
    }
}
