//! Running the soak test.

use std::process::Command;

use crate::{Result, cargo};

/// The soak, awaiting its arguments. It stays in the user's folder, where their paths start.
pub fn command() -> Command {
    let mut command = cargo::cargo();
    command.args(["run", "--release", "--package", "dbparts-soak", "--manifest-path"]);
    command.arg(cargo::root().join("Cargo.toml")).arg("--");
    command
}

/// The short run is an ignored test, so that it reuses the build of the `test` step. Running the
/// package alone would choose other features, and build its dependencies again.
pub fn check() -> Result {
    cargo::run_tests(&mut cargo::command(
        "test --locked --workspace --test soak -- --ignored --show-output",
    ))
}
