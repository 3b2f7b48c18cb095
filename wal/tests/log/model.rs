//! A model of what a log has promised, and random workloads that are held against it.

use std::sync::{Arc, Mutex};

use pagecache::fs::{SimDisk, Survivors};
use quickcheck::{Arbitrary, Gen, QuickCheck};
use wal::reference::Arm;
use wal::{Durability, FRAMING_BYTES, Log, LogError, Lsn};

use crate::support::{DIR, options_on, record};

#[derive(Clone, Debug)]
pub enum Op {
    /// A group with records of these lengths.
    Append(Vec<usize>, Durability),
    /// Drops up to this many records from the front.
    Trim(usize),
    /// Drops up to this many records from the back.
    Cut(usize),
    Reopen,
}

#[derive(Clone, Debug)]
struct Entry {
    start: u64,
    bytes: Arc<[u8]>,
    ends_group: bool,
}

impl Entry {
    fn end(&self) -> u64 {
        self.start + (FRAMING_BYTES + self.bytes.len()) as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    Kill,
    PowerCut,
}

/// What a log must hold if it crashes now. The call under way may or may not have had its effect.
#[derive(Clone, Debug, Default)]
pub struct Promise {
    entries: Vec<Entry>,
    start: u64,
    written: u64,
    synced: u64,
    trimming_to: Option<u64>,
    cutting_to: Option<u64>,
}

impl Promise {
    fn end(&self) -> u64 {
        self.entries.last().map_or(self.start, Entry::end)
    }

    /// Holds a log that was reopened after `crash` against the promise, and returns the new one.
    pub fn check(&self, log: &Log, crash: Crash) -> Result<Self, String> {
        let (start, end) = (log.start().get(), log.end().get());
        if start != self.start && Some(start) != self.trimming_to {
            return Err(format!("the log starts at {start}, not at {}", self.start));
        }
        let due = if crash == Crash::Kill { self.written } else { self.synced };
        let ends_group = self.entries.iter().any(|entry| entry.end() == end && entry.ends_group);
        if Some(end) != self.cutting_to && (end < due || !ends_group && end != self.start) {
            return Err(format!("the log ends at {end}, inside a group or before {due}"));
        }
        let mut kept = self.clone();
        kept.narrow(start, end);
        kept.check_records(log)?;
        Ok(kept)
    }

    fn check_records(&self, log: &Log) -> Result<(), String> {
        let mut reader = log.read_from(log.start()).map_err(|error| error.to_string())?;
        for entry in self.entries.iter().map(Some).chain([None]) {
            let read = reader.next().map_err(|error| error.to_string())?;
            let read = read.map(|r| (r.start().get(), r.end().get(), r.bytes(), r.ends_group()));
            if read != entry.map(|e| (e.start, e.end(), &*e.bytes, e.ends_group)) {
                return Err(format!("the record before {} differs", reader.position()));
            }
        }
        Ok(())
    }

    /// Notes that the log durably runs from `start` to `end`.
    fn narrow(&mut self, start: u64, end: u64) {
        self.entries.retain(|entry| (start..end).contains(&entry.start));
        self.entries.last_mut().into_iter().for_each(|last| last.ends_group = true);
        (self.start, self.written, self.synced) = (start, end, end);
        (self.trimming_to, self.cutting_to) = (None, None);
    }

    fn position_of(&self, index: usize) -> u64 {
        self.entries.get(index).map_or(self.end(), |entry| entry.start)
    }
}

/// Applies operations to a log, and keeps its promise up to date where a hook can see it.
pub struct Driver {
    pub arm: Option<Arm>,
    pub disk: SimDisk,
    pub log: Option<Log>,
    promise: Arc<Mutex<Promise>>,
    records_made: u64,
}

impl Driver {
    pub fn new(arm: Option<Arm>, disk: &SimDisk) -> Self {
        Self { arm, disk: disk.clone(), log: None, promise: Arc::default(), records_made: 0 }
    }

    /// A way to ask for the promise at any later moment.
    pub fn promises(&self) -> impl Fn() -> Promise + Send + Sync + use<> {
        let promise = self.promise.clone();
        move || promise.lock().unwrap().clone()
    }

    pub fn run(&mut self, ops: &[Op]) -> Result<(), LogError> {
        ops.iter().try_for_each(|op| self.apply(op))
    }

    fn apply(&mut self, op: &Op) -> Result<(), LogError> {
        let log = match &self.log {
            Some(log) => log.clone(),
            None => self.log.insert(options_on(self.arm, &self.disk).open(DIR)?).clone(),
        };
        match op {
            Op::Append(lens, durability) => self.append(&log, lens, *durability)?,
            Op::Trim(count) => {
                let start = self.with(|p| *p.trimming_to.insert(p.position_of(*count)));
                log.trim_front(Lsn::new(start))?;
                self.with(|p| {
                    p.entries.retain(|entry| entry.start >= start);
                    (p.start, p.trimming_to) = (start, None);
                });
            }
            Op::Cut(count) => {
                let kept = self.with(|p| p.entries.len().saturating_sub(*count));
                let end = self.with(|p| *p.cutting_to.insert(p.position_of(kept)));
                log.cut_back(Lsn::new(end))?;
                self.with(|p| p.narrow(p.start, end));
            }
            Op::Reopen => {
                log.close()?;
                self.with(|p| p.narrow(p.start, p.end()));
                self.log = None;
            }
        }
        // What the log says of itself is a promise too.
        self.with(|p| {
            assert_eq!((log.start().get(), log.end().get()), (p.start, p.end()));
            assert!(log.written().get() >= p.written && log.synced().get() >= p.synced);
            (p.written, p.synced) = (log.written().get(), log.synced().get());
        });
        Ok(())
    }

    fn append(&mut self, log: &Log, lens: &[usize], level: Durability) -> Result<(), LogError> {
        let mut group = Vec::new();
        for (index, &len) in lens.iter().enumerate() {
            self.records_made += 1;
            let bytes: Arc<[u8]> = record(self.records_made, len).into();
            group.push(bytes.clone());
            let ends_group = index + 1 == lens.len();
            self.with(|p| p.entries.push(Entry { start: p.end(), bytes, ends_group }));
        }
        let end = match &group[..] {
            [only] => log.append_with(only, level)?,
            _ => log.append_group_with(&group, level)?,
        };
        self.with(|p| {
            assert_eq!(end.get(), p.end());
            match level {
                Durability::Sync => (p.written, p.synced) = (p.end(), p.end()),
                Durability::Written => p.written = p.end(),
                Durability::Buffered => {}
            }
        });
        Ok(())
    }

    /// Crashes, reopens the log and holds it against the promise.
    pub fn crash(&mut self, crash: Crash) -> Result<(), String> {
        if crash == Crash::PowerCut {
            self.disk.cut_power(Survivors::random());
        }
        self.disk = self.disk.restart();
        let log = options_on(self.arm, &self.disk).open(DIR).map_err(|error| error.to_string())?;
        self.with(|promise| promise.check(&log, crash).map(|kept| *promise = kept))?;
        self.log = Some(log);
        Ok(())
    }

    fn with<T>(&self, change: impl FnOnce(&mut Promise) -> T) -> T {
        change(&mut self.promise.lock().unwrap())
    }
}

#[derive(Clone, Debug)]
enum Step {
    Op(Op),
    Crash(Crash),
    Read,
}

impl Arbitrary for Step {
    fn arbitrary(g: &mut Gen) -> Self {
        let mut below = |bound: usize| usize::arbitrary(g) % bound;
        match below(20) {
            0 => Self::Crash(Crash::Kill),
            1 | 2 => Self::Crash(Crash::PowerCut),
            3 => Self::Read,
            4 => Self::Op(Op::Reopen),
            5 | 6 => Self::Op(Op::Trim(below(12))),
            7 | 8 => Self::Op(Op::Cut(below(5))),
            _ => {
                let count = [0, 1, 1, 1, 2, 5][below(6)];
                // Lengths repeat, so that new records often line up with abandoned ones.
                let lens =
                    (0..count).map(|_| [0, 120, 120, 120, below(500), below(5000)][below(6)]);
                let lens = lens.collect();
                let levels = [Durability::Sync, Durability::Written, Durability::Buffered];
                Self::Op(Op::Append(lens, levels[below(3)]))
            }
        }
    }
}

fn follow_steps(arm: Option<Arm>, seed: u64, steps: &[Step]) -> Result<(), String> {
    let mut driver = Driver::new(arm, &SimDisk::new(seed));
    for step in steps {
        match (step, &driver.log) {
            (Step::Op(op), _) => driver.apply(op).map_err(|error| error.to_string())?,
            (Step::Crash(crash), _) => driver.crash(*crash)?,
            (Step::Read, Some(log)) => driver.promises()().check_records(log)?,
            (Step::Read, None) => {}
        }
    }
    driver.crash(Crash::PowerCut)
}

fn the_log_agrees_with_its_model(arm: Option<Arm>) {
    let property: fn(u64, Vec<Step>) -> Result<(), String> = match arm {
        None => |seed, steps| follow_steps(None, seed, &steps),
        Some(_) => |seed, steps| follow_steps(Some(Arm::Baseline), seed, &steps),
    };
    QuickCheck::new().rng(Gen::from_size_and_seed(80, 1)).tests(400).quickcheck(property);
}

on_every_arm!(the_log_agrees_with_its_model);
