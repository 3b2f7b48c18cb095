//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use clap::{Parser, Subcommand};

use crate::harness::{Case, Keys, Settings, Size};
use crate::rounds::Effort;

const THREADS_MAX: u64 = 4096;

/// Measures PostgreSQL's algorithms (baseline), the proposed patches (patched) and the dbparts
/// defaults (tuned) side by side.
#[derive(Debug, Parser)]
#[command(name = "dbparts-bench", version)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// Suites or cases, such as `wal` or `hashidx/insert-1` [default: all but rows and postgres]
    #[arg(value_name = "SUITE")]
    pub filters: Vec<String>,

    /// Small inputs: checks the answers, and gives rough figures
    #[arg(long, conflicts_with = "full")]
    quick: bool,

    /// Every sweep and size
    #[arg(long)]
    full: bool,

    /// Add other projects' libraries, and the rows and postgres suites; needs `cargo xtask bench`
    #[arg(long)]
    peers: bool,

    /// Print every case with all its figures, before the summary
    #[arg(long, short)]
    pub verbose: bool,

    /// List the cases and their arms, and run nothing
    #[arg(long, conflicts_with = "json")]
    pub list: bool,

    /// Run only these arms, such as `baseline,tuned` or `limit:*`
    #[arg(long, value_name = "ARM,...", value_delimiter = ',')]
    pub arms: Vec<String>,

    /// Thread counts for the cases that vary them, such as `1,8,64`
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=THREADS_MAX))]
    threads: Vec<usize>,

    /// Exactly this many rounds [default: until each ratio's interval is narrow, or time is spent]
    #[arg(long, value_name = "N")]
    rounds: Option<NonZeroUsize>,

    /// The time that each case may spend on narrowing its intervals
    #[arg(long, value_name = "N", conflicts_with = "rounds")]
    seconds: Option<u32>,

    /// Give no arm huge pages [default: all get them, if the system offers them]
    #[arg(long)]
    pub no_huge_pages: bool,

    /// Use your own keys, one a line (spaces count), in the suites that take keys
    #[arg(long, value_name = "FILE")]
    pub keys: Option<PathBuf>,

    /// An installation of PostgreSQL, which the postgres suite compares with --pg-patched
    #[arg(long, value_name = "DIR", requires = "pg_patched", conflicts_with = "keys")]
    pg_baseline: Option<PathBuf>,

    /// Another installation: its prefix, or its folder of programs
    #[arg(long, value_name = "DIR", requires = "pg_baseline")]
    pg_patched: Option<PathBuf>,

    /// A directory on the disk whose syncs are to be timed
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub dir: PathBuf,

    /// Also write the report as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,

    /// Where to write the report as a web page [default: target/bench/report.html]
    #[arg(long, value_name = "FILE", conflicts_with = "list")]
    pub html: Option<PathBuf>,

    /// Also write the summary as Markdown
    #[arg(long, value_name = "FILE", conflicts_with = "list")]
    pub markdown: Option<PathBuf>,
}

/// What can be done with runs that `--json` has saved.
#[derive(Debug, Subcommand)]
pub enum Command {
    /// Print the summary of a saved run, and write its web page
    Report {
        /// A file from --json
        #[arg(value_name = "RUN.json")]
        run: PathBuf,

        /// Where to write the page [default: target/bench/report.html]
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,

        /// Also write the summary as Markdown
        #[arg(long, value_name = "FILE")]
        markdown: Option<PathBuf>,

        /// Print every case with all its figures, before the summary
        #[arg(long, short)]
        verbose: bool,
    },
    /// Print an SVG chart of a saved run: tuned over the baseline, and over the fastest peer
    Chart {
        /// A file from --json
        #[arg(value_name = "RUN.json")]
        run: PathBuf,

        /// Whole case names, such as `hashidx/get/t1`
        #[arg(value_name = "CASE", required = true)]
        cases: Vec<String>,
    },
    /// Show what changed beyond noise between two saved runs, and fail if a headline got worse
    Compare {
        /// The earlier run
        #[arg(value_name = "OLD.json")]
        old: PathBuf,

        /// The later run
        #[arg(value_name = "NEW.json")]
        new: PathBuf,
    },
}

impl Cli {
    pub fn size(&self) -> Size {
        match (self.quick, self.full) {
            (true, _) => Size::Quick,
            (_, true) => Size::Full,
            _ => Size::Default,
        }
    }

    pub fn settings(&self) -> Result<Settings> {
        let mut threads = self.threads.clone();
        threads.sort_unstable();
        threads.dedup();
        let keys = self.keys.as_deref().map(Keys::read).transpose()?;
        let installations = self.pg_baseline.clone().zip(self.pg_patched.clone()).map(Into::into);
        Ok(Settings { size: self.size(), threads, keys, installations, wants_peers: self.peers })
    }

    pub fn effort(&self, group: &[Case]) -> Effort {
        match self.rounds {
            Some(rounds) => Effort::exactly(rounds.get()),
            None => Effort::usual(group, self.size(), self.seconds),
        }
    }
}
