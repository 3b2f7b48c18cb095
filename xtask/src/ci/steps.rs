//! What each step checks.

use std::process::Command;

use crate::cargo::{self, command, run, run_tests};
use crate::{
    ARMS, CRATES, Result, bench, cross, datafusion, dist, imports, loom, peers, soak, unknown,
};

pub struct Step {
    pub name: &'static str,
    pub turn: Turn,
    pub check: fn() -> Result,
}

/// When a step runs, if all do.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    InOrder,
    /// In a second line beside those: it builds in another folder, and so does not wait for cargo's lock.
    Aside,
    /// At the end, on an idle machine.
    Alone,
    /// Only when it is named.
    Never,
}

/// The quickest first.
pub const STEPS: [Step; 18] = [
    Step { name: "fmt", turn: Turn::InOrder, check: || run(&mut command("fmt --all --check")) },
    Step { name: "imports", turn: Turn::InOrder, check: imports::check },
    Step { name: "clippy", turn: Turn::InOrder, check: lint },
    Step { name: "doc", turn: Turn::InOrder, check: doc },
    Step { name: "alone", turn: Turn::InOrder, check: alone },
    Step { name: "test", turn: Turn::InOrder, check: test },
    Step { name: "soak", turn: Turn::InOrder, check: soak::check },
    Step { name: "fuzz", turn: Turn::InOrder, check: fuzz },
    Step { name: "loom", turn: Turn::InOrder, check: loom::all },
    Step { name: "portable", turn: Turn::InOrder, check: portable },
    Step { name: "peers", turn: Turn::InOrder, check: peers::check },
    Step { name: "cross", turn: Turn::InOrder, check: cross::lint },
    Step { name: "dist", turn: Turn::Aside, check: dist::check },
    Step { name: "datafusion", turn: Turn::Aside, check: datafusion::check },
    Step { name: "release", turn: Turn::Aside, check: bench::build },
    Step { name: "bench", turn: Turn::Alone, check: bench::check },
    Step { name: "qemu", turn: Turn::Never, check: cross::qemu },
    Step { name: "wine", turn: Turn::Never, check: cross::wine },
];

/// The test programs that reach code with a portable twin. The rest would only repeat themselves.
const PORTABLE_TESTS: [&str; 7] = ["fs", "pool", "memory", "table", "log", "index", "join"];

pub fn step(name: &str) -> Result {
    match STEPS.iter().find(|step| step.name == name) {
        Some(step) => (step.check)(),
        None => Err(unknown("step", name, &STEPS.map(|step| step.name))),
    }
}

/// One cell of the matrix: an arm's conformance tests. It reuses the binaries of the `test` step.
pub fn arm(name: &str) -> Result {
    if !ARMS.contains(&name) {
        return Err(unknown("arm", name, &ARMS));
    }
    run_tests(&mut command(&format!("test --locked --workspace --tests -- {name}::")))
}

/// Covers every cell of the matrix.
fn test() -> Result {
    run_tests(&mut command("test --locked --workspace --no-fail-fast"))?;
    let tests = cargo::output(&mut command("test --locked --quiet --workspace --tests -- --list"))?;
    let untested = ARMS.iter().find(|arm| !tests.contains(&format!("{arm}::")));
    untested.map_or(Ok(()), |arm| Err(format!("the arm {arm} has no tests").into()))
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
        // It has the real systems in place of the emulators.
        let [steps @ .., release, bench, _qemu, _wine] = STEPS.map(|step| step.name);
        assert!(workflow.contains(&format!("step: [{}]", steps.join(", "))));
        assert!([release, bench].iter().all(|step| workflow.contains(&format!("--step {step}"))));
        assert!(workflow.contains(&format!("arm: [{}]", ARMS.join(", "))));
    }

    #[test]
    fn the_workflow_pins_the_toolchain_that_the_crates_name() {
        let workflow = fs::read_to_string(cargo::root().join(".github/workflows/ci.yml")).unwrap();
        let pin = format!("RUSTUP_TOOLCHAIN: \"{}\"", env!("CARGO_PKG_RUST_VERSION"));
        assert!(workflow.contains(&pin));
    }
}
