//! The tables `a`, `b` and `c`. Each has an ascending `id`, a key `k`, a small number `j`, and
//! the payloads `p` and `q`.

use std::fs::File;
use std::sync::Arc;
use std::{fmt, iter};

use anyhow::Result;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::datasource::MemTable;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::prelude::{ParquetReadOptions, SessionContext, col};
use fastrand::Rng;
use tempfile::NamedTempFile;

use crate::columns::{column, distinct_values, pick, random_type};

/// About the most pairs that a join on the key makes.
const PAIRS_MAX: usize = 20_000;

#[derive(Debug)]
pub struct Tables {
    pub key_type: DataType,
    tables: [Table; 3],
}

struct Table {
    shape: Shape,
    source: Source,
}

struct Shape {
    rows: usize,
    keys: u32,
    null_percent: u8,
    /// Of the rows, that have the key 7.
    hot_percent: u8,
    payloads: [DataType; 2],
    batch_rows: usize,
    /// Whether the batches are slices of one, and so share buffers and dictionaries.
    is_sliced: bool,
    declares_order: bool,
}

enum Source {
    Memory(Vec<Vec<RecordBatch>>),
    Parquet(NamedTempFile),
    Range,
}

impl Tables {
    pub fn random(rng: &mut Rng) -> Result<Self> {
        let key_type = if rng.u8(..3) == 0 { DataType::Int64 } else { random_type(rng) };
        let mut rows = [(); 3].map(|()| pick(rng, &[1, 40, 300, 3000, 9000, 9000, 9000]));
        let has_nulls = rng.bool();
        let keys = pick(rng, &[100, 5000, 20_000, 1 << 20]).min(distinct_values(&key_type));
        rows[1] = rows[1].min(PAIRS_MAX * keys as usize / rows[0]).max(1);
        rows.swap(0, usize::from(rng.u8(..4) == 0));
        let [a, b, c] = [0, 1, 2].map(|at| {
            let shape = Shape {
                rows: rows[at] - usize::from(rng.u8(..20) == 0),
                keys,
                null_percent: if has_nulls { pick(rng, &[0, 1]) } else { 0 },
                hot_percent: if at == 0 && rows[1] < 100 { pick(rng, &[0, 95]) } else { 0 },
                payloads: [(); 2].map(|()| random_type(rng)),
                batch_rows: pick(rng, &[100, 1000, 8192]),
                is_sliced: rng.bool(),
                declares_order: rng.bool(),
            };
            Ok::<_, anyhow::Error>(Table { source: Source::random(rng, &shape, &key_type)?, shape })
        });
        Ok(Self { key_type, tables: [a?, b?, c?] })
    }

    pub async fn register(&self, session: &SessionContext) -> Result<()> {
        for (name, table) in iter::zip(["a", "b", "c"], &self.tables) {
            table.register(name, session).await?;
        }
        Ok(())
    }
}

impl Table {
    async fn register(&self, name: &str, session: &SessionContext) -> Result<()> {
        let Shape { rows, keys, declares_order, .. } = self.shape;
        let order = Vec::from_iter(declares_order.then(|| vec![col("id").sort(true, false)]));
        match &self.source {
            Source::Memory(partitions) => {
                let table = MemTable::try_new(partitions[0][0].schema(), partitions.clone())?;
                session.register_table(name, Arc::new(table.with_sort_order(order)))?;
            }
            Source::Parquet(file) => {
                let options = ParquetReadOptions::new().file_sort_order(order);
                session.register_parquet(name, file.path().to_string_lossy(), options).await?;
            }
            Source::Range => {
                let sql = format!(
                    "select value id, value * 7919 % {keys} k, nullif(value % 11, 10) j, \
                     value * 3 p, cast(value as varchar) q from range({rows})"
                );
                session.register_table(name, session.sql(&sql).await?.into_view())?;
            }
        }
        Ok(())
    }
}

impl Source {
    fn random(rng: &mut Rng, shape: &Shape, key_type: &DataType) -> Result<Self> {
        if *key_type == DataType::Int64 && rng.bool() {
            return Ok(Self::Range);
        }
        let batches = shape.batches(rng, key_type)?;
        if rng.u8(..3) > 0 || !fits_parquet(batches[0].schema_ref()) {
            let partitions = pick(rng, &[1, 1, 2, 3]).min(batches.len());
            let hand = |first| batches.iter().skip(first).step_by(partitions).cloned().collect();
            return Ok(Self::Memory((0..partitions).map(hand).collect()));
        }
        let file = NamedTempFile::with_suffix(".parquet")?;
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(2000));
        let mut writer = ArrowWriter::try_new(
            File::create(&file)?,
            batches[0].schema(),
            Some(properties.build()),
        )?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        writer.close()?;
        Ok(Self::Parquet(file))
    }
}

/// Parquet's writer panics on a dictionary of views.
fn fits_parquet(schema: &Schema) -> bool {
    schema.flattened_fields().iter().all(|field| {
        !matches!(field.data_type(), DataType::Dictionary(_, values) if **values == DataType::Utf8View)
    })
}

impl Shape {
    /// At least one.
    fn batches(&self, rng: &mut Rng, key_type: &DataType) -> Result<Vec<RecordBatch>> {
        let mut batch = |first: usize, len: usize| {
            let mut numbers = |count: u32, null_percent: u8, hot_percent: u8| -> Vec<_> {
                let number = |_| match rng.u8(..100) {
                    roll if roll < null_percent => None,
                    roll if roll < null_percent + hot_percent => Some(7),
                    _ => Some(rng.u32(..count)),
                };
                (0..len).map(number).collect()
            };
            let ids: Vec<_> = (first..first + len).map(|id| Some(id as u32)).collect();
            let keys = numbers(self.keys, self.null_percent, self.hot_percent);
            anyhow::Ok(RecordBatch::try_from_iter_with_nullable([
                ("id", column(&DataType::Int64, &ids)?, false),
                ("k", column(key_type, &keys)?, true),
                ("j", column(&DataType::Int64, &numbers(10, 9, 0))?, true),
                ("p", column(&self.payloads[0], &numbers(1 << 20, 5, 0))?, true),
                ("q", column(&self.payloads[1], &numbers(300, 0, 0))?, true),
            ])?)
        };
        let firsts = (0..self.rows.max(1)).step_by(self.batch_rows);
        let spans = firsts.map(|first| (first, self.batch_rows.min(self.rows - first)));
        if !self.is_sliced {
            return spans.map(|(first, len)| batch(first, len)).collect();
        }
        let whole = batch(0, self.rows)?;
        Ok(spans.map(|(first, len)| whole.slice(first, len)).collect())
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Source::Memory(partitions) => write!(f, "\n  in {} partitions", partitions.len()),
            Source::Parquet(_) => write!(f, "\n  from Parquet"),
            Source::Range => write!(f, "\n  from a range"),
        }?;
        let Shape { rows, keys, null_percent, hot_percent, payloads: [p, q], .. } = &self.shape;
        let Shape { batch_rows, is_sliced, declares_order, .. } = &self.shape;
        write!(
            f,
            ": {rows} rows, {keys} keys, {null_percent}% NULL, {hot_percent}% hot, p {p}, q {q}, \
             batches of {batch_rows}, sliced {is_sliced}, ordered {declares_order}"
        )
    }
}
