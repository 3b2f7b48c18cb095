//! Sorted runs of batches in a spill file.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_err};
use hashjoin::arrow::batches;
use pagecache::fs::{File, FileSystem};

use crate::error::{convert, convert_io};
use crate::spill::SpillDisk;

/// Each batch follows its length.
const HEADER_BYTES: usize = size_of::<u64>();

/// Writes runs one after the other.
pub struct RunWriter {
    file: Arc<dyn File>,
    /// Of the run at hand.
    extent: Range<u64>,
}

impl RunWriter {
    pub fn new(disk: &SpillDisk) -> Result<Self> {
        Ok(Self { file: disk.scratch(Path::new("")).map_err(convert_io)?.into(), extent: 0..0 })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut block = vec![0; HEADER_BYTES];
        batches::encode(batch, &mut block).map_err(convert)?;
        let len = (block.len() - HEADER_BYTES) as u64;
        block[..HEADER_BYTES].copy_from_slice(&len.to_le_bytes());
        self.file.write_all_at(&block, self.extent.end).map_err(convert_io)?;
        self.extent.end += block.len() as u64;
        Ok(())
    }

    pub fn end_run(&mut self) -> Run {
        let run = Run { file: Arc::clone(&self.file), unread: self.extent.clone() };
        self.extent.start = self.extent.end;
        run
    }
}

pub struct Run {
    file: Arc<dyn File>,
    unread: Range<u64>,
}

impl Run {
    /// The next batch, and the bytes that it takes.
    pub fn read(&mut self, schema: &SchemaRef) -> Result<Option<(RecordBatch, usize)>> {
        if self.unread.is_empty() {
            return Ok(None);
        }
        let header = self.take(HEADER_BYTES as u64)?;
        let block = self.take(u64::from_le_bytes(header.try_into().expect("of that length")))?;
        let bytes = block.len();
        Ok(Some((batches::decode(schema, block).map_err(convert)?, bytes)))
    }

    fn take(&mut self, len: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len.min(self.unread.end - self.unread.start) as usize];
        let read = self.file.read_full_at(&mut bytes, self.unread.start).map_err(convert_io)?;
        if read as u64 != len {
            return exec_err!("hash join: a spill file is damaged at {}", self.unread.start);
        }
        self.unread.start += len;
        Ok(bytes)
    }
}
