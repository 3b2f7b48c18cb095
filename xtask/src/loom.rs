//! Running the loom models.

use std::fs;
use std::process::Command;

use crate::cargo::{self, MESSAGES};
use crate::{CRATES, Result, unknown};

pub fn all() -> Result {
    let messages = build("--workspace")?;
    for name in CRATES {
        if has_models(name)? {
            run_models(name, &messages)?;
        }
    }
    Ok(())
}

pub fn one(name: &str) -> Result {
    let name = name.strip_prefix("dbparts-").unwrap_or(name);
    if !CRATES.contains(&name) {
        return Err(unknown("crate", name, &CRATES));
    }
    if !has_models(name)? {
        return Err(format!("{name} has no loom models").into());
    }
    run_models(name, &build(&format!("--package dbparts-{name}"))?)
}

/// Asks the manifest, which still tells when a wrong `cfg` has hidden the models themselves.
fn has_models(name: &str) -> Result<bool> {
    let manifest = fs::read_to_string(cargo::root().join(name).join("Cargo.toml"))?;
    Ok(manifest.lines().any(|line| line.split(['.', ' ', '=']).next() == Some("loom")))
}

/// Returns cargo's messages. A wrapper gives the `cfg` to our crates alone; `RUSTFLAGS` would rebuild
/// every dependency.
fn build(scope: &str) -> Result<String> {
    let mut build = cargo::command(&format!("test --locked {scope} --lib --no-run {MESSAGES}"));
    cargo::output(build.env("RUSTC_WORKSPACE_WRAPPER", cargo::root().join("xtask/loom-rustc")))
}

fn run_models(name: &str, messages: &str) -> Result {
    let tests = cargo::executable(messages, name)?;
    cargo::run_tests(Command::new(tests).arg("loom").current_dir(cargo::root().join(name)))
}
