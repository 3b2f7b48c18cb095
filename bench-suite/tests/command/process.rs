//! Running the command in a process of its own: this test binary, started again.

use std::io::{Read, stdin};
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Output, Stdio};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

const ARGS_VARIABLE: &str = "DBPARTS_BENCH_TEST_ARGS";

#[test]
#[ignore = "the child process of the other tests"]
fn child() {
    let Ok(args) = env::var(ARGS_VARIABLE) else { return };
    // The parent closes our input once it is ready.
    stdin().read_to_end(&mut Vec::new()).unwrap();
    let args = ["dbparts-bench"].into_iter().chain(args.split_whitespace()).map(Into::into);
    let code = dbparts_bench::run(args, crate::fakes::SUITES);
    std::process::exit(i32::from(code != ExitCode::SUCCESS));
}

/// An empty folder in which the command runs.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The command starts when the child's input is closed.
    pub fn spawn(&self, args: &str) -> Child {
        Command::new(env::current_exe().unwrap())
            .args(["process::child", "--exact", "--ignored", "--nocapture", "--quiet"])
            .env(ARGS_VARIABLE, args)
            .current_dir(&self.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    pub fn succeed(&self, args: &str) -> Printed {
        let output = self.spawn(args).wait_with_output().unwrap();
        assert!(output.status.success(), "{args}: {output:?}");
        output.into()
    }

    pub fn fail(&self, args: &str) -> Printed {
        let output = self.spawn(args).wait_with_output().unwrap();
        assert!(matches!(output.status.code(), Some(1 | 2)), "{args}: {output:?}");
        output.into()
    }

    /// Runs the command, and returns its JSON report.
    pub fn report(&self, args: &str) -> Value {
        self.succeed(&format!("{args} --json report.json"));
        self.last_report()
    }

    /// Saves `report` as `name`, as `--json` would.
    pub fn save(&self, name: &str, report: &Value) {
        fs::write(self.path(name), report.to_string()).unwrap();
    }

    pub fn last_report(&self) -> Value {
        serde_json::from_slice(&fs::read(self.path("report.json")).unwrap()).unwrap()
    }
}

pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Printed {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Printed {
    /// What the fake suites said they did.
    pub fn events(&self) -> Vec<&str> {
        self.stderr.lines().filter_map(|line| line.strip_prefix("event: ")).collect()
    }

    /// The lines of standard output, with single spaces between words.
    pub fn lines(&self) -> Vec<String> {
        let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        self.stdout.lines().map(squeeze).collect()
    }
}
