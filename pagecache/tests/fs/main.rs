//! The file-system seam: the real disk, the simulated one, and that they agree.

mod conformance;
mod crashes;
mod faults;
mod real;
#[cfg(windows)]
mod windows;

use pagecache::fs::{Access, Caching, File, FileSystem, SimDisk};

fn open(fs: &dyn FileSystem, path: impl AsRef<std::path::Path>, access: Access) -> Box<dyn File> {
    fs.open(path.as_ref(), access, Caching::Cached).unwrap()
}

/// A disk with the durable file `/f`, and that file.
fn disk_with(seed: u64, bytes: &[u8]) -> (SimDisk, Box<dyn File>) {
    let disk = SimDisk::new(seed);
    let file = open(&disk, "/f", Access::CreateNew);
    file.write_all_at(bytes, 0).unwrap();
    file.sync().unwrap();
    disk.sync_dir("/".as_ref()).unwrap();
    (disk, file)
}

/// The first byte of each sector of `/f`.
fn sectors(disk: &SimDisk) -> Vec<u8> {
    disk.contents("/f").unwrap().into_iter().step_by(SimDisk::SECTOR_BYTES).collect()
}
