//! Which process holds the lock of an open file or directory.

use std::io;

use crate::Process;
use crate::fs::locked_already;
use crate::sync::native::Mutex;

#[derive(Debug, Default)]
pub(super) struct Holder(Mutex<Option<Process>>);

impl Holder {
    pub(super) fn take(&self, try_lock: impl FnOnce() -> io::Result<bool>) -> io::Result<bool> {
        let mut holder = self.0.lock();
        if holder.is_some() {
            return Err(locked_already());
        }
        *holder = try_lock()?.then(Process::current);
        Ok(holder.is_some())
    }

    pub(super) fn give_up(&self, unlock: impl FnOnce()) {
        let mut holder = self.0.lock();
        // A forked child shares the lock. It would keep it alive if the parent only closed the
        // file, and would take it from the parent if it unlocked its own copy.
        if holder.take().is_some_and(Process::is_current) {
            unlock();
        }
    }
}
