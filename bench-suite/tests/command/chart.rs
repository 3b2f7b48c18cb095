//! The chart of chosen cases.

use crate::process::Folder;

#[test]
fn the_chart_gives_tuned_over_the_baseline_and_over_the_fastest_peer() {
    let folder = Folder::new();
    folder.report("steady/insert rivals --quick --peers");
    let chart = folder.succeed("chart report.json steady/insert/t1 rivals/race").stdout;
    // The test runner's own greeting comes first.
    assert!(chart.contains("test\n<svg xmlns=") && chart.ends_with("</svg>\n"), "{chart}");
    assert!(chart.contains(">4.5×<") && chart.contains(">2.0× near<"), "{chart}");
    assert!(!folder.succeed("chart report.json steady/insert/t1").stdout.contains("other library"));
}

#[test]
fn a_case_that_cannot_be_charted_is_named() {
    let folder = Folder::new();
    folder.report("steady/insert --quick --arms baseline");
    for (case, message) in [("steady", "no case \"steady\""), ("steady/insert/t1", "no rate")] {
        assert!(folder.fail(&format!("chart report.json {case}")).stderr.contains(message));
    }
}
