//! A store's page versions, taken apart so that they can be edited and sealed again.

use crc_fast::crc32_iscsi;
use pagecache::PageVersion;
use pagecache::fs::SimDisk;

use crate::specimen::LOG_ID;
use crate::{disk, seal};

const BLOCK_BYTES: usize = 4096;
const DIGEST_BYTES: usize = 8;

pub struct Versions {
    dir: &'static str,
    /// Each has a file's id, which run of its pages it is, and their versions: 4 bytes each.
    pub blocks: Vec<Vec<u8>>,
    /// Where the control file has their digest.
    digest_at: usize,
}

impl Versions {
    pub fn load(disk: &SimDisk, dir: &'static str) -> Self {
        let [file, control] = [path(dir), format!("{dir}/control")].map(|it| disk.contents(it));
        let (file, control) = (file.unwrap(), control.unwrap());
        let mut blocks = Vec::from_iter(file.chunks(BLOCK_BYTES).step_by(2).map(Vec::from));
        // The file may have room for blocks that were never saved.
        loop {
            let digest = digest(&blocks);
            if let Some(digest_at) = control.windows(DIGEST_BYTES).position(|it| it == digest) {
                return Self { dir, blocks, digest_at };
            }
            blocks.pop();
            assert!(!blocks.is_empty(), "the control file names no state of the versions");
        }
    }

    /// Where the control file's fields of format version 2 begin: a flag, the digest, and the
    /// removed files.
    pub fn control_offset(&self) -> usize {
        self.digest_at - 1
    }

    /// Makes `page` the one that was last written at `number` in the store's first file.
    pub fn expect(&mut self, number: usize, page: &[u8]) {
        let version = PageVersion::of(page.try_into().unwrap()).get();
        let first_run = [1u32, 0].map(u32::to_le_bytes).concat();
        let block = self.blocks.iter_mut().find(|block| block.starts_with(&first_run)).unwrap();
        block[first_run.len() + 4 * number..][..4].copy_from_slice(&version.to_le_bytes());
    }

    /// Writes both copies of each block, and puts their digest in both control files.
    pub fn save(mut self, disk: &SimDisk) {
        self.blocks.iter_mut().for_each(|block| block.resize(BLOCK_BYTES, 0));
        let twins = Vec::from_iter(self.blocks.iter().map(|block| block.repeat(2)));
        disk::write(disk, path(self.dir), &twins.concat());
        for name in ["control", "control.copy"] {
            let path = format!("{}/{name}", self.dir);
            let mut control = disk.contents(&path).unwrap();
            control[self.digest_at..][..DIGEST_BYTES].copy_from_slice(&digest(&self.blocks));
            seal::store_control(&mut control);
            disk::write(disk, path, &control);
        }
    }
}

pub fn path(dir: &str) -> String {
    format!("{dir}/{LOG_ID}.versions")
}

/// The number of blocks, and the checksum of their checksums.
fn digest(blocks: &[Vec<u8>]) -> Vec<u8> {
    let checksums = Vec::from_iter(blocks.iter().flat_map(|it| crc32_iscsi(it).to_le_bytes()));
    [blocks.len() as u32, crc32_iscsi(&checksums)].map(u32::to_le_bytes).concat()
}
