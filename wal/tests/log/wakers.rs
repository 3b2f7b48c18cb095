//! A waker is the user's code, and runs on the log's threads.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use pagecache::fs::{IoKind, Ios, SimDisk};
use wal::Durability::{Buffered, Sync, Written};
use wal::{Log, WaitFuture};

use crate::support::*;

fn pending(mut commit: WaitFuture, waker: &Waker) -> WaitFuture {
    assert!(Pin::new(&mut commit).poll(&mut Context::from_waker(waker)).is_pending());
    commit
}

#[test]
fn a_waker_that_owns_the_last_handle_closes_the_log() {
    struct Task(#[allow(dead_code, reason = "it is there to be dropped")] Log);
    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            drop(self);
        }
    }
    let disk = SimDisk::new(0);
    let log = options(&disk).background(true).durability(Buffered).open(DIR).unwrap();
    let sync = disk.pause(Ios::of(IoKind::Sync));
    let _first = pending(log.wait_async(log.append(b"a").unwrap(), Sync), Waker::noop());
    sync.wait();

    // The background thread finds a write and a sync to do at once.
    let end = log.append(b"b").unwrap();
    let _synced = pending(log.wait_async(end, Sync), Waker::noop());
    let _written = pending(log.wait_async(end, Written), &Arc::new(Task(log)).into());
    sync.resume();
    wait_until(|| options(&disk).read_only(true).open(DIR).is_ok());
    assert_eq!(contents(&open(&after_power_cut(&disk))), [b"a", b"b"]);
}

#[test]
fn a_waker_that_panics_harms_nobody_else() {
    struct Broken;
    impl Wake for Broken {
        fn wake(self: Arc<Self>) {
            std::panic::resume_unwind(Box::new(()))
        }
    }
    let disk = SimDisk::new(0);
    let log = options(&disk).background(true).durability(Buffered).open(DIR).unwrap();
    let sync = disk.pause(Ios::of(IoKind::Sync));
    let first = log.append(b"a").unwrap();
    let _commit = pending(log.wait_async(first, Sync), &Arc::new(Broken).into());
    sync.resume();
    wait_until(|| log.synced() == first);

    let second = log.append(b"b").unwrap();
    wait_until(|| log.synced() == second);
}
