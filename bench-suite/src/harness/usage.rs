//! What the process spends besides time on the clock.

use std::path::Path;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::Sample;

/// A reading of what all threads of the process have used.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    cpu: Duration,
}

impl Usage {
    /// Takes a reading.
    pub fn so_far() -> Self {
        let cpu = clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default();
        Self { cpu }
    }

    /// Adds `cpu_per_op_ns` for the `ops` that were done since the reading.
    pub fn add_cpu_since(self, sample: Sample, ops: usize) -> Sample {
        let cpu = Self::so_far().cpu - self.cpu;
        sample.lower("cpu_per_op_ns", cpu.as_nanos() as f64 / ops as f64)
    }
}

/// The bytes written so far to the device that holds `dir`, by any process, where Linux counts them.
///
/// A process's own count will not do: it takes all of a large folio as written when a part is.
pub fn bytes_written_under(dir: &Path) -> Option<u64> {
    const SECTOR_BYTES: u64 = 512;
    let device = rustix::fs::stat(dir).ok()?.st_dev;
    let (major, minor) = (rustix::fs::major(device), rustix::fs::minor(device));
    let counts = std::fs::read_to_string(format!("/sys/dev/block/{major}:{minor}/stat")).ok()?;
    Some(counts.split_whitespace().nth(6)?.parse::<u64>().ok()? * SECTOR_BYTES)
}
