//! The promises of a table, on every arm that makes them.

mod collisions;
mod limits;
mod model;
mod pool;
mod races;

use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{panic, thread};

use buftable::{BufTable, FrameId, TableOptions};

type Arm = Option<buftable::reference::Arm>;

/// The size of PostgreSQL's buffer tag.
type Tag = [u32; 5];

type Hash = fn(&Tag) -> u64;

/// Makes a test of each function, for each arm.
macro_rules! on_every_arm {
    ($($test:ident),* $(,)?) => {
        crate::on_every_arm!(@baseline, Some(buftable::reference::Arm::Baseline), $($test),*);
        crate::on_every_arm!(@patched, Some(buftable::reference::Arm::Patched), $($test),*);
        crate::on_every_arm!(@tuned, None, $($test),*);
    };
    (@$name:ident, $arm:expr, $($test:ident),*) => {
        mod $name {$(
            #[test]
            fn $test() {
                crate::watched(|| super::$test($arm));
            }
        )*}
    };
}
use on_every_arm;

/// Fails a test that hangs.
fn watched(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let runner = thread::spawn(move || {
        let _running = running;
        test();
    });
    assert_ne!(ended.recv_timeout(Duration::from_secs(60)), Err(RecvTimeoutError::Timeout));
    runner.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
}

/// Runs `other` on another thread, again and again, while `main` runs.
fn beside(mut other: impl FnMut() + Send, main: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let (stopped, start) = (AtomicBool::new(false), Barrier::new(2));
    thread::scope(|scope| {
        let _stop = Stop(&stopped);
        scope.spawn(|| {
            start.wait();
            other();
            while !stopped.load(SeqCst) {
                other();
            }
        });
        start.wait();
        main();
    });
}

fn on<H>(arm: Arm, options: TableOptions<H>) -> TableOptions<H> {
    match arm {
        Some(arm) => options.reference(arm),
        None => options,
    }
}

fn table(arm: Arm, frames: usize, frames_max: usize, hash: Hash) -> BufTable<Tag, Hash> {
    on(arm, TableOptions::new(frames).frames_max(frames_max).hasher(hash)).build().unwrap()
}

/// Its first and last words both vary, so that a torn read of two tags can look like a third.
fn tag(number: u32) -> Tag {
    [number % 4, 1663, 5, 0, number / 4]
}

fn frame(number: u32) -> FrameId {
    FrameId::new(number)
}

fn spread(tag: &Tag) -> u64 {
    fastrand::Rng::with_seed(u64::from(tag[4]) << 2 | u64::from(tag[0])).u64(..)
}

/// A hash that puts its key `fraction` of 2^32 along the tuned table.
fn placed(fraction: u32) -> u64 {
    fraction.wrapping_mul(0xebb3_4377).into()
}

/// Crowds all keys into one bucket of a small table, which a larger one spreads over several.
fn crowded(tag: &Tag) -> u64 {
    let bits = spread(tag);
    placed((5 << 25) + (bits as u32 >> 8)) | bits & 3 << 56
}

fn constant(_: &Tag) -> u64 {
    0
}
