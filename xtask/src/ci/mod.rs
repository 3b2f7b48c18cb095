//! The checks that every change must pass, and the order in which they run.

mod steps;

use std::env;
use std::io::{self, Read, Write};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use self::steps::{STEPS, Step, Turn};
pub use self::steps::{arm, step};
use crate::Result;

struct Outcome {
    name: &'static str,
    took: Duration,
    failure: Option<String>,
}

/// Goes on after a failure, so that one run shows everything that is wrong.
pub fn all() -> Result {
    let steps = |turn| STEPS.iter().filter(move |step| step.turn == turn);
    let mut outcomes = Vec::new();
    thread::scope(|scope| {
        let aside = scope.spawn(|| Vec::from_iter(steps(Turn::Aside).map(run_aside)));
        outcomes.extend(steps(Turn::InOrder).map(run_here));
        for (outcome, output) in aside.join().expect("it does not panic") {
            announce(outcome.name);
            let _ = io::stderr().write_all(&output);
            outcomes.push(outcome);
        }
    });
    outcomes.extend(steps(Turn::Alone).map(run_here));
    conclude(&outcomes)
}

fn announce(name: &str) {
    eprintln!("\n==> {name}");
}

fn attempt(name: &'static str, check: impl FnOnce() -> Result) -> Outcome {
    let start = Instant::now();
    let failure = check().err().map(|error| error.to_string());
    Outcome { name, took: start.elapsed(), failure }
}

fn run_here(&Step { name, check, .. }: &Step) -> Outcome {
    announce(name);
    attempt(name, check)
}

/// In a process of its own, so that its output can be held back.
fn run_aside(&Step { name, .. }: &Step) -> (Outcome, Vec<u8>) {
    let mut output = Vec::new();
    let outcome = attempt(name, || {
        let (mut reader, writer) = io::pipe()?;
        let mut child = Command::new(env::current_exe()?)
            .args(["ci", "--step", name])
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        reader.read_to_end(&mut output)?;
        if child.wait()?.success() {
            return Ok(());
        }
        let output = String::from_utf8_lossy(&output);
        Err(output.rsplit("\nerror: ").next().unwrap_or_default().trim_end().into())
    });
    (outcome, output)
}

fn conclude(outcomes: &[Outcome]) -> Result {
    let mut failures = Vec::new();
    eprintln!();
    for Outcome { name, took, failure } in outcomes {
        let verdict = if failure.is_none() { "ok" } else { "FAILED" };
        eprintln!("{name:<10} {verdict:<6} {:>4} s", took.as_secs());
        failures.extend(failure.as_ref().map(|error| format!("{name}: {error}")));
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n       ").into()) }
}
