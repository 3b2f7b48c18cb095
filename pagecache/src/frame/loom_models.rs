//! Models of the state word. A cell stands for the page's bytes, so loom reports any access that
//! the latch fails to order, and it reports a waiter who is never woken as a deadlock.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::cell::UnsafeCell;
use loom::thread::{self, JoinHandle};

use super::Frame;
use super::latch::Mode::{self, Exclusive, Shared};
use super::state::HIT;
use crate::{FileId, PageId, PageNo};

const OLD: PageId = PageId::new(FileId::new(1), PageNo::new(1));
const NEW: PageId = PageId::new(FileId::new(1), PageNo::new(2));

struct Slot {
    frame: Frame,
    /// The page, and how often it was changed.
    bytes: UnsafeCell<(PageId, u32)>,
    disk: UnsafeCell<u32>,
}

// SAFETY: loom checks every access to the cells before it happens.
unsafe impl Sync for Slot {}

fn change<T, R>(cell: &UnsafeCell<T>, change: impl FnOnce(&mut T) -> R) -> R {
    // SAFETY: loom panics first if the access races with another.
    cell.with_mut(|value| change(unsafe { &mut *value }))
}

fn look<T: Copy>(cell: &UnsafeCell<T>) -> T {
    // SAFETY: as in `change`.
    cell.with(|value| unsafe { *value })
}

impl Slot {
    fn latch(&self, page: PageId, mode: Mode) -> bool {
        self.frame.hit(page, mode) || self.frame.latch(page, mode)
    }

    /// Uses a latch, and gives it up.
    fn finish(&self, page: PageId, mode: Mode) {
        assert_eq!(look(&self.bytes).0, page);
        if mode == Exclusive {
            self.frame.mark_dirty();
            change(&self.bytes, |bytes| bytes.1 += 1);
        }
        self.frame.unlatch(mode);
    }

    fn visit(&self, page: PageId, mode: Mode) -> bool {
        self.latch(page, mode).then(|| self.finish(page, mode)).is_some()
    }

    /// Loads `NEW` into the exclusively latched frame.
    fn reload(&self) {
        let _ = self.frame.unlabel();
        self.frame.label(NEW, false, true);
        change(&self.bytes, |bytes| *bytes = (NEW, 0));
    }

    fn write_back(&self) {
        if self.frame.try_latch(OLD, Shared).is_ok() {
            let copy = self.frame.begin_write().then(|| look(&self.bytes).1);
            self.frame.unlatch(Shared);
            if let Some(copy) = copy {
                change(&self.disk, |disk| *disk = copy);
                self.frame.end_write(true);
            }
        }
    }

    fn spawn<T: 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + 'static,
    ) -> JoinHandle<T> {
        let slot = self.clone();
        thread::spawn(move || work(&slot))
    }
}

/// Explores `body` on a frame that holds `OLD`, and checks that it is left idle.
fn model(preemptions: usize, body: impl Fn(&Arc<Slot>) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(move || {
        let (bytes, disk) = (UnsafeCell::new((OLD, 0)), UnsafeCell::new(0));
        let slot = Arc::new(Slot { frame: Frame::default(), bytes, disk });
        assert!(slot.frame.claim());
        slot.frame.label(OLD, false, true);
        slot.frame.unlatch(Exclusive);
        body(&slot);
        assert!(!slot.frame.state().is_latched(), "{:#x}", slot.frame.state.load(Relaxed) % HIT);
    });
}

#[test]
fn latches_exclude_and_every_waiter_is_woken() {
    for modes in [[Shared, Exclusive, Shared], [Exclusive, Exclusive, Shared], [Exclusive; 3]] {
        model(2, move |slot| {
            assert!(slot.latch(OLD, modes[0]));
            let others = [modes[1], modes[2]].map(|mode| slot.spawn(move |s| s.visit(OLD, mode)));
            slot.finish(OLD, modes[0]);
            assert!(others.into_iter().all(|other| other.join().unwrap()));
            let writers = modes.iter().filter(|&&mode| mode == Exclusive).count();
            assert_eq!(look(&slot.bytes).1 as usize, writers);
        });
    }
}

#[test]
fn a_waiter_that_loses_to_a_running_thread_is_served() {
    for mode in [Shared, Exclusive] {
        model(3, move |slot| {
            let waiter = slot.spawn(move |slot| slot.visit(OLD, mode));
            assert!((0..3).all(|_| slot.visit(OLD, Exclusive)));
            assert!(waiter.join().unwrap());
        });
    }
}

#[test]
fn a_waiter_neither_gets_nor_waits_for_the_frames_next_page() {
    for mode in [Shared, Exclusive] {
        model(3, move |slot| {
            assert!(slot.frame.claim());
            let waiter = slot.spawn(move |slot| slot.visit(OLD, mode));
            slot.reload();
            assert!(!waiter.join().unwrap());
            slot.finish(NEW, Exclusive);
        });
    }
}

#[test]
fn a_waiter_that_gives_up_strands_nobody() {
    model(1, |slot| {
        assert!(slot.latch(OLD, Shared));
        let old = slot.spawn(|slot| slot.visit(OLD, Exclusive));
        let new = slot.spawn(|slot| slot.visit(NEW, Shared));
        slot.finish(OLD, Shared);
        assert!(slot.latch(OLD, Exclusive));
        slot.reload();
        slot.frame.downgrade();
        slot.finish(NEW, Shared);
        old.join().unwrap();
        new.join().unwrap();
    });
}

#[test]
fn a_page_is_evicted_only_when_the_disk_has_its_last_change() {
    model(1, |slot| {
        assert!(slot.visit(OLD, Exclusive));
        let user = slot.spawn(|slot| slot.visit(OLD, Exclusive));
        let evictor = slot.spawn(|slot| {
            slot.write_back();
            let claimed = slot.frame.claim();
            if claimed {
                assert_eq!(look(&slot.disk), look(&slot.bytes).1);
                slot.reload();
                slot.frame.unlatch(Exclusive);
            }
            claimed
        });
        slot.write_back();
        let (changed, evicted) = (user.join().unwrap(), evictor.join().unwrap());
        let written = look(&slot.disk) == 1 + u32::from(changed);
        assert!(written || (!evicted && slot.frame.state().is_dirty()));
    });
}
