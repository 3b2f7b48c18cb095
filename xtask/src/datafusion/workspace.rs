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
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let dir = variable(TARGET_DIR_VARIABLE).or_else(|| Some(cache?.join("dbparts/datafusion")));
    let dir = dir.ok_or(format!("there is no home folder: set {TARGET_DIR_VARIABLE}"))?;
    Ok(std::path::absolute(dir)?)
}
