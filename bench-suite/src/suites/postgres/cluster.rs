//! A scratch PostgreSQL, reached only through a Unix socket in its own directory.

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::programs::{Programs, output};
use crate::harness::{Lazy, Run, ScratchDir, Server};

/// For the report.
pub const SETUP: &str = "on tmpfs, synchronous_commit off, through a Unix socket";
/// Sizes of `wal_buffers`.
pub const USUAL_BUFFERS: &str = "16MB";
pub const LARGE_BUFFERS: &str = "256MB";

const USER: &str = "bench";
const START_LIMIT: Duration = Duration::from_secs(60);

/// As in the proposals: nothing waits for a disk, and all data fits in the buffers.
const SETTINGS: [&str; 12] = [
    "listen_addresses=",
    "synchronous_commit=off",
    "shared_buffers=1GB",
    "max_wal_size=2GB",
    "max_connections=300",
    "max_locks_per_transaction=256",
    "max_parallel_workers_per_gather=0",
    // Keeps a parallel join's memory in the scratch directory.
    "dynamic_shared_memory_type=mmap",
    "autovacuum=off",
    "jit=off",
    "work_mem=1GB",
    "client_min_messages=warning",
];

pub struct Cluster {
    clients: Programs,
    // Dropped in this order.
    server: Server,
    dir: ScratchDir,
}

impl Cluster {
    /// A server of `programs` that starts when a run needs it. `clients` has its psql and pgbench.
    pub fn lazy(programs: &Programs, clients: &Programs, wal_buffers: &'static str) -> Lazy<Self> {
        let (programs, clients) = (programs.clone(), clients.clone());
        Lazy::new(move |run| Self::start(&programs, &clients, wal_buffers, run))
    }

    fn start(
        programs: &Programs,
        clients: &Programs,
        wal_buffers: &str,
        run: &Run,
    ) -> Result<Self> {
        let dir = run.tmpfs_dir()?;
        let (data, log) = (dir.join("data"), dir.join("log"));
        fs::create_dir(&data)?;
        let owner = unprivileged_owner()?;
        if let Some([user, group]) = owner {
            chown(&data, Some(user), Some(group))?;
        }
        let as_owner = |name| {
            let mut command = programs.command(name);
            command.current_dir(&data).arg("-D").arg(&data);
            if let Some([user, group]) = owner {
                command.uid(user).gid(group);
            }
            command
        };
        output(as_owner("initdb").args(["--auth=trust", "--no-sync", "--username", USER])).context(match owner {
            Some(_) => "under root the server runs as `nobody`, who must be able to read its installation",
            None => "cannot create a cluster",
        })?;
        let mut postgres = as_owner("postgres");
        // Only the owner can enter `data`, so only the owner can reach the socket.
        postgres.arg("-k").arg(&data).args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        postgres.arg("-c").arg(format!("wal_buffers={wal_buffers}"));
        let server = Server::start(postgres.stderr(File::create(&log)?))?;
        let mut cluster = Self { clients: clients.clone(), server, dir };
        cluster.wait_until_ready(&log)?;
        Ok(cluster)
    }

    fn wait_until_ready(&mut self, log: &Path) -> Result<()> {
        let start = Instant::now();
        while self.sql("postgres", &["select"]).is_err() {
            ensure!(
                !self.server.has_exited()? && start.elapsed() < START_LIMIT,
                "PostgreSQL did not start: {}",
                fs::read_to_string(log)?.trim()
            );
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    /// Creates a database and runs `statements` in it.
    pub fn create_database(&self, name: &str, statements: &[&str]) -> Result<()> {
        self.sql("postgres", &[&format!("create database {name}")])?;
        self.sql(name, statements).map(drop)
    }

    /// Runs `statements`, each a transaction of its own, and returns their bare results.
    pub fn sql(&self, database: &str, statements: &[&str]) -> Result<String> {
        let mut psql = self.client("psql", database);
        psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only"]);
        psql.arg("--set=ON_ERROR_STOP=1");
        output(psql.args(statements.iter().flat_map(|statement| ["--command", statement])))
    }

    /// `pgbench` with prepared statements, awaiting more arguments.
    pub fn pgbench(&self, database: &str, script: &str) -> Result<Command> {
        let path = self.dir.join("script.sql");
        fs::write(&path, format!("{script}\n"))?;
        let mut pgbench = self.client("pgbench", database);
        pgbench.args(["--no-vacuum", "--protocol=prepared", "--file"]).arg(path);
        Ok(pgbench)
    }

    fn client(&self, name: &str, database: &str) -> Command {
        let mut client = self.clients.command(name);
        client.env("PGHOST", self.dir.join("data")).env("PGUSER", USER).env("PGDATABASE", database);
        client
    }
}

/// The user and group ids to run the server as, if we are root, which it refuses.
fn unprivileged_owner() -> Result<Option<[u32; 2]>> {
    if !rustix::process::geteuid().is_root() {
        return Ok(None);
    }
    let id = |flag| anyhow::Ok(output(Command::new("id").args([flag, "nobody"]))?.parse()?);
    Ok(Some([id("-u")?, id("-g")?]))
}
