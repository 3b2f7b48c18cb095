//! The command, from arguments to exit code.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;

use crate::cli::{Cli, Command};
use crate::groups;
use crate::harness::{Case, Keys, Plan, Scratch, Suite};
use crate::machine::Machine;
use crate::progress::Progress;
use crate::report::{CaseReport, Report, SuiteReport, compare, html, json, table};
use crate::rounds::{measure, runs_per_round};
use crate::select::select;

/// Runs the command line `args`, program name first, on `suites`.
///
/// Call it once in a process: it takes over Ctrl-C, and exits on a usage error.
pub fn run(args: impl IntoIterator<Item = OsString>, suites: &[Suite]) -> ExitCode {
    match execute(&Cli::parse_from(args), suites) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(cli: &Cli, suites: &[Suite]) -> Result<()> {
    match &cli.command {
        None => benchmark(cli, suites),
        Some(Command::Report { run, html }) => write_page(&json::read(run)?, html.as_deref()),
        Some(Command::Chart { run, cases }) => {
            print(&html::headlines(&json::read(run)?, cases)?).map(drop)
        }
        Some(Command::Compare { old, new }) => {
            let comparison = compare::runs(&json::read(old)?, &json::read(new)?)?;
            print(&comparison.text)?;
            ensure!(comparison.regressions == 0, "regressions: {}", comparison.regressions);
            Ok(())
        }
    }
}

fn benchmark(cli: &Cli, suites: &[Suite]) -> Result<()> {
    let settings = cli.settings()?;
    let (plans, peers) = select(suites, &settings, &cli.filters, &cli.arms)?;
    if cli.list {
        return print(&(table::list(&plans) + &table::peers(&peers))).map(drop);
    }
    cli.json.iter().chain(&cli.html).try_for_each(|path| json::check_writable(path))?;

    let scratch = Scratch::create(&cli.dir)?;
    let mut report = Report {
        machine: Machine::probe(&cli.dir, scratch.has_tmpfs()),
        size: settings.size,
        keys: settings.keys.as_ref().map(Keys::len),
        peers,
        suites: Vec::new(),
    };
    let mut reader = print(&table::preamble(&report))?;
    for plan in plans {
        if reader == Reader::Gone && cli.json.is_none() && cli.html.is_none() {
            break;
        }
        let suite = report.suites.push_mut(run_suite(plan, cli, &scratch));
        reader = print(&table::suite(suite))?;
    }
    if let Some(path) = &cli.json {
        json::write(&report, path)?;
    }
    print(&table::legend(&report))?;
    if !report.suites.is_empty() {
        write_page(&report, cli.html.as_deref())?;
    }
    fail_if_a_case_did(&report)
}

fn write_page(report: &Report, path: Option<&Path>) -> Result<()> {
    let path = html::write(report, path)?;
    let _ = writeln!(io::stderr(), "wrote {}", path.display());
    Ok(())
}

fn run_suite(plan: Plan, cli: &Cli, scratch: &Scratch) -> SuiteReport {
    let start = Instant::now();
    let runs = |case: &Case| cli.rounds(case) * runs_per_round(case);
    let mut progress = Progress::new(plan.cases.iter().map(runs).sum());
    let declared: Vec<_> = plan.cases.iter().map(|case| case.name.clone()).collect();
    let mut cases = Vec::new();
    // Each group is dropped before the next one starts, and with it the input that only it held.
    for mut group in groups::gather(plan.cases) {
        let names: Vec<_> = group.iter().map(|case| case.name.as_str()).collect();
        progress.begin_group(&names, group.iter().map(runs).sum());
        let announce = |case: &str, arm: &str| progress.begin_run(case, arm);
        let outcomes = measure(&mut group, |case| cli.rounds(case), scratch.run(), announce);
        scratch.settle();
        cases.extend(CaseReport::of_group(&group, outcomes));
    }
    cases.sort_by_key(|case| declared.iter().position(|name| *name == case.name));
    let (name, about) = (plan.suite.name().to_owned(), plan.suite.about.to_owned());
    SuiteReport { name, about, notes: plan.notes, cases, elapsed: start.elapsed() }
}

fn fail_if_a_case_did(report: &Report) -> Result<()> {
    let failures: Vec<_> = report
        .cases()
        .filter_map(|case| Some(format!("{}: {}", case.name, case.failure.as_ref()?)))
        .collect();
    match failures.as_slice() {
        [] => Ok(()),
        [failure] => bail!("{failure}"),
        _ => bail!("{} cases failed:\n  {}", failures.len(), failures.join("\n  ")),
    }
}

/// Whether anybody still reads standard output. A pipe into `head` closes early, which is no error.
#[derive(PartialEq)]
enum Reader {
    Present,
    Gone,
}

fn print(text: &str) -> Result<Reader> {
    match io::stdout().write_all(text.as_bytes()) {
        Ok(()) => Ok(Reader::Present),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Reader::Gone),
        Err(error) => Err(error).context("cannot write to standard output"),
    }
}
