//! Keeping many reads of one file in flight.

use std::time::{Duration, Instant};
use std::{fs, io, thread};

use super::system;
use crate::fs::{Caching, File, ReadAt};
use crate::process::as_thread;
use crate::sync::native::Mutex;

/// A read that takes this long for each 32 KiB did not come from the system's cache.
const CACHED_READ_MAX: Duration = Duration::from_micros(25);

/// Each takes about as long to start as a fast disk does to answer, so it must serve several reads.
const READS_PER_THREAD: usize = 4;
const THREADS_MAX: usize = 16;

/// `raw` is the descriptor of `file`.
pub(super) fn read_many(
    file: &impl File,
    (raw, caching): (&fs::File, Caching),
    mut reads: &mut [ReadAt<'_>],
) -> io::Result<()> {
    // What the system has cached is fastest read one by one.
    while caching == Caching::Cached || reads.len() == 1 {
        let (Some(read), since) = (reads.split_off_first_mut(), Instant::now()) else { break };
        let limit = CACHED_READ_MAX * read.into.len().div_ceil(32 << 10) as u32;
        read.complete(file)?;
        if since.elapsed() > limit {
            break;
        }
    }
    if reads.is_empty() {
        return Ok(());
    }
    if system::try_read_many(raw, reads) {
        // This finishes those that came back short, and finds the error of any that failed.
        return reads.iter_mut().try_for_each(|read| read.complete(file));
    }
    on_threads(file, reads)
}

fn on_threads(file: &impl File, reads: &mut [ReadAt<'_>]) -> io::Result<()> {
    let helpers = (reads.len() / READS_PER_THREAD).min(THREADS_MAX).saturating_sub(1);
    let waiting = Mutex::new(reads.iter_mut());
    let work = || {
        let next = || waiting.lock().next();
        std::iter::from_fn(next).try_for_each(|read| read.complete(file))
    };
    thread::scope(|scope| {
        // Without further threads, this one does it all.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, as_thread(work)).ok();
        let helpers: Vec<_> = (0..helpers).map_while(spawn).collect();
        let outcomes = helpers.into_iter().map(|it| it.join().expect("a read does not panic"));
        outcomes.fold(work(), Result::and)
    })
}
