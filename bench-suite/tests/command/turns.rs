//! Cases that are compared with each other.

use crate::process::Folder;

#[test]
fn compared_cases_take_turns_in_the_place_of_the_last() {
    let printed = Folder::new().succeed("turns/one turns/apart turns/two --seconds 0");
    assert_eq!(printed.events().join(" "), "apart one two two one one two");
}

#[test]
fn the_ratio_between_cases_is_free_of_drift() {
    let report = Folder::new().report("turns/one turns/two");
    let note = "Over turns/one in the same rounds, tuned is 2.00x (2.00-2.00).";
    assert_eq!(report["suites"][0]["cases"][1]["notes"][0], note);
    assert_eq!([&report["results"][0]["value"], &report["results"][1]["value"]], [20.0, 40.0]);
}

#[test]
fn a_compared_case_can_run_alone() {
    let printed = Folder::new().succeed("turns/two --verbose");
    assert_eq!(printed.events(), ["two"; 3]);
    assert!(!printed.stdout.contains("turns/one"));
}

#[test]
fn a_wrong_answer_spares_the_other_cases_which_keep_their_declared_order() {
    let folder = Folder::new();
    let printed = folder.fail("turns --seconds 0 --json report.json");
    assert!(printed.stderr.contains("error: turns/wrong: arm tuned: found 1 of 2"));
    let report = folder.last_report();
    let rows = report["results"].as_array().unwrap().iter();
    let rounds: Vec<_> = rows
        .map(|row| (row["case"].as_str().unwrap(), row["rounds"].as_array().unwrap().len()))
        .collect();
    assert_eq!(rounds, [("turns/one", 3), ("turns/apart", 1), ("turns/two", 3)]);
}
