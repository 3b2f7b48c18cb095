//! The table that the terminal ends with, the page opens with, and `--markdown` writes.

use std::fs;

use serde_json::json;

use crate::process::Folder;

/// The lines of the Markdown table.
fn rows(folder: &Folder) -> Vec<String> {
    let text = fs::read_to_string(folder.path("summary.md")).unwrap();
    text.lines().filter(|line| line.starts_with("| ")).map(str::to_owned).collect()
}

#[test]
fn the_summary_has_the_patches_then_the_peers_then_the_losses() {
    let folder = Folder::new();
    folder.succeed("answers --markdown summary.md");
    assert_eq!(
        rows(&folder),
        [
            "| **Proposed patch** | **What it changes** | **Reported** | **Patched/baseline** | \
             **Tuned/baseline** | **Verdict** |",
            "| First | does less (answers/first) | 1.40x | 2.00x (2.00-2.00) | 3.00x (3.00-3.00) | \
             patch gains, tuned adds |",
            "| Second | builds on the first (answers/second) | 1.04x | 1.01x (1.01-1.01) | \
             0.50x (0.50-0.50) | no difference, tuned is behind |",
            "| **Against the best peer** | **Cases** |  |  | **Tuned/peer** | **Verdict** |",
            "| answers | mean of 2 cases, from 0.25 to 16.0; most often over near |  |  | \
             2.00x (2.00-2.00) | ahead |",
            "| **Losses beyond noise** | **Cases** |  |  | **Largest** | **Verdict** |",
            "| answers, patched | won 0.80 of baseline |  |  | 0.80x (0.80-0.80) | worse |",
            "| answers, tuned | lost 0.25 of near, second 0.50 of patched |  |  | \
             0.25x (0.25-0.25) | worse |",
        ]
    );
}

#[test]
fn the_terminal_ends_with_the_summary_and_the_page_opens_with_it() {
    let folder = Folder::new();
    let printed = folder.succeed("answers --verbose --html page.html --json report.json").stdout;
    let at = |text: &str, words: &str| text.find(words).expect(words);
    assert!(at(&printed, "A/A noise") < at(&printed, "Proposed patch"), "{printed}");
    assert!(printed.lines().all(|line| line.chars().count() <= 100), "{printed}");
    let summary = &printed[at(&printed, "Proposed patch")..];
    assert!(summary.contains("2.00x (2.00-2.00)") && summary.lines().count() < 25, "{summary}");
    assert!(folder.succeed("report report.json").stdout.ends_with(summary));

    let page = fs::read_to_string(folder.path("page.html")).unwrap();
    assert!(page[at(&page, "<table")..at(&page, "</table>")].contains("patch gains, tuned adds"));
}

#[test]
fn by_default_only_chosen_cases_get_a_line() {
    let folder = Folder::new();
    let all = folder.succeed("--arms baseline,patched");
    assert!(!all.stdout.contains("steady/insert"), "{}", all.stdout);
    assert!(all.stderr.contains("running steady\n"), "{}", all.stderr);
    let chosen = folder.succeed("steady/order").lines();
    assert!(chosen.contains(&"steady/order/t1 limit:io 200/s tuned 500/s (2.50x)".to_owned()));
}

#[test]
fn the_summary_names_the_largest_losses_and_the_page_has_all() {
    let folder = Folder::new();
    folder.succeed("defeats/by --markdown summary.md --html page.html");
    let cases = "by-50 0.50 of baseline, by-45 0.55 of baseline, by-40 0.60 of baseline, \
                 by-35 0.65 of baseline, and 5 more";
    assert_eq!(
        rows(&folder)[1..],
        [format!("| defeats, tuned | {cases} |  |  | 0.50x (0.50-0.50) | worse |")]
    );
    let page = fs::read_to_string(folder.path("page.html")).unwrap();
    let losses = page.split_once("Where we lose</h2>").unwrap().1.split_once("</table>").unwrap().0;
    assert!(losses.contains("defeats/by-5<"), "{losses}");
}

#[test]
fn a_difference_that_the_next_process_may_lack_changes_no_verdict() {
    let folder = Folder::new();
    folder.succeed("defeats/slight --markdown summary.md");
    let row = "| 1.09x (1.09-1.09) | 1.01x (1.01-1.01) | no difference, tuned is level |";
    assert!(rows(&folder)[1].ends_with(row), "{:?}", rows(&folder));
}

#[test]
fn a_row_says_how_far_apart_its_cores_were() {
    let folder = Folder::new();
    let mut report = folder.report("answers/first");
    report["suites"][0]["cases"][0]["transfer_ns"] = json!({"value": 96, "low": 20, "high": 99});
    folder.save("run.json", &report);
    folder.succeed("report run.json --markdown summary.md");
    assert!(rows(&folder)[1].contains("(answers/first, cores 96 ns apart)"), "{:?}", rows(&folder));
}

#[test]
fn a_failure_leads_the_summary_and_its_words_stay_text() {
    let folder = Folder::new();
    folder.fail("answers trouble/wrong --json report.json");
    let mut report = folder.last_report();
    report["suites"][0]["cases"][0]["failure"] = json!("a|b\n# <img> [c](d)");
    folder.save("run.json", &report);
    folder.succeed("report run.json --markdown summary.md");
    assert_eq!(rows(&folder)[1], r"| trouble/wrong | a\|b \# \<img\> \[c\](d) |  |  |  | FAILED |");
}
