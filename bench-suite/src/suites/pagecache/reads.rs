//! Timed reads of random pages, each checked.

use anyhow::{Result, ensure};

use crate::harness::{Sample, on_threads};

/// A thread's random pages. Each run gets new ones, or it would find the last run's in the pool.
pub(super) fn random_pages(pages: u32) -> impl FnMut() -> u32 {
    let mut rng = fastrand::Rng::new();
    move || ((u64::from(rng.u32(..)) * u64::from(pages)) >> 32) as u32
}

/// Shares `reads` among the threads, each of which gets its way to read from `reader`.
pub(super) fn random_reads<R: FnMut(u32) -> Result<u32>>(
    pages: u32,
    threads: usize,
    reads: usize,
    reader: impl Fn() -> R + Sync,
) -> Result<Sample> {
    let timed = on_threads(threads, |worker| {
        let (mut read, mut next, share) = (reader(), random_pages(pages), worker.share(reads));
        worker.timed(|| share.map(|_| next()).try_for_each(|number| check(number, read(number)?)))
    })?;
    Ok(Sample::rate(reads, timed.elapsed))
}

#[inline]
pub(super) fn check(number: u32, found: u32) -> Result<()> {
    ensure!(found == number, "page {number} holds {found}");
    Ok(())
}
