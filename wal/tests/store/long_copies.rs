//! Long changes in backups and on standbys.

use std::sync::{Arc, Mutex};
use std::thread;

use fastrand::Rng;
use pagecache::fs::{Ios, SimDisk, Survivors};
use wal::{Logging, LongChange, Standby, Store, StoreError, StoreFile};

use crate::contents::Contents;
use crate::long_workload::{LongRun, OUTCOMES, Outcome, spilling};
use crate::standby::{STANDBY, catch_up, standby_of, stream_bytes};
use crate::support::*;
use crate::workload::moments;

fn reopen(disk: &SimDisk) -> Standby {
    spilling(disk).open_standby(STANDBY).unwrap()
}

/// A long change that has taken steps on both sides of a checkpoint.
struct Midway {
    long: LongChange,
    own: StoreFile,
    base: Contents,
    written: Contents,
}

impl Midway {
    fn new(store: &Store, rng: &mut Rng) -> Self {
        let (file, base) = Contents::create(store, "main", Logging::Logged, rng);
        let long = store.long_change().unwrap();
        let (own, mut written) = (long.join(&file).unwrap(), base.clone());
        written.steps(&own, rng, 12);
        store.checkpoint().unwrap();
        written.steps(&own, rng, 6);
        Self { long, own, base, written }
    }

    fn end(self, outcome: Outcome) -> Contents {
        outcome.end(self.long);
        if outcome == Outcome::Commit { self.written } else { self.base }
    }
}

#[test]
fn a_standby_cut_at_any_io_shows_a_committed_state_and_can_go_on_or_take_over() {
    for (seed, outcome) in (0..).zip(OUTCOMES) {
        let disk = SimDisk::new(seed);
        let mut run = LongRun::new(&disk, seed);
        let ((its_disk, standby), from) = (standby_of(&run.store, &disk), run.store.position());
        run.play(outcome);
        let (stream, history) = (stream_bytes(&run.store, from), run.history.lock().unwrap());
        let crashes = moments(&its_disk, || (), || _ = standby.apply(&stream[..]).unwrap());
        assert_eq!(Contents::of_all(standby.store()), *history.last());

        for (at, (disk, ())) in crashes.into_iter().enumerate() {
            let disk = if at % 4 == 0 { disk } else { reboot(&disk, Survivors::random()) };
            let (spare, place) = (disk.fork(0), format!("{outcome:?}, I/O {at}"));
            let standby = reopen(&disk);
            let expected = history.at(standby.position().unwrap());
            assert_eq!(Contents::of_all(standby.store()), *expected, "{place}");
            standby.apply(&stream[..]).unwrap();
            assert_eq!(Contents::of_all(standby.store()), *history.last(), "{place}");

            let promoted = reopen(&spare).promote().unwrap();
            assert_eq!(Contents::of_all(&promoted), *expected, "{place}");
            let store = spilling(&reboot(&spare, Survivors::random())).open(STANDBY).unwrap();
            assert_eq!(Contents::of_all(&store), *expected, "{place}");
        }
    }
}

#[test]
fn a_promotion_cut_at_any_io_still_rolls_back() {
    let (disk, rng) = (SimDisk::new(0), &mut Rng::with_seed(0));
    let store = spilling(&disk).open(DIR).unwrap();
    let (its_disk, standby) = standby_of(&store, &disk);
    let midway = Midway::new(&store, rng);
    catch_up(&standby, &store).unwrap();
    for (disk, ()) in moments(&its_disk, || (), || _ = standby.promote().unwrap()) {
        let disk = reboot(&disk, Survivors::random());
        let promoted = spilling(&disk).open_standby(STANDBY).and_then(|it| it.promote());
        let promoted = promoted.or_else(|_| spilling(&disk).open(STANDBY)).unwrap();
        assert_eq!(Contents::of(&promoted.file("main").unwrap()), midway.base);
    }
    let (file, mut contents) = (standby.store().file("main").unwrap(), midway.base.clone());
    contents.steps(&file, rng, 10);
    assert_eq!(Contents::of(&file), contents);
}

#[test]
fn a_standby_follows_the_rollback_by_which_its_primary_recovers() {
    let (disk, rng) = (SimDisk::new(0), &mut Rng::with_seed(1));
    let store = spilling(&disk).open(DIR).unwrap();
    let (_its_disk, standby) = standby_of(&store, &disk);
    let midway = Midway::new(&store, rng);
    catch_up(&standby, &store).unwrap();
    let store = spilling(&reboot(&disk, Survivors::none())).checking(true).open(DIR).unwrap();
    let mut contents = midway.base.clone();
    contents.steps(&store.file("main").unwrap(), rng, 20);
    catch_up(&standby, &store).unwrap();
    assert_eq!(Contents::of_all(standby.store()), [contents]);
    assert_eq!(standby.store().stats().snapshots, 0);
}

#[test]
fn a_backup_in_mid_change_opens_as_the_base_and_as_a_standby_follows_to_either_end() {
    for (seed, outcome) in (0..8).zip(OUTCOMES.into_iter().cycle()) {
        let (disk, rng) = (SimDisk::new(seed), &mut Rng::with_seed(seed));
        let store = spilling(&disk).open(DIR).unwrap();
        let mut midway = Midway::new(&store, rng);
        let (_its_disk, standby) = standby_of(&store, &disk);
        let restored = spilling(&disk.fork(0)).open(STANDBY).unwrap();
        for copy in [&restored, standby.store()] {
            assert_eq!(Contents::of(&copy.file("main").unwrap()), midway.base, "seed {seed}");
        }
        let (before, base) = (standby.store().snapshot(), midway.base.clone());
        midway.written.steps(&midway.own, rng, 6);
        let ended = midway.end(outcome);
        catch_up(&standby, &store).unwrap();
        assert_eq!(Contents::of_all(standby.store()), [ended], "seed {seed}");
        assert_eq!(Contents::of(&before.file("main").unwrap()), base, "seed {seed}");
    }
}

#[test]
fn a_backup_is_exact_whichever_of_its_ios_a_long_change_ends_before() {
    for outcome in OUTCOMES {
        for nth in 0.. {
            let (disk, rng) = (SimDisk::new(nth), &mut Rng::with_seed(nth));
            let store = spilling(&disk).open(DIR).unwrap();
            let midway = Midway::new(&store, rng);
            let (base, midway) = (midway.base.clone(), Mutex::new(Some(midway)));
            let (ended, primary) = (Arc::new(Mutex::new(None)), store.clone());
            let noted = Arc::clone(&ended);
            disk.before(Ios::changes().path_contains("/copy").nth(nth), move |_, _| {
                let contents = midway.lock().unwrap().take().unwrap().end(outcome);
                *noted.lock().unwrap() = Some((primary.position(), contents));
                primary.pool().flush().unwrap();
            });
            let (end, its_disk) = (store.backup("/copy").unwrap(), disk.fork(0));
            disk.heal();
            let Some((ended_at, contents)) = ended.lock().unwrap().take() else { break };
            let expected = if ended_at <= end { contents } else { base };
            let copy = spilling(&its_disk).open("/copy").unwrap();
            assert_eq!(Contents::of_all(&copy), [expected], "{outcome:?}, I/O {nth}");
        }
    }
}

#[test]
fn a_backup_that_begins_at_any_io_of_a_rollback_holds_the_base() {
    for nth in 0.. {
        let (disk, rng) = (SimDisk::new(nth), &mut Rng::with_seed(2));
        let store = spilling(&disk).open(DIR).unwrap();
        let midway = Midway::new(&store, rng);
        let pause = disk.pause(Ios::changes().path_lacks("/copy").nth(nth));
        let rollback = thread::spawn(|| midway.end(Outcome::RollBack));
        wait_until("the rollback is held", || pause.is_reached() || rollback.is_finished());
        if !pause.is_reached() {
            return assert!(nth > 3);
        }
        thread::scope(|scope| {
            let backup = scope.spawn(|| store.backup("/copy").unwrap());
            // It may need what the rollback holds, before or after it copies the pages.
            thread::sleep(A_WHILE / 4);
            pause.resume();
            backup.join().unwrap();
        });
        let (base, copy) = (rollback.join().unwrap(), spilling(&disk).open("/copy").unwrap());
        assert_eq!(Contents::of_all(&copy), [base], "I/O {nth}");
    }
}

#[test]
fn a_standby_whose_disk_fills_up_in_mid_change_shows_the_base_and_goes_on_later() {
    let mut refusals = 0;
    for (blocks, outcome) in (0..60).step_by(3).zip(OUTCOMES.into_iter().cycle()) {
        let disk = SimDisk::new(blocks);
        let mut run = LongRun::new(&disk, blocks);
        let (its_disk, standby) = standby_of(&run.store, &disk);
        drop(standby);
        let standby = reopen(&its_disk);
        run.play(outcome);
        let history = run.history.lock().unwrap();
        its_disk.set_capacity(its_disk.used_bytes() + blocks * 4096);
        if let Err(error) = catch_up(&standby, &run.store) {
            assert!(error.is_disk_full(), "{blocks}: {error}");
            let expected = history.at(standby.position().unwrap());
            assert_eq!(Contents::of_all(standby.store()), *expected, "{blocks}");
            refusals += 1;
        }
        its_disk.heal();
        catch_up(&standby, &run.store).unwrap();
        assert_eq!(Contents::of_all(standby.store()), *history.last(), "{blocks}");
    }
    assert!(refusals > 5, "{refusals}");
}

#[test]
fn a_standby_in_mid_change_reopens_and_takes_over_on_a_full_disk() {
    let (disk, rng) = (SimDisk::new(0), &mut Rng::with_seed(0));
    let store = spilling(&disk).open(DIR).unwrap();
    let (its_disk, standby) = standby_of(&store, &disk);
    let midway = Midway::new(&store, rng);
    catch_up(&standby, &store).unwrap();
    let its_disk = its_disk.restart();
    its_disk.set_capacity(its_disk.used_bytes());
    let standby = reopen(&its_disk);
    let file = standby.store().file("main").unwrap();
    assert_eq!(Contents::of(&file), midway.base);
    // A latch would show the steps.
    assert_fails!(file.change().latch_shared(&file, page(0)), StoreError::ReadOnly);
    assert_eq!(Contents::of_all(&standby.promote().unwrap()), [midway.base]);
}

#[test]
fn a_change_on_a_standby_latches_no_page_until_the_promotion() {
    let (disk, store, file) = new_store(1);
    let (_its_disk, standby) = standby_of(&store, &disk);
    let long = store.long_change().unwrap();
    bump(&long.join(&file).unwrap(), 0, 1).unwrap();
    catch_up(&standby, &store).unwrap();
    let copy = standby.store().file("main").unwrap();
    assert_fails!(copy.change().latch(&copy, page(0)), StoreError::ReadOnly);
    assert_fails!(copy.change().latch_shared(&copy, page(0)), StoreError::ReadOnly);
    assert!(copy.change().latch_now(&copy, copy.locate(page(0))).is_none());
    let promoted = standby.promote().unwrap().file("main").unwrap();
    bump(&promoted, 0, 10).unwrap();
    assert_eq!(get(&promoted, 0), 10);
}
