//! Runs one workload on one arm, and prints what its operations write to shared cache lines.
//! The suite `sharing` of `cargo xtask bench` builds it with instruments, and runs it.

mod arm;
mod tally;
mod turns;
mod workloads;

use std::hint::black_box;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use clap::Parser;

use self::arm::Arm;
use self::workloads::Workload;

#[derive(Parser)]
struct Cli {
    workload: Workload,
    arm: Arm,
    threads: usize,
    /// An empty directory
    dir: PathBuf,
    /// Also print the stacks that write a line: 0 is the hottest, 1 the next
    #[arg(long, value_name = "RANK")]
    blame: Option<usize>,
}

fn main() -> Result<()> {
    let Cli { workload, arm, threads, dir, blame } = Cli::parse();
    check_instruments()?;
    let is_used = dir.read_dir().is_ok_and(|mut entries| entries.next().is_some());
    ensure!(!is_used, "{} is not empty, and each run makes its own store", dir.display());
    let subject = workload.set_up(arm, threads, &dir)?;
    let mut workers = (0..threads).map(|index| subject.worker(index)).collect::<Vec<_>>();
    let (tally, stacks) = turns::run(&mut workers, blame)?;
    drop(workers);
    subject.check()?;
    print!("{tally}");
    stacks.iter().for_each(|stack| eprintln!("{stack}"));
    ensure!(blame.is_none() || !stacks.is_empty(), "found no write to a shared line of that rank");
    Ok(())
}

/// A build that misses some kind of write would report too few.
fn check_instruments() -> Result<()> {
    let (word, mutex, shared) = (AtomicU64::new(0), Mutex::new(()), Arc::new(()));
    // Or the compiler would drop the writes that nobody can see.
    let (word, mutex, shared) = black_box((&word, &mutex, &shared));
    // Relaxed: no other thread sees the word.
    let kinds: [(&str, &dyn Fn(), usize); 7] = [
        ("load", &|| _ = word.load(Relaxed), 0),
        ("store", &|| word.store(1, Relaxed), 1),
        ("addition", &|| _ = word.fetch_add(1, Relaxed), 1),
        ("maximum", &|| _ = word.fetch_max(9, Relaxed), 1),
        ("failed exchange", &|| _ = word.compare_exchange(0, 1, Relaxed, Relaxed), 1),
        ("mutex", &|| drop(mutex.lock()), 2),
        ("reference count", &|| drop(Arc::clone(shared)), 2),
    ];
    for (kind, operation, expected) in kinds {
        let found = atomic_tracer::trace(operation).1.len();
        ensure!(
            found == expected,
            "this build counts {found} writes for a {kind}, not {expected}; \
             `cargo xtask bench sharing` builds it with its instruments"
        );
    }
    Ok(())
}
