//! Threads, futures, durability and refusals.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use hashidx::{Durability, Error, KEY_BYTES_MAX};
use pagecache::fs::Survivors;

use crate::support::{DIR, Setup, key, within_time};
use crate::world::{Stage, World, open_both};

fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => thread::park(),
        }
    }
}

fn survives_a_power_cut(world: &World, key: &[u8]) -> bool {
    let disk = world.disk.fork(0);
    disk.cut_power(Survivors::none());
    let store = world.setup.store_options(&disk.restart()).open(DIR).unwrap();
    open_both(world.setup, &store)[0].contains(key).unwrap()
}

fn synced_world(background: bool) -> World {
    World::with_store(Setup::tuned(), |store| {
        store.durability(Durability::Sync).background(background)
    })
}

#[test]
fn a_transaction_moves_between_threads_at_any_stage() {
    within_time(|| {
        let world = World::new(Setup::tuned());
        for (at, stage) in (0..).zip(Stage::ALL) {
            let txn = world.begin(stage);
            txn.insert(b"key", b"first thread").unwrap();
            let second = thread::spawn(move || {
                assert_eq!(txn.count(b"key").unwrap(), 2 * at + 1);
                txn.insert(b"key", b"second thread").unwrap();
                txn
            });
            let txn = second.join().unwrap();
            assert_eq!(thread::spawn(|| txn.commit()).join().unwrap().unwrap().inserted(), 2);
        }
        assert_eq!(world.indexes[0].count(b"key").unwrap(), 8);
    });
}

#[test]
fn a_commit_is_durable_once_it_returns_or_its_future_is_ready() {
    within_time(|| {
        for world in [false, true].map(synced_world) {
            for (at, stage) in (0..).zip(Stage::ALL.repeat(2)) {
                let txn = world.begin(stage);
                txn.put(&key(at), b"").unwrap();
                let commit = if at < 4 { txn.commit() } else { block_on(txn.commit_async()) };
                assert!(world.store.stats().durable_position >= commit.unwrap().position());
                assert!(survives_a_power_cut(&world, &key(at)), "{stage:?}");
            }
        }
    });
}

#[test]
fn commit_async_decides_before_its_future_is_polled() {
    let world = World::new(Setup::tuned());
    let [winner, loser] = [b"winner", b"loser!"].map(|value| {
        let txn = world.begin(Stage::Optimistic);
        txn.insert_unique(b"key", value).unwrap();
        txn
    });
    drop(winner.commit_async());
    assert!(matches!(block_on(loser.commit_async()), Err(Error::Conflict)));
    assert_eq!(world.indexes[0].get(b"key").unwrap().unwrap(), b"winner");
}

#[test]
fn what_a_synced_transaction_has_read_is_durable() {
    let world = synced_world(false);
    let buffered = world.indexes[0].with_durability(Durability::Buffered);
    for (at, stage) in (0..).zip(Stage::ALL) {
        buffered.put(&key(at), b"").unwrap();
        assert!(!survives_a_power_cut(&world, &key(at)));
        let txn = world.begin(stage);
        assert!(txn.contains(&key(at)).unwrap());
        assert!(survives_a_power_cut(&world, &key(at)), "{stage:?}");
    }
}

#[test]
fn a_refused_call_leaves_the_transaction_as_it_was() {
    let (world, foreign) = (World::new(Setup::tuned()), Setup::tuned().create());
    for (at, stage) in (0..).zip(Stage::ALL) {
        let txn = world.begin(stage);
        txn.insert_unique(&key(at), b"first").unwrap();
        assert!(matches!(txn.insert_unique(&key(at), b""), Err(Error::KeyExists { .. })));
        assert!(matches!(txn.put(&[0; KEY_BYTES_MAX + 1], b""), Err(Error::EntryTooLarge { .. })));
        assert!(matches!(txn.on(&foreign), Err(Error::Invalid(_))));
        assert_eq!(txn.commit().unwrap().inserted(), 1);
    }
    assert_eq!(world.indexes[0].len().unwrap(), 4);
}

#[test]
fn an_error_or_a_panic_in_the_work_rolls_it_back() {
    let world = World::new(Setup::tuned());
    let index = &world.indexes[0];
    for stage in Stage::ALL {
        let fail = |panics: bool| {
            index.transact(|txn| {
                txn.put(b"key", b"")?;
                world.enter(txn, stage)?;
                assert!(!panics, "in the work");
                Err::<(), _>(Error::Full)
            })
        };
        assert!(matches!(fail(false), Err(Error::Full)));
        assert!(catch_unwind(AssertUnwindSafe(|| fail(true))).is_err());
        world.assert_holds(&Default::default());
    }
    index.insert(b"one", b"more").unwrap();
}
