//! Answers are as durable as the handle that gives them.

use std::io::Read;
use std::thread;

use pagecache::fs::{Fault, IoKind, Ios, SimDisk, Survivors};
use wal::{Durability, Logging, Store, StoreError, StoreFile};

use crate::support::*;

type Call = fn(&Store, &StoreFile);

fn syncs(disk: &SimDisk) -> u64 {
    disk.count(Ios::of(IoKind::Sync))
}

/// Commits, and a look that depends on each.
fn looks() -> Vec<(&'static str, Call, Call)> {
    let write: Call = |store, file| _ = add(store, file, &[(0, 7)]).unwrap();
    let grow: Call = |_, file| file.grow_to(3).unwrap();
    let create: Call = |store, _| _ = store.create_file("new", KIND, Logging::Logged).unwrap();
    vec![
        ("read", write, |_, file| assert_eq!(get(file, 0), 7)),
        ("tally", write, |_, file| assert_eq!(file.tally(TOTAL), 7)),
        ("page_count", grow, |_, file| assert_eq!(file.page_count(), 3)),
        ("read of a new page", grow, |_, file| assert_eq!(get(file, 2), 0)),
        ("file", create, |store, _| assert!(store.file("new").is_some())),
        ("files", create, |store, _| assert_eq!(store.files().len(), 2)),
        ("FileExists", create, |store, _| {
            assert_fails!(
                store.create_file("new", KIND, Logging::Logged),
                StoreError::FileExists { .. }
            );
        }),
        ("a change that is dropped", write, |store, file| _ = store.change().latch(file, page(0))),
        ("a change that latches without waiting", write, |store, file| {
            store.change().latch_now(file, file.locate(page(0))).unwrap();
        }),
        ("a change that is refused", write, |store, file| {
            let mut change = store.change();
            let held = change.latch(file, page(0)).unwrap();
            change.write(held, usize::MAX, &[1]);
            assert_fails!(change.commit(), StoreError::InvalidChange { .. });
        }),
        ("a change that released its page", write, |store, file| {
            let mut change = store.change();
            let held = change.latch(file, page(0)).unwrap();
            change.release(held);
            change.commit().unwrap();
        }),
    ]
}

#[test]
fn a_look_makes_what_it_saw_as_durable_as_its_handle_and_no_more() {
    let mut wrong = Vec::new();
    for (name, commit, look) in looks() {
        for level in [Durability::Sync, Durability::Written, Durability::Buffered] {
            let (disk, store, file) = new_store(2);
            add(&store, &file, &[(1, 0)]).unwrap();
            let reader = store.with_durability(level);
            let its_file = reader.file("main").unwrap();
            commit(&buffered(&store), &file);
            let (end, before) = (store.position(), syncs(&disk));
            look(&reader, &its_file);
            assert!(level == Durability::Sync || syncs(&disk) == before, "{name}");
            match level {
                Durability::Sync => disk.cut_power(Survivors::none()),
                _ => disk.kill(),
            }
            let has_survived = open(&disk.restart()).0.position() >= end;
            if has_survived != (level != Durability::Buffered) {
                wrong.push((name, level));
            }
        }
    }
    assert_eq!(wrong, []);
}

#[test]
fn a_look_at_durable_data_syncs_nothing() {
    let (disk, store, file) = new_store(2);
    add(&store, &file, &[(0, 7)]).unwrap();
    add(&buffered(&store), &file, &[(1, 1)]).unwrap();
    let before = syncs(&disk);
    assert_eq!((get(&file, 0), file.page_count(), store.files().len()), (7, 2, 1));
    assert_eq!(syncs(&disk), before);
}

#[test]
fn a_commit_whose_sync_fails_is_never_shown() {
    let (disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 1)]).unwrap();
    assert_eq!((file.tally(TOTAL), file.page_count()), (1, 1));
    add(&buffered(&store), &file, &[(0, 1)]).unwrap();
    file.grow_to(2).unwrap();
    buffered(&store).create_file("new", KIND, Logging::Logged).unwrap();
    disk.inject(Ios::of(IoKind::Sync), Fault::Fail);
    assert!(file.read(page(0)).is_err());
    assert_eq!((file.tally(TOTAL), file.page_count()), (1, 1));
    assert!(store.file("new").is_none());
}

#[test]
fn a_reader_that_waits_for_a_sync_holds_no_writer_up() {
    let (disk, store, file) = new_store(1);
    add(&buffered(&store), &file, &[(0, 1)]).unwrap();
    let pause = disk.pause(Ios::of(IoKind::Sync).path_contains(".seg"));
    thread::scope(|scope| {
        let reader = scope.spawn(|| get(&file, 0));
        wait_until("the reader syncs", || pause.is_reached() || reader.is_finished());
        add(&buffered(&store), &file, &[(0, 1)]).unwrap();
        pause.resume();
        assert_eq!(reader.join().unwrap(), 2);
    });
    assert_eq!(get(&open(&reboot(&disk, Survivors::none())).1, 0), 2);
}

#[test]
fn a_reader_of_a_page_that_changes_during_every_sync_gets_through() {
    let (disk, store, file) = new_store(1);
    add(&store, &file, &[(0, 1)]).unwrap();
    add(&buffered(&store), &file, &[(0, 1)]).unwrap();
    let (writer, its_file) = (buffered(&store), file.clone());
    disk.before(Ios::of(IoKind::Sync).path_contains(".seg").take(50), move |_, _| {
        if writer.change().try_latch(&its_file, page(0)).unwrap().is_some() {
            add(&writer, &its_file, &[(0, 1)]).unwrap();
        }
    });
    assert_eq!(get(&file, 0), 3);
    disk.heal();
    assert_eq!(get(&open(&reboot(&disk, Survivors::none())).1, 0), 3);
}

#[test]
fn what_a_standby_showed_survives_its_power_cut() {
    let (disk, store, file) = new_store(1);
    store.keep_log("standby", store.position()).unwrap();
    store.backup("/home/copy").unwrap();
    let elsewhere = disk.fork(2);
    let standby = options(&elsewhere).open_standby("/home/copy").unwrap();
    add(&store, &file, &[(0, 7)]).unwrap();
    let mut stream = Vec::new();
    store.ship(standby.position().unwrap()).unwrap().read_to_end(&mut stream).unwrap();
    // Only a stream's end makes the standby sync.
    standby.apply(&stream[..stream.len() - 1]).unwrap_err();
    assert_eq!(get(&standby.store().file("main").unwrap(), 0), 7);
    let standby =
        options(&reboot(&elsewhere, Survivors::none())).open_standby("/home/copy").unwrap();
    assert_eq!(get(&standby.store().file("main").unwrap(), 0), 7);
}
