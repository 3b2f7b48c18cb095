//! What a change does, and what it refuses.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use fastrand::Rng;
use pagecache::fs::{IoKind, Ios, SimDisk, Survivors};
use pagecache::{BODY_BYTES, FrameId};
use wal::{Durability, FileKind, Logging, Store, StoreError, StoreFile, Tally};

use crate::support::*;
use crate::workload::State;

fn names_in_last_record(store: &Store) -> Vec<&'static str> {
    let record = store.records().unwrap().last().unwrap().unwrap();
    record.entries.iter().map(|entry| entry.name).collect()
}

#[test]
fn a_dropped_change_leaves_no_trace() {
    let (_disk, store, file) = new_store(20);
    for number in 0..20 {
        add(&store, &file, &[(number, 1)]).unwrap();
    }
    let end = store.position();
    let mut change = store.change();
    let held = change.latch(&file, page(19)).unwrap();
    change.write(held, BODY_BYTES - 8, &[9; 8]);
    assert_eq!(number_in(change.page(held)), 1);
    change.latch_blank(&file, page(0)).unwrap();
    change.tally(&file, TOTAL, 5);
    drop(change);
    assert_eq!([get(&file, 0), get(&file, 19), file.tally(TOTAL)], [1, 1, 20]);
    assert_eq!(store.position(), end);
}

#[test]
fn a_blank_page_that_is_released_keeps_its_contents() {
    let (_disk, store, file) = new_store(2);
    add(&store, &file, &[(0, 1), (1, 1)]).unwrap();
    let mut change = store.change();
    let spared = change.latch_blank(&file, page(0)).unwrap();
    change.release(spared);
    change.latch_blank(&file, page(1)).unwrap();
    change.commit().unwrap();
    assert_eq!([get(&file, 0), get(&file, 1)], [1, 0]);
}

#[test]
fn an_op_is_never_redirected_to_its_own_source() {
    let (_disk, store, file) = new_store(2);
    let mut change = store.change();
    let [target, source] = [0, 1].map(|at| change.latch(&file, page(at)).unwrap());
    change.stage_from(target, source, &[b"op"]);
    change.redirect(target, source);
    assert_fails!(change.commit(), StoreError::InvalidChange { .. });
}

#[test]
fn redirected_edits_change_only_their_new_page_and_do_so_in_replay_too() {
    let (disk, store, file) = new_store(3);
    add(&store, &file, &[(0, 1), (1, 1), (2, 1)]).unwrap();
    let mut change = store.change();
    let [first, other] = [0, 1].map(|at| change.latch(&file, page(at)).unwrap());
    change.write(first, BODY_BYTES - 8, &0x505i64.to_le_bytes());
    change.write(other, BODY_BYTES - 8, &7i64.to_le_bytes());
    change.write(first, BODY_BYTES - 7, &[0]);
    let last = change.latch(&file, page(2)).unwrap();
    change.redirect(first, last);
    change.commit_with(Durability::Sync).unwrap();

    let (_store, recovered) = open(&reboot(&disk, Survivors::none()));
    for file in [&file, &recovered] {
        assert_eq!([0, 1, 2].map(|at| get(file, at)), [1, 7, 5]);
    }
}

#[test]
fn steps_commit_one_by_one_under_the_same_latches() {
    let (disk, store, file) = new_store(1);
    let mut change = store.change();
    let held = change.latch(&file, page(0)).unwrap();
    change.write(held, BODY_BYTES - 8, &1i64.to_le_bytes());
    change.tally(&file, TOTAL, 1);
    let first = change.commit_step().unwrap();
    assert_eq!(number_in(change.page(held)), 1);
    assert!(file.locate(page(0)).try_read().unwrap().is_none());
    store.wait(first, Durability::Sync).unwrap();
    change.write(held, BODY_BYTES - 8, &2i64.to_le_bytes());
    assert!(change.commit_with(Durability::Buffered).unwrap() > first);
    let latest = file.with_durability(Durability::Buffered);
    assert_eq!([get(&latest, 0), latest.tally(TOTAL)], [2, 1]);
    assert_eq!(get(&open(&reboot(&disk, Survivors::none())).1, 0), 1);
}

#[test]
fn an_empty_commit_makes_what_it_saw_durable() {
    let (disk, store, file) = new_store(1);
    let lsn = add(&buffered(&store), &file, &[(0, 3)]).unwrap();
    let mut change = store.change();
    change.latch(&file, page(0)).unwrap();
    assert_eq!(change.commit().unwrap(), lsn);
    assert_eq!(store.position(), lsn);
    assert_eq!(get(&open(&reboot(&disk, Survivors::none())).1, 0), 3);
}

#[test]
fn a_commit_can_be_awaited() {
    let (disk, store, file) = new_store(1);
    let lsn = add(&buffered(&store), &file, &[(0, 3)]).unwrap();
    let future = pin!(store.wait_async(lsn, Durability::Sync));
    assert!(matches!(future.poll(&mut Context::from_waker(Waker::noop())), Poll::Ready(Ok(()))));
    assert_eq!(get(&open(&reboot(&disk, Survivors::none())).1, 0), 3);
}

#[test]
fn a_change_of_thousands_of_pages_recovers_in_a_tiny_pool() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&options(&disk).pool(pool(4000)), 2000);
    let mut change = store.change();
    assert_fails!(change.reserve(2001), StoreError::ChangeTooLarge { limit: 2000, .. });
    change.reserve(2000).unwrap();
    let mut all: Vec<_> = (0..2000).map(|at| change.latch(&file, page(at)).unwrap()).collect();
    for at in (0..2000).step_by(3) {
        change.release(all[at]);
        all[at] = change.latch(&file, page(at as u32)).unwrap();
    }
    for (held, at) in all.into_iter().zip(0..) {
        assert_eq!(change.latch(&file, page(at)).unwrap(), held);
        change.write(held, BODY_BYTES - 8, &i64::from(at).to_le_bytes());
    }
    change.commit().unwrap();

    let store = options(&disk.restart()).pool(pool(4)).open(DIR).unwrap();
    let file = store.file("main").unwrap();
    assert!((0..2000).all(|at| get(&file, at) == i64::from(at)));
}

#[test]
#[should_panic(expected = "does not hold this page")]
fn a_released_page_cannot_be_mistaken_for_the_next() {
    let (_disk, store, file) = new_store(2);
    let mut change = store.change();
    let stale = change.latch(&file, page(0)).unwrap();
    change.release(stale);
    change.latch(&file, page(1)).unwrap();
    change.write(stale, 0, b"x");
}

#[test]
fn invalid_changes_are_refused_whole_and_harm_nothing() {
    let (_disk, store, file) = new_store(1);
    let (_other_disk, _other_store, foreign) = new_store(1);
    let plain = store.create_file("plain", FileKind::PLAIN, Logging::Unlogged).unwrap();
    plain.grow_to(1).unwrap();
    let begin = || {
        let mut change = store.change();
        let pages = [&file, &plain].map(|file| change.latch(file, page(0)).unwrap());
        change.write(pages[0], BODY_BYTES - 8, &[1; 8]);
        (change, pages)
    };
    let (mut change, [logged, unlogged]) = begin();
    assert_fails!(change.latch(&file, page(1)), StoreError::OutOfRange { page_count: 1, .. });
    assert_fails!(change.latch(&foreign, page(0)), StoreError::ForeignFile);
    assert_fails!(change.latch_at(&file, foreign.locate(page(0))), StoreError::ForeignFile);
    assert_fails!(change.latch_at(&file, plain.locate(page(0))), StoreError::ForeignFile);
    assert_fails!(change.reserve(1), StoreError::InvalidChange { .. });
    change.write(logged, BODY_BYTES - 1, b"xy");
    assert_fails!(change.commit_step(), StoreError::InvalidChange { .. });
    change.stage_from(logged, logged, &[b"op"]);
    assert_fails!(change.commit_step(), StoreError::InvalidChange { .. });
    change.stage_from(logged, unlogged, &[b"op"]);
    assert_fails!(change.commit_step(), StoreError::InvalidChange { .. });
    change.redirect(logged, unlogged);
    assert_fails!(change.commit_step(), StoreError::InvalidChange { .. });
    change.stage(unlogged, &[b"op"]);
    assert_fails!(change.commit_step(), StoreError::NoRedo { .. });
    change.tally(&foreign, TOTAL, 1);
    assert_fails!(change.commit(), StoreError::ForeignFile);

    let (mut change, [logged, _]) = begin();
    change.stage(logged, &[&vec![0; wal::RECORD_BYTES_MAX]]);
    assert_fails!(change.commit(), StoreError::ChangeTooLarge { .. });
    assert_eq!(get(&file, 0), 0);
    assert!(store.is_writable());
}

#[test]
fn only_the_first_change_after_a_checkpoint_logs_an_image() {
    let (_disk, store, file) = new_store(2);
    let stir_from = || {
        let mut change = store.change();
        let [target, source] = [0, 1].map(|at| change.latch(&file, page(at)).unwrap());
        change.stage_from(target, source, &[b"op"]);
        change.commit().unwrap();
        names_in_last_record(&store)
    };
    assert_eq!(stir_from(), ["image", "image", "stir"]);
    assert_eq!(stir_from(), ["stir"]);
    store.checkpoint().unwrap();
    assert_eq!(stir_from(), ["image", "image", "stir"]);
    assert!((1..500).contains(&store.stats().image_bytes), "zeros are left out");
}

#[test]
fn an_image_is_taken_if_a_checkpoint_begins_between_staging_and_commit() {
    let (disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 1)]).unwrap();
    store.pool().flush().unwrap();
    let mut change = store.change();
    let held = change.latch(&file, page(0)).unwrap();
    change.stage(held, &[b"op"]);
    std::thread::scope(|scope| scope.spawn(|| store.checkpoint().unwrap()).join().unwrap());
    change.commit().unwrap();
    assert_eq!(names_in_last_record(&store), ["image", "stir"]);

    disk.damage(data_path(&file), 0, &[0xff; 8192]).unwrap();
    assert_eq!(get(&open(&disk.restart()).1, 0), 1);
}

#[test]
fn a_small_commit_takes_few_log_bytes() {
    let disk = SimDisk::new(0);
    let (store, file) = store_with(&options(&disk), 20_000);
    let commit = || {
        let mut change = store.change();
        let held = change.latch(&file, page(19_999)).unwrap();
        change.stage(held, &[&[7; 21]]);
        change.tally(&file, Tally::new(0), 1);
        change.tally(&file, Tally::new(1), 20);
        change.commit().unwrap().get()
    };
    let first = commit();
    assert_eq!(commit() - first, 38);
}

#[test]
fn single_ops_of_any_length_and_with_any_tallies_are_recovered() {
    let (disk, store, file) = new_store(1);
    for (bytes, tallies) in (0..270).flat_map(|bytes| [0, 1, 4, 30].map(|count| (bytes, count))) {
        let mut change = store.change();
        let held = change.latch(&file, page(0)).unwrap();
        change.stage(held, &[&vec![bytes as u8; bytes]]);
        (0..tallies).for_each(|at| change.tally(&file, Tally::new(at % 4), i64::MAX - 2));
        change.commit().unwrap();
    }
    let state = State::of(&store).unwrap();
    assert!(State::of(&open(&disk.restart()).0).unwrap() == state);
}

#[test]
fn changes_to_an_unlogged_file_do_no_io() {
    let (disk, store, _file) = new_store(1);
    let file = store.create_file("scratch", KIND, Logging::Unlogged).unwrap();
    file.grow_to(1).unwrap();
    let (end, ios) = (store.position(), disk.count(Ios::changes()));
    add(&store, &file, &[(0, 4)]).unwrap();
    assert_eq!((store.position(), disk.count(Ios::changes())), (end, ios));
    assert_eq!([get(&file, 0), file.tally(TOTAL)], [4, 4]);
}

#[test]
fn a_page_never_reaches_the_disk_before_its_record() {
    let (disk, store, file) = new_store(20);
    store.checkpoint().unwrap();
    add(&buffered(&store), &file, &[(0, 1), (1, 1)]).unwrap();
    let kept = file.read(page(1)).unwrap();
    for number in (2..20).cycle().take(200) {
        add(&buffered(&store), &file, &[(number, 0)]).unwrap();
    }
    let written = disk.contents(data_path(&file)).unwrap();
    assert_eq!([written[8184], written[8192 + 8184]], [1, 0], "one of the two was evicted");
    drop(kept);

    let only_data = Survivors::sectors(data_path(&file), 0..16 * 20);
    let (_store, file) = open(&reboot(&disk, only_data));
    assert_eq!([get(&file, 0), get(&file, 1)], [1, 1]);
}

#[test]
fn postponed_blanks_are_left_to_the_commit_after_the_steps() {
    let (disk, store, file) = new_store(3);
    add(&store, &file, &[(0, 1), (1, 1), (2, 1)]).unwrap();
    let mut change = store.change();
    let pages = [0, 1, 2].map(|at| change.latch_blank(&file, page(at)).unwrap());
    change.write(pages[1], 0, b"x");
    change.touch(pages[2]);
    let step = change.postpone_blanks(|change| change.commit_step()).unwrap();
    assert_eq!(pages.map(|held| number_in(change.page(held))), [1, 0, 0]);
    store.wait(step, Durability::Sync).unwrap();
    assert_eq!(get(&open(&reboot(&disk.fork(0), Survivors::none())).1, 0), 1);
    change.commit().unwrap();
    assert_eq!([get(&file, 0), get(&open(&disk.restart()).1, 0)], [0, 0]);
}

#[test]
fn releasing_a_blank_page_takes_no_other_out_of_the_commit() {
    let (_disk, store, file) = new_store(2);
    add(&store, &file, &[(0, 1), (1, 1)]).unwrap();
    let mut change = store.change();
    let [spared, _] = [0, 1].map(|at| change.latch_blank(&file, page(at)).unwrap());
    change.release(spared);
    change.commit().unwrap();
    assert_eq!([get(&file, 0), get(&file, 1)], [1, 0]);
}

#[test]
fn a_commit_releases_its_latches_before_it_waits_for_the_disk() {
    let (disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 1)]).unwrap();
    let pause = disk.pause(Ios::of(IoKind::Sync).path_contains(".seg"));
    let is_free = std::thread::scope(|scope| {
        scope.spawn(|| add(&store, &file, &[(0, 1)]).unwrap());
        pause.wait();
        let is_free = file.locate(page(0)).try_read().unwrap().is_some();
        pause.resume();
        is_free
    });
    assert!(is_free);
}

#[test]
fn a_large_change_does_not_take_a_released_page_for_the_next() {
    let (store, file) = store_with(&options(&SimDisk::new(0)).pool(pool(64)), 31);
    let mut change = store.change();
    let all = Vec::from_iter((0..30).map(|at| change.latch(&file, page(at)).unwrap()));
    change.release(all[3]);
    for at in [30, 3] {
        let held = change.latch(&file, page(at)).unwrap();
        change.write(held, BODY_BYTES - 8, &i64::from(at).to_le_bytes());
    }
    change.commit().unwrap();
    assert_eq!([get(&file, 3), get(&file, 30)], [3, 30]);
}

#[test]
fn latching_now_gives_up_on_a_page_that_is_held_absent_moved_or_foreign() {
    let ((_disk, store, file), (_other_disk, other, foreign)) = (new_store(2), new_store(1));
    let sibling = store.create_file("sibling", KIND, Logging::Logged).unwrap();
    sibling.grow_to(1).unwrap();
    add(&store, &file, &[(0, 7)]).unwrap();
    add(&store, &sibling, &[(0, 8)]).unwrap();
    add(&other, &foreign, &[(0, 9)]).unwrap();
    let (mut holder, mut change) = (store.change(), store.change());
    let frame = file.locate(page(0)).frame().unwrap();
    let held = holder.latch_now(&file, file.locate_at(page(0), frame)).unwrap();
    assert_eq!(number_in(holder.page(held)), 7);
    assert!(holder.latch_now(&file, file.locate(page(0))).is_none());
    assert!(change.latch_now(&file, file.locate(page(0))).is_none());
    drop(holder);
    assert!(change.latch_now(&file, file.locate(page(9))).is_none());
    assert!(change.latch_now(&file, file.locate_at(page(1), frame)).is_none());
    assert!(change.latch_now(&file, file.locate_at(page(0), FrameId::new(1 << 30))).is_none());
    assert!(change.latch_now(&file, sibling.locate(page(0))).is_none());
    assert!(change.latch_now(&foreign, foreign.locate(page(0))).is_none());
    assert!(change.is_empty());
}

/// Latches pages of both files in a random order, and commits random edits to them in another.
fn commit_at_random(rng: &mut Rng, store: &Store, files: &[StoreFile; 2]) {
    let mut pages =
        Vec::from_iter(files.iter().flat_map(|it| (0..3).map(move |at| (it, page(at)))));
    rng.shuffle(&mut pages);
    let mut change = store.change();
    let held = Vec::from_iter(pages.iter().map(|&(file, at)| change.latch(file, at).unwrap()));
    for _ in 0..rng.u32(..8) {
        let bytes = Vec::from_iter((0..1 << rng.u32(..9)).map(|_| rng.u8(..100)));
        let (at, offset) = (rng.usize(..held.len()), rng.usize(..=BODY_BYTES - bytes.len()));
        let source = held[(at + rng.usize(1..held.len())) % held.len()];
        match rng.u32(..6) {
            0 => change.touch(held[at]),
            1 => change.write(held[at], offset, &bytes),
            2 => change.stage(held[at], &[&bytes, b"!"]),
            3 => change.stage_from(held[at], source, &[&bytes]),
            4 => _ = change.latch_blank(pages[at].0, pages[at].1).unwrap(),
            _ => change.tally(pages[at].0, TOTAL, [0, 1, -70, i64::MIN][rng.usize(..4)]),
        }
    }
    change.commit().unwrap();
}

#[test]
fn edits_are_recovered_as_they_were_staged_whatever_the_order_of_the_latches() {
    for seed in 0..16 {
        let (mut rng, disk) = (Rng::with_seed(seed), SimDisk::new(seed));
        let (store, file) = store_with(&options(&disk).checking(seed % 2 == 0), 3);
        let files = [file, store.create_file("second", KIND, Logging::Logged).unwrap()];
        files[1].grow_to(3).unwrap();
        for _ in 0..60 {
            commit_at_random(&mut rng, &store, &files);
            if rng.u32(..15) == 0 {
                store.checkpoint().unwrap();
            }
        }
        let (recovered, _) = open(&reboot(&disk, Survivors::random()));
        assert!(State::of(&recovered).unwrap() == State::of(&store).unwrap(), "seed {seed}");
    }
}

#[test]
fn a_tally_alone_commits_and_an_empty_change_needs_no_writer() {
    let (disk, store, file) = new_store(1);
    let mut change = store.change();
    change.tally(&file, TOTAL, 5);
    change.commit().unwrap();

    let store = options(&reboot(&disk, Survivors::none())).read_only(true).open(DIR).unwrap();
    store.change().commit().unwrap();
    assert_eq!(store.file("main").unwrap().tally(TOTAL), 5);
}

#[test]
fn additions_to_one_tally_are_logged_as_their_sum() {
    let (disk, store, file) = new_store(1);
    let mut change = store.change();
    // One by one, these would take more than the 64 MiB of a record.
    (0..6_200_001).for_each(|at| change.tally(&file, Tally::new(at as u8 % 4), i64::MIN));
    change.commit().unwrap();
    assert_eq!(names_in_last_record(&store), ["tally"; 4]);
    let (_store, file) = open(&disk.restart());
    assert_eq!([0, 1].map(|at| file.tally(Tally::new(at))), [i64::MIN, 0]);
}
