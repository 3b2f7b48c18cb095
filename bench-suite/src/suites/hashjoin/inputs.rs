//! The two sides of a join as record batches, with the answer that their generator knows.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use anyhow::Result;
use hashjoin::arrow::arrow_array::cast::AsArray;
use hashjoin::arrow::arrow_array::types::Int64Type;
use hashjoin::arrow::arrow_array::{
    ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray, StringViewArray,
};

use crate::harness::Keys;

const BATCH_ROWS: usize = 8192;

/// A bijection that makes numbers look random.
pub fn scatter(number: u64) -> u64 {
    let product = (number + 1).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (product ^ (product >> 31)).wrapping_mul(0x94d0_49bb_1331_11eb)
}

/// What each side has beside its keys.
#[derive(Clone, Copy)]
pub enum Payload {
    /// One integer.
    Narrow,
    /// Six integers, a short string and a long one. Strings are views, as engines hold them.
    Wide,
}

impl Payload {
    fn columns(self, rows: Range<usize>) -> Vec<ArrayRef> {
        let random =
            |column: u64| rows.clone().map(move |row| scatter(!(row as u64) >> 1 ^ column << 40));
        let integers = |column| {
            Arc::new(Int64Array::from_iter_values(random(column).map(|it| (it >> 33) as i64))) as _
        };
        let strings = |column, bytes: RangeInclusive<u64>| {
            let texts = random(column).map(|number| text(number, bytes.clone()));
            Arc::new(StringViewArray::from_iter_values(texts).gc()) as _
        };
        match self {
            Self::Narrow => vec![integers(0)],
            Self::Wide => {
                (0..6).map(integers).chain([strings(6, 4..=12), strings(7, 20..=60)]).collect()
            }
        }
    }
}

/// What a payload adds to its side's sum: its integers, or the lengths of its strings.
pub fn total(column: &ArrayRef) -> i64 {
    match column.as_string_view_opt() {
        Some(strings) => strings.lengths().map(i64::from).sum(),
        None => column.as_primitive::<Int64Type>().values().iter().sum(),
    }
}

/// The [`total`] of each row of some payloads.
fn row_totals(columns: &[ArrayRef]) -> Vec<i64> {
    let mut totals = vec![0; columns[0].len()];
    for column in columns {
        let values = match column.as_string_view_opt() {
            Some(strings) => strings.lengths().map(i64::from).collect(),
            None => column.as_primitive::<Int64Type>().values().to_vec(),
        };
        totals.iter_mut().zip(values).for_each(|(total, value)| *total += value);
    }
    totals
}

/// `count(*)`, and the sum of each side's payloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// The number of joined rows.
    pub rows: i64,
    /// Over those rows: the build side's, then the probe side's.
    pub sums: [i64; 2],
}

impl Answer {
    pub(super) fn add(&mut self, rows: i64, sums: [i64; 2]) {
        self.rows += rows;
        self.sums = [0, 1].map(|side| self.sums[side].wrapping_add(sums[side]));
    }
}

#[derive(Clone, Copy)]
pub enum KeyKind {
    Sparse,
    Dense,
    Text,
    LongText,
    /// Two sparse keys, neither of which is unique alone.
    Pair,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub kind: KeyKind,
    pub keys: usize,
    pub rows_per_key: usize,
    pub probe_rows: usize,
    pub hit_percent: usize,
    /// Whether the popularity of keys among the probes follows Zipf's law.
    pub is_skewed: bool,
    pub payload: Payload,
}

/// Two sides whose batches have the columns `key0` and so on, and then `payload0` and so on.
#[derive(Debug)]
pub struct Inputs {
    /// The side to hash.
    pub build: Vec<RecordBatch>,
    /// The side to look up.
    pub probe: Vec<RecordBatch>,
    /// What their inner join gives.
    pub answer: Answer,
    pub(super) key_columns: usize,
}

impl Inputs {
    pub(super) fn generate(shape: Shape) -> Result<Self> {
        let Shape { kind, keys, rows_per_key, probe_rows, hit_percent, is_skewed, payload } = shape;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut build: Vec<_> = (0..keys * rows_per_key).map(|row| row % keys).collect();
        rng.shuffle(&mut build);
        let ids = keys * 100 / hit_percent;
        // A rank whose logarithm is uniform follows Zipf's law.
        let mut id =
            || if is_skewed { (ids as f64).powf(rng.f64()) as usize - 1 } else { rng.usize(..ids) };
        let probe: Vec<_> = (0..probe_rows).map(|_| id()).collect();
        Self::new(&build, &probe, payload, |ids| {
            let ids = || ids.iter().map(|&id| id as u64);
            let integers = |key: fn(u64) -> u64| {
                Arc::new(Int64Array::from_iter_values(ids().map(|id| key(id) as i64))) as _
            };
            let strings = |bytes: RangeInclusive<u64>| {
                let texts = ids().map(|id| text(scatter(id), bytes.clone()));
                Arc::new(StringArray::from_iter_values(texts)) as _
            };
            match kind {
                KeyKind::Dense => vec![integers(|id| id)],
                KeyKind::Sparse => vec![integers(scatter)],
                KeyKind::Pair => {
                    vec![integers(|id| scatter(id / 1000)), integers(|id| scatter(id % 1000))]
                }
                KeyKind::Text => vec![strings(16..=24)],
                KeyKind::LongText => vec![strings(40..=120)],
            }
        })
    }

    /// Builds on every line, and probes with each distinct key once, in another order. A key that
    /// is repeated then makes no more output than it has lines.
    pub(super) fn from_keys(keys: &Keys) -> Result<Self> {
        let mut first_lines = HashMap::new();
        let lines = keys.iter().enumerate();
        let build: Vec<_> =
            lines.map(|(line, key)| *first_lines.entry(key).or_insert(line)).collect();
        let mut probe: Vec<_> = (0..build.len()).filter(|&line| build[line] == line).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut probe);
        Self::new(&build, &probe, Payload::Narrow, |lines| {
            vec![Arc::new(BinaryArray::from_iter_values(lines.iter().map(|&line| keys.get(line))))]
        })
    }

    /// Rows are given by the ids of their keys, of which `keys` makes the columns.
    fn new(
        build: &[usize],
        probe: &[usize],
        payload: Payload,
        keys: impl Fn(&[usize]) -> Vec<ArrayRef>,
    ) -> Result<Self> {
        let side = |ids: &[usize]| {
            let (mut batches, mut totals) = (Vec::new(), Vec::new());
            for ids in ids.chunks(BATCH_ROWS) {
                let payloads = payload.columns(totals.len()..totals.len() + ids.len());
                totals.extend(row_totals(&payloads));
                let columns = named("key", keys(ids)).chain(named("payload", payloads));
                batches.push(RecordBatch::try_from_iter(columns)?);
            }
            anyhow::Ok((batches, totals))
        };
        let ((build_batches, build_totals), (probe_batches, probe_totals)) =
            (side(build)?, side(probe)?);
        let mut by_key = vec![(0, 0); build.iter().max().map_or(0, |id| id + 1)];
        for (&id, total) in build.iter().zip(build_totals) {
            by_key[id] = (by_key[id].0 + 1, by_key[id].1 + total);
        }
        let mut answer = Answer::default();
        for (&id, total) in probe.iter().zip(probe_totals) {
            let (rows, sum) = by_key.get(id).copied().unwrap_or_default();
            answer.add(rows, [sum, rows * total]);
        }
        Ok(Self {
            build: build_batches,
            probe: probe_batches,
            answer,
            key_columns: keys(&[]).len(),
        })
    }

    /// The rows of both sides together.
    pub fn rows(&self) -> usize {
        self.build.iter().chain(&self.probe).map(RecordBatch::num_rows).sum()
    }
}

fn named(stem: &str, columns: Vec<ArrayRef>) -> impl Iterator<Item = (String, ArrayRef)> {
    columns.into_iter().enumerate().map(move |(at, column)| (format!("{stem}{at}"), column))
}

/// The digits of a random number, repeated to a length within `bytes`.
fn text(number: u64, bytes: RangeInclusive<u64>) -> String {
    let digit = |at: u64| char::from(b"0123456789abcdef"[(number >> (at % 16 * 4)) as usize % 16]);
    (0..bytes.start() + number % (bytes.end() - bytes.start() + 1)).map(digit).collect()
}
