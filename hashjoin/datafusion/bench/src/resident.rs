//! The memory that the queries really take in a small pool. Each runs in a process of its own.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use datafusion::error::DataFusionError;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::SessionConfig;
use dbparts_bench::harness::{Lazy, Plan, Sample, ScratchDir};

use crate::arm::{ARMS, Join};

const POOL_BYTES: usize = 100 << 20;
const PATIENCE: Duration = Duration::from_secs(120);
/// The first argument of a process that runs a [`Trial`].
const TRIAL_FLAG: &str = "--trial";

pub fn declare(plan: &mut Plan, files: &Lazy<ScratchDir>) {
    if !cfg!(target_os = "linux") {
        return plan.note("Resident memory is measured on Linux only.");
    }
    for partitions in [2, 16] {
        let files = files.clone();
        let measure = move |&join: &Join, run: &_| {
            let dir = files.get(run)?.to_path_buf();
            let trial = |query| {
                let (sql, dir) = (tpch::query(query), dir.clone());
                Trial { join, sql, partitions, pool_bytes: POOL_BYTES, dir }.spawn()
            };
            let outcomes = tpch::QUERIES.map(trial).collect::<Result<Vec<_>>>()?;
            let finished = outcomes.iter().filter(|outcome| outcome.is_finished).count();
            let sample = Sample::new().higher("finished_queries", finished as f64);
            Ok(tpch::QUERIES.zip(outcomes).fold(sample, |sample, (query, outcome)| {
                sample.neutral(format!("q{query:02}_resident_bytes"), outcome.peak_bytes as f64)
            }))
        };
        plan.case(format!("resident/p{partitions}"))
            .about(format!("all queries from Parquet in {partitions} partitions and 100 MiB"))
            .note("The peak of a query that runs out of memory is that until it fails.")
            .only_counts()
            .arms(ARMS, measure);
    }
}

/// One query in a pool.
pub struct Trial {
    join: Join,
    sql: String,
    partitions: usize,
    pool_bytes: usize,
    dir: PathBuf,
}

struct Outcome {
    is_finished: bool,
    peak_bytes: u64,
}

impl Trial {
    /// The trial that this process was started for, if any.
    pub fn of_this_process() -> Result<Option<Self>> {
        let args: Vec<_> = env::args_os().skip(1).collect();
        let [flag, is_ours, sql, partitions, pool_bytes, dir] = &args[..] else { return Ok(None) };
        if flag != TRIAL_FLAG {
            return Ok(None);
        }
        Ok(Some(Self {
            join: if is_ours == "true" { Join::Ours } else { Join::Stock },
            sql: sql.to_string_lossy().into_owned(),
            partitions: partitions.to_string_lossy().parse()?,
            pool_bytes: pool_bytes.to_string_lossy().parse()?,
            dir: dir.into(),
        }))
    }

    fn spawn(&self) -> Result<Outcome> {
        let output = Command::new(env::current_exe()?)
            .args([TRIAL_FLAG, &(self.join == Join::Ours).to_string(), &self.sql])
            .args([self.partitions, self.pool_bytes].map(|number| number.to_string()))
            .arg(&self.dir)
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(output.status.success(), "this failed, as printed above: {}", self.sql);
        let line = String::from_utf8(output.stdout)?;
        let (is_finished, peak_bytes) = line.trim().split_once(' ').context("no outcome")?;
        Ok(Outcome { is_finished: is_finished.parse()?, peak_bytes: peak_bytes.parse()? })
    }

    /// Runs the query, and prints its [`Outcome`].
    pub fn serve(&self) -> Result<()> {
        let runtime = tokio::runtime::Runtime::new()?;
        let in_time = async { tokio::time::timeout(PATIENCE, self.finishes()).await };
        let is_finished = runtime.block_on(in_time).context("the query hangs")??;
        println!("{is_finished} {}", peak_resident_bytes()?);
        Ok(())
    }

    async fn finishes(&self) -> Result<bool> {
        let pool = RuntimeEnvBuilder::new().with_memory_limit(self.pool_bytes, 1.0);
        let builder = SessionStateBuilder::new()
            .with_config(SessionConfig::new().with_target_partitions(self.partitions))
            .with_runtime_env(pool.with_temp_file_path(&self.dir).build_arc()?);
        let session = self.join.session(builder);
        tpch::register_parquet(&self.dir, &session).await?;
        match session.sql(&self.sql).await?.collect().await {
            Ok(_) => Ok(true),
            Err(error) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => {
                Ok(false)
            }
            Err(error) => bail!(error),
        }
    }
}

/// Not from `getrusage`, whose figure starts at that of the parent process.
fn peak_resident_bytes() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kib = line.and_then(|line| line.split_whitespace().next()).context("no peak is kept")?;
    Ok(kib.parse::<u64>()? << 10)
}
