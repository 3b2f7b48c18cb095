//! The DataFusion package, a workspace of its own. Its dependencies take many minutes to build, so
//! they are built once for all checks, in a folder that outlives the checkout.

mod dist;
mod workspace;

use std::ffi::OsString;
use std::process::Command;

use self::workspace::{command, folder, target_dir};
use crate::Result;
use crate::cargo::{self, run, run_tests};

const SUITE: &str = "datafusion";

const PATH_OPTIONS: [&str; 7] =
    ["--keys", "--dir", "--json", "--html", "--markdown", "--pg-baseline", "--pg-patched"];

/// Formatting, lints, tests, documentation, and use from outside the checkout.
pub fn check() -> Result {
    // Without `--all`, which would follow path dependencies into the main workspace.
    run(&mut command(
        "fmt --check -p dbparts-hashjoin-datafusion -p dbparts-tpch -p dbparts-bench-datafusion \
         -p dbparts-differential",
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
