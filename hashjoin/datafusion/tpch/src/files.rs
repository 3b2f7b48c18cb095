//! The tables as Parquet files.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::prelude::{ParquetReadOptions, SessionContext};

use crate::{TABLES, generate};

/// As DuckDB writes them.
const ROW_GROUP_ROWS: usize = 122_880;

/// Writes a file for each table into `dir`, compressed with Snappy.
pub fn write_parquet(dir: &Path, scale: f64) -> Result<()> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .build();
    for table in TABLES {
        let (batches, file) = (generate(table, scale, 1, 1)?, File::create(path(dir, table))?);
        let mut writer = ArrowWriter::try_new(file, batches.schema(), Some(properties.clone()))?;
        for batch in batches {
            writer.write(&batch?)?;
        }
        writer.close()?;
    }
    Ok(())
}

/// Adds the tables that [`write_parquet`] has put in `dir` to a session.
pub async fn register_parquet(dir: &Path, session: &SessionContext) -> Result<()> {
    for table in TABLES {
        let path = path(dir, table);
        session.register_parquet(table, path.to_string_lossy(), ParquetReadOptions::new()).await?;
    }
    Ok(())
}

fn path(dir: &Path, table: &str) -> PathBuf {
    dir.join(table).with_extension("parquet")
}
