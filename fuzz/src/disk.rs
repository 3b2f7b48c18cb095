//! The simulated disk of one run.

use std::path::Path;

use pagecache::fs::{Access, Caching, FileSystem, Ios, SimDisk};

const CAPACITY_BYTES: u64 = 48 << 20;

/// A small disk with the files of `original`.
///
/// Edited bytes may declare a file of terabytes, and then it is right to read them all. Allocating
/// such a file fails here, and reading far into a sparse one ends the simulated process.
pub fn copy_of(original: &SimDisk) -> SimDisk {
    let disk = original.fork(0);
    disk.set_capacity(CAPACITY_BYTES);
    disk.before(Ios::all(), |io, disk| {
        if io.bytes().start > CAPACITY_BYTES {
            disk.kill();
        }
    });
    disk
}

/// Makes `bytes` the contents of the file at `path`.
pub fn write(disk: &SimDisk, path: impl AsRef<Path>, bytes: &[u8]) {
    let file = disk.open(path.as_ref(), Access::Create, Caching::Cached).unwrap();
    file.set_size(0).unwrap();
    file.write_all_at(bytes, 0).unwrap();
}
