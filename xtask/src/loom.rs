//! Running the loom models.

use std::fs;
use std::process::Command;

use crate::{CRATES, Result, cargo, unknown};

pub fn all() -> Result {
    for name in CRATES {
        if has_models(name)? {
            run_models(name)?;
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
    run_models(name)
}

/// Asks the manifest, which still tells when a wrong `cfg` has hidden the models themselves.
fn has_models(name: &str) -> Result<bool> {
    let manifest = fs::read_to_string(cargo::root().join(name).join("Cargo.toml"))?;
    Ok(manifest.lines().any(|line| line.split(['.', ' ', '=']).next() == Some("loom")))
}

/// `cargo rustc` gives the `cfg` to this crate alone; `RUSTFLAGS` would rebuild every dependency.
fn run_models(name: &str) -> Result {
    let messages = cargo::output(&mut cargo::command(&format!(
        "rustc --locked --package dbparts-{name} --lib --profile test \
         --message-format json-render-diagnostics -- --cfg dbparts_loom"
    )))?;
    let tests = executable(&messages).ok_or("cargo built no test binary")?;
    cargo::run_tests(Command::new(tests).arg("loom").current_dir(cargo::root().join(name)))
}

/// The last executable in cargo's JSON messages.
fn executable(messages: &str) -> Option<&str> {
    messages.rsplit_once(r#""executable":""#)?.1.split('"').next()
}
