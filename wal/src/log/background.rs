//! The log's background work. It drains the ring before appenders have to, does the I/O that futures
//! wait for, and bounds the time for which a record stays unsynced. An idle log rests: it gives up
//! its thread, its ring's memory and its spare disk space.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::error::Result;
use super::shared::Shared;

/// Half of the promised 200 ms; the other half is for the sync itself.
const SYNC_INTERVAL: Duration = Duration::from_millis(100);
/// The log rests once it has not grown for this many intervals.
const IDLE_TICKS: u32 = 10;

/// What one run leaves for the next.
#[derive(Default)]
struct Progress {
    /// `None` while the log rests.
    next_tick: Option<Instant>,
    idle_ticks: u32,
    /// A mark of this position is on the disk.
    marked: u64,
}

impl Shared {
    pub(super) fn start_background(self: &Arc<Self>) {
        let Some(worker) = &self.worker else { return };
        let (shared, marked) = (Arc::clone(self), self.synced.position());
        let mut progress = Progress { marked, ..Progress::default() };
        // A panic must not end the timed syncs unnoticed.
        let mut run = move || shared.or_poison(|| Ok(shared.run_background(&mut progress)));
        worker.start(move || run().ok().flatten());
    }

    /// A failure has poisoned the log, which tells the callers and stops the worker.
    fn run_background(&self, progress: &mut Progress) -> Option<Instant> {
        let now = Instant::now();
        let next_tick = *progress.next_tick.get_or_insert(now + SYNC_INTERVAL);
        if self.written.is_requested.swap(false, Ordering::Relaxed) {
            _ = self.write_to(self.ring.end());
            // A sync leader writes without waking the watchers.
            self.written.wake_up_to(self.written.position());
        }
        if self.synced.is_requested.swap(false, Ordering::Relaxed) || now >= next_tick {
            _ = self.sync_to(self.ring.end());
        }
        if now >= next_tick {
            progress.next_tick = Some(now + SYNC_INTERVAL);
            self.tick(progress);
        }
        progress.next_tick
    }

    fn tick(&self, progress: &mut Progress) {
        let synced = self.synced.position();
        if synced != progress.marked {
            progress.idle_ticks = 0;
            if self.mark_durably(synced).unwrap_or(false) {
                progress.marked = synced;
            }
        } else if progress.idle_ticks < IDLE_TICKS {
            progress.idle_ticks += 1;
        } else if self.try_rest() {
            (progress.next_tick, progress.idle_ticks) = (None, 0);
            // A record that came meanwhile has waited long enough.
            _ = self.sync_to(self.ring.end());
        }
    }

    /// If everything claimed is synced, shrinks, and lets the next claim wake this thread.
    fn try_rest(&self) -> bool {
        let rests = self.space.try_rest(&self.storage, |claimed| {
            (claimed == self.synced.position()).then(|| self.ring.release_memory()).is_some()
        });
        if rests && let Err(error) = self.remove_mirror() {
            tracing::debug!(%error, "an idle log keeps its mirror");
        }
        rests
    }

    /// No write may follow the last sync to carry its mark, so an idle log gets one from here.
    /// Returns `false` if it leaves the mark to a sync that is on its way.
    fn mark_durably(&self, synced: u64) -> Result<bool> {
        self.with_tail(|tail, _| tail.mark_header(self.synced.position()))?;
        if self.ring.end() > synced { Ok(false) } else { self.sync_unless_led() }
    }
}
