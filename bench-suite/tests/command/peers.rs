//! What the report says of other projects.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::process::Folder;

#[test]
fn a_peer_is_reported_in_its_best_mode_with_its_version() {
    let folder = Folder::new();
    let report = folder.report("rivals --peers --html page.html");
    let figures = report["results"].as_array().unwrap().iter();
    let figures: Vec<_> = figures.map(|row| json!([row["arm"], row["value"]])).collect();
    assert_eq!(figures, [json!(["tuned", 10.0]), json!(["peer:near", 5.0])]);
    assert_eq!(report["peers"][0], json!({"name": "near", "version": "1.2", "setup": "synced"}));

    folder.succeed("report report.json --html again.html");
    for page in ["page.html", "again.html"] {
        let page = fs::read_to_string(folder.path(page)).unwrap();
        assert!(page.contains("near 1.2: synced") && page.contains("its mode fast"));
    }
}

#[test]
fn a_missing_peer_is_listed_with_the_command_that_installs_it() {
    let folder = Folder::new();
    let listed = folder.succeed("--list --peers").stdout;
    assert!(listed.contains("far is missing; install it with: get far"), "{listed}");
    assert!(listed.contains("server is missing; install it with: get server"), "{listed}");
    assert!(folder.fail("absent").stderr.contains("install it with: get server"));
}

#[test]
fn a_suite_of_peers_runs_only_when_asked_for() {
    let is_listed = |args| Folder::new().succeed(args).stdout.contains("rivals/race");
    assert_eq!(["--list", "--list rivals", "--list --peers"].map(is_listed), [false, true, true]);
}

#[test]
fn the_program_without_peers_says_where_to_get_them() {
    let output = Command::new(env!("CARGO_BIN_EXE_dbparts-bench")).arg("--peers").output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("cargo xtask bench --peers"));
}
