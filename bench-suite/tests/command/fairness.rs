//! What every arm is given, and what it is held to.

use serde_json::Value;

use crate::process::Folder;

fn rounds(report: &Value) -> usize {
    report["results"][0]["rounds"].as_array().unwrap().len()
}

#[test]
fn rounds_are_added_while_an_interval_is_wide_and_time_is_left() {
    let folder = Folder::new();
    assert_eq!(rounds(&folder.report("answers/first --seconds 600")), 3);
    assert_eq!(rounds(&folder.report("steady/insert/t1 --seconds 0")), 3);
    assert_eq!(rounds(&folder.report("steady/insert/t1 --rounds 4")), 4);
    let report = folder.report("steady/insert/t1 --seconds 600");
    let interval = &report["results"][2]["ratio"]["interval"];
    let width = interval["high"].as_f64().unwrap() / interval["low"].as_f64().unwrap();
    assert!((4..200).contains(&rounds(&report)) && width < 1.03 * 1.03, "{interval}");
}

#[test]
fn a_count_beyond_its_bound_fails_the_command() {
    let folder = Folder::new();
    folder.succeed("counts/kept");
    for (case, message) in [
        ("share", "arm patched: latches is 60.000, and must be at most 50.000, 0.5 of baseline's"),
        ("most", "arm patched: latches is 60.000, and must be at most 59.000"),
        ("misnamed", "arm patched: did not measure locks"),
    ] {
        let stderr = folder.fail(&format!("counts/{case}")).stderr;
        assert!(stderr.contains(message), "{stderr}");
    }
    folder.succeed("counts/share --arms patched");
}

#[cfg(target_os = "linux")]
#[test]
fn a_case_of_one_thread_gets_one_core_and_the_next_gets_all_again() {
    let report = Folder::new().report("machine/cores");
    let seen = report["results"].as_array().unwrap().iter().map(|row| row["value"].as_f64());
    let all = report["machine"]["cores"].as_f64();
    assert!(seen.eq([Some(1.0), all, all]), "{report}");
}

#[cfg(target_os = "linux")]
#[test]
fn huge_pages_can_be_taken_from_all_arms() {
    let report = Folder::new().report("machine/huge-pages --no-huge-pages");
    assert_eq!(report["results"][0]["value"], 0.0);
}

#[test]
fn a_timed_rate_comes_with_its_processor_time() {
    let report = Folder::new().report("machine/work");
    assert_eq!(report["results"][1]["metric"], "cpu_per_op_ns");
}
