//! An installation of PostgreSQL, and what its programs print.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::harness::TUNABLES_VARIABLE;

const NEEDED: [&str; 4] = ["initdb", "postgres", "psql", "pgbench"];

/// The folder of PostgreSQL's programs.
#[derive(Clone)]
pub struct Programs(PathBuf);

impl Programs {
    /// Beside the first `initdb` on the path, or else under `pg_config --bindir`.
    pub fn find() -> Option<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let configured = output(Command::new("pg_config").arg("--bindir")).ok().map(PathBuf::from);
        let initdbs = env::split_paths(&path).chain(configured).map(|dir| dir.join("initdb"));
        let dirs = initdbs.filter_map(|initdb| Some(initdb.canonicalize().ok()?.parent()?.into()));
        dirs.map(Self).find(|programs| programs.missing().is_none())
    }

    /// Those of the installation in `dir`, which is its prefix or its folder of programs.
    pub fn under(dir: &Path) -> Result<Self> {
        let found = dir.canonicalize().with_context(|| format!("cannot open {}", dir.display()))?;
        let bin = found.join("bin");
        let programs = Self(if bin.is_dir() { bin } else { found });
        match programs.missing() {
            None => Ok(programs),
            Some(name) => bail!(
                "{} has no `{name}`; name the folder that `pg_config --bindir` prints, or the one above",
                programs.0.display()
            ),
        }
    }

    fn missing(&self) -> Option<&'static str> {
        NEEDED.into_iter().find(|name| !self.0.join(name).is_file())
    }

    pub fn version(&self) -> Result<String> {
        let text = output(self.command("postgres").arg("--version"))?;
        Ok(text.split(' ').nth(2).unwrap_or(&text).to_owned())
    }

    /// Without the user's `PG*` variables, which could lead a client to another server, and without
    /// the settings of our own allocator.
    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(self.0.join(name));
        for (variable, _) in env::vars_os() {
            if variable.as_encoded_bytes().starts_with(b"PG") {
                command.env_remove(variable);
            }
        }
        command.env_remove(TUNABLES_VARIABLE).env("LC_ALL", "C").stdin(Stdio::null());
        command
    }
}

/// What `command` prints, on standard output and then on standard error.
pub fn output(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned();
    ensure!(output.status.success(), "{program} failed: {text}");
    Ok(text)
}

/// The number that follows the last `label` in `text`.
pub fn number_after(text: &str, label: &str) -> Result<f64> {
    let rest = text.rsplit_once(label).map(|(_, rest)| rest.trim_start());
    let number = rest.and_then(|rest| rest.split([' ', '\n', '/']).next()?.parse().ok());
    number.with_context(|| format!("no number follows `{label}` in: {text}"))
}
