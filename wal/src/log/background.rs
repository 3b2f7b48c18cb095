//! The log's own thread. It drains the ring before appenders have to, does the I/O that futures
//! wait for, and bounds the time for which a record stays unsynced.

use std::mem;
use std::time::{Duration, Instant};

use super::error::Result;
use super::shared::Shared;
use crate::sync::{Condvar, Mutex};

/// Half of the promised 200 ms; the other half is for the sync itself.
const SYNC_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Requests {
    pending: Mutex<Pending>,
    arrived: Condvar,
}

#[derive(Default, PartialEq, Eq)]
struct Pending {
    write: bool,
    sync: bool,
    stop: bool,
}

impl Requests {
    pub(super) fn new() -> Self {
        Self { pending: Mutex::new(Pending::default()), arrived: Condvar::new() }
    }

    pub(super) fn write(&self) {
        self.post(|pending| pending.write = true);
    }

    pub(super) fn sync(&self) {
        self.post(|pending| pending.sync = true);
    }

    pub(super) fn stop(&self) {
        self.post(|pending| pending.stop = true);
    }

    fn post(&self, request: impl FnOnce(&mut Pending)) {
        request(&mut self.pending.lock());
        self.arrived.notify_one();
    }

    fn take(&self, deadline: Instant) -> Pending {
        let mut pending = self.pending.lock();
        if *pending == Pending::default() {
            self.arrived.wait_until(&mut pending, deadline);
        }
        mem::take(&mut pending)
    }
}

impl Shared {
    pub(super) fn run_background(&self) {
        let Some(requests) = &self.requests else { return };
        let mut next_sync = Instant::now() + SYNC_INTERVAL;
        loop {
            let pending = requests.take(next_sync);
            if pending.stop {
                return;
            }
            let now = Instant::now();
            // A failure has poisoned the log, which tells the callers and stops this thread.
            if pending.write {
                let _ = self.write_to(self.ring.end());
                self.written.wake_covered();
            }
            if now >= next_sync {
                next_sync = now + SYNC_INTERVAL;
                let _ = self.sync_and_mark();
            } else if pending.sync {
                let _ = self.sync_to(self.ring.end());
            }
        }
    }

    /// No write may follow the last sync to carry its mark, so an idle log gets one from here.
    fn sync_and_mark(&self) -> Result<()> {
        self.sync_to(self.ring.end())?;
        self.with_writer(|writer| writer.tail.mark_header(self.synced.position()))
    }
}
