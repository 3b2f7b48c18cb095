//! A round on real files. Each life is a process, which reports its events through a pipe until it
//! gets `SIGKILL`. A copy of what it left is audited, and the next life recovers the files
//! themselves.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{self, ChildStdout};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, panic, thread};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use pagecache::fs::{Access, Caching, FileSystem, OsFileSystem, SimDisk};

use crate::audit::{Audit, ROOT, Scope};
use crate::counts::Counts;
use crate::database::{self, PRIMARY, backup_dir};
use crate::life::{World, live};
use crate::model::{Event, LifeNo, Model};
use crate::plan::{Plan, Sabotage};
use crate::supervisor::Scratch;

const SIGKILL: i32 = 9;
const EVENTS_PER_LIFE_MAX: usize = 1500;
/// Far more than the events before a kill and those that fit in the pipe.
const CALLS_PER_LIFE_MAX: usize = 20_000;
/// About as long as it takes to start and recover.
const OPENING_MICROS: u64 = 8_000;

pub fn run(plan: &Plan, scratch: &Scratch, counts: &mut Counts) -> Result<()> {
    let (root, mut model) = (scratch.path().join("stores"), Model::new());
    for life in plan.lives() {
        let mut rng = plan.fate_rng(life);
        let mut live_and_audit = || {
            kill_life(plan, life, scratch, &root, &mut model, counts, &mut rng)?;
            if let Some(mirror) = find_mirror(&root)? {
                counts.kills_with_mirror += 1;
                if plan.id.sabotage == Some(Sabotage::LostMirror) {
                    fs::remove_file(mirror)?;
                }
            }
            let disk = SimDisk::new(rng.u64(..));
            copy_dir(&root, &disk, ROOT.as_ref())?;
            let mut audit =
                Audit { plan, life, model: &model, damaged: None, counts, rng: &mut rng };
            audit.run(&disk, model.promises, Scope::ALL_COPIES).map(|end| model.forget_past(end))
        };
        live_and_audit().with_context(|| format!("life {}, with a real kill", life.0))?;
        match fs::remove_dir_all(backup_dir(&root, life)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            removed => removed?,
        }
    }
    counts.sightings += model.changes_sighted;
    Ok(fs::remove_dir_all(root)?)
}

fn kill_life(
    plan: &Plan,
    life: LifeNo,
    scratch: &Scratch,
    root: &Path,
    model: &mut Model,
    counts: &mut Counts,
    rng: &mut Rng,
) -> Result<()> {
    let mut pipe = BufReader::new(scratch.spawn(|command| {
        command.arg("victim").args(plan.id.args().split(' '));
        command.args(["--life", &life.0.to_string(), "--root"]).arg(root);
    })?);
    // The first life creates the stores, of which nothing is promised before it has.
    let (events_max, delay_micros) = match life.0 > 0 && rng.u8(..6) == 0 {
        true => (0, OPENING_MICROS),
        false => (rng.usize(1..EVENTS_PER_LIFE_MAX), 500),
    };
    let mut events = read_events(&mut pipe, events_max)?;
    thread::sleep(Duration::from_micros(rng.u64(..delay_micros)));
    let status = scratch.kill()?;
    events.extend(read_events(&mut pipe, usize::MAX)?);

    counts.real_kills += 1;
    counts.kills_while_opening += u64::from(events.is_empty());
    model.begin_life();
    for event in events {
        counts.note(&event);
        model.record(event)?;
    }
    ensure!(status.signal() == Some(SIGKILL), "the process ended by itself ({status})");
    model.end_life()
}

/// The mapped file of the primary's log, if the killed process had one.
fn find_mirror(root: &Path) -> io::Result<Option<PathBuf>> {
    let entries = fs::read_dir(root.join(PRIMARY).join("log"))?.collect::<io::Result<Vec<_>>>()?;
    Ok(entries.iter().map(|it| it.path()).find(|it| it.extension() == Some("mirror".as_ref())))
}

/// A line that the kill cut short was never told.
fn read_events(pipe: &mut BufReader<ChildStdout>, events_max: usize) -> Result<Vec<Event>> {
    let (mut events, mut line) = (Vec::new(), String::new());
    while events.len() < events_max && pipe.read_line(&mut line)? > 0 && line.ends_with('\n') {
        events.push(serde_json::from_str(&line)?);
        line.clear();
    }
    Ok(events)
}

/// Copies real files to a simulated disk, durably.
fn copy_dir(from: &Path, disk: &SimDisk, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let to = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            disk.create_dir(&to)?;
            copy_dir(&entry.path(), disk, &to)?;
        } else {
            let file = disk.open(&to, Access::CreateNew, Caching::Cached)?;
            file.write_all_at(&fs::read(entry.path())?, 0)?;
            file.sync()?;
        }
    }
    disk.sync_dir(to)
}

/// The body of the process that gets killed.
pub fn be_victim(plan: &Plan, life: LifeNo, root: PathBuf) -> Result<()> {
    panic::set_hook(Box::new(|panic| tell_parent(&Event::Failed(panic.to_string()))));
    let world = Victim { root };
    if life.0 == 0 {
        fs::create_dir(&world.root)?;
        database::create(plan, world.file_system(), &world.root)?;
    }
    live(plan, life, &world, CALLS_PER_LIFE_MAX)
}

struct Victim {
    root: PathBuf,
}

impl World for Victim {
    fn file_system(&self) -> Arc<dyn FileSystem> {
        Arc::new(OsFileSystem)
    }

    fn root(&self) -> &Path {
        &self.root
    }

    fn tell(&self, event: Event) {
        tell_parent(&event);
    }

    fn before_closing(&self) {}
}

fn tell_parent(event: &Event) {
    let line = serde_json::to_string(event).expect("an event is plain data") + "\n";
    if io::stdout().write_all(line.as_bytes()).is_err() {
        // The parent is gone, and nobody else will end this process.
        process::exit(1);
    }
}
