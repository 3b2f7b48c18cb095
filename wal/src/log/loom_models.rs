//! Loom models of the shipped log, on a tiny ring with two lanes.

use std::sync::Arc;
use std::task::{Wake, Waker};

use loom::thread::{self, JoinHandle, Thread};
use pagecache::Lsn;
use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors};

use super::ring::Ring;
use super::watermark::{Turn, Watch, Watermark};
use super::{Durability, Log, LogError, LogOptions};

/// A log on a disk of its own.
#[derive(Clone)]
struct World {
    disk: SimDisk,
    log: Log,
}

impl World {
    fn spawn<T: Send + 'static>(&self, work: fn(&Self) -> T) -> JoinHandle<T> {
        let world = self.clone();
        spawn(move || work(&world))
    }

    /// Appends `len` times `byte`, and checks that the record is as durable as was asked.
    fn commit(&self, byte: u8, len: usize, durability: Durability) -> Result<Lsn, LogError> {
        let end = self.log.append_with(&vec![byte; len], durability)?;
        let disk = self.disk.fork(0);
        match durability {
            Durability::Sync => disk.cut_power(Survivors::none()),
            Durability::Written => {}
            Durability::Buffered => return Ok(end),
        }
        let has_record = |path: String, end_offset: u64| {
            let (file, end) = (disk.contents(path).unwrap_or_default(), end_offset as usize);
            (0..len).all(|back| file.get(end.wrapping_sub(1 + back)) == Some(&byte))
        };
        let segments = &self.log.shared.storage.segments;
        let in_segment = has_record("/log/0000000000000000.seg".into(), segments.offset(end.get()));
        // No model appends enough to a mirror to wrap it.
        assert!(in_segment || has_record(format!("/log/{}", segments.mirror_name()), end.get()));
        Ok(end)
    }

    /// The first byte of each record, sorted. Reading verifies the rest.
    fn first_bytes(&self) -> Vec<u8> {
        let mut reader = self.log.read_from(self.log.start()).unwrap();
        let mut bytes: Vec<u8> =
            std::iter::from_fn(|| reader.next().unwrap().map(|r| r.bytes()[0])).collect();
        bytes.sort_unstable();
        bytes
    }
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::Builder::new().stack_size(1 << 14).spawn(work).unwrap()
}

fn model(preemptions: usize) -> loom::model::Builder {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.max_branches = 10_000;
    model
}

fn check(preemptions: usize, scenario: fn(&World)) {
    check_with(preemptions, |options| options.ring_bytes(64).mirror(false), scenario);
}

/// The log's mirror has 64 bytes, and holds one record already.
fn check_mirrored(preemptions: usize, scenario: fn(&World)) {
    check_with(
        preemptions,
        |options| options.ring_bytes(256),
        move |world| {
            world.commit(0, 4, Durability::Written).unwrap();
            scenario(world);
        },
    );
}

fn check_with(
    preemptions: usize,
    choose: fn(LogOptions) -> LogOptions,
    scenario: impl Fn(&World) + Copy + Send + Sync + 'static,
) {
    // The model's first thread has too small a stack for a log.
    let run = move || {
        let disk = SimDisk::new(0);
        let options = LogOptions::new().file_system(disk.file_system()).background(false);
        let log = choose(options).segment_bytes(512).open("/log").unwrap();
        let world = World { disk, log };
        scenario(&world);
        // Spares the model the close.
        world.log.poison();
    };
    model(preemptions).check(move || spawn(run).join().unwrap());
}

#[test]
fn a_flush_waits_for_every_earlier_reservation() {
    check(3, |world| {
        let other = world.spawn(|world| world.commit(1, 4, Durability::Buffered));
        world.commit(2, 4, Durability::Written).unwrap();
        other.join().unwrap().unwrap();
        assert_eq!(world.first_bytes(), [1, 2]);
    });
}

#[test]
fn a_copy_to_the_mirror_waits_for_every_earlier_reservation() {
    check_mirrored(2, |world| {
        let other = world.spawn(|world| world.commit(1, 4, Durability::Written));
        let end = world.commit(2, 4, Durability::Written).unwrap().get() as usize;
        let mirror = world.disk.contents(world.log.shared.storage.segments.mirror_path()).unwrap();
        assert!(mirror[12..end].chunks(12).all(|record| record[11] != 0));
        other.join().unwrap().unwrap();
    });
}

#[test]
fn ring_space_is_not_reused_while_it_is_copied_to_the_mirror() {
    check_mirrored(2, |world| {
        let other = world.spawn(|world| {
            (1..=3).try_for_each(|byte| world.commit(byte, 80, Durability::Buffered).map(drop))
        });
        world.log.append_with(&[4; 4], Durability::Written).unwrap();
        other.join().unwrap().unwrap();
        assert_eq!(world.first_bytes(), [0, 1, 2, 3, 4]);
    });
}

#[test]
fn a_commit_survives_the_removal_of_the_mirror() {
    check_mirrored(2, |world| {
        let other = world.spawn(|world| world.log.shared.remove_mirror());
        let end = world.commit(1, 4, Durability::Written).unwrap();
        other.join().unwrap().unwrap();
        let (segments, disk) = (&world.log.shared.storage.segments, &world.disk);
        let is_drained = world.log.shared.ring.drained() == end.get();
        assert!(is_drained || disk.contents(segments.mirror_path()).unwrap()[20..24] == [1; 4]);
    });
}

#[test]
fn ring_space_is_reused_only_after_it_is_written() {
    check(2, |world| {
        let other = world.spawn(|world| {
            world.commit(1, 24, Durability::Buffered)?;
            world.commit(2, 24, Durability::Buffered)
        });
        world.commit(3, 20, Durability::Buffered).unwrap();
        world.commit(4, 20, Durability::Buffered).unwrap();
        other.join().unwrap().unwrap();
        assert_eq!(world.first_bytes(), [1, 2, 3, 4]);
    });
}

#[test]
fn a_record_larger_than_the_ring_keeps_its_place() {
    check(2, |world| {
        let other = world.spawn(|world| world.commit(1, 100, Durability::Written));
        world.commit(2, 4, Durability::Written).unwrap();
        other.join().unwrap().unwrap();
        assert_eq!(world.first_bytes(), [1, 2]);
    });
}

#[test]
fn committers_lead_or_follow_and_none_is_forgotten() {
    check(2, |world| {
        let other = world.spawn(|world| world.commit(1, 4, Durability::Sync));
        world.commit(2, 4, Durability::Sync).unwrap();
        other.join().unwrap().unwrap();
    });
}

#[test]
fn a_failed_sync_acknowledges_nobody() {
    check(2, |world| {
        world.disk.inject(Ios::of(IoKind::Sync).nth(0), Fault::Fail);
        let other = world.spawn(|world| world.commit(1, 4, Durability::Sync));
        world.commit(2, 4, Durability::Sync).unwrap_err();
        other.join().unwrap().unwrap_err();
    });
}

#[test]
fn a_close_syncs_an_append_or_refuses_it() {
    check(2, |world| {
        let other = world.spawn(|world| world.commit(1, 4, Durability::Buffered));
        world.log.close().unwrap();
        let synced = world.log.synced();
        assert_eq!(other.join().unwrap().unwrap_or_default(), synced);
    });
}

#[test]
fn an_append_falls_wholly_before_or_after_a_cut() {
    check(2, |world| {
        world.commit(1, 4, Durability::Buffered).unwrap();
        let other = world.spawn(|world| world.log.append_with(&[2; 8], Durability::Written));
        world.log.cut_back(Lsn::new(0)).unwrap();
        let came_after = other.join().unwrap().is_ok_and(|end| end == Lsn::new(16));
        assert_eq!(world.first_bytes(), if came_after { &[2][..] } else { &[] });
    });
}

#[test]
fn a_watcher_is_woken_by_the_sync_that_it_waits_for() {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    check(3, |world| {
        let other = world.spawn(|world| world.commit(1, 4, Durability::Sync));
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        while world.log.shared.synced.watch(1, &mut None, &waker) == Watch::Pending {
            thread::park();
        }
        other.join().unwrap().unwrap();
    });
}

/// Runs `work` on three threads. A whole log has too many states for that, so it gets one part.
fn check_three<T: Send + Sync + 'static>(part: fn() -> T, work: fn(&T, u64), finally: fn(&T)) {
    model(2).check(move || {
        let part = Arc::new(part());
        let others = [(part.clone(), 1), (part.clone(), 2)];
        let others = others.map(|(part, number)| spawn(move || work(&part, number)));
        work(&part, 3);
        others.into_iter().for_each(|other| other.join().unwrap());
        finally(&part);
    });
}

#[test]
fn more_appenders_than_lanes_all_get_a_place() {
    check_three(
        || Ring::new(4, 0).unwrap().0,
        |ring, number| ring.reserve(1, || true).unwrap().put(&[], &[number as u8]),
        |ring| assert_eq!(ring.end(), 3),
    );
}

#[test]
fn a_leader_hands_over_to_a_waiter_that_it_has_not_covered() {
    check_three(
        || Watermark::new(0),
        |watermark, target| {
            if let Turn::Lead(lead) = watermark.turn(target) {
                assert!(watermark.position() < target);
                lead.finish(target);
            }
        },
        |watermark| assert_eq!(watermark.position(), 3),
    );
}
