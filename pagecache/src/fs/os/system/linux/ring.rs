//! Reading through io_uring.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::ErrorKind::{Interrupted, PermissionDenied, Unsupported};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use io_uring::{IoUring, opcode, types};

use crate::fs::ReadAt;
use crate::process::PerProcess;
use crate::sync::native::Mutex;

const READS_IN_FLIGHT: usize = 128;

/// Each takes a descriptor.
const IDLE_RINGS_MAX: usize = 8;

/// Advances each of `reads` by what one read gives it, which after an error is nothing. Returns
/// `false` if there is no ring to be had.
pub fn try_read_many(file: &File, reads: &mut [ReadAt<'_>]) -> bool {
    // A forked child would share the queues of its parent's rings.
    static IDLE: PerProcess<Mutex<Vec<IoUring>>> = PerProcess::new();
    let idle = IDLE.get(Mutex::default);
    let reused = idle.lock().pop();
    let Some(mut ring) = reused.or_else(new_ring) else { return false };
    if !reads.chunks_mut(READS_IN_FLIGHT).all(|reads| run(&mut ring, file, reads)) {
        return false;
    }
    let mut idle = idle.lock();
    if idle.len() < IDLE_RINGS_MAX {
        idle.push(ring);
    }
    true
}

fn new_ring() -> Option<IoUring> {
    // Relaxed: it only spares a call that would fail.
    static IS_REFUSED: AtomicBool = AtomicBool::new(false);
    if IS_REFUSED.load(Relaxed) {
        return None;
    }
    let made = IoUring::new(READS_IN_FLIGHT as u32);
    let is_for_good =
        made.as_ref().is_err_and(|it| matches!(it.kind(), PermissionDenied | Unsupported));
    IS_REFUSED.store(is_for_good, Relaxed);
    made.ok()
}

/// Returns once the kernel has no buffer of `reads` in use. After `false` the ring may still list
/// some, and must be dropped.
fn run(ring: &mut IoUring, file: &File, reads: &mut [ReadAt<'_>]) -> bool {
    for (at, ReadAt { into, offset }) in (0..).zip(&mut *reads) {
        let bytes = into.len().try_into().unwrap_or(u32::MAX);
        let read = opcode::Read::new(types::Fd(file.as_raw_fd()), into.as_mut_ptr(), bytes);
        // The kernel takes an offset of all ones for the file's position.
        let entry = read.offset((*offset).min(i64::MAX as u64)).build().user_data(at);
        // SAFETY: the kernel sees an entry only through `submit_and_wait` below, and this function
        // neither returns nor uses the buffer until that entry's completion has come.
        let pushed = unsafe { ring.submission().push(&entry) };
        pushed.expect("an idle ring has room for a chunk");
    }
    let mut open = reads.len();
    while open > 0 {
        let has_failed = ring.submit_and_wait(open).is_err_and(|it| it.kind() != Interrupted);
        for completion in ring.completion() {
            reads[completion.user_data() as usize].advance(completion.result().max(0) as usize);
            open -= 1;
        }
        if has_failed && ring.submission().len() == open {
            return false;
        }
        if has_failed {
            // Those in flight complete without any call.
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    true
}
