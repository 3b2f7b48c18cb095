//! The join's errors, in DataFusion's terms.

use std::io;

use datafusion::error::DataFusionError;
use hashjoin::Error;
use hashjoin::arrow::arrow_schema::ArrowError;

pub fn convert(error: Error) -> DataFusionError {
    match error {
        Error::BudgetTooSmall { .. } | Error::Resources { .. } => {
            DataFusionError::ResourcesExhausted(format!("hash join: {error}"))
        }
        Error::DiskFull { .. } => disk_full(),
        // The error of a residual filter comes back as it went in.
        Error::Arrow(ArrowError::ExternalError(error)) => {
            error.downcast().map_or_else(DataFusionError::External, |error| *error)
        }
        Error::Arrow(error) => error.into(),
        other => DataFusionError::External(Box::new(other)),
    }
}

/// For the operator's own spill files.
pub fn convert_io(error: io::Error) -> DataFusionError {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => disk_full(),
        _ => error.into(),
    }
}

fn disk_full() -> DataFusionError {
    DataFusionError::ResourcesExhausted(
        "hash join: the spill disk is full, or datafusion.runtime.max_temp_directory_size is reached"
            .to_owned(),
    )
}
