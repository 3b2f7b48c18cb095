//! Histories of appends to lists, and the verdict of the `adya` crate on them.

use std::collections::HashSet;
use std::time::Duration;

use adya::{History, Opts, Report, Valid, Workload};

pub type Element = u16;

#[derive(Clone, Debug)]
pub enum Step {
    Read(u64, Vec<Element>),
    Append(u64, Element),
}

/// A transaction or a plain call, between two ticks of a clock that all threads share.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub start: u64,
    pub end: u64,
    pub steps: Vec<Step>,
    pub has_committed: bool,
}

impl Attempt {
    /// The checker ignores the reads of an attempt that failed, so they go in again as one that
    /// only read. Even those must come from one state.
    fn stored_reads(&self) -> Self {
        let mut written = HashSet::new();
        let is_stored = |step: &&Step| match step {
            Step::Read(key, _) => !written.contains(key),
            Step::Append(key, _) => {
                written.insert(*key);
                false
            }
        };
        let steps = self.steps.iter().filter(is_stored).cloned().collect();
        Self { steps, has_committed: true, ..*self }
    }

    fn line(&self, process: usize, kind: &str) -> String {
        let step = |step: &Step| match step {
            Step::Read(key, _) if kind == "invoke" => format!(r#"["r",{key},null]"#),
            Step::Read(key, list) => format!(r#"["r",{key},{list:?}]"#),
            Step::Append(key, element) => format!(r#"["append",{key},{element}]"#),
        };
        let steps = self.steps.iter().map(step).collect::<Vec<_>>().join(",");
        format!("{{\"type\":\"{kind}\",\"process\":{process},\"value\":[{steps}]}}\n")
    }
}

/// Checks for strict serializability.
pub fn judge(attempts: &[Attempt]) -> Report {
    assert_nothing_is_made_up(attempts);
    let failed = attempts.iter().filter(|attempt| !attempt.has_committed);
    let all = attempts.iter().cloned().chain(failed.map(Attempt::stored_reads));
    let mut lines = Vec::new();
    // Real time orders the attempts of a thread, so each can be a process of its own.
    for (process, attempt) in all.enumerate() {
        let outcome = if attempt.has_committed { "ok" } else { "fail" };
        lines.push((attempt.start, attempt.line(process, "invoke")));
        lines.push((attempt.end, attempt.line(process, outcome)));
    }
    lines.sort_by_key(|(tick, _)| *tick);
    let history = History::from_json(&String::from_iter(lines.into_iter().map(|it| it.1))).unwrap();
    let (models, timeout) = (vec!["strict-serializable".into()], Duration::from_secs(100));
    adya::check(&history, Workload::ListAppend, &Opts { models, timeout, ..Opts::default() })
}

/// The checker passes an element that nobody has appended.
fn assert_nothing_is_made_up(attempts: &[Attempt]) {
    let (mut read, mut appended) = (HashSet::new(), HashSet::new());
    for step in attempts.iter().flat_map(|attempt| &attempt.steps) {
        match step {
            Step::Read(key, list) => read.extend(list.iter().map(|element| (*key, *element))),
            Step::Append(key, element) => _ = appended.insert((*key, *element)),
        }
    }
    assert_eq!(read.difference(&appended).next(), None, "nobody has appended it");
}

#[test]
fn the_checker_tells_bad_histories_from_good_ones() {
    let (r, a) = (|key, list: &[Element]| Step::Read(key, list.to_vec()), Step::Append);
    let at = |start, steps: &[Step]| Attempt {
        start,
        end: start + 5,
        steps: steps.to_vec(),
        has_committed: true,
    };
    let ok = |steps: &[Step]| at(0, steps);
    let failed = |steps: &[Step]| Attempt { has_committed: false, ..ok(steps) };
    let both = ok(&[a(0, 1), a(1, 1)]);
    let bad = [
        ("G0", vec![both.clone(), ok(&[a(0, 2), a(1, 2)]), ok(&[r(0, &[1, 2]), r(1, &[2, 1])])]),
        ("G1a", vec![failed(&[a(0, 1)]), ok(&[r(0, &[1])])]),
        ("G1b", vec![ok(&[a(0, 1), a(0, 2)]), ok(&[r(0, &[1])])]),
        ("G1c", vec![ok(&[a(0, 1), r(1, &[1])]), ok(&[a(1, 1), r(0, &[1])])]),
        ("G-single-item", vec![both.clone(), ok(&[r(0, &[]), r(1, &[1])])]),
        ("G-single-item", vec![both.clone(), failed(&[r(0, &[]), r(1, &[1]), a(2, 1)])]),
        ("G2-item", vec![ok(&[r(0, &[]), a(1, 1)]), ok(&[r(1, &[]), a(0, 1)])]),
        ("lost-update", vec![ok(&[r(0, &[]), a(0, 1)]), ok(&[r(0, &[]), a(0, 2)])]),
        ("internal", vec![ok(&[a(0, 1), r(0, &[])])]),
        ("G-single-item-realtime", vec![both.clone(), at(10, &[r(0, &[])])]),
        ("G1c-realtime", vec![ok(&[r(0, &[1])]), at(10, &[a(0, 1)])]),
        (
            "G-nonadjacent-item",
            vec![
                ok(&[a(0, 1)]),
                ok(&[a(1, 1)]),
                ok(&[r(0, &[1]), r(1, &[])]),
                ok(&[r(0, &[]), r(1, &[1])]),
            ],
        ),
    ];
    for (anomaly, history) in bad {
        let report = judge(&history);
        assert_eq!(report.valid, Valid::False, "{anomaly}");
        assert!(report.anomalies.contains_key(anomaly), "{anomaly}: {:?}", report.anomaly_types);
    }
    let before = failed(&[r(0, &[]), r(1, &[]), a(0, 2), r(0, &[2])]);
    assert_eq!(judge(&[both, before, at(10, &[r(0, &[1]), r(1, &[1])])]).valid, Valid::True);
}
