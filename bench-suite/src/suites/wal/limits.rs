//! What the operating system allows, with no log in the way.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pagecache::fs::{Access, Caching, FileSystem, OsFileSystem};

use super::record::FRAMED_BYTES;
use crate::harness::{Sample, time};

/// The bytes of `records` records, in large writes to a new file from a buffer that stays cached.
/// If it `secures` its space, it first allocates each stretch of the file, as a log must that is to
/// refuse an append on a full disk.
pub fn large_writes(records: usize, secures: bool, dir: &Path) -> Result<Sample> {
    let chunk = vec![0x5a; 256 << 10];
    let total = records * FRAMED_BYTES;
    let file = OsFileSystem.open(&dir.join("limit"), Access::CreateNew, Caching::Cached)?;
    let timed = time(|| {
        for done in (0..total).step_by(chunk.len()) {
            let chunk = &chunk[..chunk.len().min(total - done)];
            if secures {
                file.allocate(done as u64, chunk.len() as u64)?;
            }
            file.write_all_at(chunk, done as u64)?;
        }
        Ok(())
    })?;
    ensure!(file.size()? == total as u64, "the file is short");
    Ok(Sample::rate(records, timed.elapsed))
}

/// One write and one `fdatasync` a record, round and round a file whose blocks are all written
/// already, so that no sync has metadata to commit.
pub fn synced_writes(duration: Duration, dir: &Path) -> Result<Sample> {
    const BLOCK: [u8; 4096] = [0; 4096];
    const BLOCKS: usize = 256;
    let record = [0x5a; FRAMED_BYTES];
    let mut file = File::create_new(dir.join("limit"))?;
    (0..BLOCKS).try_for_each(|_| file.write_all(&BLOCK))?;
    file.sync_all()?;

    let (start, mut records) = (Instant::now(), 0);
    while records == 0 || start.elapsed() < duration {
        let offset = records * FRAMED_BYTES % (BLOCKS * BLOCK.len() - FRAMED_BYTES);
        file.write_all_at(&record, offset as u64)?;
        file.sync_data()?;
        records += 1;
    }
    Ok(Sample::rate(records, start.elapsed()))
}
