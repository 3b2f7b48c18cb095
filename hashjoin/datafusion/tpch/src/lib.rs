//! TPC-H for DataFusion: generated tables, and the 22 queries with the validation parameters.

mod files;
mod queries;

use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, bail};
use datafusion::arrow::array::{RecordBatch, RecordBatchReader};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;
pub use files::{register_parquet, write_parquet};
pub use queries::{QUERIES, has_join, query};
use tpchgen::generators as rows;
use tpchgen_arrow as batches;

/// The names of the tables.
pub const TABLES: [&str; 8] =
    ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"];

const BATCH_ROWS: usize = 8192;

/// Generates one of `parts` parts of a table; the first is 1.
pub fn generate(
    table: &str,
    scale: f64,
    part: i32,
    parts: i32,
) -> Result<Box<dyn RecordBatchReader + Send>> {
    macro_rules! reader {
        ($batches:ident, $rows:ident) => {
            Box::new(
                batches::$batches::new(rows::$rows::new(scale, part, parts))
                    .with_batch_size(BATCH_ROWS),
            )
        };
    }
    Ok(match table {
        "customer" => reader!(CustomerArrow, CustomerGenerator),
        "lineitem" => reader!(LineItemArrow, LineItemGenerator),
        "nation" => reader!(NationArrow, NationGenerator),
        "orders" => reader!(OrderArrow, OrderGenerator),
        "part" => reader!(PartArrow, PartGenerator),
        "partsupp" => reader!(PartSuppArrow, PartSuppGenerator),
        "region" => reader!(RegionArrow, RegionGenerator),
        "supplier" => reader!(SupplierArrow, SupplierGenerator),
        other => bail!("TPC-H has no table `{other}`"),
    })
}

/// All tables, in memory.
#[derive(Debug)]
pub struct Database(Vec<Arc<MemTable>>);

impl Database {
    /// Generates the tables in `partitions` partitions, with a thread for each.
    pub fn new(scale: f64, partitions: usize) -> Result<Self> {
        let tables = TABLES.iter().map(|table| load(table, scale, partitions.try_into()?));
        tables.collect::<Result<_>>().map(Self)
    }

    /// Adds the tables to a session.
    pub fn register(&self, session: &SessionContext) -> Result<()> {
        for (name, table) in TABLES.into_iter().zip(&self.0) {
            session.register_table(name, table.clone())?;
        }
        Ok(())
    }
}

fn load(table: &str, scale: f64, parts: i32) -> Result<Arc<MemTable>> {
    // The generators of these two give every part all rows.
    let parts = if matches!(table, "nation" | "region") { 1 } else { parts };
    let read = |part| anyhow::Ok(generate(table, scale, part, parts)?.collect::<Result<_, _>>()?);
    let partitions: Vec<Vec<RecordBatch>> = thread::scope(|scope| {
        let threads: Vec<_> = (1..=parts).map(|part| scope.spawn(move || read(part))).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined.map(|rows| rows.unwrap_or_else(|panic| resume_unwind(panic))).collect::<Result<_>>()
    })?;
    let schema = partitions.iter().flatten().next().context("the scale is too small")?.schema();
    Ok(Arc::new(MemTable::try_new(schema, partitions)?))
}

/// Each row as text, for comparing answers.
pub fn lines(batches: &[RecordBatch]) -> Result<Vec<String>> {
    let line = |batch: &RecordBatch, row| {
        let values = batch.columns().iter().map(|column| {
            if column.is_null(row) { Ok("NULL".into()) } else { array_value_to_string(column, row) }
        });
        Ok(values.collect::<Result<Vec<_>, _>>()?.join("|"))
    };
    batches
        .iter()
        .flat_map(|batch| (0..batch.num_rows()).map(move |row| line(batch, row)))
        .collect()
}
