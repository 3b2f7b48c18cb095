//! A join's live counters, and its account of memory and threads.

use std::sync::Arc;
// Relaxed throughout: these numbers publish no other data.
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use crate::limits::{Limits, SCRATCH_ROW_BYTES};
use crate::{Error, Layout, Result, Stats};

/// The live form of [`Stats`].
#[derive(Debug, Default)]
pub struct Meter {
    pub build_rows: Count,
    pub probe_rows: Count,
    pub output_rows: Count,
    pub spilled_bytes: Count,
    pub chunked_partitions: Count,
    pub layout: Mutex<Option<Layout>>,
    spill_levels: AtomicU64,
    memory_bytes: AtomicUsize,
    peak_memory_bytes: AtomicUsize,
    threads_at_work: AtomicUsize,
}

#[derive(Debug, Default)]
pub struct Count(AtomicU64);

impl Count {
    /// Returns the new total.
    pub fn add(&self, amount: usize) -> u64 {
        self.0.fetch_add(amount as u64, Relaxed) + amount as u64
    }
}

impl Meter {
    pub fn stats(&self) -> Stats {
        Stats {
            build_rows: self.build_rows.0.load(Relaxed),
            probe_rows: self.probe_rows.0.load(Relaxed),
            output_rows: self.output_rows.0.load(Relaxed),
            peak_memory_bytes: self.peak_memory_bytes.load(Relaxed),
            spilled_bytes: self.spilled_bytes.0.load(Relaxed),
            spill_levels: self.spill_levels.load(Relaxed) as u32,
            chunked_partitions: self.chunked_partitions.0.load(Relaxed),
            layout: *self.layout.lock(),
        }
    }

    pub fn reach_level(&self, level: u32) {
        self.spill_levels.fetch_max(level.into(), Relaxed);
    }

    pub fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        let mut charge = Charge { meter: Arc::clone(self), bytes: 0 };
        charge.set(bytes);
        charge
    }

    /// Takes one thread's share of the working memory.
    pub fn take_thread_share(self: &Arc<Self>, limits: &Limits) -> Result<ThreadShare> {
        let taken = self.threads_at_work.fetch_add(1, Relaxed);
        let mut thread_share = ThreadShare(self.charge(0));
        if limits.budget_bytes.is_some() && taken >= limits.threads {
            return Err(Error::TooManyThreads { threads: limits.threads });
        }
        thread_share.0.set(limits.piece_rows.probe * SCRATCH_ROW_BYTES);
        Ok(thread_share)
    }
}

/// Memory that counts as held until this is dropped.
#[derive(Debug)]
pub struct Charge {
    meter: Arc<Meter>,
    bytes: usize,
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn set(&mut self, bytes: usize) {
        let change = bytes.wrapping_sub(self.bytes);
        let total = self.meter.memory_bytes.fetch_add(change, Relaxed).wrapping_add(change);
        self.meter.peak_memory_bytes.fetch_max(total, Relaxed);
        self.bytes = bytes;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// One thread's part of the budget, held while it works.
#[derive(Debug)]
pub struct ThreadShare(Charge);

impl Drop for ThreadShare {
    fn drop(&mut self) {
        self.0.meter.threads_at_work.fetch_sub(1, Relaxed);
    }
}
