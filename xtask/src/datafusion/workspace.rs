//! Where the DataFusion workspace lies, and where it is built.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::{Result, cargo};

pub const FOLDER: &str = "hashjoin/datafusion";

const TARGET_DIR_VARIABLE: &str = "DBPARTS_DATAFUSION_TARGET_DIR";

pub fn command(args: &str) -> Result<Command> {
    let mut command = cargo::command(args);
    command.current_dir(folder()).env("CARGO_TARGET_DIR", target_dir()?);
    Ok(command)
}

pub fn folder() -> PathBuf {
    cargo::root().join(FOLDER)
}

pub fn target_dir() -> Result<PathBuf> {
    match env::var_os(TARGET_DIR_VARIABLE).filter(|dir| !dir.is_empty()) {
        Some(dir) => Ok(std::path::absolute(dir)?),
        None => Ok(cargo::cache_dir()?.join("datafusion")),
    }
}
