//! Telling a forked child from its parent, without a system call.
#![allow(unsafe_code)]

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// How many forks lie between the first process and this one. Relaxed: it changes only in a new
/// child, which has one thread.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process that made something. A forked child inherits a copy of it, but not its threads, and
/// perhaps with locks that those threads held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(pub(crate) u32);

impl Process {
    /// The process that is running.
    pub fn current() -> Self {
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Relaxed);
        }

        static WATCHING: Once = Once::new();
        WATCHING.call_once(|| {
            // SAFETY: the handler only adds to an atomic, which is safe in a forked child.
            let status = unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
            assert_eq!(status, 0, "no memory to register a fork handler");
        });
        Self(FORKS.load(Relaxed))
    }

    /// Whether this is the process that is running, and not an ancestor.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}
