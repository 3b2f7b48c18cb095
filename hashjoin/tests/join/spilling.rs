//! Joins that do not fit their budget.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use hashjoin::{Join, JoinKind, JoinOptions, Side, Step};

use crate::model::{Case, KINDS, TINY_BUDGET, integer_batches, keys, run, sorted};

on_every_arm!(
    the_rows_are_the_same_at_every_budget_thread_count_and_filter_setting,
    a_key_ten_times_the_budget_is_joined_in_chunks,
    a_hot_key_among_others_does_not_partition_without_end,
    a_hot_key_that_is_set_apart_leaves_the_rows_the_same,
    preserved_null_keys_are_not_partitioned,
    each_level_splits_what_the_last_kept_together,
);

fn tight(kind: JoinKind, left: Vec<Option<u32>>, right: Vec<Option<u32>>) -> Case {
    Case { kind, left, right, budget: Some(TINY_BUDGET), ..Case::default() }
}

fn the_rows_are_the_same_at_every_budget_thread_count_and_filter_setting(arm: JoinOptions) {
    let (left, right) = (keys((0..30_000).map(|row| row * 5)), keys((0..900).map(|row| row * 171)));
    let expected = tight(JoinKind::Inner, left.clone(), right.clone()).expected();
    for (budget, threads) in [(TINY_BUDGET, 1), (1 << 20, 1), (1 << 20, 4), (1 << 30, 2)] {
        let join = Join::plain(arm.clone().budget_bytes(budget).threads(threads)).unwrap();
        let (rows, stats) = run(&join, &left, &right).unwrap();
        assert_eq!(stats.spilled_bytes > 0, budget < 1 << 30);
        assert_eq!(sorted(rows), expected);

        let mut builder = join.builder();
        integer_batches(&left).into_iter().for_each(|rows| builder.push(rows.unwrap()).unwrap());
        let filter = builder.finish().unwrap().key_filter().unwrap().unwrap();
        let passes = |key: &u32| filter.may_contain(&(*key).into());
        let scanned: Vec<_> = right.iter().map(|key| key.filter(passes)).collect();
        assert!(scanned.contains(&None));
        assert_eq!(sorted(run(&join, &left, &scanned).unwrap().0), expected);
    }
}

fn a_key_ten_times_the_budget_is_joined_in_chunks(arm: JoinOptions) {
    let left = keys(std::iter::repeat_n(7, 10 * TINY_BUDGET / 16));
    let case = Case { filtered: true, ..tight(JoinKind::Full, left, vec![Some(7), Some(8), None]) };
    let stats = case.check(&arm);
    assert_eq!((stats.spill_levels, stats.chunked_partitions), (1, 1));
    assert!(stats.peak_memory_bytes <= TINY_BUDGET);
}

fn a_hot_key_among_others_does_not_partition_without_end(arm: JoinOptions) {
    let left = keys((0..16_000).map(|row| if row % 2 == 0 { 0 } else { row }));
    for kind in KINDS {
        let stats = tight(kind, left.clone(), keys(0..60)).check(&arm);
        assert!(stats.spill_levels <= 4 && stats.chunked_partitions == 1, "{kind:?}: {stats:?}");
    }
}

fn a_hot_key_that_is_set_apart_leaves_the_rows_the_same(arm: JoinOptions) {
    let left = keys((0..30_000).map(|row| if row % 100 == 0 { row } else { 7 }));
    let join = |options: JoinOptions, right: &[_]| {
        let (rows, stats) = run(&Join::plain(options).unwrap(), &left, right).unwrap();
        (sorted(rows), stats.spill_levels)
    };
    let right = keys((0..120_000).chain([7]));
    for kind in KINDS {
        let (rows, levels) = join(arm.clone().kind(kind).budget_bytes(TINY_BUDGET), &right);
        assert!(rows == join(arm.clone().kind(kind), &right).0, "{kind:?}");
        // Where the Bloom filter drops probe rows, too few are left for a split to pay.
        assert!(levels > 1 || kind != JoinKind::Full);
    }
}

/// The steps of a join whose build rows all have the key 7.
fn steps_on_a_hot_key(kind: JoinKind, rows: u32, probe_key: fn(u32) -> u32) -> usize {
    let options = JoinOptions::new().kind(kind).budget_bytes(TINY_BUDGET).seed(1);
    let mut builder = Join::plain::<u32>(options).unwrap().builder();
    (0..rows).for_each(|_| builder.insert(&7, 0).unwrap());
    let mut prober = builder.finish().unwrap().prober();
    let probe_keys: Vec<_> = (0..rows).map(probe_key).collect();
    prober.push_slice(&probe_keys, &vec![0; probe_keys.len()]).unwrap();
    assert!(prober.next_batch().unwrap().is_none());
    let mut rest = prober.close().unwrap().unwrap();
    (0..).take_while(|_| !matches!(rest.step().unwrap(), Step::Done)).count()
}

#[test]
fn the_work_on_a_hot_key_grows_no_faster_than_the_input_and_the_output() {
    let check = |kind, probe_key| {
        let [few, many] = [40_000, 160_000].map(|rows| steps_on_a_hot_key(kind, rows, probe_key));
        assert!(many < 6 * few, "{kind:?} takes {few} steps, and then {many}");
    };
    KINDS.into_iter().for_each(|kind| check(kind, |row| row));
    KINDS[4..].iter().for_each(|&without_pairs| check(without_pairs, |_| 7));
}

fn preserved_null_keys_are_not_partitioned(arm: JoinOptions) {
    let left = [vec![None; 40_000], keys(0..10)].concat();
    let stats = tight(JoinKind::Full, left, [vec![None; 50], keys(5..15)].concat()).check(&arm);
    assert_eq!(stats.spill_levels, 1);
    assert!(stats.spilled_bytes < 40_000 * 24);
}

/// With a fan-out of four, this takes four levels, each of which must find fresh bits in the hash.
fn each_level_splits_what_the_last_kept_together(arm: JoinOptions) {
    let options = arm.kind(JoinKind::Anti(Side::Right)).budget_bytes(TINY_BUDGET);
    let side = |first: u32| keys((first..first + 200_000).map(|row| row << 12));
    let (rows, stats) = run(&Join::plain(options).unwrap(), &side(0), &side(3)).unwrap();
    assert_eq!(sorted(rows), [199_997, 199_998, 199_999].map(|row| (None, Some(row), None)));
    assert_eq!((stats.spill_levels, stats.chunked_partitions), (4, 0));
}

const CHILD_DIR: &str = "HASHJOIN_TEST_SPILL_DIR";

#[test]
fn no_spill_file_outlives_a_kill() {
    if let Some(dir) = std::env::var_os(CHILD_DIR) {
        let options = JoinOptions::new().budget_bytes(TINY_BUDGET).spill_dir(dir);
        let mut builder = Join::plain::<i64>(options).unwrap().builder();
        (0..50_000).for_each(|key| builder.insert(&key, 0).unwrap());
        assert!(builder.stats().spilled_bytes > 0);
        println!("spilling");
        // Ends if the parent does.
        std::io::stdin().lines().for_each(drop);
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "spilling::no_spill_file_outlives_a_kill", "--nocapture"])
        .env(CHILD_DIR, dir.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let has_spilled = lines.any(|line| line.unwrap().ends_with("spilling"));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(has_spilled);
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
}
