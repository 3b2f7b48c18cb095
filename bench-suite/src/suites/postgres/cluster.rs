//! A scratch PostgreSQL, reached only through a Unix socket in its own directory.

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};

use crate::harness::{Run, ScratchDir, Server};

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

/// The folder of PostgreSQL's programs.
#[derive(Clone)]
pub struct Programs(PathBuf);

impl Programs {
    /// Beside the first `initdb` on the path, or else under `pg_config --bindir`.
    pub fn find() -> Option<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let configured = output(Command::new("pg_config").arg("--bindir")).ok().map(PathBuf::from);
        let initdbs = env::split_paths(&path).chain(configured).map(|dir| dir.join("initdb"));
        let dirs = initdbs.filter_map(|initdb| Some(initdb.canonicalize().ok()?.parent()?.into()));
        let has_all = |programs: &Self| {
            ["postgres", "psql", "pgbench"].iter().all(|name| programs.0.join(name).is_file())
        };
        dirs.map(Self).find(has_all)
    }

    pub fn version(&self) -> Result<String> {
        let text = output(self.command("postgres").arg("--version"))?;
        Ok(text.split(' ').nth(2).unwrap_or(&text).to_owned())
    }

    /// Without the user's `PG*` variables, which could lead a client to another server.
    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(self.0.join(name));
        for (variable, _) in env::vars_os() {
            if variable.as_encoded_bytes().starts_with(b"PG") {
                command.env_remove(variable);
            }
        }
        command.env("LC_ALL", "C").stdin(Stdio::null());
        command
    }
}

pub struct Cluster {
    programs: Programs,
    // Dropped in this order.
    server: Server,
    dir: ScratchDir,
}

impl Cluster {
    pub fn start(programs: &Programs, wal_buffers: &str, run: &Run) -> Result<Self> {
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
        output(as_owner("initdb").args(["--auth=trust", "--no-sync", "--username", USER]))?;
        let mut postgres = as_owner("postgres");
        // Only the owner can enter `data`, so only the owner can reach the socket.
        postgres.arg("-k").arg(&data).args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        postgres.arg("-c").arg(format!("wal_buffers={wal_buffers}"));
        let server = Server::start(postgres.stderr(File::create(&log)?))?;
        let mut cluster = Self { programs: programs.clone(), server, dir };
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
        let mut client = self.programs.command(name);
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

/// What `command` prints, on standard output and then on standard error.
pub fn output(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned();
    ensure!(output.status.success(), "{program} failed: {text}");
    Ok(text)
}

/// The number that follows the last `label` in `text`.
pub fn number_after(text: &str, label: &str) -> Result<f64> {
    let rest = text.rsplit_once(label).map(|(_, rest)| rest.trim_start());
    let number = rest.and_then(|rest| rest.split([' ', '\n', '/']).next()?.parse().ok());
    number.with_context(|| format!("no number follows `{label}` in: {text}"))
}
