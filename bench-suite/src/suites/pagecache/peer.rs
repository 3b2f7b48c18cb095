//! Other buffer pools in the place of ours.

use std::path::Path;

use anyhow::Result;

use super::reads::random_reads;
use crate::harness::{Lazy, Run, Sample};

/// A pool of 8 KiB pages over one file.
pub trait OtherPool: Sized + Sync + 'static {
    /// Writes `pages` pages to a new file, each starting with its number, and opens a pool on it.
    fn create(path: &Path, pages: u32, frames: u32) -> Result<Self>;

    /// Latches a page, reads its first word and releases it.
    fn first_word(&self, page: u32) -> Result<u32>;
}

/// Reads of random pages.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub(super) pages: u32,
    pub(super) frames: u32,
    pub(super) threads: usize,
    pub(super) reads: usize,
}

impl Workload {
    /// The body of an arm that makes them through a full `P`.
    pub fn arm<P: OtherPool>(&self) -> impl Fn(&Run) -> Result<Sample> + use<P> {
        let Self { pages, frames, threads, reads } = *self;
        let pool = Lazy::new(move |run| {
            let dir = run.tmpfs_dir()?;
            let pool = P::create(&dir.join("pages"), pages, frames)?;
            (0..frames).try_for_each(|page| pool.first_word(page).map(drop))?;
            Ok((pool, dir))
        });
        move |run| {
            let (pool, _) = pool.get(run)?;
            random_reads(pages, threads, reads, || |page| pool.first_word(page))
        }
    }
}
