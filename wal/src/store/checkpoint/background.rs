//! The worker that runs a checkpoint when one is due by size, by time, or because the load has ended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pagecache::Lsn;

use super::run::Checkpointer;
use crate::store::storage::{Mode, Storage};

/// A load has ended once the log has not grown for this long.
const REST: Duration = Duration::from_secs(2);
const REST_POLL: Duration = Duration::from_millis(400);
/// More log than this is checkpointed away when the load ends.
const RESTING_BYTES_MAX: u64 = 256 << 10;

pub fn start_worker(storage: &Arc<Storage>, checkpointer: &Arc<Checkpointer>) {
    let mut job = Job {
        storage: Arc::clone(storage),
        checkpointer: Arc::clone(checkpointer),
        log_end: Lsn::default(),
        grew_at: Instant::now(),
        checkpointed_at: Instant::now(),
    };
    let schedule = &checkpointer.schedule;
    schedule.worker.start(move || job.run());
    if schedule.is_behind() || storage.recovery_bytes() > 0 {
        // Without a thread now, the first commit asks again.
        _ = schedule.worker.wake();
    }
}

struct Job {
    storage: Arc<Storage>,
    checkpointer: Arc<Checkpointer>,
    log_end: Lsn,
    grew_at: Instant,
    checkpointed_at: Instant,
}

impl Job {
    /// Returns when to run again.
    fn run(&mut self) -> Option<Instant> {
        let (storage, schedule) = (&*self.storage, &self.checkpointer.schedule);
        if !storage.is(Mode::Primary) {
            schedule.withdraw_request();
            return None;
        }
        let (now, interval) = (Instant::now(), storage.settings.checkpoint_interval);
        if storage.log.end() != self.log_end {
            (self.log_end, self.grew_at) = (storage.log.end(), now);
        }
        let (is_resting, backlog) = (now - self.grew_at >= REST, storage.recovery_bytes());
        let is_time = now - self.checkpointed_at >= interval;
        if schedule.is_due() || is_time || is_resting && backlog > RESTING_BYTES_MAX {
            // A log can be full on open with nothing to recover, and only a checkpoint trims it.
            if backlog == 0 && !storage.log.is_full() {
                schedule.withdraw_request();
            } else if let Err(error) = storage.poison_on_panic(|| self.checkpointer.checkpoint()) {
                tracing::warn!(dir = %storage.dir.path.display(), %error, "a checkpoint failed");
                return Some(now + REST);
            }
            self.checkpointed_at = Instant::now();
        }
        // A load may have come and gone during the checkpoint.
        let is_resting = is_resting && storage.log.end() == self.log_end;
        schedule.set_watching(!is_resting);
        let poll = (!is_resting).then_some(now + REST_POLL);
        poll.into_iter().chain(self.checkpointed_at.checked_add(interval)).min()
    }
}
