//! The program, as its user runs it. Above all: it can fail.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};

struct Outcome {
    code: Option<i32>,
    out: String,
    err: String,
}

impl Outcome {
    /// The figure before `what` in the counts.
    fn count(&self, what: &str) -> u64 {
        let figure = self.out.lines().find_map(|line| line.strip_suffix(what));
        figure.unwrap_or_else(|| panic!("no {what} in {}", self.out)).trim().parse().unwrap()
    }
}

fn soak(args: &str) -> Outcome {
    soak_while(args, |_, _| {})
}

/// Calls `meanwhile` with the process and the directory that it must leave empty.
fn soak_while(args: &str, meanwhile: impl FnOnce(Pid, &Path)) -> Outcome {
    soak_in(&std::env::temp_dir(), args, meanwhile)
}

fn soak_in(parent: &Path, args: &str, meanwhile: impl FnOnce(Pid, &Path)) -> Outcome {
    let dir = tempfile::tempdir_in(parent).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_dbparts-soak"));
    command.args(args.split_whitespace()).arg("--dir").arg(dir.path());
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    meanwhile(Pid::from_child(&child), dir.path());
    // Its children share its standard error, so this also waits for any that it left behind.
    let output = child.wait_with_output().unwrap();
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0, "scratch data is left");
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Outcome { code: output.status.code(), out, err }
}

#[test]
#[ignore = "a step of its own in CI"]
fn a_short_soak_loses_nothing() {
    let outcome = soak("--seed 1 --seconds 15 --crashes 500 --kills 16");
    println!("{}", outcome.out);
    assert_eq!(outcome.code, Some(0), "{}", outcome.err);
    for what in [
        "failed I/Os",
        "compactions",
        "recoveries of a backup",
        "recoveries of a standby",
        "calls refused for lack of space",
        "lost writes of pages",
        "zeroed writes of pages",
        "misplaced writes of pages",
        "recoveries that reported the damage",
        "changes that only a reader vouched for",
        "read-only opens before a recovery",
        "transactions committed",
        "transactions dropped",
        "conflicts",
        "scans in transactions that write",
        "batches past batch_max",
        "bulk loads",
        "explicit long changes committed",
        "explicit long changes rolled back",
        "recoveries that rolled a long change back",
        "standbys that recovered in a long change",
        "of them on the standby",
        "of them with a scratch file in use",
    ] {
        assert!(outcome.count(what) > 0, "no {what}");
    }
}

#[test]
fn a_disk_that_skips_syncs_is_caught_and_the_printed_command_replays_the_failure() {
    for (syncs, victim) in [
        ("log", "primary"),
        ("page", "primary"),
        ("dir", "primary"),
        ("standby", "the standby"),
        ("backup", "the backup"),
    ] {
        // A second round beside it must not change the report.
        let jobs = if syncs == "log" { 2 } else { 1 };
        let first =
            soak(&format!("--seed 1 --sabotage {syncs}-syncs --crashes 1000 --jobs {jobs}"));
        assert_eq!(first.code, Some(1), "{syncs}: {}", first.out);
        assert!(first.err.contains(victim), "{}", first.err);
        let again = soak(first.err.split_once("cargo xtask soak").unwrap().1);
        assert_eq!((again.out, again.err), (first.out, first.err));
    }
}

#[test]
fn a_real_kill_exposes_commits_that_were_acknowledged_too_early() {
    let outcome = soak("--seed 1 --round 1 --sabotage early-acks --seconds 60");
    assert_eq!(outcome.code, Some(1), "{}", outcome.out);
    assert!(outcome.err.contains("acknowledged commits are lost"), "{}", outcome.err);
    assert!(outcome.count("real kills") > 0 && outcome.count("simulated crashes") == 0);
}

#[test]
#[cfg(target_os = "linux")]
fn real_kills_leave_written_commits_that_only_the_mirror_has() {
    // tmpfs can be mapped, whatever holds the usual temporary directory.
    let args = "--seed 1 --sabotage lost-mirror --kills 1000 --seconds 0";
    let outcome = soak_in(Path::new("/dev/shm"), args, |_, _| {});
    assert_eq!(outcome.code, Some(1), "{}", outcome.out);
    assert!(outcome.err.contains("with a real kill"), "{}", outcome.err);
    assert!(outcome.count("of them left a mirror") > 0);
}

#[test]
fn a_crash_exposes_answers_that_came_too_early() {
    let outcome = soak("--seed 1 --crashes 2000 --sabotage early-reads");
    assert_eq!(outcome.code, Some(1), "{}", outcome.out);
    assert!(outcome.err.contains("took back what a reader saw"), "{}", outcome.err);
}

#[test]
fn transfers_without_validation_are_caught() {
    let outcome = soak("--seed 1 --round 0 --sabotage no-validation");
    assert_eq!(outcome.code, Some(1), "{}", outcome.out);
    assert!(outcome.err.contains("not serializable"), "{}", outcome.err);
}

#[test]
fn a_crash_exposes_a_large_batch_that_is_not_atomic() {
    let outcome = soak("--seed 1 --crashes 2000 --sabotage torn-batches");
    assert_eq!(outcome.code, Some(1), "{}", outcome.out);
    let is_named = ["should not be there", "is torn"].iter().any(|it| outcome.err.contains(it));
    assert!(is_named, "{}", outcome.err);
}

#[test]
fn an_interrupt_prints_the_counts_and_leaves_nothing_behind() {
    let outcome = soak_while("--seed 1 --round 1 --seconds 60", |pid, dir| {
        let has_stores =
            || dir.read_dir().unwrap().any(|it| it.unwrap().path().join("stores").exists());
        let appeared = (0..30_000).any(|_| {
            thread::sleep(Duration::from_millis(1));
            has_stores()
        });
        kill_process(pid, Signal::INT).unwrap();
        assert!(appeared);
    });
    assert_eq!((outcome.code, &*outcome.err), (Some(130), "error: interrupted\n"));
    assert_eq!(outcome.count("simulated crashes"), 0);
}

#[test]
#[cfg(target_os = "linux")]
fn scale_reports_time_and_memory_of_each_job_at_both_sizes() {
    let outcome = soak("scale --percent 1 --runs 1");
    assert_eq!(outcome.code, Some(0), "{}", outcome.err);
    let words = outcome.out.split_whitespace().collect::<Vec<_>>().join(" ");
    for heading in ["index 20000 200000", "join 30000 300000", "locks 1000 10000"] {
        assert!(words.contains(heading), "{}", outcome.out);
    }
    // Each item has a key of eight bytes, at the least.
    let rows = words.split("peak memory, bytes each ").skip(1);
    let large: Vec<f64> = rows.map(|row| row.split(' ').nth(1).unwrap().parse().unwrap()).collect();
    assert!(large.len() == 3 && large.iter().all(|&bytes| bytes >= 8.0), "{}", outcome.out);
}
