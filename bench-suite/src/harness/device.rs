//! What a disk counts.

use std::path::Path;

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
