//! What the tests share.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use pagecache::fs::{SimDisk, Survivors};
use wal::reference::Arm;
use wal::{Log, LogOptions, Lsn};

pub const DIR: &str = "/log";
pub const SEGMENT_BYTES: u64 = 2048;
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The bytes of a segment file before its first record.
pub const HEADER_BYTES: u64 = 512;

/// Makes a test on each arm of each function that takes an `Option<Arm>`.
macro_rules! on_every_arm {
    ($($test:ident),* $(,)?) => {
        mod baseline {
            $(#[test]
            fn $test() {
                crate::support::watchdog(|| super::$test(Some(wal::reference::Arm::Baseline)));
            })*
        }
        mod tuned {
            $(#[test]
            fn $test() {
                crate::support::watchdog(|| super::$test(None));
            })*
        }
    };
}

macro_rules! assert_fails {
    ($result:expr, $error:pat $(if $guard:expr)?) => {
        match $result {
            Err($error) $(if $guard)? => {}
            other => panic!("expected {}, got {other:?}", stringify!($error)),
        }
    };
}

/// A tiny log without a thread, so that a few records wrap the ring and cross segments.
pub fn options(disk: &SimDisk) -> LogOptions {
    LogOptions::new()
        .file_system(disk.file_system())
        .segment_bytes(SEGMENT_BYTES)
        .ring_bytes(1024)
        .spare_segments(2)
        .background(false)
}

pub fn options_on(arm: Option<Arm>, disk: &SimDisk) -> LogOptions {
    arm.into_iter().fold(options(disk), LogOptions::reference)
}

pub fn open(disk: &SimDisk) -> Log {
    options(disk).open(DIR).unwrap()
}

pub fn new_log() -> (SimDisk, Log) {
    let disk = SimDisk::new(0);
    let log = open(&disk);
    (disk, log)
}

/// The disk as the next process finds it, after a power cut that kept nothing unsynced.
pub fn after_power_cut(disk: &SimDisk) -> SimDisk {
    disk.cut_power(Survivors::none());
    disk.restart()
}

/// `len` bytes that depend on `seed`.
pub fn record(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Records that take 128 positions each, so that 16 fill a segment.
pub fn records(seeds: impl IntoIterator<Item = u64>) -> Vec<Vec<u8>> {
    seeds.into_iter().map(|seed| record(seed, 120)).collect()
}

/// Where the one at `index` among such [`records`] starts.
pub fn start_of(index: u64) -> Lsn {
    Lsn::new(index * 128)
}

pub fn append_all(log: &Log, records: &[Vec<u8>]) {
    records.iter().for_each(|record| _ = log.append(record).unwrap());
}

pub fn contents(log: &Log) -> Vec<Vec<u8>> {
    let mut reader = log.read_from(log.start()).unwrap();
    std::iter::from_fn(|| reader.next().unwrap().map(|record| record.bytes().to_vec())).collect()
}

/// The file and the offset of a position.
pub fn place(lsn: Lsn) -> (PathBuf, u64) {
    let within = lsn.get() % SEGMENT_BYTES;
    (format!("{DIR}/{:016x}.seg", lsn.get() - within).into(), HEADER_BYTES + within)
}

pub fn segment_files(disk: &SimDisk) -> Vec<PathBuf> {
    disk.files().into_iter().filter(|path| path.extension() == Some("seg".as_ref())).collect()
}

pub fn snapshot(disk: &SimDisk) -> Vec<(Vec<u8>, PathBuf)> {
    disk.files().into_iter().map(|path| (disk.contents(&path).unwrap(), path)).collect()
}

/// Fails a test that hangs.
pub fn watchdog(test: impl FnOnce() + Send + 'static) {
    let (alive, ended) = mpsc::channel::<()>();
    let test = thread::spawn(move || {
        let _alive = alive;
        test();
    });
    assert_eq!(ended.recv_timeout(2 * PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected), "hung");
    test.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

pub fn wait_until(condition: impl Fn() -> bool) {
    let since = std::time::Instant::now();
    while !condition() {
        assert!(since.elapsed() < PATIENCE, "waited in vain");
        thread::sleep(Duration::from_millis(1));
    }
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
