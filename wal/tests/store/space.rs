//! A full disk, or a lack of descriptors, is an ordinary error.

use std::thread;
use std::time::Duration;

use pagecache::BODY_BYTES;
use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors};
use wal::{LogOptions, Logging, Store, StoreError, StoreFile, StoreOptions};

use crate::support::*;
use crate::workload::{Run, State};

fn default_log(disk: &SimDisk) -> StoreOptions {
    options(disk).log(LogOptions::new().ring_bytes(1 << 16)).pool(pool(64))
}

fn fill(store: &Store, file: &StoreFile, number: u32, byte: u8) -> Result<(), StoreError> {
    let mut change = store.change();
    let held = change.latch(file, page(number))?;
    change.write(held, 0, &[byte; BODY_BYTES]);
    change.commit().map(drop)
}

#[test]
fn no_size_of_disk_stops_a_store_or_leaves_a_trace_of_a_refused_step() {
    let mut refusals = 0;
    for blocks in 0..140 {
        let disk = SimDisk::new(blocks);
        let mut run = Run::new(options(&disk), blocks);
        run.steps(10).unwrap();
        disk.set_capacity(disk.used_bytes() + blocks * 4096 / 4);
        for _ in 0..100 {
            let Err(error) = run.step() else { continue };
            assert!(error.is_disk_full() && run.store.is_writable(), "{blocks}: {error}");
            assert!(State::of(&run.store).unwrap() == run.state, "{blocks}: {error}");
            refusals += 1;
        }
        disk.heal();
        run.steps(20).unwrap();
        let found = State::of(&options(&reboot(&disk, Survivors::random())).open(DIR).unwrap());
        assert!(run.oracle().allows_after_power_cut(&found.unwrap()), "{blocks}");
    }
    assert!(refusals > 100, "{refusals}");
}

#[test]
fn no_lack_of_descriptors_stops_a_store() {
    let mut refusals = 0;
    for seed in 0..40 {
        let disk = SimDisk::new(seed);
        let mut run = Run::new(options(&disk), seed);
        for _ in 0..100 {
            disk.limit_descriptors(0);
            let Err(error) = run.step_while_open() else { continue };
            assert!(run.store.is_writable(), "{seed}: {error}");
            assert!(State::of(&run.store).unwrap() == run.state, "{seed}: {error}");
            refusals += 1;
            disk.heal();
            run.step_while_open().unwrap();
        }
    }
    assert!(refusals > 100, "{refusals}");
}

#[test]
fn changes_of_existing_pages_go_on_when_the_disk_has_no_byte_left() {
    for reopens in [false, true] {
        let disk = SimDisk::new(0);
        let (mut store, mut file) = store_with(&default_log(&disk), 40);
        if reopens {
            store.close().unwrap();
        }
        disk.set_capacity(disk.used_bytes());
        if reopens {
            store = default_log(&disk).open(DIR).unwrap();
            file = store.file("main").unwrap();
        }
        (0..600).for_each(|round| fill(&store, &file, round % 40, round as u8).unwrap());
        assert!(store.stats().checkpoints < 100, "{:?}", store.stats());
        assert!(file.allocate(100).unwrap_err().is_disk_full());
        assert_eq!(open(&reboot(&disk, Survivors::none())).1.read(page(39)).unwrap()[0], 87);
    }
}

#[test]
fn many_writers_share_a_small_disk() {
    let disk = SimDisk::new(0);
    disk.set_capacity(2 << 20);
    let (store, file) = store_with(&default_log(&disk).background(true), 32);
    thread::scope(|scope| {
        for writer in 0..8 {
            let (store, file) = (buffered(&store), &file);
            let write =
                move |round: u32| fill(&store, file, writer * 4 + round % 4, round as u8).unwrap();
            scope.spawn(move || (0..400).for_each(write));
        }
    });
}

#[test]
fn the_reserve_is_not_drawn_on_while_a_growth_could_take_what_it_frees() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&default_log(&disk), 8);
    store.checkpoint().unwrap();
    store.shrink_log().unwrap();
    disk.set_capacity(disk.used_bytes() + 4096);
    let growth = disk.pause(Ios::of(IoKind::Allocate).path_contains(".pages").nth(0));
    let draw = disk.pause(Ios::of(IoKind::SetSize).path_contains(".reserve").nth(0));
    thread::scope(|scope| {
        scope.spawn(|| assert!(file.allocate(2).unwrap_err().is_disk_full()));
        growth.wait();
        scope.spawn(|| fill(&store, &file, 0, 1).unwrap());
        thread::sleep(Duration::from_millis(100));
        let was_drawn_on = draw.is_reached();
        growth.resume();
        draw.wait();
        draw.resume();
        assert!(!was_drawn_on);
    });
}

#[test]
fn a_file_can_grow_into_the_space_of_the_log() {
    let disk = SimDisk::new(0);
    disk.set_capacity(4 << 20);
    let (store, file) = store_with(&default_log(&disk), 1);
    (0..150).for_each(|round| fill(&store, &file, 0, round).unwrap());
    assert!(file.allocate(400).unwrap_err().is_disk_full());
    // The next change makes the room.
    fill(&store, &file, 0, 1).unwrap();
    file.allocate(400).unwrap();
}

#[test]
fn removing_a_file_or_moving_a_standby_on_makes_room() {
    let disk = SimDisk::new(0);
    disk.set_capacity(2 << 20);
    let (store, file) = store_with(&default_log(&disk), 1);
    let spare = store.create_file("spare", KIND, Logging::Logged).unwrap();
    spare.grow_to(50).unwrap();
    store.keep_log("standby", store.position()).unwrap();
    let write_until_full = || {
        let written =
            (0..).take_while(|&round| fill(&store, &file, 0, round as u8).is_ok()).count();
        assert!(fill(&store, &file, 0, 1).unwrap_err().is_disk_full());
        written
    };
    assert!(write_until_full() > 50);
    store.remove_file(&spare).unwrap();
    assert!(write_until_full() > 10);
    store.keep_log("standby", store.position()).unwrap();
    assert!(write_until_full() > 50);
    store.release_log("standby").unwrap();
    (0..500).for_each(|round| fill(&store, &file, 0, round as u8).unwrap());
}

#[test]
fn a_standby_on_a_full_disk_serves_reads_and_resumes() {
    let (disk, store, file) = new_store(1);
    store.keep_log("standby", store.position()).unwrap();
    store.backup("/copy").unwrap();
    let its_disk = disk.fork(1);
    let standby = options(&its_disk).open_standby("/copy").unwrap();
    its_disk.set_capacity(its_disk.used_bytes());
    (1..=100).for_each(|round| fill(&store, &file, 0, round).unwrap());

    let catch_up = || standby.apply(store.ship(standby.position()?)?);
    let first_byte = || standby.store().files()[0].read(page(0)).unwrap()[0];
    assert!(catch_up().unwrap_err().is_disk_full());
    assert!((1..100).contains(&first_byte()));
    its_disk.heal();
    catch_up().unwrap();
    assert_eq!(first_byte(), 100);
}

#[test]
fn checkpoints_can_list_every_file_that_a_full_disk_let_be_created() {
    let (disk, store, file) = new_store(1);
    disk.set_capacity(disk.used_bytes() + 40_000);
    let create = |number: &u32| store.create_file(&format!("{number:0200}"), KIND, Logging::Logged);
    let created = (0..).take_while(|number| create(number).is_ok()).count();
    assert!(created > 20);
    add(&store, &file, &[(0, 1)]).unwrap();
    store.close().unwrap();
    assert_eq!(open(&disk).0.files().len(), created + 1);
}

#[test]
fn the_log_shrinks_whenever_a_load_ends() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&default_log(&disk).background(true), 1);
    assert!(disk.used_bytes() < 512 << 10);
    for _load in 0..2 {
        (0..1000).for_each(|round| fill(&buffered(&store), &file, 0, round as u8).unwrap());
        assert!(disk.used_bytes() > 8_000_000);
        wait_until("the log has shrunk", || disk.used_bytes() < 512 << 10);
    }
}

#[test]
fn log_that_a_backup_kept_on_a_full_disk_is_given_back_after_it() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&default_log(&disk), 1);
    disk.set_capacity(disk.used_bytes() + (1 << 20));
    let pause = disk.pause(Ios::of(IoKind::CreateDir));
    thread::scope(|scope| {
        scope.spawn(|| store.backup("/copy"));
        pause.wait();
        (1..).take_while(|&byte| fill(&store, &file, 0, byte).is_ok()).for_each(drop);
        store.checkpoint().unwrap();
        pause.resume();
    });
    (0..=255).for_each(|byte| fill(&store, &file, 0, byte).unwrap());
}

#[test]
fn a_growth_far_beyond_the_disk_is_refused_and_keeps_no_space() {
    let (disk, _store, file) = new_store(1);
    disk.set_capacity(64 << 30);
    let before = disk.used_bytes();
    assert!(file.grow_to(2_000_000_000).unwrap_err().is_disk_full());
    assert!(disk.used_bytes() <= before);
}

const ROOM: u64 = 4 << 20;

/// A store whose log can have about [`ROOM`] bytes.
fn store_with_room(disk: &SimDisk) -> (Store, StoreFile) {
    let log = log().segment_bytes(64 << 10).full_timeout(Duration::from_millis(1));
    let (store, file) = store_with(&options(disk).log(log), 1);
    disk.set_capacity(disk.used_bytes() + ROOM);
    (buffered(&store), file)
}

#[test]
fn a_checkpoint_comes_when_the_log_has_half_of_the_space_that_it_could_have() {
    let (store, file) = store_with_room(&SimDisk::new(0));
    while store.stats().checkpoints == 0 {
        fill(&store, &file, 0, 1).unwrap();
    }
    let percent = store.stats().log_bytes * 100 / ROOM;
    assert!((45..60).contains(&percent), "{percent}");
}

#[test]
fn writers_wait_for_a_whole_checkpoint_from_three_quarters_of_that_space_on() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with_room(&disk);
    let pause = disk.pause(Ios::of(IoKind::Sync).path_contains(".pages"));
    let outcome = thread::scope(|scope| {
        scope.spawn(|| store.checkpoint().unwrap());
        pause.wait();
        let outcome = (0..1000).try_for_each(|_| fill(&store, &file, 0, 1));
        pause.resume();
        outcome
    });
    assert_fails!(outcome, StoreError::CheckpointOverdue { .. });
    let percent = store.stats().log_bytes * 100 / ROOM;
    assert!((70..85).contains(&percent), "{percent}");

    (0..10).for_each(|_| fill(&store, &file, 0, 1).unwrap());
    assert_eq!(store.stats().checkpoints, 2);
}

#[test]
fn a_writer_whose_checkpoint_for_space_fails_is_told_the_cause() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with_room(&disk);
    fill(&store, &file, 0, 1).unwrap();
    assert!(file.grow_to(10_000).unwrap_err().is_disk_full());
    disk.inject(Ios::of(IoKind::Sync).path_contains(".pages"), Fault::Fail);
    assert_fails!(fill(&store, &file, 0, 2), StoreError::Pool(pagecache::Error::Io { .. }));
}
