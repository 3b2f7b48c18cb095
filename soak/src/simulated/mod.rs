//! A round on the simulated disk.
//!
//! One fault ends each life, and the next goes on from what it left. Meanwhile the disk is forked
//! before some of its I/Os, and each fork is crashed too.

mod forks;

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::{mem, thread};

use anyhow::{Context, Result};
use fastrand::Rng;
use pagecache::fs::{Fault, FileSystem, Injected, IoKind, Ios, SimDisk, Survivors};
use parking_lot::Mutex;

use self::forks::{Fork, Forks};
use crate::audit::{Audit, ROOT, Scope};
use crate::counts::Counts;
use crate::database::{self, BACKUP, PRIMARY, STANDBY};
use crate::life::{World, live};
use crate::model::{Event, LifeNo, Model, Promises};
use crate::plan::{Plan, Sabotage, pick};

const CALLS_PER_LIFE: usize = 400;
/// About as many as those calls make.
const CHANGES_PER_LIFE: u64 = 800;

pub fn run(plan: &Plan, counts: &mut Counts) -> Result<()> {
    let (mut disk, mut model) = (SimDisk::new(plan.id.seed ^ plan.id.round), Model::default());
    database::create(plan, disk.file_system(), ROOT.as_ref())?;
    for life in plan.lives() {
        let mut rng = plan.fate_rng(life);
        disk = disk.restart();
        let world = Simulation::new(plan, &disk, &mut rng);
        let lived = live(plan, life, &world, CALLS_PER_LIFE);
        let judged = lived.and_then(|()| world.judge(plan, life, &mut model, counts, &mut rng));
        disk.heal();
        judged.with_context(|| format!("life {}, with {:?}", life.0, world.trouble))?;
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

/// What befalls a life before its crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trouble {
    /// The crash comes in the middle of an I/O.
    SuddenCrash,
    /// A write, a sync or a change of a name fails, once or for good.
    FailedChange,
    FailedSync,
    FailedReads,
    ShortTransfers,
    FullDisk,
}

struct Simulation {
    disk: SimDisk,
    trouble: Trouble,
    crash: Crash,
    /// Whether the crash waits until the stores have tried to close.
    closes: bool,
    failures: Vec<Injected>,
    events: Arc<Mutex<Vec<Event>>>,
    forks: Arc<Mutex<Forks>>,
}

impl Simulation {
    fn new(plan: &Plan, disk: &SimDisk, rng: &mut Rng) -> Self {
        use Trouble::*;
        let lesser = pick(rng, [FailedChange, FailedSync, FailedReads, ShortTransfers, FullDisk]);
        let mut world = Self {
            disk: disk.clone(),
            trouble: pick(rng, [SuddenCrash, SuddenCrash, lesser, lesser, lesser]),
            crash: pick(rng, [Crash::PowerCut, Crash::Kill]),
            closes: rng.bool(),
            failures: Vec::new(),
            events: Arc::default(),
            forks: Arc::new(Mutex::new(Forks::new(rng.fork()))),
        };
        world.arm(rng);
        let (events, forks) = (Arc::clone(&world.events), Arc::clone(&world.forks));
        disk.before(Ios::changes(), move |io, disk| {
            // Counted first, so that whatever these events promise was true before the fork.
            let events = events.lock().len();
            forks.lock().consider(io, disk, events);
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

    fn arm(&mut self, rng: &mut Rng) {
        let (disk, change) = (&self.disk, rng.u64(..CHANGES_PER_LIFE));
        let mut fail = |ios, fault| self.failures.push(disk.inject(ios, fault));
        match self.trouble {
            Trouble::SuddenCrash => _ = disk.inject(Ios::changes().nth(change), self.crash.fault()),
            Trouble::FailedChange => {
                let ios = Ios::changes().skip(change).take(pick(rng, [1, u64::MAX]));
                let no_space = Fault::FailWith(ErrorKind::StorageFull);
                fail(ios, [Fault::Fail, Fault::FailHalfway, no_space][rng.usize(..3)].clone());
            }
            Trouble::FailedSync => fail(Ios::of(IoKind::Sync).nth(change / 5), Fault::Fail),
            Trouble::FailedReads => {
                for _ in 0..4 {
                    fail(Ios::of(IoKind::Read).nth(rng.u64(..2 * CHANGES_PER_LIFE)), Fault::Fail);
                }
            }
            Trouble::ShortTransfers => _ = disk.inject(Ios::all().skip(change), Fault::Short),
            Trouble::FullDisk => disk.set_capacity(disk.used_bytes() + rng.u64(..1 << 20)),
        }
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
        let failed_ios = self.failures.iter().map(Injected::strikes).sum::<u64>();
        counts.failed_ios += failed_ios;
        counts.full_disks += u64::from(self.trouble == Trouble::FullDisk);

        model.begin_life();
        let mut promises_after = vec![model.promises];
        for event in mem::take(&mut *self.events.lock()) {
            counts.note(&event);
            model.record(event)?;
            promises_after.push(model.promises);
        }
        let mut audit = Audit { plan, life, history: &model.history, counts, rng };
        for Fork { disk, io, events } in mem::take(&mut self.forks.lock().taken) {
            let (crash, mut promises) = (Crash::random(audit.rng), promises_after[events]);
            crash.strike(&disk, &mut promises, audit.counts);
            let scope = Scope::around(io.path(), audit.rng);
            audit
                .run(&disk, promises, scope)
                .with_context(|| format!("{crash:?} before {io:?}"))?;
        }
        self.crash.strike(&self.disk, &mut model.promises, audit.counts);
        audit.counts.lives_crashed += 1;
        let audited = audit.run(&self.disk, model.promises, Scope::ALL_COPIES);
        audited.with_context(|| format!("{:?} at the end", self.crash))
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
        self.events.lock().push(event);
    }

    fn has_failed(&self) -> bool {
        self.disk.has_crashed()
            || self.trouble == Trouble::FullDisk
            || self.failures.iter().any(|failure| failure.strikes() > 0)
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
        Sabotage::EarlyAcks => return None,
    })
}
