//! The file that all cases read: page `n` is filled with the number `n`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::Result;
use pagecache::fs::Access;
use pagecache::{BODY_BYTES, Body, FileId, PAGE_BYTES, PageId, PageNo, Pool, PoolOptions};

use crate::harness::{Run, ScratchDir};

pub const FILE: FileId = FileId::new(1);

#[inline]
pub fn page(number: u32) -> PageId {
    PageId::new(FILE, PageNo::new(number))
}

#[inline]
pub fn word(body: &Body) -> u32 {
    u32::from_le_bytes(body.as_chunks().0[0])
}

/// Stores `number` in the first `words` words.
pub fn fill(body: &mut Body, number: u32, words: usize) {
    body.as_chunks_mut().0[..words].fill(number.to_le_bytes());
}

pub struct Data {
    file: File,
    path: PathBuf,
    pages: u32,
    _dir: ScratchDir,
}

impl Data {
    pub fn create(run: &Run, pages: u32) -> Result<Self> {
        let dir = run.tmpfs_dir()?;
        let path = dir.join("pages");
        let pool = PoolOptions::new().memory_bytes(16 << 20).build()?;
        pool.open_file(FILE, &path, Access::CreateNew)?;
        pool.extend(FILE, pages)?;
        for number in 0..pages {
            fill(pool.overwrite(page(number))?.body_mut(), number, BODY_BYTES / 4);
        }
        pool.flush()?;
        Ok(Self { file: File::open(&path)?, path, pages, _dir: dir })
    }

    pub fn pages(&self) -> u32 {
        self.pages
    }

    /// A full pool with room for one in `share` of the pages.
    pub fn pool(&self, share: u32, options: PoolOptions, access: Access) -> Result<Pool> {
        let frames = self.pages / share;
        let pool = options
            .memory_bytes(frames as usize * PAGE_BYTES)
            .page_table(buftable::page_table)
            .build()?;
        pool.open_file(FILE, &self.path, access)?;
        pool.read_ahead(FILE, PageNo::new(0)..PageNo::new(frames))?;
        Ok(pool)
    }

    /// Reads a page with one system call, and returns the first word of its body.
    pub fn pread(&self, number: u32, into: &mut [u8; PAGE_BYTES]) -> Result<u32> {
        self.file.read_exact_at(into, u64::from(number) * PAGE_BYTES as u64)?;
        Ok(word(into.last_chunk().expect("a page holds a body")))
    }
}
