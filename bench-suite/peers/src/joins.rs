//! Query engines beside `hashjoin`. Each runs in a Python process of its own, and times itself.

use std::cell::RefCell;
use std::env;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use arrow_ipc::writer::StreamWriter;
use dbparts_bench::harness::{Elapsed, Lazy, Plan, Run, Sample};
use dbparts_bench::suites::hashjoin::{Answer, Inputs, Workload, declare_with};

/// Names the Python that has the engines. `cargo xtask bench --peers` sets it.
const PYTHON_VARIABLE: &str = "DBPARTS_PEERS_PYTHON";
const INSTALL: &str = "sudo apt-get install python3-venv && cargo xtask bench --peers";

const ENGINES: [(&str, &str); 3] = [
    ("duckdb", "from its own tables in memory, with the build side fixed"),
    ("polars", "the streaming engine, with the build side fixed"),
    ("datafusion", "from record batches, a partition a thread, with the build side fixed"),
];

pub fn declare(plan: &mut Plan) {
    let mut found = Vec::new();
    for (engine, setup) in ENGINES {
        match script(engine).stderr(Stdio::null()).output() {
            Ok(output) if output.status.success() => {
                plan.peer(engine, String::from_utf8_lossy(&output.stdout).trim(), setup);
                found.push(engine);
            }
            _ => plan.missing_peer(engine, INSTALL),
        }
    }
    declare_with(plan, &|case, workload| {
        for &engine in &found {
            case.arm(format!("peer:{engine}"), arm(engine, workload));
        }
    });
}

fn script(engine: &str) -> Command {
    let mut command = Command::new(env::var_os(PYTHON_VARIABLE).unwrap_or("python3".into()));
    command.args(["-I", "-c", include_str!("../python/join.py"), engine]);
    command
}

fn arm(engine: &'static str, workload: &Workload) -> impl Fn(&Run) -> Result<Sample> + use<> {
    let (Workload { inputs, threads }, source) = (workload.clone(), workload.inputs.clone());
    let process =
        Lazy::new(move |run| Process::start(engine, source.get(run)?, threads).map(RefCell::new));
    move |run| {
        let inputs = inputs.get(run)?;
        let (elapsed, answer) = process.get(run)?.borrow_mut().join()?;
        ensure!(answer == inputs.answer, "got {answer:?} in place of {:?}", inputs.answer);
        Ok(Sample::rate(inputs.rows(), elapsed))
    }
}

/// An engine that holds the inputs. It ends when its standard input does.
struct Process {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Process {
    fn start(engine: &str, inputs: &Inputs, threads: usize) -> Result<Self> {
        let mut command = script(engine);
        command.arg(threads.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().context("cannot start Python")?;
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        let mut process = Self { child, answers };
        for side in [&inputs.build, &inputs.probe] {
            let mut pipe = BufWriter::new(process.child.stdin.as_mut().expect("it is piped"));
            let mut stream = StreamWriter::try_new(&mut pipe, &side[0].schema())?;
            side.iter().try_for_each(|batch| stream.write(batch))?;
            stream.finish()?;
            pipe.flush()?;
        }
        Ok(process)
    }

    fn join(&mut self) -> Result<(Elapsed, Answer)> {
        writeln!(self.child.stdin.as_mut().expect("it is piped"))?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        let [wall, cpu, rows, build, probe] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            bail!("the engine failed, for the reason printed above");
        };
        let answer = Answer { rows: rows.parse()?, sums: [build.parse()?, probe.parse()?] };
        let duration = |seconds: &str| anyhow::Ok(Duration::try_from_secs_f64(seconds.parse()?)?);
        Ok((Elapsed { wall: duration(wall)?, cpu: duration(cpu)? }, answer))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Closes its standard input first.
        _ = self.child.wait();
    }
}
