//! Real processes and real files: a kill, and a standby.
//!
//! The other process is this test program again, running one of the ignored tests.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use hashidx::reference::Arm;
use hashidx::{Durability, HashIndex, IndexOptions};
use pagecache::PageNo;
use wal::{Store, StoreOptions};

use crate::support::{Model, Setup, assert_sound, fill, hash, key, number, value};

on_every_arm!(
    a_kill_under_16_writers_loses_no_synced_commit,
    a_standby_in_another_process_ends_with_the_primarys_rows_metapages_and_probes,
);

when_all_keys_collide!(
    a_kill_under_16_writers_loses_no_synced_commit,
    a_standby_in_another_process_ends_with_the_primarys_rows_metapages_and_probes,
);

const WRITERS: u64 = 16;
const ARMS: [Option<Arm>; 3] = [Some(Arm::Baseline), Some(Arm::Patched), None];

/// Ends its process when dropped, so that a failed test leaves none behind.
struct Process(Child);

impl Process {
    fn spawn(test: &str, setup: Setup, dir: &Path) -> Self {
        let child = Command::new(std::env::current_exe().unwrap())
            .args(["--ignored", "--exact", "--nocapture", &format!("processes::{test}")])
            .env("HASHIDX_TEST_DIR", dir)
            .env("HASHIDX_TEST_ARM", format!("{:?}", setup.arm))
            .env("HASHIDX_TEST_MASK", setup.hash_mask.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        Self(child.unwrap())
    }

    /// What the process says after a `>`, among the test runner's own lines.
    fn messages(&mut self) -> impl Iterator<Item = String> + use<> {
        let lines = BufReader::new(self.0.stdout.take().unwrap()).lines().map(Result::unwrap);
        lines.filter_map(|line| Some(line.split_once('>')?.1.to_owned()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn from_parent() -> (Setup, PathBuf) {
    let arm = std::env::var("HASHIDX_TEST_ARM").expect("only another test may start this one");
    let arm = ARMS.into_iter().find(|it| format!("{it:?}") == arm).unwrap();
    let mask = std::env::var("HASHIDX_TEST_MASK").unwrap().parse().unwrap();
    (Setup::of(arm).hash_mask(mask), std::env::var_os("HASHIDX_TEST_DIR").unwrap().into())
}

/// Small enough that pages are evicted and checkpoints run.
fn store_options() -> StoreOptions {
    hashidx::store_options(2 << 20).checkpoint_bytes(1 << 20)
}

fn open(setup: Setup, store: &Store, name: &str) -> HashIndex {
    setup.open_in(store, name).unwrap()
}

#[test]
#[ignore = "the writer that another test kills"]
fn write_until_killed() {
    let (setup, dir) = from_parent();
    let index = open(setup, &store_options().open(dir).unwrap(), "index");
    let first = index.scan().map(|entry| number(&entry.unwrap().0) + 1).max().unwrap_or(0);
    thread::scope(|scope| {
        for (writer, index) in (0..WRITERS).map(|writer| (writer, index.clone())) {
            scope.spawn(move || {
                for number in (first + writer..).step_by(WRITERS as usize) {
                    fill(&index, [number], 400);
                    println!(">{number}");
                }
            });
        }
    });
}

fn a_kill_under_16_writers_loses_no_synced_commit(setup: Setup) {
    let (dir, mut acknowledged) = (tempfile::tempdir().unwrap(), Vec::new());
    for commits in [50, 1_000, 3_000].map(|commits| setup.scaled(commits) as usize) {
        let mut writer = Process::spawn("write_until_killed", setup, dir.path());
        let mut numbers = writer.messages().map(|message| message.parse::<u64>().unwrap());
        assert_eq!(
            numbers.by_ref().take(commits).inspect(|&it| acknowledged.push(it)).count(),
            commits
        );
        drop(writer);
        acknowledged.extend(numbers);

        let index = open(setup, &store_options().open(dir.path()).unwrap(), "index");
        assert!(
            acknowledged.iter().all(|&it| index.get(&key(it)).unwrap() == Some(value(it, 400)))
        );
        let present: std::collections::BTreeSet<_> =
            index.scan().map(|it| number(&it.unwrap().0)).collect();
        setup.assert_holds(&index, &Model::numbered(present, 400));
    }
}

/// The rows, the metapage and the answers to probes of each index, in a line.
fn summary(setup: Setup, store: &Store) -> Vec<String> {
    let describe = |name: String| {
        let index = IndexOptions::new().reference(Arm::Patched).open_in(store, &name).unwrap();
        assert_sound(&index);
        let rows = hash(format!("{:?}", Model::of(&index)).as_bytes());
        let meta = hash(&store.file(&name).unwrap().read(PageNo::new(0)).unwrap()[..]);
        let probes = (0..setup.scaled(20_000))
            .filter(|&number| index.contains(&key(number)).unwrap())
            .count();
        format!(
            "{name}: {} rows {rows:x}, metapage {meta:x}, {probes} probes",
            index.len().unwrap()
        )
    };
    hashidx::index_names(store).into_iter().map(describe).collect()
}

#[test]
#[ignore = "the standby of another test"]
fn replay_standard_input() {
    let (setup, dir) = from_parent();
    let standby = store_options().checking(true).open_standby(dir).unwrap();
    let [index, lists] = ["first", "second"].map(|name| open(setup, standby.store(), name));
    let (done, old) = (AtomicBool::new(false), setup.scaled(2_000));
    thread::scope(|scope| {
        // The backup has these, and they stay, so no split or compaction may hide one.
        scope.spawn(|| {
            while !done.load(SeqCst) {
                assert!((0..old / 4).all(|number| index.contains(&key(number * 4)).unwrap()));
                let scanned = index.scan().map(|entry| number(&entry.unwrap().0));
                assert_eq!(scanned.filter(|it| *it < old && it % 4 == 0).count() as u64, old / 4);
                let rows = lists.values(&key(0)).unwrap().map(|row| number(&row.unwrap()));
                let rows = rows.filter(|row| *row < old && row % 3 == 0);
                assert_eq!(rows.count() as u64, old.div_ceil(3));
            }
        });
        let applied = standby.apply(io::stdin());
        done.store(true, SeqCst);
        applied.unwrap();
    });
    summary(setup, standby.store()).iter().for_each(|line| println!(">{line}"));
}

fn a_standby_in_another_process_ends_with_the_primarys_rows_metapages_and_probes(setup: Setup) {
    let dir = tempfile::tempdir().unwrap();
    let options = store_options().checking(true).durability(Durability::Buffered);
    let store = options.open(dir.path().join("primary")).unwrap();
    let [first, second] = ["first", "second"].map(|name| open(setup, &store, name));
    let [old, middle, end] = [2_000, 14_000, 18_000].map(|rows| setup.scaled(rows));
    fill(&first, 0..old, 30);
    (0..old).for_each(|row| _ = second.insert(&key(0), &key(row)).unwrap());
    let start = store.position();
    store.keep_log("standby", start).unwrap();
    store.backup(dir.path().join("standby")).unwrap();

    let mut standby = Process::spawn("replay_standard_input", setup, &dir.path().join("standby"));
    let (mut stream, mut pipe) =
        (store.ship(start).unwrap().follow(), standby.0.stdin.take().unwrap());
    let shipper = thread::spawn(move || io::copy(&mut stream, &mut pipe).unwrap());
    let write = |numbers: std::ops::Range<u64>| {
        thread::scope(|scope| {
            for writer in 0..WRITERS as usize {
                let (first, second, numbers) = (first.clone(), second.clone(), numbers.clone());
                scope.spawn(move || {
                    for number in numbers.skip(writer).step_by(WRITERS as usize) {
                        first.insert(&key(number), &value(number, 30)).unwrap();
                        second.insert(&key(number % 20), &key(number)).unwrap();
                    }
                });
            }
        });
    };
    write(old..middle);
    assert_eq!(first.retain(|key, _| number(key).is_multiple_of(4)).unwrap(), middle / 4 * 3);
    assert_eq!(second.retain(|_, row| number(row).is_multiple_of(3)).unwrap(), middle * 2 / 3);
    first.compact().unwrap();
    write(middle..end);
    let mut load = open(setup, &store, "third").bulk_load(0);
    (0..setup.scaled(10_000)).for_each(|number| load.push(&key(number), &key(number)).unwrap());
    load.finish().unwrap();

    let expected = summary(setup, &store);
    let probes = format!(" {} probes", setup.scaled(7_500));
    assert!(expected.len() == 3 && expected[0].ends_with(&probes), "{expected:?}");
    store.close().unwrap();
    shipper.join().unwrap();
    assert_eq!(standby.messages().collect::<Vec<_>>(), expected);
    assert!(standby.0.wait().unwrap().success());
}
