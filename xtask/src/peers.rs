//! The benchmarks with peers, a workspace of its own. It is built in the main one's target
//! folder, to share the builds of common dependencies.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::Result;
use crate::cargo::{self, run, target_dir};

const PYTHON_VARIABLE: &str = "DBPARTS_PEERS_PYTHON";

/// Formatting and lints. Running the peers is left to the benchmark.
pub fn check() -> Result {
    run(cargo::command("fmt --check").current_dir(folder()))?;
    let mut clippy = cargo::command("clippy --locked -- --deny warnings");
    run(clippy.current_dir(folder()).env("CARGO_TARGET_DIR", target_dir()?))
}

pub fn are_wanted(args: &[OsString]) -> bool {
    args.iter().any(|arg| arg == "--peers")
}

/// The benchmark, awaiting its arguments. It stays in the user's folder, where their paths start.
pub fn bench() -> Result<Command> {
    let mut command = cargo::cargo();
    command.args(["run", "--release", "--manifest-path"]).arg(folder().join("Cargo.toml"));
    command.arg("--target-dir").arg(target_dir()?).arg("--");
    if env::var_os(PYTHON_VARIABLE).is_none() {
        let environment = target_dir()?.join("peers-python");
        if let Err(error) = install_engines(&environment) {
            eprintln!("warning: going on without DuckDB, Polars and DataFusion: {error}");
        }
        command.env(PYTHON_VARIABLE, environment.join("bin/python"));
    }
    Ok(command)
}

/// Fills the virtual `environment`, unless it already has these very requirements.
fn install_engines(environment: &Path) -> Result {
    let wanted = folder().join("python/requirements.txt");
    let installed = environment.join("requirements.txt");
    if fs::read(&installed).ok() != Some(fs::read(&wanted)?) {
        run(Command::new("python3").args(["-m", "venv"]).arg(environment))?;
        let mut pip = Command::new(environment.join("bin/python"));
        run(pip.args(["-m", "pip", "install", "--quiet", "--requirement"]).arg(&wanted))?;
        fs::copy(wanted, installed)?;
    }
    Ok(())
}

fn folder() -> PathBuf {
    cargo::root().join("bench-suite/peers")
}

#[cfg(test)]
mod tests {
    use crate::cargo;

    #[test]
    fn a_run_with_peers_has_every_suite() {
        let [plain, with_peers] = ["bench-suite", "bench-suite/peers"].map(|folder| {
            let manifest = std::fs::read_to_string(cargo::root().join(folder).join("Cargo.toml"));
            manifest.unwrap().lines().find(|line| line.starts_with("default =")).unwrap().to_owned()
        });
        assert_eq!(plain, with_peers);
    }
}
