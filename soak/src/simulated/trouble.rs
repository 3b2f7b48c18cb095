//! What befalls a life before its crash.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fastrand::Rng;
use pagecache::fs::{Fault, Injected, IoKind, Ios, SimDisk};

use crate::audit::SCRATCH;
use crate::counts::Counts;
use crate::database::{BACKUP, PRIMARY, STANDBY};
use crate::plan::{Plan, pick};

/// About as many as the calls of a life make.
const CHANGES_PER_LIFE: u64 = 1000;
const EVENTS_PER_LIFE: usize = 1200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The crash comes in the middle of an I/O.
    SuddenCrash,
    /// A write, a sync or a change of a name fails, once or for good.
    FailedChange,
    FailedSync,
    FailedReads,
    /// Some I/Os of the scratch files fail, or their writes are lost.
    FailedScratch,
    ShortTransfers,
    FullDisk,
    NoDescriptors,
    /// Writes to the data files of this copy succeed, but are lost, zeroed or misplaced.
    SilentFaults(&'static str),
}

impl Kind {
    /// One that the next life can recover from.
    pub fn passing(plan: &Plan, rng: &mut Rng) -> Self {
        use Kind::*;
        if plan.uses_scratch() && rng.u8(..6) == 0 {
            return FailedScratch;
        }
        let failure = pick(rng, [FailedChange, FailedSync, FailedReads, ShortTransfers]);
        let shortage = pick(rng, [FullDisk, FullDisk, NoDescriptors]);
        pick(rng, [SuddenCrash, SuddenCrash, failure, failure, shortage])
    }

    /// One that may damage a store for good.
    pub fn lasting(rng: &mut Rng) -> Self {
        Self::SilentFaults(pick(rng, [PRIMARY, PRIMARY, PRIMARY, PRIMARY, STANDBY, BACKUP]))
    }
}

/// A lack of space or of descriptors, from one of a life's events to another.
struct Shortage {
    begins: usize,
    ends: usize,
    /// The bytes or descriptors that are left when it begins.
    slack: u32,
    is_over: AtomicBool,
}

impl Shortage {
    fn new(slack: u32, rng: &mut Rng) -> Self {
        let begins = if rng.u8(..4) == 0 { 0 } else { rng.usize(..EVENTS_PER_LIFE / 2) };
        let ends = begins + rng.usize(1..EVENTS_PER_LIFE);
        Self { begins, ends, slack, is_over: false.into() }
    }
}

pub struct Trouble {
    pub kind: Kind,
    failures: Vec<Injected>,
    /// Lost, zeroed and misplaced writes.
    silent_faults: [Injected; 3],
    shortage: Option<Shortage>,
}

impl Trouble {
    pub fn arm(kind: Kind, crash: Fault, disk: &SimDisk, rng: &mut Rng) -> Self {
        let mut trouble =
            Self { kind, failures: Vec::new(), silent_faults: Default::default(), shortage: None };
        let change = rng.u64(..CHANGES_PER_LIFE);
        let mut fail = |ios, fault| trouble.failures.push(disk.inject(ios, fault));
        match kind {
            Kind::SuddenCrash => _ = disk.inject(changes().nth(change), crash),
            Kind::FailedChange => {
                let ios = changes().skip(change).take(pick(rng, [1, u64::MAX]));
                let no_space = Fault::FailWith(ErrorKind::StorageFull);
                fail(ios, [Fault::Fail, Fault::FailHalfway, no_space][rng.usize(..3)].clone());
            }
            Kind::FailedSync => fail(Ios::of(IoKind::Sync).nth(change / 5), Fault::Fail),
            Kind::FailedReads => {
                for _ in 0..4 {
                    fail(Ios::of(IoKind::Read).nth(rng.u64(..2 * CHANGES_PER_LIFE)), Fault::Fail);
                }
            }
            Kind::FailedScratch => {
                let (kind, fault, ios) = match rng.u8(..5) {
                    0 => (IoKind::Create, Fault::Fail, 10),
                    1 => (IoKind::Read, Fault::Fail, 300),
                    2 => (IoKind::Write, Fault::LoseWrite, 300),
                    _ => (IoKind::Write, Fault::FailHalfway, 300),
                };
                let ios = Ios::of(kind).path_contains(SCRATCH).skip(rng.u64(..ios));
                fail(ios.take(pick(rng, [1, 8, u64::MAX])), fault);
            }
            Kind::ShortTransfers => _ = disk.inject(Ios::all().skip(change), Fault::Short),
            Kind::FullDisk => {
                let slack_max = pick(rng, [1, 64 << 10, 1 << 20]);
                trouble.shortage = Some(Shortage::new(rng.u32(..slack_max), rng));
            }
            Kind::NoDescriptors => {
                trouble.shortage = Some(Shortage::new(pick(rng, [0, 0, 1, 2, 8]), rng));
            }
            Kind::SilentFaults(copy) => {
                trouble.silent_faults = [Fault::LoseWrite, Fault::WriteZeros, Fault::MisplaceWrite]
                    .map(|fault| disk.inject(some_page_writes(copy, rng), fault));
            }
        }
        trouble.after_events(0, disk);
        trouble
    }

    /// Begins or ends a shortage, if the time has come.
    pub fn after_events(&self, events: usize, disk: &SimDisk) {
        let Some(shortage) = &self.shortage else { return };
        let leave = |slack: u32| match self.kind {
            Kind::FullDisk => disk.set_capacity(disk.used_bytes() + u64::from(slack)),
            _ => disk.limit_descriptors(slack as usize),
        };
        if events == shortage.begins {
            leave(shortage.slack);
        } else if events == shortage.ends {
            leave(u32::MAX);
            shortage.is_over.store(true, SeqCst);
        }
    }

    pub fn has_failed_an_io(&self) -> bool {
        self.failures.iter().any(|failure| failure.strikes() > 0)
    }

    pub fn may_run_short(&self) -> bool {
        self.shortage.as_ref().is_some_and(|shortage| !shortage.is_over.load(SeqCst))
    }

    /// The copy that a silent fault has struck so far.
    pub fn damaged_copy(&self) -> Option<&'static str> {
        let Kind::SilentFaults(copy) = self.kind else { return None };
        self.silent_faults.iter().any(|fault| fault.strikes() > 0).then_some(copy)
    }

    pub fn count(&self, counts: &mut Counts) {
        let [lost, zeroed, misplaced] = self.silent_faults.each_ref().map(Injected::strikes);
        counts.lost_writes += lost;
        counts.zeroed_writes += zeroed;
        counts.misplaced_writes += misplaced;
        let failed_ios: u64 = self.failures.iter().map(Injected::strikes).sum();
        counts.failed_ios += failed_ios;
        counts.failed_scratch_ios += if self.kind == Kind::FailedScratch { failed_ios } else { 0 };
        counts.full_disks += u64::from(self.kind == Kind::FullDisk);
        counts.descriptor_limits += u64::from(self.kind == Kind::NoDescriptors);
    }
}

/// The I/Os that change what a crash may leave, which is nothing of a scratch file.
pub fn changes() -> Ios {
    Ios::changes().path_lacks(SCRATCH)
}

fn some_page_writes(copy: &str, rng: &mut Rng) -> Ios {
    // A backup writes each file in a piece or two.
    let writes = if copy == BACKUP { 4 } else { pick(rng, [20, 100, 500]) };
    let ios = Ios::of(IoKind::Write).path_contains(copy).path_contains(".pages");
    ios.skip(rng.u64(..writes)).take(pick(rng, [1, 1, 4]))
}
