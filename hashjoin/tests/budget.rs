//! The budget holds by the allocator's account, and not only by the join's own.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use hashjoin::arrow::JoinSpec;
use hashjoin::arrow::arrow_array::types::{Int32Type, Int64Type};
use hashjoin::arrow::arrow_array::*;
use hashjoin::reference::Arm;
use hashjoin::{Error, Join, JoinKind, JoinOptions, Side, Stats};
use pagecache::memory::{mapped_bytes, mapped_bytes_peak, reset_mapped_bytes_peak};

/// Counts the heap, and the peak of heap and mapped memory together.
struct Counting;

static HEAP: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(
            HEAP.fetch_add(layout.size(), Relaxed) + layout.size() + mapped_bytes(),
            Relaxed,
        );
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, at: *mut u8, layout: Layout) {
        PEAK.fetch_max(HEAP.fetch_sub(layout.size(), Relaxed) + mapped_bytes(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(at, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The counts are the process's, so tests take turns.
static TURN: Mutex<()> = Mutex::new(());

/// The most memory that `join` added to what was there, and its counters.
fn peak_of(join: impl FnOnce() -> Stats) -> (usize, Stats) {
    let before = HEAP.load(Relaxed) + mapped_bytes();
    PEAK.store(before, Relaxed);
    reset_mapped_bytes_peak();
    let stats = join();
    (PEAK.load(Relaxed).max(mapped_bytes_peak()) - before, stats)
}

/// Checks `join` at several budgets, and that without one it would have overrun them all.
fn check(arm: Arm, output_rows: usize, join: impl Fn(JoinOptions) -> Stats) {
    let options = JoinOptions::new().reference(arm).seed(1);
    let (unbounded, _) = peak_of(|| join(options.clone()));
    for (budget, threads) in [(384 << 10, 1), (2 << 20, 1), (2 << 20, 3)] {
        let (peak, stats) = peak_of(|| join(options.clone().budget_bytes(budget).threads(threads)));
        assert_eq!(stats.output_rows, output_rows as u64);
        assert!(peak <= budget && budget < unbounded, "{peak} of {budget}, {threads} threads");
        assert!((peak / 2..=budget).contains(&stats.peak_memory_bytes), "{peak}, but {stats:?}");
    }
}

fn batch(key: ArrayRef, payload: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter([("key", key), ("payload", payload)]).unwrap()
}

fn numbers(rows: i64, number: impl Fn(i64) -> i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values((0..rows).map(number)))
}

/// Hands over copies, so that the build rows that the join holds are counted.
fn join_batches(options: JoinOptions, left: &RecordBatch, right: &RecordBatch) -> Stats {
    let join = JoinSpec::new(left.schema(), right.schema()).on(0, 0).plan(options).unwrap();
    let copy = |first: usize| {
        let rows =
            UInt32Array::from_iter_values(first as u32..left.num_rows().min(first + 100) as u32);
        Ok(arrow_select::take::take_record_batch(left, &rows)?)
    };
    let copies = (0..left.num_rows()).step_by(100).map(copy);
    join.run::<Error>(copies, [Ok(right.clone())], |_| Ok(())).unwrap()
}

fn a_key_ten_times_the_budget_stays_within_it(arm: Arm) {
    let (left, right) = (numbers(250_000, |_| 7), numbers(3, |row| 6 + row));
    let (left, right) =
        (batch(left, numbers(250_000, |row| row << 40)), batch(right.clone(), right));
    check(arm, 250_002, |options| join_batches(options.kind(JoinKind::Full), &left, &right));
}

fn rows_that_arrive_singly_stay_within_the_budget(arm: Arm) {
    let keys: Vec<_> = (0..60_000).map(|row| format!("{row:0width$}", width = row % 70)).collect();
    check(arm, keys.len() / 2, |options| {
        let join = Join::plain::<str>(options.kind(JoinKind::Anti(Side::Left))).unwrap();
        let mut builder = join.builder();
        keys.iter().for_each(|key| builder.insert(key, 0).unwrap());
        let mut prober = builder.finish().unwrap().prober();
        for keys in keys[..keys.len() / 2].chunks(100) {
            prober.push_slice(keys, &[0; 100]).unwrap();
            assert!(prober.next_batch().unwrap().is_none());
        }
        let mut remainder = prober.close().unwrap().unwrap();
        while remainder.next_batch().unwrap().is_some() {}
        remainder.stats()
    });
}

macro_rules! on_arm {
    ($module:ident, $arm:ident) => {
        mod $module {
            #[test]
            fn a_key_ten_times_the_budget_stays_within_it() {
                let _turn = super::TURN.lock();
                super::a_key_ten_times_the_budget_stays_within_it(super::Arm::$arm);
            }

            #[test]
            fn rows_that_arrive_singly_stay_within_the_budget() {
                let _turn = super::TURN.lock();
                super::rows_that_arrive_singly_stay_within_the_budget(super::Arm::$arm);
            }
        }
    };
}
on_arm!(baseline, Baseline);
on_arm!(patched, Patched);
on_arm!(tuned, Tuned);

#[test]
fn columns_of_varying_width_stay_within_the_budget() {
    let _turn = TURN.lock();
    const ROWS: i64 = 30_000;
    let texts: Vec<_> =
        (0..ROWS as usize).map(|row| format!("{row:0width$}", width = row % 90)).collect();
    let texts = || texts.iter().map(|text| Some(text.as_str()));
    let lists = (0..ROWS).map(|row| Some((0..row % 12).map(Some)));
    let columns: [(ArrayRef, ArrayRef); 3] = [
        (Arc::new(texts().collect::<StringArray>()), numbers(ROWS, |row| row)),
        (
            Arc::new(texts().collect::<StringViewArray>()),
            Arc::new(texts().collect::<DictionaryArray<Int32Type>>()),
        ),
        (
            numbers(ROWS, |row| row * 99),
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)),
        ),
    ];
    for (key, payload) in columns {
        let side = batch(key, payload);
        check(Arm::Tuned, ROWS as usize, |options| join_batches(options, &side, &side));
    }
}

#[test]
fn one_wide_row_that_matches_often_makes_small_batches() {
    let _turn = TURN.lock();
    let text = |row| "x".repeat(if row == 0 { 6000 } else { 1 });
    let left =
        batch(numbers(100, |row| row), Arc::new(StringArray::from_iter_values((0..100).map(text))));
    let right = batch(numbers(5000, |_| 0), numbers(5000, |row| row));
    let options = JoinOptions::new().budget_bytes(1 << 20);
    let (peak, stats) = peak_of(|| join_batches(options, &left, &right));
    assert!(peak <= 1 << 20 && stats.output_rows == 5000, "{peak}, {stats:?}");
}

#[test]
fn rows_that_point_to_wide_values_stay_within_the_budget() {
    let _turn = TURN.lock();
    const ROWS: i32 = 700;
    let lists = (0..ROWS).map(|_| Some((0..500).map(Some)));
    let lists = ListArray::from_iter_primitive::<Int64Type, _, _>(lists);
    let payloads: [ArrayRef; 3] = [
        Arc::new(RunArray::try_new(&Int32Array::from_iter_values(1..=ROWS), &lists).unwrap()),
        Arc::new(ListViewArray::from(lists.clone())),
        Arc::new(DictionaryArray::new(Int32Array::from_iter_values(0..ROWS), Arc::new(lists))),
    ];
    let left = batch(numbers(2, |_| 0), numbers(2, |row| row));
    for payload in payloads {
        let right = batch(numbers(ROWS.into(), |_| 0), payload);
        let options = JoinOptions::new().budget_bytes(1 << 20);
        let (peak, stats) = peak_of(|| join_batches(options, &left, &right));
        assert!(peak <= 1 << 20 && stats.output_rows == 1400, "{peak}, {stats:?}");
    }
}

#[test]
fn a_small_slice_does_not_pin_its_large_batch() {
    let _turn = TURN.lock();
    let large = || batch(numbers(10_000, |row| row), numbers(10_000, |row| row));
    let spec = JoinSpec::new(large().schema(), large().schema()).on(0, 0);
    let join = spec.plan(JoinOptions::new().budget_bytes(1 << 20)).unwrap();
    let rows = AtomicU64::new(0);
    let count =
        |batch: RecordBatch| Ok::<_, Error>(_ = rows.fetch_add(batch.num_rows() as u64, Relaxed));
    let slices = (0..100).map(|first| Ok(large().slice(first, 1)));
    let (peak, _) = peak_of(|| join.run(slices, [Ok(large())], count).unwrap());
    assert!(peak <= 1 << 20 && rows.into_inner() == 100, "{peak}");
}
