//! Comparing two saved runs.

use serde_json::{Value, json};

use crate::process::Folder;

const COMPARE: &str = "compare report.json new.json";

/// A folder with a run, whose A/A noise is 25%, and with `new.json`: that run after `edit`.
fn runs(edit: impl FnOnce(&mut Value)) -> Folder {
    let folder = Folder::new();
    let mut report = folder.report("steady/insert --quick");
    edit(&mut report);
    folder.save("new.json", &report);
    folder
}

/// Replaces a figure of the tuned arm on one thread, which was 5000.
fn measured(metric: &str, [low, value, high]: [u32; 3]) -> Folder {
    runs(|report| {
        let mut rows = report["results"].as_array_mut().unwrap().iter_mut();
        let row = rows.find(|row| row["arm"] == "tuned" && row["metric"] == metric).unwrap();
        (row["low"], row["value"], row["high"]) = (json!(low), json!(value), json!(high));
    })
}

#[test]
fn a_headline_that_fell_beyond_the_noise_fails_the_command() {
    let printed = measured("ops_per_s", [2400, 2500, 2600]).fail(COMPARE);
    let line = "Regressions: - steady/insert/t1 tuned ops_per_s: 5.00 k/s -> 2.50 k/s (-50%)";
    assert!(printed.lines().join(" ").contains(line), "{}", printed.stdout);
    assert!(printed.stderr.contains("error: regressions: 1"));
}

#[test]
fn a_change_inside_the_noise_or_the_spread_is_none() {
    for rounds in [[4400, 4500, 4600], [2400, 2500, 5100]] {
        let printed = measured("ops_per_s", rounds).succeed(COMPARE);
        assert!(printed.stdout.contains("12 of 12 figures are within"), "{}", printed.stdout);
    }
}

#[test]
fn gains_and_other_metrics_are_listed_without_failing() {
    for (metric, value, title) in [
        ("ops_per_s", 9000, "Better:"),
        ("log_bytes", 1000, "Better:"),
        ("log_bytes", 9000, "Other metrics that got worse:"),
    ] {
        let text = measured(metric, [value; 3]).succeed(COMPARE).lines().join(" ");
        assert!(text.contains(&format!("{title} - steady/insert/t1 tuned {metric}")), "{text}");
    }
}

#[test]
fn a_case_that_began_to_fail_is_a_regression() {
    let folder = runs(|report| report["suites"][0]["cases"][0]["failure"] = json!("lost\u{1b}[2J"));
    assert!(folder.fail(COMPARE).stdout.contains("steady/insert/t1 FAILED: lost?[2J"));
}

#[test]
fn what_cannot_be_compared_is_named() {
    let folder = runs(|report| report["machine"]["cores"] = json!(999));
    assert!(folder.succeed(COMPARE).stdout.contains("different machines"));

    folder.succeed("steady/insert/t1 --quick --arms baseline,tuned --json new.json");
    let printed = folder.succeed(COMPARE).stdout;
    assert!(printed.contains("steady/insert/t16: only in the old run"), "{printed}");
    assert!(printed.contains("steady/insert/t1 patched: only in the old run"), "{printed}");

    for (args, message) in [
        ("steady", "the runs did different work"),
        ("words --quick", "no figure in common"),
        ("steady --quick --rounds 1", "measured in two rounds or more"),
    ] {
        folder.succeed(&format!("{args} --json new.json"));
        assert!(folder.fail(COMPARE).stderr.contains(message), "{args}");
    }
}
