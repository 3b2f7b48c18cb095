//! The two sides of a join as record batches, with the answer that their generator knows.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use hashjoin::arrow::arrow_array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray};

use crate::harness::Keys;

const BATCH_ROWS: usize = 8192;

/// A bijection that makes numbers look random.
pub fn scatter(number: u64) -> u64 {
    let product = (number + 1).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (product ^ (product >> 31)).wrapping_mul(0x94d0_49bb_1331_11eb)
}

/// The payload of a row of either side.
fn payload(row: usize) -> i64 {
    (scatter(!(row as u64) >> 1) >> 33) as i64
}

/// `count(*)`, and the sum of each side's payload.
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
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub kind: KeyKind,
    pub keys: usize,
    pub rows_per_key: usize,
    pub probe_rows: usize,
    pub hit_percent: usize,
}

/// Two sides whose batches have the columns `key` and `payload`.
#[derive(Debug)]
pub struct Inputs {
    /// The side to hash.
    pub build: Vec<RecordBatch>,
    /// The side to look up.
    pub probe: Vec<RecordBatch>,
    /// What their inner join gives.
    pub answer: Answer,
}

impl Inputs {
    pub(super) fn generate(shape: Shape) -> Result<Self> {
        let Shape { kind, keys, rows_per_key, probe_rows, hit_percent } = shape;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut build: Vec<_> = (0..keys * rows_per_key).map(|row| row % keys).collect();
        rng.shuffle(&mut build);
        let probe: Vec<_> =
            (0..probe_rows).map(|_| rng.usize(..keys * 100 / hit_percent)).collect();
        Self::new(&build, &probe, |ids| match kind {
            KeyKind::Dense => {
                Arc::new(Int64Array::from_iter_values(ids.iter().map(|&id| id as i64)))
            }
            KeyKind::Sparse => Arc::new(Int64Array::from_iter_values(
                ids.iter().map(|&id| scatter(id as u64) as i64),
            )),
            KeyKind::Text => {
                Arc::new(StringArray::from_iter_values(ids.iter().map(|&id| text(id))))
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
        Self::new(&build, &probe, |lines| {
            Arc::new(BinaryArray::from_iter_values(lines.iter().map(|&line| keys.get(line))))
        })
    }

    /// Rows are given by the ids of their keys, of which `column` makes the keys.
    fn new(
        build: &[usize],
        probe: &[usize],
        column: impl Fn(&[usize]) -> ArrayRef,
    ) -> Result<Self> {
        let mut by_key = vec![(0, 0); build.iter().max().map_or(0, |id| id + 1)];
        for (row, &id) in build.iter().enumerate() {
            by_key[id] = (by_key[id].0 + 1, by_key[id].1 + payload(row));
        }
        let mut answer = Answer::default();
        for (row, &id) in probe.iter().enumerate() {
            let (rows, sum) = by_key.get(id).copied().unwrap_or_default();
            answer.add(rows, [sum, rows * payload(row)]);
        }
        let batch = |(first, ids): (usize, &[usize])| {
            let payloads = Int64Array::from_iter_values((first..first + ids.len()).map(payload));
            RecordBatch::try_from_iter([("key", column(ids)), ("payload", Arc::new(payloads))])
        };
        let batches = |ids: &[usize]| -> Result<_, _> {
            (0..).step_by(BATCH_ROWS).zip(ids.chunks(BATCH_ROWS)).map(batch).collect()
        };
        Ok(Self { build: batches(build)?, probe: batches(probe)?, answer })
    }

    /// The rows of both sides together.
    pub fn rows(&self) -> usize {
        self.build.iter().chain(&self.probe).map(RecordBatch::num_rows).sum()
    }
}

/// 16 to 24 bytes.
fn text(id: usize) -> String {
    let number = scatter(id as u64);
    let digit = |at: u64| char::from(b"0123456789abcdef"[(number >> (at % 16 * 4)) as usize % 16]);
    (0..16 + number % 9).map(digit).collect()
}
