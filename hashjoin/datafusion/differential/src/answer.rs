//! The rows of a query, and what they must have in common with the judge's.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::{Result, ensure};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::query::{Direction, Query};

const SEPARATOR: char = '|';

/// Each row as text.
pub struct Answer(Vec<String>);

impl Answer {
    pub fn of(batches: &[RecordBatch]) -> Result<Self> {
        let (options, mut rows) = (FormatOptions::new().with_null("NULL"), Vec::new());
        for batch in batches {
            let first = rows.len();
            rows.resize(first + batch.num_rows(), String::new());
            for column in batch.columns() {
                let values = ArrayFormatter::try_new(column, &options)?;
                for (at, row) in rows[first..].iter_mut().enumerate() {
                    write!(row, "{}{SEPARATOR}", values.value(at))?;
                }
            }
        }
        Ok(Self(rows))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// By the first columns, which are integers. NULL is the greatest, as in DataFusion.
    ///
    /// The judge cannot do this: its right join does not keep the order that it declares.
    pub fn sorted(mut self, order: &[Direction]) -> Self {
        let rank = |(text, direction): (&str, &Direction)| {
            let number = text.parse().unwrap_or(i64::MAX);
            match direction {
                Direction::Asc => number,
                Direction::Desc => -number,
            }
        };
        self.0.sort_by_cached_key(|row| {
            row.split(SEPARATOR).zip(order).map(rank).collect::<Vec<_>>()
        });
        self
    }

    /// `whole` is the answer without the limit, which may choose freely among rows that tie.
    pub fn check(&self, whole: &Self, query: &Query) -> Result<()> {
        let due = whole.0.len().min(query.limit.unwrap_or(usize::MAX));
        ensure!(self.0.len() == due, "{} rows in place of {due}", self.0.len());
        for (at, (row, due)) in self.0.iter().zip(&whole.0).enumerate() {
            let [ours, theirs] = [row, due].map(|it| it.split(SEPARATOR).take(query.order.len()));
            ensure!(ours.eq(theirs), "row {at} is out of order: {row} in place of {due}");
        }
        let mut unseen = HashMap::<_, usize>::new();
        whole.0.iter().for_each(|row| *unseen.entry(row).or_default() += 1);
        for row in &self.0 {
            let count = unseen.entry(row).or_default();
            ensure!(*count > 0, "a surplus row: {row}");
            *count -= 1;
        }
        Ok(())
    }
}
