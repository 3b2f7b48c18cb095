//! However the command ends, it leaves nothing behind.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};

use crate::process::{Folder, Printed};

fn assert_scratch_is_gone(stderr: &str) {
    let roots: Vec<_> = stderr.lines().filter_map(|line| line.strip_prefix("scratch: ")).collect();
    assert!(roots.len() >= 2, "{stderr}");
    for root in roots {
        assert!(!Path::new(root).exists(), "{root} is left");
    }
}

#[test]
fn scratch_data_goes_under_dir_and_is_removed_alone() {
    let folder = Folder::new();
    fs::create_dir(folder.path("disk")).unwrap();
    fs::write(folder.path("disk/mine"), "").unwrap();
    let printed = folder.succeed("trouble/litter --dir disk");
    assert!(printed.stderr.contains("/disk/dbparts-scratch-"));
    assert_scratch_is_gone(&printed.stderr);
    assert!(folder.path("disk/mine").exists());
}

#[test]
fn scratch_data_is_removed_after_a_panic() {
    let printed = Folder::new().fail("trouble/panic");
    assert!(printed.stderr.contains("error: trouble/panic: arm tuned: panicked"));
    assert_scratch_is_gone(&printed.stderr);
}

#[test]
fn scratch_data_is_removed_when_a_signal_interrupts_the_writers() {
    for signal in [Signal::INT, Signal::TERM] {
        let folder = Folder::new();
        let mut child = folder.spawn("trouble/endless");
        drop(child.stdin.take());
        let mut stderr = String::new();
        for line in BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap) {
            if line == "event: writing" {
                kill_process(Pid::from_child(&child), signal).unwrap();
            }
            stderr += &(line + "\n");
        }
        assert_eq!(child.wait().unwrap().code(), Some(130));
        assert!(stderr.ends_with("event: writing\n"), "{stderr}");
        assert_scratch_is_gone(&stderr);
    }
}

/// Runs the command with nobody reading its standard output.
fn into_closed_pipe(folder: &Folder, args: &str) -> Printed {
    let mut child = folder.spawn(args);
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(lines.map(Result::unwrap).any(|line| line == "running 1 test"));
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.into()
}

#[test]
fn a_closed_pipe_is_no_error_and_costs_no_json() {
    let folder = Folder::new();
    assert_eq!(into_closed_pipe(&folder, "--list").stderr, "");
    assert!(!into_closed_pipe(&folder, "words").stderr.contains("error"));
    assert_eq!(fs::read_dir(folder.path(".")).unwrap().count(), 0);
    into_closed_pipe(&folder, "words --json report.json");
    assert_eq!(folder.last_report()["results"][0]["case"], "words/length");
}
