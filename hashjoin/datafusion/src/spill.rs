//! Spill files in the directories of DataFusion's disk manager, and within its size limit.
//!
//! The manager's own files can only be appended to and streamed, and outlive a killed process. The
//! join needs positioned I/O, so it makes unnamed files beside them.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;
// Relaxed throughout: these sizes publish no other data.
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::execution::disk_manager::DiskManager;
use pagecache::fs::{Access, Caching, File, FileSystem, OsFileSystem, Sharing};

use crate::metrics::Metrics;

/// The bytes in the spill files of one operator.
pub type DiskUsage = Arc<AtomicU64>;

/// Makes scratch files, and nothing else.
#[derive(Clone, Debug)]
pub struct SpillDisk {
    pub manager: Arc<DiskManager>,
    pub usage: DiskUsage,
    pub metrics: Metrics,
}

fn unsupported<T>() -> io::Result<T> {
    Err(io::ErrorKind::Unsupported.into())
}

impl FileSystem for SpillDisk {
    fn scratch(&self, _: &Path) -> io::Result<Box<dyn File>> {
        // Asking for a file makes the manager create its directories, and choose among them.
        let marker = self.manager.create_tmp_file("spilling a hash join")?;
        let dir = (marker.path().and_then(Path::parent))
            .ok_or_else(|| io::Error::other("the disk manager's files are not local"))?;
        let file = OsFileSystem.scratch(dir)?;
        self.metrics.spill_count.add(1);
        Ok(Box::new(SpillFile { file, disk: self.clone(), bytes: AtomicU64::new(0) }))
    }

    fn open(&self, _: &Path, _: Access, _: Caching) -> io::Result<Box<dyn File>> {
        unsupported()
    }

    fn create_dir(&self, _: &Path) -> io::Result<()> {
        unsupported()
    }

    fn list(&self, _: &Path) -> io::Result<Vec<OsString>> {
        unsupported()
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        unsupported()
    }

    fn remove(&self, _: &Path) -> io::Result<()> {
        unsupported()
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        unsupported()
    }
}

#[derive(Debug)]
struct SpillFile {
    file: Box<dyn File>,
    disk: SpillDisk,
    /// The file's part of the disk's usage.
    bytes: AtomicU64,
}

impl File for SpillFile {
    fn read_at(&self, into: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(into, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let SpillDisk { manager, usage, metrics } = &self.disk;
        let len = bytes.len() as u64;
        self.bytes.fetch_add(len, Relaxed);
        let used = usage.fetch_add(len, Relaxed) + len + manager.used_disk_space();
        if used > manager.max_temp_directory_size() {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        self.file.write_all_at(bytes, offset)?;
        metrics.spilled_bytes.add(bytes.len());
        Ok(bytes.len())
    }

    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn set_size(&self, _: u64) -> io::Result<()> {
        unsupported()
    }

    fn allocate(&self, _: u64, _: u64) -> io::Result<()> {
        unsupported()
    }

    fn sync(&self) -> io::Result<()> {
        unsupported()
    }

    fn try_lock(&self, _: Sharing) -> io::Result<bool> {
        unsupported()
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        self.disk.usage.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}
