//! Answers are as durable as the handle that gives them.

use std::thread;

use hashidx::{Batch, DEFAULT_NAME, Durability, Error, HashIndex, commit_together};
use pagecache::fs::{IoKind, Ios, SimDisk, Survivors};

use crate::support::{DIR, Setup, fill, key, value};

/// Whether the index has `KEY`, as one call tells.
type Look = fn(&HashIndex) -> Result<bool, Error>;

const KEY: &[u8] = b"key";
const OTHERS: u64 = 30;

fn exists<T>(outcome: Result<T, Error>) -> Result<bool, Error> {
    match outcome {
        Err(Error::KeyExists { .. }) => Ok(true),
        outcome => outcome.map(|_| false),
    }
}

fn looks() -> Vec<(&'static str, Look)> {
    vec![
        ("get", |index| Ok(index.get(KEY)?.is_some())),
        ("get_with", |index| Ok(index.get_with(KEY, |_| ())?.is_some())),
        ("get_many", |index| {
            let mut found = false;
            index.get_many(&[KEY], |_, _| found = true).map(|()| found)
        }),
        ("contains", |index| index.contains(KEY)),
        ("values", |index| Ok(index.values(KEY)?.next().transpose()?.is_some())),
        ("scan", |index| index.scan().try_fold(false, |found, entry| Ok(found || entry?.0 == KEY))),
        ("len", |index| Ok(index.len()? > OTHERS)),
        ("stats", |index| Ok(index.stats()?.entries > OTHERS)),
        ("check", |index| Ok(index.check()?.entries > OTHERS)),
        ("insert_unique", |index| exists(index.insert_unique(KEY, b""))),
        ("a batch", |index| {
            exists(index.commit(Batch::new().insert(b"", b"").insert_unique(KEY, b"")))
        }),
        ("commit_together", |index| {
            let store = index.store().with_durability(index.durability());
            exists(commit_together(
                store.change(),
                &[(index, Batch::new().insert_unique(KEY, b""))],
                |_| (),
            ))
        }),
        ("swap from none", |index| Ok(index.compare_and_swap(KEY, None, Some(b""))?.is_none())),
        ("swap of none", |index| Ok(index.compare_and_swap(KEY, None, None)?.is_none())),
    ]
}

fn syncs(disk: &SimDisk) -> u64 {
    disk.count(Ios::of(IoKind::Sync))
}

fn settle(index: &HashIndex) {
    index.store().wait(index.store().position(), Durability::Sync).unwrap();
}

/// A `Buffered` index in a `Buffered` store. With `is_far`, `KEY` goes to an overflow page.
fn prepared(is_far: bool) -> (Setup, SimDisk, HashIndex) {
    let (setup, disk) =
        (Setup::tuned().hash_mask(if is_far { 0 } else { u64::MAX }), SimDisk::new(1));
    let index = setup.open(&disk);
    fill(&index, 0..OTHERS, if is_far { 300 } else { 8 });
    settle(&index);
    (setup, disk, index)
}

#[test]
fn an_answer_survives_the_crash_that_its_handle_is_proof_against() {
    let mut wrong = Vec::new();
    for (name, look) in looks() {
        for (is_far, is_present) in [(false, true), (true, true), (false, false), (true, false)] {
            for level in [Durability::Sync, Durability::Written] {
                let (setup, disk, index) = prepared(is_far);
                index.insert(KEY, &value(0, 300)).unwrap();
                if !is_present {
                    settle(&index);
                    index.remove(KEY).unwrap();
                }
                let (end, before) = (index.store().position(), syncs(&disk));
                assert_eq!(look(&index.with_durability(level)).unwrap(), is_present, "{name}");
                assert!(level == Durability::Sync || syncs(&disk) == before, "{name}");
                match level {
                    Durability::Sync => disk.cut_power(Survivors::none()),
                    _ => disk.kill(),
                }
                if setup.open(&disk.restart()).store().position() < end {
                    wrong.push((name, is_far, is_present, level));
                }
            }
        }
    }
    assert_eq!(wrong, []);
}

#[test]
fn nobody_learns_of_a_commit_whose_sync_a_power_cut_ends() {
    let retain: Look = |index| {
        let mut was_asked = false;
        let outcome = index.retain(|key, _| {
            was_asked |= key == KEY;
            true
        });
        if was_asked { Ok(true) } else { outcome.map(|_| false) }
    };
    for (name, look) in looks().into_iter().chain([("retain", retain)]) {
        let (_, disk, index) = prepared(false);
        index.insert(KEY, b"").unwrap();
        let pause = disk.pause(Ios::of(IoKind::Sync));
        thread::scope(|scope| {
            let reader = scope.spawn(|| look(&index.with_durability(Durability::Sync)));
            while !pause.is_reached() && !reader.is_finished() {
                thread::yield_now();
            }
            disk.cut_power(Survivors::none());
            pause.resume();
            assert!(reader.join().unwrap().is_err(), "{name}");
        });
    }
}

#[test]
fn a_stream_neither_shows_a_later_removal_nor_waits_for_it() {
    let (setup, disk, index) = prepared(false);
    (0..100).for_each(|at| _ = index.insert(&key(100), &value(at, 200)).unwrap());
    settle(&index);
    let mut values = index.with_durability(Durability::Sync).values(&key(100)).unwrap();
    assert_eq!(values.by_ref().take(1).count(), 1);
    index.remove(&key(100)).unwrap();
    assert_eq!(values.map(Result::unwrap).count(), 99);
    disk.cut_power(Survivors::none());
    assert_eq!(setup.open(&disk.restart()).count(&key(100)).unwrap(), 100);
}

#[test]
fn a_read_waits_for_one_sync_however_often_its_page_changes() {
    let (_, disk, index) = prepared(false);
    index.put(KEY, b"first").unwrap();
    let (writer, before) = (index.clone(), syncs(&disk));
    disk.before(Ios::of(IoKind::Sync).take(50), move |_, _| _ = writer.put(KEY, b"later").unwrap());
    assert_eq!(index.with_durability(Durability::Sync).get(KEY).unwrap().unwrap(), b"first");
    assert_eq!(syncs(&disk), before + 1);
    disk.heal();
}

#[test]
fn a_buffered_index_in_a_synced_store_never_syncs() {
    let (setup, disk) = (Setup::tuned(), SimDisk::new(1));
    let store = setup.store_options(&disk).durability(Durability::Sync).open(DIR).unwrap();
    let options = setup.index_options().durability(Durability::Buffered);
    let (index, log_syncs) = (
        options.open_in(&store, DEFAULT_NAME).unwrap(),
        Ios::of(IoKind::Sync).path_contains(".seg"),
    );
    let before = disk.count(log_syncs.clone());
    fill(&index, (0..300).chain([7; 50]), 60);
    index.insert(KEY, b"").unwrap();
    looks().into_iter().for_each(|(name, look)| assert!(look(&index).unwrap(), "{name}"));
    index.retain(|key, _| key != KEY).unwrap();
    assert_eq!(disk.count(log_syncs), before);
    assert_eq!(index.store().durability(), Durability::Sync);
}

#[test]
fn retain_does_not_sync_for_each_page_of_a_list() {
    let (_, disk, index) = prepared(false);
    (0..1000).for_each(|number| _ = index.insert(KEY, &value(number, 200)).unwrap());
    settle(&index);
    let before = syncs(&disk);
    let synced = index.with_durability(Durability::Sync);
    assert_eq!(synced.retain(|key, value| key != KEY || value[0] % 8 != 0).unwrap(), 125);
    assert!(syncs(&disk) - before <= 4);
}

#[test]
fn an_index_that_a_durable_open_has_found_survives_a_power_cut() {
    let (disk, setup) = (SimDisk::new(1), Setup::tuned());
    let created = setup.open(&disk);
    let options = setup.index_options().create(false).durability(Durability::Sync);
    let _found = options.open_in(created.store(), DEFAULT_NAME).unwrap();
    disk.cut_power(Survivors::none());
    assert!(setup.store_options(&disk.restart()).open(DIR).unwrap().file(DEFAULT_NAME).is_some());
}
