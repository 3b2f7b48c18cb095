//! The `datafusion` suite: TPC-H with DataFusion's hash join and with ours.

mod arm;
mod resident;
mod speed;

use std::process::ExitCode;

use dbparts_bench::harness::{Lazy, Plan, Suite};

/// What DataFusion's own benchmarks and command line use.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SUITE: Suite = Suite::new("datafusion", "TPC-H inside DataFusion", declare);

fn main() -> anyhow::Result<ExitCode> {
    match resident::Trial::of_this_process()? {
        Some(trial) => trial.serve().map(|()| ExitCode::SUCCESS),
        None => Ok(dbparts_bench::main(&[SUITE])),
    }
}

fn declare(plan: &mut Plan) {
    let scale = plan.size().pick(0.05, 1.0, 1.0);
    plan.note(format!("Scale {scale}. Both arms run one plan; planning is not timed."));
    let files = Lazy::new(move |run| {
        let dir = run.disk_dir()?;
        tpch::write_parquet(&dir, scale)?;
        Ok(dir)
    });
    speed::declare(plan, scale, &files);
    resident::declare(plan, &files);
}
