//! A round on the simulated disk.
//!
//! One fault ends each life, and the next goes on from what it left. Meanwhile the disk is forked
//! before some of its I/Os, and each fork is crashed too.

mod forks;
mod trouble;

use std::path::Path;
use std::sync::Arc;
use std::{mem, thread};

use anyhow::{Context, Result};
use fastrand::Rng;
use pagecache::fs::{Fault, FileSystem, IoKind, Ios, SimDisk, Survivors};
use parking_lot::Mutex;

use self::forks::{Fork, Forks};
use self::trouble::{Kind, Trouble, changes};
use crate::audit::{Audit, ROOT, Scope};
use crate::counts::Counts;
use crate::database::{self, BACKUP, PRIMARY, STANDBY, backup_dir};
use crate::life::{World, live};
use crate::model::{Event, LifeNo, Model, Promises};
use crate::plan::{Plan, Sabotage, pick};

const CALLS_PER_LIFE: usize = 400;

pub fn run(plan: &Plan, counts: &mut Counts) -> Result<()> {
    let (mut disk, mut model) = (SimDisk::new(plan.id.seed ^ plan.id.round), Model::new());
    database::create(plan, disk.file_system(), ROOT.as_ref())?;
    disk = disk.restart();
    for life in plan.lives().chain([plan.last_life()]) {
        let mut rng = plan.fate_rng(life);
        let world = Simulation::new(plan, life, &disk, &mut rng);
        let lived = live(plan, life, &world, CALLS_PER_LIFE);
        let judged = lived.and_then(|()| world.judge(plan, life, &mut model, counts, &mut rng));
        disk.heal();
        judged.with_context(|| format!("life {}, with {:?}", life.0, world.trouble.kind))?;
        disk = disk.restart();
        remove_files(&disk, &backup_dir(ROOT.as_ref(), life))?;
    }
    counts.sightings += model.changes_sighted;
    Ok(())
}

/// For a backup that has had its last audit, which each later fork would copy.
fn remove_files(disk: &SimDisk, dir: &Path) -> Result<()> {
    for file in disk.files().iter().filter(|file| file.starts_with(dir)) {
        disk.remove(file)?;
        disk.sync_dir(file.parent().expect("it lies in the directory"))?;
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Crash {
    PowerCut,
    Kill,
}

impl Crash {
    fn random(rng: &mut Rng) -> Self {
        pick(rng, [Self::PowerCut, Self::PowerCut, Self::PowerCut, Self::Kill])
    }

    fn fault(self) -> Fault {
        match self {
            Self::PowerCut => Fault::PowerCut(Survivors::random()),
            Self::Kill => Fault::Kill,
        }
    }

    fn strike(self, disk: &SimDisk, promises: &mut Promises, counts: &mut Counts) {
        match self {
            Self::PowerCut => {
                disk.cut_power(Survivors::random());
                promises.lose_cache();
                counts.power_cuts += 1;
            }
            Self::Kill => {
                disk.kill();
                counts.simulated_kills += 1;
            }
        }
    }
}

struct Simulation {
    disk: SimDisk,
    trouble: Arc<Trouble>,
    crash: Crash,
    /// Whether the crash waits until the stores have tried to close.
    closes: bool,
    events: Arc<Mutex<Vec<Event>>>,
    forks: Arc<Mutex<Forks>>,
}

impl Simulation {
    fn new(plan: &Plan, life: LifeNo, disk: &SimDisk, rng: &mut Rng) -> Self {
        let kind =
            if life == plan.last_life() { Kind::lasting(rng) } else { Kind::passing(plan, rng) };
        let crash = pick(rng, [Crash::PowerCut, Crash::Kill]);
        let world = Self {
            disk: disk.clone(),
            trouble: Arc::new(Trouble::arm(kind, crash.fault(), disk, rng)),
            crash,
            closes: rng.bool(),
            events: Arc::default(),
            forks: Arc::new(Mutex::new(Forks::new(rng.fork()))),
        };
        let (events, forks) = (Arc::clone(&world.events), Arc::clone(&world.forks));
        let trouble = Arc::clone(&world.trouble);
        disk.before(changes(), move |io, disk| {
            // Counted first, so that whatever these events promise was true before the fork.
            let events = events.lock().len();
            forks.lock().consider(io, disk, events, &trouble);
        });
        if plan.has_threads() {
            // A real sync takes long enough for the other threads to get far.
            disk.before(Ios::of(IoKind::Sync), |_, _| thread::yield_now());
        }
        if let Some(syncs) = plan.id.sabotage.and_then(skipped_syncs) {
            disk.inject(syncs, Fault::SkipSync);
        }
        world
    }

    /// Tells the model what happened, and audits every fork and then the disk itself.
    fn judge(
        &self,
        plan: &Plan,
        life: LifeNo,
        model: &mut Model,
        counts: &mut Counts,
        rng: &mut Rng,
    ) -> Result<()> {
        self.trouble.count(counts);
        model.begin_life();
        let mut promises_after = vec![model.promises];
        for event in mem::take(&mut *self.events.lock()) {
            counts.note(&event);
            model.record(event)?;
            promises_after.push(model.promises);
        }
        model.end_life()?;
        let mut last_promises = model.promises;
        let mut audit = Audit { plan, life, model, damaged: None, counts, rng };
        for Fork { disk, io, events, damaged } in mem::take(&mut self.forks.lock().taken) {
            let (crash, mut promises) = (Crash::random(audit.rng), promises_after[events]);
            crash.strike(&disk, &mut promises, audit.counts);
            audit.damaged = damaged;
            let scope = Scope::around(io.path(), audit.rng);
            audit
                .run(&disk, promises, scope)
                .with_context(|| format!("{crash:?} before {io:?}"))?;
        }
        self.crash.strike(&self.disk, &mut last_promises, audit.counts);
        audit.damaged = self.trouble.damaged_copy();
        audit.counts.lives_crashed += 1;
        let audited = audit.run(&self.disk, last_promises, Scope::ALL_COPIES);
        model.promises = last_promises;
        model.forget_past(audited.with_context(|| format!("{:?} at the end", self.crash))?);
        Ok(())
    }
}

impl World for Simulation {
    fn file_system(&self) -> Arc<dyn FileSystem> {
        self.disk.file_system()
    }

    fn root(&self) -> &Path {
        ROOT.as_ref()
    }

    fn tell(&self, event: Event) {
        let mut events = self.events.lock();
        events.push(event);
        self.trouble.after_events(events.len(), &self.disk);
    }

    fn has_failed(&self) -> bool {
        self.disk.has_crashed() || self.trouble.has_failed_an_io()
    }

    fn may_run_short(&self) -> bool {
        self.trouble.may_run_short()
    }

    fn is_damaged(&self) -> bool {
        self.trouble.damaged_copy().is_some()
    }

    fn before_closing(&self) {
        if !self.closes {
            self.disk.kill();
        }
    }
}

fn skipped_syncs(sabotage: Sabotage) -> Option<Ios> {
    let of_files = |dir: &str| Ios::of(IoKind::Sync).path_contains(dir);
    Some(match sabotage {
        Sabotage::LogSyncs => of_files(PRIMARY).path_contains(".seg"),
        Sabotage::PageSyncs => of_files(PRIMARY).path_contains(".pages"),
        Sabotage::DirSyncs => Ios::of(IoKind::SyncDir),
        Sabotage::StandbySyncs => of_files(STANDBY),
        Sabotage::BackupSyncs => of_files(BACKUP),
        Sabotage::EarlyAcks
        | Sabotage::LostMirror
        | Sabotage::EarlyReads
        | Sabotage::NoValidation
        | Sabotage::TornBatches => return None,
    })
}
