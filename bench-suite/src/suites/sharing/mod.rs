//! Atomic writes to cache lines that threads share, counted in an instrumented build.

use std::env;
use std::ffi::OsStr;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::harness::{HOTTEST_LINE_WRITES, Limit, Plan, Run, Sample, Suite};

/// The suite.
pub const SUITE: Suite = Suite::new("sharing", "writes to cache lines that threads share", declare);

/// Names the instrumented program. `cargo xtask bench` builds it, and sets this.
const PROGRAM_VARIABLE: &str = "DBPARTS_SHARING";

/// The threads for which the limits hold. With fewer, each has a larger share of any line.
const THREADS: usize = 64;

/// A name, what an op is, and the most writes that tuned may make to the hottest line.
const WORKLOADS: [(&str, &str, f64); 5] = [
    ("insert", "one row a commit", 1.05),
    ("get", "a random hit", 0.01),
    ("transfer", "a transaction that reads two random accounts and writes both", 1.05),
    ("weak-locks", "a transaction of the same 2 weak locks", 0.01),
    ("row-locks", "a transaction of 10 exclusive locks on random rows", 0.06),
];

fn declare(plan: &mut Plan) {
    let Some(program) = env::var_os(PROGRAM_VARIABLE) else {
        return plan.missing_peer("the instrumented build", "cargo xtask bench sharing");
    };
    for (workload, about, most) in WORKLOADS {
        for threads in plan.threads(&[THREADS]) {
            let program = program.clone();
            let case = plan.case(format!("{workload}/t{threads}"));
            case.about(about)
                .only_counts()
                .arms(["baseline", "patched", "tuned"].map(|arm| (arm, arm)), move |arm, run| {
                    count(&program, [workload, arm, &threads.to_string()], run)
                });
            if threads == THREADS {
                case.bound("tuned", HOTTEST_LINE_WRITES, Limit::AtMost(most));
            }
            if (workload, threads) == ("insert", THREADS) {
                case.bound("patched", "line_transfers_per_op", Limit::ShareOf("baseline", 0.9));
            }
        }
    }
    plan.note(
        "Counts, not times. The threads take turns, an op each, so none waits or retries, and the \
         counts do not depend on the machine. Every crate is on the same arm, and the index has \
         500,000 rows. A line is shared if two threads write it; the hottest has the most writes. \
         A transfer of a line is a write by another thread than the one before.",
    );
}

fn count(program: &OsStr, args: [&str; 3], run: &Run) -> Result<Sample> {
    let dir = run.tmpfs_dir()?;
    let output =
        Command::new(program).args(args).arg(&*dir).env("RUST_LIB_BACKTRACE", "0").output();
    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    String::from_utf8(output.stdout)?.lines().try_fold(Sample::new(), |sample, line| {
        let (metric, value) = line.split_once(' ').context("a line has no value")?;
        Ok(sample.lower(metric, value.parse()?))
    })
}
