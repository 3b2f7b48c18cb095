//! The web page.

use std::fs;

use serde_json::{Value, json};

use crate::process::Folder;

const PAGE: &str = "target/bench/report.html";

fn render(report: &Value) -> String {
    let folder = Folder::new();
    folder.save("run.json", report);
    folder.succeed("report run.json");
    fs::read_to_string(folder.path(PAGE)).unwrap()
}

/// The words of the section with this title.
fn section(page: &str, title: &str) -> String {
    let (_, rest) = page.split_once(&format!("<h2>{title}</h2>")).expect(title);
    let (body, _) = rest.split_once("</section>").unwrap();
    let texts = body.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text));
    texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

/// A saved run of one case with these figures: arm, metric, and the value in both rounds.
fn run_with(figures: &[(&str, &str, f64)]) -> Value {
    let mut report = Folder::new().report("steady/insert/t1");
    let row = |&(arm, metric, value): &(&str, &str, f64)| {
        json!({
            "case": "steady/insert/t1", "arm": arm, "metric": metric, "noise": 0.1,
            "better": if metric == "ops_per_s" { "higher" } else { "lower" },
            "value": value, "low": value, "high": value, "rounds": [value, value],
        })
    };
    report["results"] = figures.iter().map(row).collect();
    report
}

#[test]
fn a_run_writes_the_page_and_its_json_gives_the_same_one() {
    let folder = Folder::new();
    let report = folder.report("steady --quick");
    let page = fs::read_to_string(folder.path(PAGE)).unwrap();
    assert_eq!(page, render(&report));

    let ratios = section(&page, "steady");
    assert!(ratios.contains("tuned 5.00 k/s 4.47x 1.08 to 18.5 better"), "{ratios}");
    assert!(ratios.contains("1.40x, 64 clients"));
    assert!(section(&page, "Throughput against threads").contains("1 16 threads"));
    assert_eq!(page.matches("<polyline").count(), 3);
    for outside in ["<script", "<link", "src=", "url(", "://"] {
        assert!(!page.contains(outside), "{outside}");
    }
}

#[test]
fn the_page_goes_where_the_user_says() {
    let folder = Folder::new();
    folder.succeed("words --html mine.html");
    assert!(folder.path("mine.html").exists() && !folder.path("target").exists());
    let stderr = folder.fail("steady --html absent/page.html").stderr;
    assert!(stderr.starts_with("error: cannot write the report to absent/page.html"), "{stderr}");
}

#[test]
fn losses_to_arms_and_peers_are_listed_but_not_those_to_limits() {
    let page = render(&run_with(&[
        ("baseline", "ops_per_s", 50.0),
        ("patched", "ops_per_s", 102.0),
        ("tuned", "ops_per_s", 100.0),
        ("peer:quick", "ops_per_s", 200.0),
        ("limit:write", "ops_per_s", 900.0),
        ("tuned", "peak_bytes", 300.0),
        ("baseline", "peak_bytes", 100.0),
        ("patched", "peak_bytes", 299.0),
        ("peer:quick", "peak_bytes", 0.0),
    ]));
    let losses = section(&page, "Where we lose");
    for row in [
        "ops_per_s 100/s peer:quick 200/s 0.50x 0.50 to 0.50",
        "peak_bytes 300 B baseline 100 B 3.00x 3.00 to 3.00",
        "peak_bytes 300 B peer:quick 0 B",
    ] {
        assert!(losses.contains(row), "{row}\n{losses}");
    }
    for absent in ["limit:write", "50.0/s", "102/s", "299 B"] {
        assert!(!losses.contains(absent), "{absent}\n{losses}");
    }
    assert!(section(&page, "Memory and space").contains("peak_bytes tuned 300 B baseline 100 B"));
}

#[test]
fn latencies_and_the_projection_follow_from_the_figures() {
    let page = render(&run_with(&[
        ("tuned", "hottest_line_writes_per_op", 2.0),
        ("baseline", "hottest_line_writes_per_op", 0.0),
        ("tuned", "commit_p50_ns", 400.0),
        ("tuned", "commit_p99_ns", 9e3),
        ("tuned", "commit_max_ns", 2e6),
    ]));
    assert!(section(&page, "Commit latency").contains("tuned 400 ns 9.00 us 2.00 ms"));
    let projection = section(&page, "Projection for many cores");
    assert!(projection.starts_with("A projection, not a measurement."));
    for row in ["tuned 2.00 20.0 M/s 10.0 M/s 4.55 M/s", "baseline 0 no ceiling"] {
        assert!(projection.contains(row), "{projection}");
    }
}

#[test]
fn a_failed_case_is_on_the_page() {
    let folder = Folder::new();
    folder.fail("trouble/wrong");
    let page = fs::read_to_string(folder.path(PAGE)).unwrap();
    assert!(page.contains("<td>trouble/wrong</td><td>arm tuned: found 1 of 2</td>"));
}

/// Puts `mark` in front of every string but those that the format spells out.
fn mark_strings(value: &mut Value, mark: &str) {
    match value {
        Value::String(text) if text != "tuned" => text.insert_str(0, mark),
        Value::Array(items) => items.iter_mut().for_each(|item| mark_strings(item, mark)),
        Value::Object(fields) => fields
            .iter_mut()
            .filter(|(name, _)| !["size", "better", "verdict"].contains(&name.as_str()))
            .for_each(|(_, field)| mark_strings(field, mark)),
        _ => {}
    }
}

#[test]
fn text_stays_text() {
    let folder = Folder::new();
    folder.fail("steady answers trouble/wrong --json report.json");
    let (mut plain, mut marked) = (folder.last_report(), folder.last_report());
    mark_strings(&mut plain, "harmless");
    mark_strings(&mut marked, "<b title='a'>\"&");
    let (page, plain) = (render(&marked), render(&plain));
    assert!(page.contains("&lt;b title=&#39;a&#39;&gt;&quot;&amp;a remark on the suite"));
    for special in ['<', '>', '"', '\''] {
        assert_eq!(page.matches(special).count(), plain.matches(special).count());
    }
}

#[test]
fn a_file_that_is_no_report_is_refused() {
    let folder = Folder::new();
    let good = folder.report("words --html page.html");
    for (field, value, message) in [
        ("/format_version", json!(2), "it has format version 2, and this program reads 1"),
        ("/results/0/rounds", json!([]), "has no rounds"),
        ("/results/0/case", json!("other"), "no suite has the case \"other\""),
        ("/suites/0/seconds", json!(-1), "negative"),
        ("", json!({}), "missing field `format_version`"),
    ] {
        let mut report = good.clone();
        *report.pointer_mut(field).unwrap() = value;
        folder.save("bad.json", &report);
        let stderr = folder.fail("report bad.json").stderr;
        assert!(stderr.contains("from bad.json") && stderr.contains(message), "{stderr}");
    }
    assert!(!folder.path(PAGE).exists());
}
