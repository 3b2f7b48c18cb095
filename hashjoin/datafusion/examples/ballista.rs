//! Runs a TPC-H query on a Ballista scheduler and two executors, each a process on loopback.
//!
//! `cargo run --example ballista [adaptive|static]` names one of Ballista's planners. The answer
//! goes to standard output, and each executor tells standard error which joins it runs.

use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use anyhow::{Context, Result, bail, ensure};
use ballista::prelude::{SessionConfigExt, SessionContextExt};
use ballista_core::JobId;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use ballista_core::utils::default_session_builder;
use ballista_executor::execution_engine::{
    DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor,
};
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionStateBuilder;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use hashjoin_datafusion::{SessionStateBuilderExt, SpillingJoinCodec};

const QUERY: usize = 3;
const TABLES: [&str; 3] = ["customer", "orders", "lineitem"];
const SCALE: f64 = 0.02;
const PARTITIONS: i32 = 4;
const HOST: Ipv4Addr = Ipv4Addr::LOCALHOST;
const PATIENCE: Duration = Duration::from_secs(120);

#[tokio::main]
async fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] | ["adaptive"] => client(true).await,
        ["static"] => client(false).await,
        ["scheduler"] => scheduler().await,
        ["executor", scheduler_port, dir] => executor(scheduler_port.parse()?, dir).await,
        _ => bail!("usage: ballista [adaptive|static]"),
    }
}

fn codec() -> SpillingJoinCodec {
    SpillingJoinCodec::new(Arc::new(BallistaPhysicalExtensionCodec::default()))
}

async fn scheduler() -> Result<()> {
    let listener = tokio::net::TcpListener::bind((HOST, 0)).await?;
    let config = SchedulerConfig {
        external_host: HOST.to_string(),
        bind_port: listener.local_addr()?.port(),
        // The static planner runs this rule, and the codec sends the operator on.
        override_session_builder: Some(Arc::new(|config| {
            let builder = SessionStateBuilder::from(default_session_builder(config)?);
            Ok(builder.with_spilling_hash_join().build())
        })),
        override_physical_codec: Some(Arc::new(codec())),
        ..SchedulerConfig::default()
    };
    serve_parent(config.bind_port);
    let cluster = BallistaCluster::new_from_config(&config).await?;
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config.into());
    Ok(start_grpc_service_with_listener(listener, scheduler.await?).await?)
}

async fn executor(scheduler_port: u16, dir: &str) -> Result<()> {
    let free = [TcpListener::bind((HOST, 0))?, TcpListener::bind((HOST, 0))?];
    let config = ExecutorProcessConfig {
        bind_host: HOST.to_string(),
        external_host: Some(HOST.to_string()),
        port: free[0].local_addr()?.port(),
        grpc_port: free[1].local_addr()?.port(),
        scheduler_host: HOST.to_string(),
        scheduler_port,
        vcores: 1,
        memory_pool_size: Some(256 << 20),
        work_dir: Some(dir.to_owned()),
        override_physical_codec: Some(Arc::new(codec().swap_on_arrival())),
        override_execution_engine: Some(Arc::new(Announcer(DefaultExecutionEngine::new()))),
        ..ExecutorProcessConfig::default()
    };
    drop(free);
    serve_parent(config.port);
    Ok(start_executor_process(Arc::new(config)).await?)
}

async fn client(is_adaptive: bool) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let scheduler = Server::start(&["scheduler"])?;
    let mut executors = Vec::new();
    for name in ["first", "second"] {
        let work_dir = dir.path().join(name);
        fs::create_dir(&work_dir)?;
        let port = scheduler.port.to_string();
        executors.push(Server::start(&["executor", &port, &work_dir.to_string_lossy()])?);
    }

    let config = SessionConfig::new_with_ballista()
        .with_target_partitions(PARTITIONS as usize)
        .set_bool("ballista.planner.adaptive.enabled", is_adaptive)
        // These two stop the planners from choosing a sort-merge join for fear of memory.
        .set_bool("datafusion.optimizer.prefer_hash_join", true)
        .set_u64("ballista.optimizer.hash_join_max_build_partition_bytes", 0)
        // These tables are small enough to broadcast. Shuffle them, as large ones would be.
        .set_u64("datafusion.optimizer.hash_join_single_partition_threshold", 0)
        .set_u64("datafusion.optimizer.hash_join_single_partition_threshold_rows", 0);
    let state = SessionStateBuilder::new_with_default_features().with_config(config).build();
    let url = format!("df://{HOST}:{}", scheduler.port);
    let session = SessionContext::remote_with_state(&url, state).await?;
    for table in TABLES {
        let files = dir.path().join(table);
        write_table(table, &files)?;
        session.register_parquet(table, files.to_string_lossy(), ParquetReadOptions::new()).await?;
    }

    let answer = session.sql(&tpch::query(QUERY)).await?.collect();
    let answer = tokio::time::timeout(PATIENCE, answer).await??;
    tpch::lines(&answer)?.iter().for_each(|line| println!("{line}"));
    Ok(())
}

fn write_table(table: &str, dir: &Path) -> Result<()> {
    fs::create_dir(dir)?;
    for part in 1..=PARTITIONS {
        let batches = tpch::generate(table, SCALE, part, PARTITIONS)?;
        let file = fs::File::create(dir.join(format!("{part}.parquet")))?;
        let mut writer = ArrowWriter::try_new(file, batches.schema(), None)?;
        for batch in batches {
            writer.write(&batch?)?;
        }
        writer.close()?;
    }
    Ok(())
}

/// This program again, in another role.
struct Server {
    process: Child,
    port: u16,
}

impl Server {
    fn start(args: &[&str]) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        let process = command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut server = Self { process, port: 0 };
        let output = BufReader::new(server.process.stdout.as_mut().expect("it is piped"));
        let port = output.lines().next().with_context(|| format!("the {} has ended", args[0]))?;
        server.port = port?.parse()?;

        let deadline = Instant::now() + PATIENCE;
        while TcpStream::connect((HOST, server.port)).is_err() {
            let is_running = server.process.try_wait()?.is_none();
            ensure!(is_running && Instant::now() < deadline, "the {} does not listen", args[0]);
            thread::sleep(Duration::from_millis(20));
        }
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Tells the parent the port, and ends with the parent even if that is killed.
fn serve_parent(port: u16) {
    println!("{port}");
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0)
    });
}

/// Only for show: a cluster needs no engine of its own.
struct Announcer(DefaultExecutionEngine);

impl ExecutionEngine for Announcer {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        dir: &str,
        config: &SessionConfig,
    ) -> datafusion::error::Result<Arc<dyn QueryStageExecutor>> {
        let mut joins = Vec::new();
        plan.apply(|node| {
            joins.extend(node.name().ends_with("JoinExec").then_some(node.name()));
            Ok(TreeNodeRecursion::Continue)
        })?;
        if !joins.is_empty() {
            let (id, joins) = (process::id(), joins.join(" "));
            // One write, so that the executors' lines do not mix.
            let line = format!("executor {id} runs stage {stage}: {joins}\n");
            eprint!("{line}");
        }
        self.0.create_query_stage_exec(job, stage, task, partitions, plan, dir, config)
    }
}
