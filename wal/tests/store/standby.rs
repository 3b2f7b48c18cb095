//! A standby through restarts of either side, promotion and the primary's retention.

use std::io::Read;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use pagecache::Body;
use pagecache::fs::{Fault, Ios, SimDisk, Survivors};
use wal::{BadOp, Lsn, Redo, Standby, Store, StoreError, StreamFault};

use crate::support::*;
use crate::workload::{Run, State, moments};

pub const STANDBY: &str = "/standby";

/// A standby of `primary`, which keeps log for it. It lives on a copy of the primary's disk.
pub fn standby_of(primary: &Store, disk: &SimDisk) -> (SimDisk, Standby) {
    primary.keep_log("standby", primary.position()).unwrap();
    primary.backup(STANDBY).unwrap();
    let disk = disk.fork(7);
    let standby = reopen(&disk);
    (disk, standby)
}

fn reopen(disk: &SimDisk) -> Standby {
    options(disk).open_standby(STANDBY).unwrap()
}

pub fn catch_up(standby: &Standby, primary: &Store) -> Result<Lsn, StoreError> {
    standby.apply(primary.ship(standby.position()?)?)
}

pub fn stream_bytes(primary: &Store, from: Lsn) -> Vec<u8> {
    let mut bytes = Vec::new();
    primary.ship(from).unwrap().read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_standby_keeps_up_while_either_side_crashes() {
    for seed in 0..20 {
        let (mut disk, mut rng) = (SimDisk::new(seed), fastrand::Rng::with_seed(seed));
        let checking = |disk: &SimDisk| options(disk).checking(true).checkpoint_bytes(6000);
        let mut run = Run::new(checking(&disk), seed);
        run.steps(rng.usize(..30)).unwrap();
        let (mut its_disk, mut standby) = standby_of(&run.store, &disk);
        for _ in 0..12 {
            run.steps(rng.usize(..20)).unwrap();
            if rng.bool() {
                disk = reboot(&disk, Survivors::random());
                let store = checking(&disk).open(DIR).unwrap();
                run = Run::resume(store, checking(&disk), rng.u64(..)).unwrap();
            }
            if rng.bool() {
                its_disk
                    .inject(Ios::all().nth(rng.u64(..40)), Fault::PowerCut(Survivors::random()));
                assert!(catch_up(&standby, &run.store).is_ok() || its_disk.has_crashed());
                its_disk = reboot(&its_disk, Survivors::random());
                standby = reopen(&its_disk);
            }
            let position = catch_up(&standby, &run.store).unwrap();
            assert_eq!(position, run.store.position());
            assert!(State::of(standby.store()).unwrap() == run.state.logged(), "seed {seed}");
            run.store.keep_log("standby", position).unwrap();
        }
    }
}

#[test]
fn a_standby_survives_a_power_cut_at_any_io() {
    let disk = SimDisk::new(0);
    let mut run = Run::new(options(&disk), 2);
    run.steps(20).unwrap();
    let (its_disk, standby) = standby_of(&run.store, &disk);
    let (from, mut states) = (run.store.position(), Vec::new());
    for _ in 0..120 {
        states.push((run.store.position(), run.state.logged()));
        run.step().unwrap();
    }
    states.push((run.store.position(), run.state.logged()));
    let stream = stream_bytes(&run.store, from);

    let crashes = moments(&its_disk, || (), || _ = standby.apply(&stream[..]).unwrap());
    assert!(standby.store().stats().checkpoints > 1, "the standby trims its own log");
    for (disk, ()) in crashes {
        let standby = reopen(&reboot(&disk, Survivors::random()));
        let position = standby.position().unwrap();
        let expected = &states.iter().find(|state| state.0 == position).unwrap().1;
        assert!(State::of(standby.store()).unwrap() == *expected);
        standby.apply(&stream[..]).unwrap();
        assert!(State::of(standby.store()).unwrap() == run.state.logged());
    }
}

#[test]
fn a_standby_has_images_after_a_checkpoint_that_its_primary_never_finished() {
    let (disk, store, file) = new_store(1);
    let (its_disk, standby) = standby_of(&store, &disk);
    add(&store, &file, &[(0, 1)]).unwrap();
    disk.inject(Ios::changes().path_contains(".pages"), Fault::Kill);
    assert!(store.checkpoint().is_err());
    let (store, file) = open(&disk.restart());
    stir(&store, &file, 0, b"op").unwrap();
    catch_up(&standby, &store).unwrap();

    its_disk.damage(format!("{STANDBY}/1.pages"), 512, &[0xff; 512]).unwrap();
    let standby = reopen(&its_disk.restart());
    assert!(State::of(standby.store()).unwrap() == State::of(&store).unwrap());
}

#[test]
fn a_standby_is_read_only_until_it_is_promoted() {
    let (disk, store, file) = new_store(1);
    assert_fails!(options(&disk.fork(0)).open_standby(DIR), StoreError::NotABackup { .. });
    let (its_disk, standby) = standby_of(&store, &disk);
    add(&store, &file, &[(0, 1)]).unwrap();
    catch_up(&standby, &store).unwrap();
    let its_file = standby.store().file("main").unwrap();
    assert_fails!(add(standby.store(), &its_file, &[(0, 1)]), StoreError::ReadOnly);
    assert_fails!(options(&its_disk.fork(0)).open(STANDBY), StoreError::IsStandby { .. });

    add(&standby.promote().unwrap(), &its_file, &[(0, 10)]).unwrap();
    let late = standby.apply(store.ship(store.position()).unwrap());
    assert_fails!(late, StoreError::Stream(StreamFault::Superseded));
    let promoted = options(&reboot(&its_disk, Survivors::none())).open(STANDBY).unwrap();
    assert_eq!(get(&promoted.file("main").unwrap(), 0), 11);
}

#[test]
fn other_standbys_can_follow_a_promoted_one_unless_they_are_ahead_of_it() {
    let (disk, store, file) = new_store(1);
    let (its_disk, heir) = standby_of(&store, &disk);
    let [behind, ahead] = [1, 2].map(|seed| reopen(&its_disk.fork(seed)));
    add(&store, &file, &[(0, 1)]).unwrap();
    catch_up(&heir, &store).unwrap();
    add(&store, &file, &[(0, 2)]).unwrap();
    catch_up(&ahead, &store).unwrap();

    let primary = heir.promote().unwrap();
    add(&primary, &primary.file("main").unwrap(), &[(0, 3)]).unwrap();
    assert_eq!(primary.position(), store.position(), "positions alone cannot tell the two apart");
    assert_fails!(catch_up(&ahead, &primary), StoreError::Stream(StreamFault::Diverged { .. }));
    catch_up(&behind, &primary).unwrap();
    assert_eq!(get(&behind.store().file("main").unwrap(), 0), 4);
    assert_fails!(catch_up(&behind, &store), StoreError::Stream(StreamFault::Diverged { .. }));
}

#[test]
fn the_primary_keeps_log_across_restarts_and_up_to_the_limit() {
    let (disk, store, file) = new_store(1);
    let (_its_disk, standby) = standby_of(&store, &disk);
    let from = standby.position().unwrap();
    add(&store, &file, &[(0, 1)]).unwrap();

    let disk = reboot(&disk, Survivors::none());
    let store = options(&disk).standby_log_bytes(1000).open(DIR).unwrap();
    store.checkpoint().unwrap();
    assert_eq!(store.kept_log()["standby"], Some(from));
    store.ship(from).unwrap();

    stir(&store, &store.file("main").unwrap(), 0, &[1; 1000]).unwrap();
    store.checkpoint().unwrap();
    assert_eq!(store.kept_log()["standby"], None);
    assert_fails!(catch_up(&standby, &store), StoreError::LogUnavailable { .. });
    assert_fails!(store.keep_log("standby", from), StoreError::LogUnavailable { .. });
}

#[test]
fn a_crash_never_leaves_a_kept_position_outside_the_log() {
    let (disk, store, file) = new_store(1);
    ["standby", "other"].iter().for_each(|name| store.keep_log(name, store.position()).unwrap());
    let from = add(&buffered(&store), &file, &[(0, 1)]).unwrap();
    store.keep_log("standby", from).unwrap();
    store.release_log("other").unwrap();

    let (store, file) = open(&reboot(&disk, Survivors::none()));
    stir(&store, &file, 0, &[1; 200]).unwrap();
    store.checkpoint().unwrap();
    store.ship(from).unwrap();
}

#[test]
fn a_crash_does_not_take_a_kept_position_back_past_the_limit() {
    for had_lapsed in [false, true] {
        let disk = SimDisk::new(0);
        let (store, file) = store_with(&options(&disk).standby_log_bytes(1000), 1);
        store.keep_log("standby", store.position()).unwrap();
        stir(&store, &file, 0, &[1; 1000]).unwrap();
        if had_lapsed {
            store.checkpoint().unwrap();
        }
        let from = store.position();
        store.keep_log("standby", from).unwrap();
        add(&store, &file, &[(0, 1)]).unwrap();

        let disk = reboot(&disk, Survivors::none());
        let store = options(&disk).standby_log_bytes(1000).open(DIR).unwrap();
        store.checkpoint().unwrap();
        assert_eq!(store.kept_log()["standby"], Some(from));
    }
}

#[test]
fn a_standby_whose_pool_is_too_small_resumes_once_it_has_grown() {
    let (disk, store, file) = new_store(6);
    store.backup(STANDBY).unwrap();
    let small = pool(4).memory_bytes_max(1 << 20).frame_wait(Duration::ZERO);
    let standby = options(&disk).pool(small).open_standby(STANDBY).unwrap();
    add(&store, &file, &[0, 1, 2, 3, 4].map(|number| (number, 1))).unwrap();
    assert_fails!(catch_up(&standby, &store), StoreError::Pool(pagecache::Error::PoolFull));
    assert_eq!(get(&standby.store().files()[0], 0), 0);
    standby.store().pool().resize(1 << 20).unwrap();
    catch_up(&standby, &store).unwrap();
    assert!(State::of(standby.store()).unwrap() == State::of(&store).unwrap());
}

#[test]
fn released_log_is_trimmed() {
    let (_disk, store, file) = new_store(1);
    let from = add(&store, &file, &[(0, 1)]).unwrap();
    let inside = Lsn::new(from.get() - 1);
    assert_fails!(store.keep_log("standby", inside), StoreError::Log(_));
    store.keep_log("standby", from).unwrap();
    add(&store, &file, &[(0, 1)]).unwrap();
    store.checkpoint().unwrap();
    assert_eq!(store.records().unwrap().count(), 2);
    assert!(store.release_log("standby").unwrap() && !store.release_log("standby").unwrap());
    assert_eq!(store.records().unwrap().count(), 0);
}

#[test]
fn checking_mode_exposes_a_handler_that_is_not_deterministic() {
    struct Fickle;
    impl Redo for Fickle {
        fn apply(&self, _op: &[u8], page: &mut Body, _source: Option<&Body>) -> Result<(), BadOp> {
            static CALLS: AtomicU8 = AtomicU8::new(0);
            page[0] = CALLS.fetch_add(1, Ordering::Relaxed);
            Ok(())
        }
    }
    let fickle = |disk: &SimDisk| options(disk).redo(KIND, Fickle).checking(true);
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&fickle(&disk), 2);
    store.backup(STANDBY).unwrap();
    let standby = fickle(&disk).open_standby(STANDBY).unwrap();
    let good = add(&store, &file, &[(0, 1), (1, 1)]).unwrap();
    let bad = stir(&store, &file, 1, b"op").unwrap();

    assert_fails!(catch_up(&standby, &store), StoreError::ReplayDiffers { end, .. } if end == bad);
    assert_eq!(standby.store().stats().pages_checked, 2);
    assert_fails!(standby.store().files()[0].read(page(1)), StoreError::Poisoned { .. });
    assert!(standby.store().close().is_err());
    assert_eq!(fickle(&disk).open_standby(STANDBY).unwrap().position().unwrap(), good);
    assert_fails!(fickle(&disk.restart()).open(DIR), StoreError::ReplayDiffers { .. });
}

#[test]
fn a_standby_makes_way_for_a_file_whose_name_is_taken() {
    let (disk, primary, _file) = new_store(1);
    let (its_disk, standby) = standby_of(&primary, &disk);
    drop(standby);
    put_file(&its_disk, "/standby/2.pages", b"minutes");
    let its_disk = reboot(&its_disk, Survivors::all());
    let standby = reopen(&its_disk);
    let second = primary.create_file("second", KIND, wal::Logging::Logged).unwrap();
    second.grow_to(1).unwrap();
    add(&primary, &second, &[(0, 5)]).unwrap();
    catch_up(&standby, &primary).unwrap();
    assert_eq!(get(&standby.store().file("second").unwrap(), 0), 5);
    let its_disk = reboot(&its_disk, Survivors::none());
    assert_eq!(snapshot(&its_disk, ".aside")[0].1, b"minutes");
}

#[test]
fn log_is_kept_for_no_more_standbys_than_the_limit() {
    let (_disk, store, _file) = new_store(1);
    let keep = |number: u32| store.keep_log(&number.to_string(), store.position());
    (0..1024).try_for_each(keep).unwrap();
    assert_fails!(keep(1024), StoreError::LimitReached { limit: 1024, .. });
    keep(0).unwrap();
}

#[test]
fn a_standby_checkpoints_where_its_primary_did() {
    let (disk, store, file) = new_store(1);
    let (its_disk, standby) = standby_of(&store, &disk);
    add(&store, &file, &[(0, 1)]).unwrap();
    store.checkpoint().unwrap();
    add(&store, &file, &[(0, 1)]).unwrap();
    catch_up(&standby, &store).unwrap();
    standby.position().unwrap();
    let standby = reopen(&reboot(&its_disk, Survivors::none()));
    assert_eq!(standby.store().stats().records_replayed, 1);
    assert_eq!(get(&standby.store().files()[0], 0), 2);
}

#[test]
fn a_standby_reads_a_page_back_only_if_the_record_builds_on_it() {
    let (disk, store, file) = new_store(20);
    store.checkpoint().unwrap();
    let (its_disk, standby) = standby_of(&store, &disk);
    its_disk.damage(format!("{STANDBY}/{}.pages", file.id()), 0, &[0xff; 4096]).unwrap();
    // The pool has let go of each page by its second change.
    (0..40).for_each(|round| _ = add(&store, &file, &[(round % 20, round.into())]).unwrap());
    catch_up(&standby, &store).unwrap();
    assert!(State::of(standby.store()).unwrap() == State::of(&store).unwrap());
}
