//! A waker is foreign code that runs on whichever thread syncs the log.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake};
use std::thread;

use pagecache::fs::{IoKind, Ios, SimDisk};
use wal::{Durability, Store, StoreFile, StoreOptions};

use crate::support::*;

/// Says on which thread it is woken, and is then dropped, as if its executor had shut down.
struct Task {
    _store: Store,
    woken_on: mpsc::Sender<Option<String>>,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        _ = self.woken_on.send(thread::current().name().map(Into::into));
    }
}

/// Has `provoke` make the thread called `name` sync the log, while a waker owns the last handle.
fn check_closes_on(
    name: &str,
    options_for: impl Fn(&SimDisk) -> StoreOptions,
    provoke: impl Fn(&Store, &StoreFile),
) {
    // The log's own thread may get to the sync first, which is a case to check as well.
    wait_until("the waker runs on that thread", || {
        let disk = SimDisk::new(0);
        let (store, file) = store_with(&options_for(&disk).background(true), 64);
        add(&store, &file, &[(0, 1)]).unwrap();
        let sync = disk.pause(Ios::of(IoKind::Sync).path_contains(".seg"));
        let end = add(&buffered(&store), &file, &[(0, 1)]).unwrap();
        provoke(&buffered(&store), &file);
        sync.wait();

        let (woken_on, woken) = mpsc::channel();
        let mut commit = pin!(store.wait_async(end, Durability::Sync));
        let waker = Arc::new(Task { _store: store, woken_on }).into();
        assert!(commit.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        drop((file, waker));
        sync.resume();

        let woken_on = woken.recv_timeout(WATCHDOG).unwrap();
        let reader = options(&disk).read_only(true);
        wait_until("the store is closed cleanly", || reader.open(DIR).is_ok());
        assert_eq!(get(&reader.open(DIR).unwrap().file("main").unwrap(), 0), 2);
        woken_on.as_deref() == Some(name)
    });
}

#[test]
fn a_waker_that_owns_the_last_handle_closes_the_store_from_a_checkpoint() {
    check_closes_on(
        "wal-checkpoint",
        |disk| options(disk).checkpoint_bytes(1000),
        |store, file| _ = stir(store, file, 1, &[0; 1000]).unwrap(),
    );
}

#[test]
fn a_waker_that_owns_the_last_handle_closes_the_store_from_the_pools_writer() {
    check_closes_on(
        "pagecache-writer",
        |disk| options(disk).pool(pool(16).background_writer(true)),
        // The reads evict clean pages, and so bring the clock's hand up to the dirty one.
        |_, file| (0..1000).for_each(|read| _ = get(file, 1 + read / 2 % 63)),
    );
}
