//! The command, from arguments to exit code.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;

use crate::cli::{Cli, Command};
use crate::harness::{self, Keys, Plan, Scratch, Suite};
use crate::machine::Machine;
use crate::progress::Progress;
use crate::report::terminal::{self, cases};
use crate::report::{CaseReport, Report, SuiteReport, compare, html, json, markdown};
use crate::rounds::{groups, measure};
use crate::select::select;

/// The whole program for `suites`: sets up the allocator, which takes a restart of the process,
/// and then does [`run`] on its arguments.
pub fn main(suites: &[Suite]) -> ExitCode {
    match harness::restart_with_fair_allocator() {
        Ok(()) => run(std::env::args_os(), suites),
        Err(error) => fail(&anyhow::Error::new(error).context("cannot restart")),
    }
}

/// Runs the command line `args`, program name first, on `suites`.
///
/// Call it once in a process: it takes over Ctrl-C, and exits on a usage error.
pub fn run(args: impl IntoIterator<Item = OsString>, suites: &[Suite]) -> ExitCode {
    match execute(&Cli::parse_from(args), suites) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => fail(&error),
    }
}

fn fail(error: &anyhow::Error) -> ExitCode {
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}

fn execute(cli: &Cli, suites: &[Suite]) -> Result<()> {
    match &cli.command {
        None => benchmark(cli, suites),
        Some(Command::Report { run, html, markdown, verbose }) => {
            let report = json::read(run)?;
            print(&opening(&report, *verbose))?;
            if *verbose {
                print(&report.suites.iter().map(cases::suite).collect::<String>())?;
            }
            conclude(&report, html.as_deref(), markdown.as_deref(), *verbose)
        }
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
        return print(&(cases::list(&plans) + &terminal::peers(&peers))).map(drop);
    }
    let files: Vec<_> = [&cli.json, &cli.html, &cli.markdown].into_iter().flatten().collect();
    files.iter().try_for_each(|path| json::check_writable(path))?;
    if cli.no_huge_pages {
        harness::forbid_huge_pages().context("cannot turn huge pages off")?;
    }

    let scratch = Scratch::create(&cli.dir)?;
    let mut report = Report {
        machine: Machine::probe(&cli.dir, scratch.has_tmpfs(), !cli.no_huge_pages),
        size: settings.size,
        keys: settings.keys.as_ref().map(Keys::len),
        peers,
        suites: Vec::new(),
    };
    let mut reader = print(&opening(&report, cli.verbose))?;
    for plan in plans {
        if reader == Reader::Gone && files.is_empty() {
            break;
        }
        let suite = report.suites.push_mut(run_suite(plan, cli, &scratch));
        if cli.verbose {
            reader = print(&cases::suite(suite))?;
        } else if !cli.filters.is_empty() || cli.keys.is_some() {
            // The summary may have no row for the cases that the user chose.
            reader = print(&cases::headlines(suite))?;
        }
    }
    if let Some(path) = &cli.json {
        json::write(&report, path)?;
    }
    if !report.suites.is_empty() {
        conclude(&report, cli.html.as_deref(), cli.markdown.as_deref(), cli.verbose)?;
    }
    fail_if_a_case_did(&report)
}

fn opening(report: &Report, is_verbose: bool) -> String {
    let peers = if is_verbose { terminal::peers } else { terminal::peer_names };
    terminal::preamble(report) + &peers(&report.peers)
}

/// Writes the files first, so that the terminal ends with the summary.
fn conclude(
    report: &Report,
    page: Option<&Path>,
    markdown: Option<&Path>,
    is_verbose: bool,
) -> Result<()> {
    if is_verbose {
        print(&(cases::projection(report) + &cases::legend()))?;
    }
    markdown.map(|path| markdown::write(report, path)).transpose()?;
    let page = html::write(report, page)?;
    let hint = if is_verbose { "" } else { "; it has every case, as does --verbose" };
    let _ = writeln!(io::stderr(), "wrote {}{hint}", page.display());
    print(&terminal::summary(report)).map(drop)
}

fn run_suite(plan: Plan, cli: &Cli, scratch: &Scratch) -> SuiteReport {
    let start = Instant::now();
    let declared: Vec<_> = plan.cases.iter().map(|case| case.name.clone()).collect();
    let (groups, mut cases) = (groups::gather(plan.cases), Vec::new());
    let progress = Progress::new(plan.suite.name(), groups.len(), cli.verbose);
    // Each group is dropped before the next one starts, and with it the input that only it held.
    for (position, mut group) in groups.into_iter().enumerate() {
        let names: Vec<_> = group.iter().map(|case| case.name.as_str()).collect();
        progress.begin_group(position, &names);
        let announce = |case: &str, arm: &str| progress.begin_run(case, arm);
        let effort = cli.effort(&group);
        let outcomes = measure(&mut group, effort, scratch.run(), announce);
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
