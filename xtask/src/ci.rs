//! The checks that every change must pass.

use std::process::Command;
use std::time::Instant;

use crate::cargo::{self, command, run, run_tests};
use crate::{ARMS, CRATES, Result, datafusion, dist, imports, loom, peers, soak, unknown};

type Step = fn() -> Result;

/// The quickest first.
const STEPS: [(&str, Step); 13] = [
    ("fmt", || run(&mut command("fmt --all --check"))),
    ("imports", imports::check),
    ("clippy", lint),
    ("doc", doc),
    ("alone", alone),
    ("test", || run_tests(&mut command("test --locked --workspace --no-fail-fast"))),
    ("soak", soak::check),
    ("fuzz", fuzz),
    ("loom", loom::all),
    ("portable", portable),
    ("peers", peers::check),
    ("dist", dist::check),
    ("datafusion", datafusion::check),
];

/// The test programs that reach code with a portable twin. The rest would only repeat themselves.
const PORTABLE_TESTS: [&str; 7] = ["fs", "pool", "memory", "table", "log", "index", "join"];

/// Goes on after a failure, so that one run shows everything that is wrong.
pub fn all() -> Result {
    let mut summary = Vec::new();
    let mut failures = Vec::new();
    let mut attempt = |name: &str, check: &dyn Fn() -> Result| {
        eprintln!("\n==> {name}");
        let start = Instant::now();
        let outcome = check();
        let verdict = if outcome.is_ok() { "ok" } else { "FAILED" };
        summary.push(format!("{name:<10} {verdict:<6} {:>4} s", start.elapsed().as_secs()));
        failures.extend(outcome.err().map(|error| format!("{name}: {error}")));
    };
    STEPS.iter().for_each(|(name, step)| attempt(name, step));
    ARMS.iter().for_each(|name| attempt(name, &|| arm(name)));
    eprintln!("\n{}", summary.join("\n"));
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n       ").into()) }
}

pub fn step(name: &str) -> Result {
    match STEPS.iter().find(|(known, _)| *known == name) {
        Some((_, step)) => step(),
        None => Err(unknown("step", name, &STEPS.map(|(name, _)| name))),
    }
}

/// One cell of the matrix. It reuses the binaries of the `test` step, and all cells share one
/// release build.
pub fn arm(name: &str) -> Result {
    if !ARMS.contains(&name) {
        return Err(unknown("arm", name, &ARMS));
    }
    run_tests(&mut command(&format!("test --locked --workspace --tests -- {name}::")))?;
    // The `*` takes in the arm's variants, such as one half of a patch.
    run(cargo::program("dbparts-bench").args(["--quick", "--arms", &format!("{name}*")]))
}

/// The second run reaches what the first leaves out: the loom models and the portable twins.
fn lint() -> Result {
    run(&mut clippy("--workspace --all-targets --all-features"))?;
    run(clippy("--workspace --lib --all-features --profile test").args([
        "--cfg",
        "dbparts_loom",
        "--cfg",
        "dbparts_portable",
    ]))
}

/// Further arguments go to the compiler, for our own crates alone.
fn clippy(scope: &str) -> Command {
    command(&format!("clippy --locked {scope} -- --deny warnings"))
}

fn doc() -> Result {
    run(command("doc --locked --workspace --all-features --no-deps")
        .env("RUSTDOCFLAGS", "--deny warnings"))
}

/// A workspace build unites all features, which hides what a user of one crate would see.
fn alone() -> Result {
    CRATES.iter().try_for_each(|name| run(&mut clippy(&format!("--package dbparts-{name}"))))
}

/// Lints the targets, and tests the store that they start from. Fuzzing takes too long for CI.
fn fuzz() -> Result {
    const SCOPE: &str = "--manifest-path fuzz/Cargo.toml --no-default-features";
    run(&mut command("fmt --manifest-path fuzz/Cargo.toml --check"))?;
    // In the workspace's target folder, to share the builds of common dependencies.
    let target_dir = cargo::target_dir()?;
    run(clippy(SCOPE).env("CARGO_TARGET_DIR", &target_dir))?;
    run_tests(command(&format!("test --locked --lib {SCOPE}")).env("CARGO_TARGET_DIR", &target_dir))
}

/// A wrapper gives the `cfg` to our crates alone, and cargo keeps their builds apart from the plain
/// ones. `RUSTFLAGS` would rebuild every dependency.
fn portable() -> Result {
    let tests = PORTABLE_TESTS.map(|name| format!("--test {name}")).join(" ");
    run_tests(
        command(&format!("test --locked --workspace --no-fail-fast {tests}"))
            .env("RUSTC_WORKSPACE_WRAPPER", cargo::root().join("xtask/portable-rustc")),
    )
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_workflow_has_every_step_and_arm() {
        let workflow = fs::read_to_string(cargo::root().join(".github/workflows/ci.yml")).unwrap();
        let steps = STEPS.map(|(name, _)| name);
        assert!(workflow.contains(&format!("step: [{}]", steps.join(", "))));
        assert!(workflow.contains(&format!("arm: [{}]", ARMS.join(", "))));
    }
}
