//! A pool on a simulated disk, with a log and a page table that check how the pool uses them.

use std::collections::HashMap;
use std::io;
use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use pagecache::fs::{Access, SimDisk};
use pagecache::{
    Body, FileId, FrameId, LogFlush, Lsn, PAGE_BYTES, PageId, PageNo, PageTable, Pool, PoolOptions,
    Result, verify_page,
};

pub const FILE: FileId = FileId::new(7);
pub const PATH: &str = "/data";
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn page(number: u32) -> PageId {
    PageId::new(FILE, PageNo::new(number))
}

pub fn range(pages: Range<u32>) -> Range<PageNo> {
    PageNo::new(pages.start)..PageNo::new(pages.end)
}

/// Fills a whole body, so that a half-written one shows.
pub fn stamp(body: &mut Body, value: u64) {
    body.as_chunks_mut().0.fill(value.to_le_bytes());
}

pub fn value(body: &Body) -> u64 {
    assert!(body[8..] == body[..body.len() - 8], "the page is a mix of versions");
    u64::from_le_bytes(*body.first_chunk().unwrap())
}

pub fn put(pool: &Pool, page: PageId, value: u64) -> Result<()> {
    pool.write(page).map(|mut guard| stamp(guard.body_mut(), value))
}

pub fn get(pool: &Pool, page: PageId) -> Result<u64> {
    let guard = pool.read(page)?;
    assert_eq!(guard.id(), page);
    Ok(value(&guard))
}

/// No thread, and no wait for a frame.
pub fn options(disk: &SimDisk, frames: usize) -> PoolOptions {
    PoolOptions::new()
        .file_system(disk.file_system())
        .memory_bytes(frames * PAGE_BYTES)
        .background_writer(false)
        .frame_wait(Duration::ZERO)
}

/// A pool with one file. It checks at its end that no latch is left.
pub struct Rig {
    pub disk: SimDisk,
    pub table: StrictTable,
    pool: Pool,
}

impl Rig {
    pub fn new(frames: usize, pages: u32) -> Self {
        Self::with(frames, pages, |options| options)
    }

    /// An empty pool over a synced file whose page `n` holds `n`.
    pub fn with(
        frames: usize,
        pages: u32,
        adjust: impl FnOnce(PoolOptions) -> PoolOptions,
    ) -> Self {
        let disk = SimDisk::new(1);
        let filler = options(&disk, 64).build().unwrap();
        filler.open_file(FILE, PATH, Access::CreateNew).unwrap();
        filler.extend(FILE, pages).unwrap();
        (0..pages).for_each(|n| stamp(filler.overwrite(page(n)).unwrap().body_mut(), n.into()));
        filler.flush().unwrap();
        drop(filler);

        let table = StrictTable::default();
        let pool = adjust(table.plug_into(options(&disk, frames))).build().unwrap();
        pool.open_file(FILE, PATH, Access::Write).unwrap();
        Self { disk, table, pool }
    }

    pub fn put(&self, number: u32, value: u64) {
        put(self, page(number), value).unwrap();
    }

    pub fn get(&self, number: u32) -> u64 {
        get(self, page(number)).unwrap()
    }

    /// Reads pages that hold their own numbers, and returns how many of them missed.
    pub fn misses_in(&self, pages: impl IntoIterator<Item = u32>) -> u64 {
        let before = self.stats().misses;
        pages.into_iter().for_each(|n| assert_eq!(self.get(n), n.into()));
        self.stats().misses - before
    }

    pub fn on_disk(&self, number: u32) -> u64 {
        let bytes = self.disk.contents(PATH).unwrap();
        value(verify_page(&bytes.as_chunks().0[number as usize], page(number)).unwrap())
    }

    /// Runs `work` on another thread.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Pool) -> T + Send + 'static,
    ) -> Task<T> {
        let pool = self.pool.clone();
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(work(&pool)));
        Task(receiver)
    }

    /// Like [`Rig::spawn`], and returns once `work` is waiting for a latch.
    pub fn spawn_waiter<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Pool) -> T + Send + 'static,
    ) -> Task<T> {
        let before = self.stats().waits;
        let task = self.spawn(work);
        eventually(|| self.stats().waits > before);
        task
    }
}

impl Deref for Rig {
    type Target = Pool;

    fn deref(&self) -> &Pool {
        &self.pool
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if thread::panicking() {
            // Dropping the pool must not wait for threads that a failed test left stuck.
            self.poison();
        } else {
            eventually(|| self.stats().latched_pages == 0);
        }
    }
}

/// A thread that fails the test, rather than hang it, if it does not finish.
pub struct Task<T>(Receiver<T>);

impl<T> Task<T> {
    #[track_caller]
    pub fn join(self) -> T {
        self.0.recv_timeout(PATIENCE).expect("the thread panicked or hangs")
    }

    #[track_caller]
    pub fn assert_waiting(&self) {
        let outcome = self.0.recv_timeout(Duration::from_millis(30));
        assert_eq!(outcome.err(), Some(RecvTimeoutError::Timeout), "the thread did not wait");
    }
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "the condition never came about");
        thread::sleep(Duration::from_micros(200));
    }
}

/// A log of empty records, which knows only how far it is written and synced.
#[derive(Default)]
pub struct FakeLog {
    pub end: AtomicU64,
    pub synced: AtomicU64,
}

impl FakeLog {
    pub fn put(&self, pool: &Pool, page: PageId, value: u64) -> Result<()> {
        let mut guard = pool.write(page)?;
        stamp(guard.body_mut(), value);
        guard.set_lsn(Lsn::new(self.end.fetch_add(1, SeqCst) + 1));
        Ok(())
    }
}

impl LogFlush for FakeLog {
    fn flush_to(&self, lsn: Lsn) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        if lsn.get() > self.end.load(SeqCst) {
            return Err("the log ends before that".into());
        }
        self.synced.fetch_max(lsn.get(), SeqCst);
        Ok(())
    }
}

/// A table that panics if the pool breaks a promise of [`PageTable`], and can pause a removal.
#[derive(Clone, Default)]
pub struct StrictTable(Arc<Mappings>);

#[derive(Default)]
struct Mappings {
    frames: Mutex<HashMap<PageId, FrameId>>,
    size: AtomicUsize,
    pause: Mutex<Option<Receiver<()>>>,
}

impl StrictTable {
    pub fn plug_into(&self, options: PoolOptions) -> PoolOptions {
        let table = self.clone();
        options.page_table(move |size| {
            table.resize(size.frames())?;
            Ok(Box::new(table.clone()))
        })
    }

    /// Calls `start`, and holds the next removal, before its effect, until the sender is dropped.
    pub fn pause_removal<T>(&self, start: impl FnOnce() -> T) -> (T, mpsc::Sender<()>) {
        let (sender, receiver) = mpsc::channel();
        *self.0.pause.lock().unwrap() = Some(receiver);
        let started = start();
        eventually(|| self.0.pause.lock().unwrap().is_none());
        (started, sender)
    }

    pub fn mappings(&self) -> usize {
        self.0.frames.lock().unwrap().len()
    }
}

impl PageTable for StrictTable {
    fn lookup(&self, page: PageId) -> Option<FrameId> {
        self.0.frames.lock().unwrap().get(&page).copied()
    }

    fn insert(&self, page: PageId, frame: FrameId) -> Option<FrameId> {
        let mut frames = self.0.frames.lock().unwrap();
        assert!((frame.get() as usize) < self.0.size.load(SeqCst), "{frame} is past the size");
        assert!(frames.values().all(|&other| other != frame), "{frame} is still mapped");
        Some(*frames.entry(page).or_insert(frame)).filter(|&holder| holder != frame)
    }

    fn remove(&self, page: PageId, frame: FrameId) -> bool {
        let pause = self.0.pause.lock().unwrap().take();
        pause.into_iter().flatten().for_each(drop);
        assert_eq!(self.0.frames.lock().unwrap().remove(&page), Some(frame));
        true
    }

    fn resize(&self, size: usize) -> io::Result<()> {
        let frames = self.0.frames.lock().unwrap();
        assert!(frames.values().all(|frame| (frame.get() as usize) < size));
        self.0.size.store(size, SeqCst);
        Ok(())
    }
}
