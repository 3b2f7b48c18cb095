//! Taking the latency of some commits, as reading the clock for all would slow them.

use std::time::Instant;

use anyhow::Result;

use super::Latencies;

/// Times one in so many of a thread's commits.
#[derive(Debug)]
pub struct Sampler {
    latencies: Latencies,
    period: u32,
    left: u32,
}

impl Sampler {
    /// Times one commit in `period`. A prime keeps no step with what a store does every so many.
    ///
    /// Each `thread` starts at another point of the period, as some have fewer commits than that.
    ///
    /// # Panics
    /// If `period` is zero.
    pub fn new(thread: usize, period: u32) -> Self {
        Self { latencies: Latencies::new(), period, left: thread as u32 % period + 1 }
    }

    /// Runs `commit`, and returns when it ended if it was timed.
    #[inline]
    pub fn commit(&mut self, commit: impl FnOnce() -> Result<()>) -> Result<Option<Instant>> {
        self.left -= 1;
        let began = (self.left == 0).then(Instant::now);
        commit()?;
        Ok(began.map(|began| {
            let ended = Instant::now();
            self.latencies.record(ended - began);
            self.left = self.period;
            ended
        }))
    }

    /// The latencies of the commits that were timed.
    pub fn finish(self) -> Latencies {
        self.latencies
    }
}
