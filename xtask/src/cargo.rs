//! Running cargo and the test binaries that it builds.

use std::env;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use crate::Result;

/// The workspace's folder.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

/// Where the workspace is built.
pub fn target_dir() -> Result<PathBuf> {
    let chosen = env::var_os("CARGO_TARGET_DIR").map(PathBuf::from);
    Ok(std::path::absolute(chosen.unwrap_or_else(|| root().join("target")))?)
}

/// Where builds and tools lie that outlive the checkout.
pub fn cache_dir() -> Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.ok_or("there is no home folder: set XDG_CACHE_HOME")?;
    Ok(std::path::absolute(cache.join("dbparts"))?)
}

/// Cargo in the workspace's folder, with the words of `args`.
pub fn command(args: &str) -> Command {
    let mut command = cargo();
    command.current_dir(root()).args(args.split_whitespace());
    command
}

/// A program of ours, awaiting its arguments. It stays in the user's folder, where paths start.
pub fn program(package: &str) -> Command {
    let mut command = cargo();
    command.args(["run", "--release", "--package", package, "--manifest-path"]);
    command.arg(root().join("Cargo.toml")).arg("--");
    command
}

pub fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

pub fn run(command: &mut Command) -> Result {
    let status = command.status()?;
    check(command, status)
}

/// Runs `command` and returns its standard output.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    check(command, output.status)?;
    Ok(String::from_utf8(output.stdout)?)
}

/// The option that [`executable`] needs.
pub const MESSAGES: &str = "--message-format=json-render-diagnostics";

/// The program that a build with the option [`MESSAGES`] made of the `target` of this name.
pub fn executable<'a>(messages: &'a str, target: &str) -> Result<&'a str> {
    let name = format!(r#""name":"{target}""#);
    let mut about_it = messages.lines().filter(|message| message.contains(&name));
    let path = about_it.find_map(|it| it.split_once(r#""executable":""#)?.1.split('"').next());
    Ok(path.ok_or(format!("cargo built no program of {target}"))?)
}

/// How much of the failed tests' output an error repeats.
const FAILURE_LINES_MAX: usize = 60;

/// Runs tests, and fails also if there were none: a filter that matches nothing checks nothing.
/// The error says which tests failed and why, so that the end of a long log is enough.
pub fn run_tests(command: &mut Command) -> Result {
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let (mut passed, mut failures, mut is_in_failures) = (0, Vec::new(), false);
    for line in BufReader::new(child.stdout.take().expect("it is piped")).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        println!("{line}");
        passed += tests_passed(&line).unwrap_or(0);
        is_in_failures = line == "failures:" || is_in_failures && tests_passed(&line).is_none();
        if is_in_failures && !line.is_empty() && failures.len() < FAILURE_LINES_MAX {
            failures.push(format!("\n{line}"));
        }
    }
    check(command, child.wait()?).map_err(|error| format!("{error}{}", failures.concat()))?;
    if passed == 0 {
        return Err(format!("`{}` ran no test", describe(command)).into());
    }
    Ok(())
}

/// The count in a summary such as `test result: ok. 3 passed; 0 failed`.
fn tests_passed(line: &str) -> Option<usize> {
    let (before, _) = line.strip_prefix("test result: ")?.split_once(" passed;")?;
    before.rsplit(' ').next()?.parse().ok()
}

fn check(command: &Command, status: ExitStatus) -> Result {
    if status.success() {
        return Ok(());
    }
    Err(format!("`{}` failed ({status})", describe(command)).into())
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name();
    let words = program.into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_succeed_only_if_some_ran_and_none_failed() {
        let outcome = |script: &str| {
            run_tests(Command::new("sh").args(["-c", script])).map_err(|error| error.to_string())
        };
        let none = "echo 'test result: ok. 0 passed; 0 failed; 7 filtered out'";
        let some = "echo 'test result: ok. 10 passed; 0 failed'";
        assert_eq!(outcome(&format!("{some}; {none}")), Ok(()));
        assert!(outcome(none).unwrap_err().ends_with("ran no test"));
        assert!(outcome(&format!("{some}; exit 1")).unwrap_err().ends_with("(exit status: 1)"));
        let failed = format!("echo 'failures:'; echo '  a::b'; {some}; echo other; exit 1");
        assert!(outcome(&failed).unwrap_err().ends_with("1)\nfailures:\n  a::b"));
    }
}
