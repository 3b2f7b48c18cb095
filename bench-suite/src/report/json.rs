//! The report as JSON.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{CaseReport, Figure, Report, SuiteReport};
use crate::harness::{Peer, Size};
use crate::machine::Machine;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
struct Document<'a> {
    format_version: u32,
    dbparts_version: &'static str,
    machine: &'a Machine,
    size: Size,
    keys: Option<usize>,
    peers: &'a [Peer],
    suites: Vec<SuiteEntry<'a>>,
    results: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct SuiteEntry<'a> {
    suite: &'a str,
    about: &'a str,
    seconds: f64,
    notes: &'a [String],
    cases: &'a [CaseReport],
}

#[derive(Serialize)]
struct Row<'a> {
    case: &'a str,
    #[serde(flatten)]
    figure: &'a Figure,
}

#[derive(Deserialize)]
struct Versioned {
    format_version: u32,
}

#[derive(Deserialize)]
struct SavedDocument {
    machine: Machine,
    size: Size,
    keys: Option<usize>,
    #[serde(default)]
    peers: Vec<Peer>,
    suites: Vec<SavedSuite>,
    results: Vec<SavedRow>,
}

#[derive(Deserialize)]
struct SavedSuite {
    suite: String,
    about: String,
    seconds: f64,
    notes: Vec<String>,
    cases: Vec<CaseReport>,
}

#[derive(Deserialize)]
struct SavedRow {
    case: String,
    #[serde(flatten)]
    figure: Figure,
}

/// Reads what [`write()`] wrote.
pub fn read(path: &Path) -> Result<Report> {
    let report = fs::read(path).map_err(Into::into).and_then(|bytes| parse(&bytes));
    report.with_context(|| format!("cannot read a report from {}", path.display()))
}

fn parse(bytes: &[u8]) -> Result<Report> {
    let Versioned { format_version } =
        serde_json::from_slice(bytes).context("it is not what --json writes")?;
    ensure!(
        format_version == FORMAT_VERSION,
        "it has format version {format_version}, and this program reads {FORMAT_VERSION}"
    );
    let SavedDocument { machine, size, keys, peers, mut suites, results } =
        serde_json::from_slice(bytes)?;
    for SavedRow { case: name, figure } in results {
        ensure!(!figure.rounds.is_empty(), "a result of {name:?} has no rounds");
        let mut cases = suites.iter_mut().flat_map(|suite| &mut suite.cases);
        let case = cases.find(|case| case.name == name);
        case.with_context(|| format!("no suite has the case {name:?}"))?.figures.push(figure);
    }
    let suites = suites.into_iter().map(|SavedSuite { suite, about, seconds, notes, cases }| {
        let elapsed = Duration::try_from_secs_f64(seconds)?;
        Ok(SuiteReport { name: suite, about, notes, cases, elapsed })
    });
    Ok(Report { machine, size, keys, peers, suites: suites.collect::<Result<_>>()? })
}

/// Finds a bad path before the run rather than after it, and leaves an older report as it is.
pub fn check_writable(path: &Path) -> Result<()> {
    let existed = path.symlink_metadata().is_ok();
    File::options().append(true).create(true).open(path).with_context(|| cannot_write(path))?;
    if !existed {
        fs::remove_file(path).with_context(|| cannot_write(path))?;
    }
    Ok(())
}

pub fn write(report: &Report, path: &Path) -> Result<()> {
    let suites = report.suites.iter().map(|entry| SuiteEntry {
        suite: &entry.name,
        about: &entry.about,
        seconds: entry.elapsed.as_secs_f64(),
        notes: &entry.notes,
        cases: &entry.cases,
    });
    let results = report
        .cases()
        .flat_map(|case| case.figures.iter().map(|figure| Row { case: &case.name, figure }));
    let document = Document {
        format_version: FORMAT_VERSION,
        dbparts_version: env!("CARGO_PKG_VERSION"),
        machine: &report.machine,
        size: report.size,
        keys: report.keys,
        peers: &report.peers,
        suites: suites.collect(),
        results: results.collect(),
    };
    fs::write(path, serde_json::to_string_pretty(&document)? + "\n")
        .with_context(|| cannot_write(path))
}

pub(super) fn cannot_write(path: &Path) -> String {
    format!("cannot write the report to {}", path.display())
}
