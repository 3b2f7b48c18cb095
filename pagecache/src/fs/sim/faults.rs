//! What happens to the I/Os that a test has chosen.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::ios::{Io, IoKind, Ios, ProcessId};
use super::survivors::Survivors;

/// What happens to a chosen I/O.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Fault {
    /// The process is killed in its place. A write may have stored its first blocks, and one
    /// through a mapping any stretch of its bytes.
    Kill,
    /// The power is cut in its place.
    PowerCut(Survivors),
    /// It fails and has no effect, except for a file's sync. That stores some of the unsynced
    /// sectors and forgets the rest, which the cache goes on showing but no later sync stores.
    Fail,
    /// Like [`Fault::Fail`], with an error of this kind.
    FailWith(io::ErrorKind),
    /// Like [`Fault::Fail`], but a write stores the first half of its bytes.
    FailHalfway,
    /// A read or write moves only some of its bytes, at least one. Other I/O is spared.
    Short,
    /// A sync of a file or directory succeeds without doing anything. Other I/O is spared. A crash
    /// test that still passes does not check that sync.
    SkipSync,
    /// A write succeeds without doing anything. Other I/O is spared, as by the next two.
    LoseWrite,
    /// A write succeeds, but stores zeros.
    WriteZeros,
    /// A write succeeds, but lands elsewhere in the file, a multiple of its length away. It is lost
    /// if the file has no such place.
    MisplaceWrite,
}

impl Fault {
    fn applies_to(&self, kind: IoKind) -> bool {
        match self {
            Self::Short => matches!(kind, IoKind::Read | IoKind::Write),
            Self::SkipSync => kind.is_sync(),
            Self::LoseWrite | Self::WriteZeros | Self::MisplaceWrite => kind == IoKind::Write,
            _ => true,
        }
    }
}

/// The record of an injected fault. Dropping it leaves the fault in place.
#[derive(Clone, Debug, Default)]
pub struct Injected {
    // Relaxed: it changes under the disk's lock, and publishes nothing.
    strikes: Arc<AtomicU64>,
}

impl Injected {
    /// The number of I/Os that the fault has struck.
    pub fn strikes(&self) -> u64 {
        self.strikes.load(Ordering::Relaxed)
    }
}

pub(super) type Hook = Arc<dyn Fn(&Io, ProcessId) + Send + Sync>;

struct Rule<T> {
    ios: Ios,
    seen: u64,
    action: T,
}

impl<T> Rule<T> {
    fn chooses(&mut self, io: &Io) -> bool {
        let covered = self.ios.covers(io.kind, &io.path);
        self.seen += u64::from(covered);
        covered && self.ios.positions.contains(&(self.seen - 1))
    }
}

/// The faults and hooks in force.
#[derive(Default)]
pub(super) struct Script {
    faults: Vec<Rule<(Fault, Injected)>>,
    hooks: Vec<Rule<Hook>>,
}

impl Script {
    pub fn inject(&mut self, ios: Ios, fault: Fault) -> Injected {
        let injected = Injected::default();
        self.faults.push(Rule { ios, seen: 0, action: (fault, injected.clone()) });
        injected
    }

    pub fn hook(&mut self, ios: Ios, hook: Hook) {
        self.hooks.push(Rule { ios, seen: 0, action: hook });
    }

    pub fn cancel_crashes(&mut self) {
        self.faults.retain(|rule| !matches!(rule.action.0, Fault::Kill | Fault::PowerCut(_)));
    }

    pub fn hooks_for(&mut self, io: &Io) -> Vec<Hook> {
        let chosen = |rule: &mut Rule<Hook>| rule.chooses(io).then(|| Arc::clone(&rule.action));
        self.hooks.iter_mut().filter_map(chosen).collect()
    }

    pub fn fault_for(&mut self, io: &Io) -> Option<Fault> {
        let mut first = None;
        for rule in &mut self.faults {
            if rule.chooses(io) && first.is_none() && rule.action.0.applies_to(io.kind) {
                rule.action.1.strikes.fetch_add(1, Ordering::Relaxed);
                first = Some(rule.action.0.clone());
            }
        }
        first
    }
}
