//! How cases are run, and what is said about them.

use serde_json::{Value, json};

use crate::process::Folder;

fn row<'a>(report: &'a Value, arm: &str, metric: &str) -> &'a Value {
    let rows = report["results"].as_array().unwrap();
    rows.iter().find(|row| row["arm"] == arm && row["metric"] == metric).unwrap()
}

#[test]
fn the_table_shows_ratios_noise_and_the_proposal() {
    let printed = Folder::new().succeed("steady --rounds 2 --verbose");
    for line in [
        "arm median ratio interval verdict proposal's",
        "baseline 11.2 k/s A/A noise 25.0%",
        "patched 11.0 k/s 0.98x 0.24 to 4.06 rounds disagree 1.40x",
        "tuned 50.0 k/s 4.47x 1.08 to 18.5 better",
        "log_bytes: baseline 4.00 KiB patched 1.07 KiB (0.27x)",
        "proposal: patched 1.40x, 64 clients",
        "Note: a remark on the suite",
    ] {
        assert!(printed.lines().iter().any(|l| l.starts_with(line)), "{line}\n{}", printed.stdout);
    }
    assert!(printed.stdout.lines().all(|line| line.chars().count() <= 100));
    assert!(printed.stderr.contains("running steady/insert/t16"));
}

#[test]
fn the_json_has_a_row_for_each_arm_and_metric() {
    let report = Folder::new().report("steady/insert/t1 --quick");
    assert_eq!(report["results"].as_array().unwrap().len(), 6);
    let mut tuned = row(&report, "tuned", "ops_per_s").clone();
    for (field, expected) in [("value", 4.472), ("interval/low", 1.084), ("interval/high", 18.458)]
    {
        let found = tuned.pointer_mut(&format!("/ratio/{field}")).unwrap().take();
        assert!((found.as_f64().unwrap() - expected).abs() < 0.001, "{field}: {found}");
    }
    assert_eq!(
        tuned,
        json!({
            "case": "steady/insert/t1", "arm": "tuned", "metric": "ops_per_s", "better": "higher",
            "value": 5000.0, "low": 5000.0, "high": 5000.0, "rounds": [5000.0, 5000.0],
            "ratio": {"value": null, "low": 4.0, "high": 5.0, "interval": {"low": null, "high": null}},
            "noise": 0.25, "verdict": "better",
        })
    );
    assert_eq!(row(&report, "tuned", "log_bytes")["verdict"], "worse");
    assert_eq!(report["suites"][0]["cases"][0]["proposals"][0]["ratio"], 1.4);
    assert_eq!(report["machine"]["cores"], std::thread::available_parallelism().unwrap().get());
}

#[test]
fn each_round_repeats_the_reference_and_starts_one_arm_later_until_the_order_turns() {
    let printed = Folder::new().succeed("steady/order --verbose");
    let rounds: Vec<_> = printed.events().chunks(3).map(|round| round.join(" ")).collect();
    assert_eq!(rounds, ["io tuned io", "tuned io io", "io io tuned", "io io tuned"]);
    assert!(printed.lines().contains(&"tuned 500/s 2.50x 2.50 to 2.50 better".to_owned()));
}

#[test]
fn a_lone_arm_needs_no_control() {
    assert_eq!(Folder::new().succeed("steady/order --arms tuned --rounds 2").events().len(), 2);
}

#[test]
fn shared_input_is_built_once_and_freed_after_its_last_case() {
    assert_eq!(Folder::new().succeed("shared").events(), ["built", "freed", "last"]);
    assert_eq!(Folder::new().succeed("shared/last").events(), ["last"]);
}

#[test]
fn a_wrong_answer_fails_the_command_and_voids_only_its_case() {
    let folder = Folder::new();
    let printed = folder.fail("trouble/wrong trouble/litter --verbose --json report.json");
    assert!(printed.stderr.contains("error: trouble/wrong: arm tuned: found 1 of 2"));
    assert!(printed.stdout.contains("FAILED: arm tuned: found 1 of 2"));
    let report = folder.last_report();
    assert_eq!(report["results"].as_array().unwrap().len(), 1);
    assert_eq!(report["results"][0]["case"], "trouble/litter");
    assert_eq!(report["suites"][0]["cases"][0]["failure"], "arm tuned: found 1 of 2");
}

#[test]
fn an_impossible_figure_is_a_failure() {
    assert!(Folder::new().fail("trouble/instant").stderr.contains("measured inf for ops_per_s"));
}
