//! A small buffer pool of your own around a table.
//!
//! Three rules make it correct:
//!
//! 1. A lookup can be out of date at once. Pin the frame, then check that it still holds the page.
//! 2. `insert` alone decides which of several threads loads a page.
//! 3. To evict or drop a page: claim its frame, remove the mapping, and only then let the frame go.
//!    A claim makes pins fail at once, so nobody waits while the table is searched.

use std::sync::RwLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::thread;

use buftable::{BufTable, FrameId, SizeError};

type PageNo = u64;

/// In place of a count of pins: one thread has the frame to itself.
const CLAIMED: u32 = u32::MAX;

#[derive(Default)]
struct Frame {
    /// Taking a pin or a claim acquires, and giving it up releases, what its holders did.
    pins: AtomicU32,
    /// Written only under a claim, so this lock never waits.
    page: RwLock<Option<(PageNo, String)>>,
}

impl Frame {
    fn pin(&self) -> Option<Pinned<'_>> {
        self.pins
            .fetch_update(Acquire, Relaxed, |pins| (pins != CLAIMED).then(|| pins + 1))
            .ok()?;
        Some(Pinned(self))
    }

    fn claim(&self) -> bool {
        self.pins.compare_exchange(0, CLAIMED, Acquire, Relaxed).is_ok()
    }

    fn holds(&self, page: PageNo) -> bool {
        self.page.read().unwrap().as_ref().is_some_and(|(held, _)| *held == page)
    }
}

/// Keeps a page in its frame.
struct Pinned<'a>(&'a Frame);

impl Pinned<'_> {
    fn text(&self) -> String {
        self.0.page.read().unwrap().clone().expect("a pinned page stays").1
    }
}

impl Drop for Pinned<'_> {
    fn drop(&mut self) {
        self.0.pins.fetch_sub(1, Release);
    }
}

struct Pool {
    table: BufTable<PageNo>,
    frames: Vec<Frame>,
    /// Relaxed: any frame will do as a victim.
    hand: AtomicUsize,
}

impl Pool {
    fn new(frames: usize) -> Result<Self, SizeError> {
        let table = BufTable::new(frames)?;
        Ok(Self { table, frames: (0..frames).map(|_| Frame::default()).collect(), hand: 0.into() })
    }

    fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.get() as usize]
    }

    fn get(&self, page: PageNo) -> Pinned<'_> {
        let pin = |id| self.frame(id).pin().filter(|pinned| pinned.0.holds(page));
        loop {
            let pinned = match self.table.lookup(&page) {
                Some(id) => pin(id),
                None => self.load(page),
            };
            match pinned {
                Some(pinned) => return pinned,
                // A real pool parks here, and reports an error once all frames are pinned.
                None => thread::yield_now(),
            }
        }
    }

    /// Gives up if the next frame is in use, or another thread is loading the page.
    fn load(&self, page: PageNo) -> Option<Pinned<'_>> {
        let id = FrameId::new((self.hand.fetch_add(1, Relaxed) % self.frames.len()) as u32);
        let frame = Some(self.frame(id)).filter(|frame| frame.claim())?;
        self.unmap(id);
        if self.table.insert(&page, id).expect("the frame was just emptied").is_some() {
            frame.pins.store(0, Release);
            return None;
        }
        *frame.page.write().unwrap() = Some((page, read_from_disk(page)));
        frame.pins.store(1, Release);
        Some(Pinned(frame))
    }

    /// Forgets a page, as when its file is deleted.
    fn drop_page(&self, page: PageNo) {
        while let Some(id) = self.table.lookup(&page) {
            let frame = self.frame(id);
            if !frame.claim() {
                thread::yield_now();
                continue;
            }
            if frame.holds(page) {
                self.unmap(id);
            }
            frame.pins.store(0, Release);
        }
    }

    /// Empties a claimed frame.
    fn unmap(&self, id: FrameId) {
        if let Some((page, _)) = self.frame(id).page.write().unwrap().take() {
            assert!(self.table.remove(&page, id), "a frame with a page is mapped");
        }
    }
}

fn read_from_disk(page: PageNo) -> String {
    format!("the contents of page {page}")
}

fn main() -> Result<(), SizeError> {
    const PAGES: u64 = 24;
    let pool = &Pool::new(16)?;
    thread::scope(|scope| {
        for stride in [1, 5, 7, 11] {
            scope.spawn(move || {
                for page in (0..20_000).map(|step| step * stride % PAGES) {
                    assert_eq!(pool.get(page).text(), read_from_disk(page));
                }
            });
        }
        (0..20_000).for_each(|step| pool.drop_page(step % PAGES));
    });
    (0..PAGES).for_each(|page| pool.drop_page(page));
    assert!(pool.table.is_empty());
    println!("4 threads read the right pages while a fifth dropped them");
    Ok(())
}

#[test]
fn readers_get_their_pages_while_frames_are_dropped_and_reused() {
    main().unwrap();
}
