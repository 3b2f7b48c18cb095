//! Loom models of the shipped [`History`], with plain locks for the gate and the latches.

use std::sync::Arc;

use loom::thread::{self, JoinHandle};
use pagecache::{Lsn, PageNo};

use super::history::{Generation, History, Need};
use crate::sync::RwLock;
use crate::sync::atomic::{AtomicU64, Ordering};

/// A file of two pages. A page holds nothing but its stamp, and each commit changes both.
struct World {
    gate: RwLock<()>,
    log_end: AtomicU64,
    pages: [RwLock<u64>; 2],
    history: History<(), Arc<u64>>,
    /// A clone of each version that was offered to the history, to tell whether that still has it.
    offered: std::sync::Mutex<Vec<Arc<u64>>>,
}

#[derive(Clone, Copy)]
struct Snapshot {
    position: u64,
    generation: Generation,
}

impl World {
    fn spawn(self: &Arc<Self>, work: impl FnOnce(&Self) + 'static) -> JoinHandle<()> {
        let world = Arc::clone(self);
        thread::spawn(move || work(&world))
    }

    fn commit(&self) {
        let mut pages = self.pages.each_ref().map(RwLock::write);
        let _inside = self.gate.read();
        for (page, stamp) in (0..).map(PageNo::new).zip(&pages) {
            if self.history.may_need(Lsn::new(**stamp))
                && self.history.need(page, |()| Need::Bytes) == Need::Bytes
            {
                let version = Arc::new(**stamp);
                self.offered.lock().unwrap().push(Arc::clone(&version));
                self.history.keep(page, version);
            }
        }
        let end = self.log_end.fetch_add(1, Ordering::Relaxed) + 1;
        pages.iter_mut().for_each(|stamp| **stamp = end);
    }

    fn take(&self) -> Snapshot {
        let _closed = self.gate.write();
        let position = self.log_end.load(Ordering::Relaxed);
        Snapshot { position, generation: self.history.watch(Lsn::new(position), ()) }
    }

    /// Reads both pages as `FileState::copy_at` does, and ends the snapshot.
    fn read_and_end(&self, Snapshot { position, generation }: Snapshot) {
        for (page, latch) in (0..).map(PageNo::new).zip(&self.pages) {
            let find = || self.history.find(page, generation).map(|version| *version);
            let seen = find().unwrap_or_else(|| {
                let stamp = *latch.read();
                if stamp <= position { stamp } else { find().unwrap_or(stamp) }
            });
            assert_eq!(seen, position, "the snapshot sees another state");
        }
        self.history.unwatch(generation);
    }
}

/// The scenario must end its snapshots, and no version may outlive them.
fn check(scenario: fn(&Arc<World>)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(move || {
        let world = Arc::new(World {
            gate: RwLock::new(()),
            log_end: AtomicU64::new(1),
            pages: [1, 1].map(RwLock::new),
            history: History::new(),
            offered: Default::default(),
        });
        scenario(&world);
        let offered = world.offered.lock().unwrap();
        assert!(offered.iter().all(|version| Arc::strong_count(version) == 1), "a version leaks");
    });
}

#[test]
fn a_snapshot_that_is_taken_beside_commits_sees_one_state() {
    check(|world| {
        let writer = world.spawn(|world| (0..2).for_each(|_| world.commit()));
        world.read_and_end(world.take());
        writer.join().unwrap();
    });
}

#[test]
fn a_reader_keeps_its_state_while_a_newer_snapshot_comes_and_goes_beside_a_commit() {
    check(|world| {
        let older = world.take();
        let writer = world.spawn(World::commit);
        let newer = world.spawn(|world| world.history.unwatch(world.take().generation));
        world.read_and_end(older);
        [writer, newer].into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn ending_a_snapshot_beside_a_commit_takes_nothing_from_a_newer_one() {
    check(|world| {
        let older = world.take();
        let writer = world.spawn(|world| (0..2).for_each(|_| world.commit()));
        let newer = world.take();
        world.history.unwatch(older.generation);
        world.read_and_end(newer);
        writer.join().unwrap();
    });
}
