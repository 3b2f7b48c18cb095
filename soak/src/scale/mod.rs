//! Whether time and memory grow faster than the job: each job at two sizes, compared per item.

mod growth;
mod jobs;

use std::collections::HashMap;
use std::hint::black_box;
use std::path::Path;
use std::time::Instant;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use pagecache::memory::Region;
use serde::{Deserialize, Serialize};

use self::growth::Growth;
pub use self::jobs::Job;
use self::jobs::Phase;
use crate::supervisor::{Scratch, Supervisor};

const FACTOR: u64 = 10;

const TIME: &str = "in all, ns each";
const MEMORY: &str = "peak memory, bytes each";
const RANDOM_READ: &str = "a random read in that much, ns";

#[derive(Args, Debug)]
pub struct Options {
    /// The jobs to run [default: all]
    jobs: Vec<Job>,
    /// Runs of each job at each size; the least figure counts
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// Both sizes, in percent of the usual ones; growth is judged only at 100
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u64).range(1..=1000))]
    percent: u64,
}

/// What a job's process prints.
#[derive(Debug, Serialize, Deserialize)]
struct Report {
    phases: Vec<Phase>,
    /// Beyond what the process had at its start.
    peak_bytes: u64,
}

/// A name, and a figure of one run.
type Figure = (String, f64);

pub fn run(options: &Options, supervisor: &Supervisor) -> Result<()> {
    let mut failures = Vec::new();
    for &job in if options.jobs.is_empty() { &Job::ALL[..] } else { &options.jobs } {
        let growth = compare(job, options, supervisor)?;
        // At other sizes, fixed costs and the rounding of tables can outweigh the allowances.
        if options.percent != 100 {
            continue;
        }
        if growth.is_suspect() {
            println!("  warning: time grew more than a random read's; is the machine busy?");
        }
        failures.extend(growth.failure().map(|failure| format!("{}: {failure}", job.name())));
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(())
}

/// Runs the job at both sizes, and prints its table.
fn compare(job: Job, options: &Options, supervisor: &Supervisor) -> Result<Growth> {
    let usual = job.usual_items() * options.percent / 100;
    let (mut small, mut large) = (Vec::new(), Vec::new());
    for _ in 0..options.runs {
        for (items, runs) in [(usual, &mut small), (usual * FACTOR, &mut large)] {
            runs.push(supervisor.run(move |scratch| measure(job, items, scratch))??);
        }
    }
    println!("{:<34}{usual:>10}{:>10}{:>7}", job.name(), usual * FACTOR, "ratio");
    let mut ratios = HashMap::new();
    for (at, (name, _)) in small[0].iter().enumerate() {
        let [small, large] = [&small, &large]
            .map(|runs| runs.iter().map(|figures| figures[at].1).fold(f64::INFINITY, f64::min));
        println!("  {name:<32}{small:>10.1}{large:>10.1}{:>7.2}", large / small);
        ratios.insert(name.as_str(), large / small);
    }
    Ok(Growth { time: ratios[TIME], memory: ratios[MEMORY], random_read: ratios[RANDOM_READ] })
}

/// Runs the job in a process of its own, whose peak of memory is thus the job's.
fn measure(job: Job, items: u64, scratch: &Scratch) -> Result<Vec<Figure>> {
    let root = scratch.path().join("job");
    let output = io::read_to_string(scratch.spawn(|command| {
        command.args(["job", &job.name(), &items.to_string()]).arg(&root);
    })?)?;
    let status = scratch.kill()?;
    let report: Report = serde_json::from_str(&output)
        .with_context(|| format!("the {} job failed ({status})", job.name()))?;
    fs::remove_dir_all(root)?;

    let per_item = |phase: &Phase| phase.seconds * 1e9 / items as f64;
    let mut figures: Vec<Figure> =
        report.phases.iter().map(|it| (format!("{}, ns each", it.name), per_item(it))).collect();
    figures.extend([
        (TIME.into(), report.phases.iter().map(per_item).sum()),
        (MEMORY.into(), report.peak_bytes as f64 / items as f64),
        (RANDOM_READ.into(), random_read_ns(report.peak_bytes)?),
    ]);
    Ok(figures)
}

/// The body of a job's process.
pub fn report_job(job: Job, items: u64, root: &Path) -> Result<()> {
    fs::create_dir(root)?;
    let before = peak_resident_bytes()?;
    let phases = job.run(items, root)?;
    let report = Report { phases, peak_bytes: peak_resident_bytes()? - before };
    println!("{}", serde_json::to_string(&report)?);
    Ok(())
}

fn peak_resident_bytes() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status").context("measuring memory needs Linux")?;
    let field = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(field.context("the kernel does not report peak memory")?.trim().parse::<u64>()? << 10)
}

/// What the machine alone charges for a larger job: the time of a read that depends on the last.
fn random_read_ns(bytes: u64) -> Result<f64> {
    const READS: u32 = 1 << 20;
    let mut words = Region::<u64>::zeroed((bytes as usize / size_of::<u64>()).max(1))?;
    let mut rng = fastrand::Rng::with_seed(1);
    words.fill_with(|| rng.u64(..));
    let (start, mut word) = (Instant::now(), 0);
    for _ in 0..READS {
        let fraction = u128::from(word ^ rng.u64(..));
        word = words[((fraction * words.len() as u128) >> 64) as usize];
    }
    black_box(word);
    Ok(start.elapsed().as_secs_f64() * 1e9 / f64::from(READS))
}
