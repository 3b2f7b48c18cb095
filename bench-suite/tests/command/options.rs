//! Choosing what runs, and the messages for bad choices.

use std::fs;
use std::process::Command;

use crate::process::Folder;

fn listed(args: &str) -> Vec<String> {
    let printed = Folder::new().succeed(&format!("--list {args}"));
    assert_eq!(printed.stderr, "", "a list runs nothing");
    printed.lines().into_iter().filter(|line| line.contains('/')).collect()
}

#[test]
fn filters_choose_suites_cases_and_arms() {
    let t1 = "steady/insert/t1 baseline patched tuned";
    let t16 = "steady/insert/t16 baseline patched tuned";
    assert_eq!(listed("").len(), 12);
    assert_eq!(listed("steady/ins"), [t1, t16]);
    assert_eq!(listed("words steady/insert/t1"), [t1, "words/length tuned"]);
    assert_eq!(listed("steady/insert --threads 16,16"), [t16]);
    assert_eq!(listed("--arms limit:*"), ["steady/order/t1 limit:io"]);
    assert_eq!(listed("shared/first --arms tuned,baseline"), ["shared/first baseline tuned"]);
}

#[test]
fn the_size_sets_the_input_and_the_rounds() {
    for (size, value, rounds) in [("--quick", 5e3, 2), ("", 5e4, 3), ("--full", 5e5, 5)] {
        let report = Folder::new().report(&format!("steady/insert/t1 --arms tuned {size}"));
        assert_eq!(report["results"][0]["value"], value);
        assert_eq!(report["results"][0]["rounds"].as_array().unwrap().len(), rounds);
    }
}

#[test]
fn keys_go_to_the_suites_that_take_them() {
    let folder = Folder::new();
    fs::write(folder.path("keys"), "\u{feff}ada\r\n\r\ngrace\r\nada\r\n").unwrap();
    let report = folder.report("--keys keys");
    assert_eq!(report["keys"], 3);
    assert_eq!(report["suites"].as_array().unwrap().len(), 1);
    assert_eq!(report["results"][0]["value"], 11.0);
}

#[test]
fn a_bad_choice_is_explained_before_anything_runs() {
    let folder = Folder::new();
    fs::write(folder.path("keys"), "ada").unwrap();
    fs::write(folder.path("empty"), "").unwrap();
    for (args, message) in [
        ("stedy", "unknown suite `stedy`; the suites are steady, shared, words, trouble"),
        ("steady/remove", "no case starts with `steady/remove`"),
        ("shared --arms patched", "unknown arm `patched`; the chosen cases have baseline, tuned"),
        ("steady --threads 0", "0 is not in 1..=4096"),
        ("steady --rounds 0", "invalid value '0' for '--rounds"),
        ("steady --quick --full", "cannot be used with"),
        ("steady --dir absent", "cannot write to absent; choose another place with --dir"),
        ("steady --json absent/r.json", "cannot write the report to absent/r.json"),
        ("steady --keys keys", "the suite `steady` takes no --keys; those that do are words"),
        ("--pg-baseline .", "--pg-patched <DIR>"),
        ("steady --pg-baseline . --pg-patched .", "are for the suite `postgres`; name it too"),
        ("steady --markdown absent/s.md", "cannot write the report to absent/s.md"),
        ("--keys absent", "cannot read keys from absent: No such file"),
        ("--keys empty", "cannot read keys from empty: the file is empty"),
    ] {
        let stderr = folder.fail(args).stderr;
        assert!(stderr.starts_with("error: ") && stderr.contains(message), "{args}: {stderr}");
    }
}

#[test]
fn a_run_that_never_starts_leaves_an_older_report_alone() {
    let folder = Folder::new();
    fs::write(folder.path("old.json"), "old").unwrap();
    folder.fail("steady --json old.json --dir absent");
    folder.fail("steady --json new.json --dir absent");
    assert_eq!(fs::read_to_string(folder.path("old.json")).unwrap(), "old");
    assert!(!folder.path("new.json").exists());
}

#[test]
fn every_real_suite_declares_cases_at_every_size() {
    for size in ["--quick", "--threads=1,3", "--full"] {
        let mut program = Command::new(env!("CARGO_BIN_EXE_dbparts-bench"));
        let names = dbparts_bench::suites::ALL.iter().map(|suite| suite.name());
        // That one has cases only where PostgreSQL is installed.
        let names: Vec<_> = names.filter(|&name| name != "postgres").collect();
        program.env("DBPARTS_SHARING", "a list runs nothing");
        let output = program.args(["--list", size]).args(&names).output().unwrap();
        assert_eq!(output.status.success(), !names.is_empty(), "{output:?}");
    }
}

#[cfg(feature = "postgres")]
#[test]
fn a_folder_that_holds_no_installation_is_refused_with_the_cause() {
    let folder = Folder::new();
    fs::create_dir_all(folder.path("empty/bin")).unwrap();
    for (dir, message) in [("absent", "cannot open absent"), ("empty", "bin has no `initdb`")] {
        let mut program = Command::new(env!("CARGO_BIN_EXE_dbparts-bench"));
        program.args(["--pg-baseline", dir, "--pg-patched", dir]).current_dir(folder.path(""));
        let output = program.output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && stderr.contains(message), "{stderr}");
    }
}
