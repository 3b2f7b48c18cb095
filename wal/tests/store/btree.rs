//! The example tree: against a model, through a power cut at every I/O, and among threads.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Mutex};
use std::thread;

use fastrand::Rng;
use pagecache::fs::{SimDisk, Survivors};
use wal::Durability;

use self::example::{PAIR_BYTES_MAX, Tree};
use crate::support::{DIR, options, page, pool, reboot};
use crate::workload::moments;

#[path = "../../examples/btree.rs"]
#[expect(dead_code, reason = "its `main` is not called here")]
mod example;

type Pairs = BTreeMap<Vec<u8>, Vec<u8>>;

/// Most keys are long, so that few of them make a deep tree.
fn key(number: u16) -> Vec<u8> {
    let padding = if number.is_multiple_of(8) { 0 } else { 900 };
    [&number.to_be_bytes()[..], &vec![0; padding]].concat()
}

fn draw_pairs(rng: &mut Rng, count: usize) -> Pairs {
    (0..count).map(|_| (key(rng.u16(..400)), vec![rng.u8(..); rng.usize(..=122)])).collect()
}

fn pairs_of(tree: &Tree) -> Pairs {
    let mut pairs = Vec::new();
    tree.scan(.., |key, value| pairs.push((key.to_vec(), value.to_vec()))).unwrap();
    assert!(pairs.is_sorted_by(|a, b| a.0 < b.0));
    assert_eq!(tree.count(), pairs.len() as i64);
    pairs.into_iter().collect()
}

fn root_level(tree: &Tree) -> u8 {
    tree.store().file("tree").unwrap().read(page(0)).unwrap()[0]
}

fn assert_no_leak(tree: &Tree) {
    let file = tree.store().file("tree").unwrap();
    assert_eq!(tree.node_count().unwrap(), file.page_count() - file.free_pages());
}

/// Compares a lookup and a range.
fn probe(tree: &Tree, model: &Pairs, rng: &mut Rng) {
    let start = rng.u16(..400);
    let (low, high) = (key(start), key(start + rng.u16(1..40)));
    assert!(tree.get(&low).unwrap().as_ref() == model.get(&low));
    let range = [&low[..], &high[..]].map(|key| match rng.u8(..9) {
        0 => Bound::Unbounded,
        1..5 => Bound::Included(key),
        _ => Bound::Excluded(key),
    });
    let mut expected = model.range::<[u8], _>((range[0], range[1]));
    let is_next = |key: &[u8], value: &[u8]| {
        assert!(expected.next().is_some_and(|pair| pair.0 == key && pair.1 == value));
    };
    tree.scan((range[0], range[1]), is_next).unwrap();
    assert!(expected.next().is_none());
}

#[test]
fn the_example_tree_matches_a_map_in_the_present_a_snapshot_and_a_long_change() {
    for seed in 0..3 {
        let (disk, rng) = (SimDisk::new(seed), &mut Rng::with_seed(seed));
        let tree = Tree::open(options(&disk), DIR).unwrap();
        let (mut model, mut past) = (Pairs::new(), (tree.snapshot(), Pairs::new()));
        for _ in 0..60 {
            let long = rng.bool().then(|| tree.store().long_change().unwrap());
            let own = long.as_ref().map(|long| tree.within(long).unwrap());
            let (writer, mut written) = (own.as_ref().unwrap_or(&tree), model.clone());
            for (key, value) in draw_pairs(rng, 12) {
                writer.insert(&key, &value).unwrap();
                written.insert(key, value);
            }
            probe(writer, &written, rng);
            probe(&tree, if long.is_some() { &model } else { &written }, rng);
            match long {
                Some(long) if rng.bool() => long.roll_back().unwrap(),
                long => {
                    long.map(|long| long.commit()).transpose().unwrap();
                    model = written;
                }
            }
            probe(&past.0, &past.1, rng);
            if rng.u8(..8) == 0 {
                past = (tree.snapshot(), model.clone());
            }
        }
        assert!(pairs_of(&tree) == model && pairs_of(&past.0) == past.1, "seed {seed}");
        assert!(root_level(&tree) >= 2 && past.0.insert(b"read", b"only").is_err());
        assert_no_leak(&tree);
    }
}

#[test]
fn the_example_tree_takes_the_longest_pairs_and_the_empty_key() {
    let tree = Tree::open(options(&SimDisk::new(0)), DIR).unwrap();
    let mut pairs = Pairs::from_iter((0..80).map(|byte| (vec![byte; PAIR_BYTES_MAX], vec![])));
    pairs.insert(vec![], vec![1; PAIR_BYTES_MAX]);
    tree.insert_all(pairs.iter().rev()).unwrap();
    assert!(tree.insert(b"k", &[1; PAIR_BYTES_MAX]).is_err());
    assert!(pairs_of(&tree) == pairs);
}

#[test]
fn the_example_tree_keeps_each_batch_whole_or_not_at_all_and_leaks_no_page() {
    let disk = SimDisk::new(0);
    // The tree after each acknowledged call.
    let history = Arc::new(Mutex::new(vec![Pairs::new()]));
    let noted = Arc::clone(&history);
    let work = || {
        let tree = Tree::open(options(&disk).checkpoint_bytes(20_000), DIR).unwrap();
        let (mut rng, mut model) = (Rng::with_seed(0), Pairs::new());
        for call in 0..24 {
            let mut pairs = draw_pairs(&mut rng, if call % 2 == 0 { 1 } else { 10 });
            if call % 2 == 0 {
                pairs.iter().for_each(|(key, value)| tree.insert(key, value).unwrap());
            } else if call % 8 == 5 {
                pairs.insert(vec![0xff; PAIR_BYTES_MAX + 1], vec![]);
                tree.insert_all(std::mem::take(&mut pairs)).unwrap_err();
            } else {
                tree.insert_all(&pairs).unwrap();
            }
            model.extend(pairs);
            history.lock().unwrap().push(model.clone());
        }
        assert!(root_level(&tree) > 1 && tree.store().stats().checkpoints > 1);
    };
    for (disk, calls) in moments(&disk, move || noted.lock().unwrap().len(), work) {
        let disk = reboot(&disk, Survivors::random());
        let tree = Tree::open(options(&disk), DIR).unwrap();
        let found = pairs_of(&tree);
        assert!(history.lock().unwrap()[calls - 1..].iter().take(2).any(|pairs| *pairs == found));
        assert_no_leak(&tree);
        disk.kill();
    }
}

#[test]
fn scans_of_the_example_tree_see_one_moment_beside_writers() {
    const ROUNDS: u16 = 80;
    let options = options(&SimDisk::new(0)).pool(pool(32)).durability(Durability::Buffered);
    let tree = &Tree::open(options, DIR).unwrap();
    // Each writer has three keys a round, far apart.
    let keys = |writer, round| [0, 1, 2].map(|part| key(part * 1000 + round * 4 + writer));
    let write = move |writer: u16| {
        for round in 0..ROUNDS {
            let pairs = keys(writer, round).map(|key| (key, [writer as u8]));
            match writer {
                0 | 1 => tree.insert_all(pairs).unwrap(),
                _ => pairs.iter().for_each(|(key, value)| tree.insert(key, value).unwrap()),
            }
            thread::yield_now();
        }
    };
    let check = || {
        let mut found = Pairs::new();
        tree.scan(.., |key, value| _ = found.insert(key.to_vec(), value.to_vec())).unwrap();
        for writer in 0..4 {
            let in_order = (0..ROUNDS).flat_map(|round| keys(writer, round));
            let present = Vec::from_iter(in_order.take_while(|key| found.remove(key).is_some()));
            assert!(writer > 1 || present.len().is_multiple_of(3), "a part of a batch shows");
            assert!(present.last().is_none_or(|key| tree.get(key).unwrap().is_some()));
        }
        assert!(found.is_empty(), "a key shows without one that was inserted before it");
    };
    thread::scope(|scope| {
        let writers = [0, 1, 2, 3].map(|writer| scope.spawn(move || write(writer)));
        while writers.iter().any(|writer| !writer.is_finished()) {
            check();
        }
    });
    assert_eq!(pairs_of(tree).len(), usize::from(ROUNDS) * 12);
    assert_no_leak(tree);
}
