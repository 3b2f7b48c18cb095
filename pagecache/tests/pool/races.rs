//! Races, set up by pausing an I/O or a call on the page table.

use pagecache::fs::{Access, Fault, IoKind, Ios, Survivors};
use pagecache::{Error, FileId, PAGE_BYTES, PageId, PageNo};

use crate::support::*;

const READ: IoKind = IoKind::Read;

fn patient(frames: usize, pages: u32) -> Rig {
    Rig::with(frames, pages, |options| options.frame_wait(PATIENCE))
}

#[test]
fn two_misses_on_one_page_read_it_once_and_hold_nobody_else_up() {
    let rig = Rig::new(4, 4);
    let read = rig.disk.pause(Ios::of(READ));
    let first = rig.spawn(|pool| get(pool, page(1)).unwrap());
    read.wait();
    let second = rig.spawn_waiter(|pool| get(pool, page(1)).unwrap());
    assert_eq!(rig.spawn(|pool| get(pool, page(2)).unwrap()).join(), 2);
    rig.spawn(|pool| pool.extend(FILE, 9).and_then(|()| pool.flush()).unwrap()).join();
    read.resume();
    assert_eq!((first.join(), second.join()), (1, 1));
    assert_eq!(rig.disk.count(Ios::of(READ)), 2);
}

#[test]
fn failed_reads_strand_no_waiter_and_cost_no_frame() {
    let rig = Rig::new(4, 4);
    rig.disk.inject(Ios::of(READ), Fault::Fail);
    for _ in 0..10 {
        let read = rig.disk.pause(Ios::of(READ));
        let first = rig.spawn(|pool| get(pool, page(1)));
        read.wait();
        let second = rig.spawn_waiter(|pool| get(pool, page(1)));
        read.resume();
        assert!(matches!(
            [first.join(), second.join()],
            [Err(Error::Io { .. }), Err(Error::Io { .. })]
        ));
    }
    rig.disk.heal();
    let guards = [0, 1, 2, 3].map(|n| rig.read(page(n)).unwrap());
    assert_eq!(guards.map(|guard| value(&guard)), [0, 1, 2, 3]);
}

#[test]
fn a_waiter_loads_the_page_itself_when_the_first_read_fails() {
    let rig = patient(1, 4);
    rig.disk.inject(Ios::of(READ).nth(0), Fault::Fail);
    let read = rig.disk.pause(Ios::of(READ));
    let first = rig.spawn(|pool| get(pool, page(1)));
    read.wait();
    let second = rig.spawn_waiter(|pool| get(pool, page(1)));
    read.resume();
    assert!(first.join().is_err());
    assert_eq!(second.join().unwrap(), 1);
}

#[test]
fn a_slow_eviction_cannot_erase_the_pages_next_mapping() {
    let rig = patient(2, 4);
    rig.get(0);
    let other = rig.read(page(1)).unwrap();
    let (evictor, removal) =
        rig.table.pause_removal(|| rig.spawn(|pool| get(pool, page(2)).unwrap()));
    drop(other);
    let loader = rig.spawn_waiter(|pool| put(pool, page(0), 50).unwrap());
    drop(removal);
    assert_eq!(evictor.join(), 2);
    loader.join();
    assert_eq!(rig.get(0), 50);
    assert_eq!(rig.table.mappings(), rig.stats().cached_pages);
}

#[test]
fn a_waiter_does_not_wait_for_the_frames_next_page() {
    let rig = patient(2, 4);
    rig.get(0);
    let other = rig.read(page(1)).unwrap();
    let read = rig.disk.pause(Ios::of(READ));
    let (evictor, removal) =
        rig.table.pause_removal(|| rig.spawn(|pool| get(pool, page(2)).unwrap()));
    drop(other);
    // Asks for no read, so that the paused one is the evictor's.
    let waiter = rig.spawn_waiter(|pool| pool.overwrite(page(0)).map(drop).unwrap());
    waiter.assert_waiting();
    drop(removal);
    waiter.join();
    read.resume();
    assert_eq!(evictor.join(), 2);
}

#[test]
fn a_dropped_files_frame_is_reused_only_after_it_is_unmapped() {
    let rig = patient(1, 4);
    let other = PageId::new(FileId::new(1), PageNo::new(0));
    rig.open_file(other.file(), "/other", Access::CreateNew).unwrap();
    rig.extend(other.file(), 1).unwrap();
    rig.put(0, 50);
    let (dropper, removal) =
        rig.table.pause_removal(|| rig.spawn(|pool| pool.drop_file(FILE).unwrap()));
    let reuser = rig.spawn(move |pool| put(pool, other, 60).unwrap());
    eventually(|| rig.stats().frame_waits == 1);
    drop(removal);
    dropper.join();
    reuser.join();
    assert_eq!((get(&rig, other).unwrap(), rig.table.mappings()), (60, 1));
}

#[test]
fn a_latchs_holder_that_resizes_a_file_being_dropped_is_refused() {
    let rig = Rig::new(4, 4);
    let guard = rig.write(page(0)).unwrap();
    let dropper = rig.spawn(|pool| pool.drop_file(FILE).unwrap());
    eventually(|| rig.page_count(FILE).unwrap() == 0);
    // On another thread, so that a deadlock fails the test instead of hanging it.
    let resized = rig.spawn(|pool| [pool.extend(FILE, 8), pool.truncate(FILE, 2)]).join();
    assert!(resized.iter().all(|it| matches!(it, Err(pagecache::Error::UnknownFile(FILE)))));
    dropper.assert_waiting();
    drop(guard);
    dropper.join();
}

#[test]
fn a_truncation_waits_for_a_latch_while_the_rest_of_the_file_is_used() {
    let rig = Rig::new(4, 4);
    let mut guard = rig.write(page(3)).unwrap();
    let cut = rig.spawn(|pool| pool.truncate(FILE, 2).unwrap());
    eventually(|| rig.page_count(FILE).unwrap() == 2);
    cut.assert_waiting();
    rig.put(1, 50);
    stamp(guard.body_mut(), 60);
    drop(guard);
    cut.join();
    rig.flush().unwrap();
    assert_eq!((rig.disk.contents(PATH).unwrap().len(), rig.on_disk(1)), (2 * PAGE_BYTES, 50));
}

#[test]
fn a_flush_beside_a_truncation_lets_no_older_page_return() {
    for fails in [false, true] {
        let rig = Rig::new(4, 4);
        rig.put(3, 50);
        let _fault = fails.then(|| rig.disk.inject(Ios::of(IoKind::SetSize), Fault::Fail));
        let set_size = rig.disk.pause(Ios::of(IoKind::SetSize));
        let cut = rig.spawn(|pool| pool.truncate(FILE, 2));
        set_size.wait();
        // The change is discarded, and the disk still has the page from before it.
        let flush = rig.spawn(|pool| pool.flush());
        flush.assert_waiting();
        set_size.resume();
        assert_eq!([cut.join().is_err(), flush.join().is_err()], [fails; 2]);
        rig.disk.cut_power(Survivors::none());
        assert!(fails || rig.disk.contents(PATH).unwrap().len() == 2 * PAGE_BYTES);
    }
}

#[test]
fn an_io_under_way_cannot_bring_a_cut_page_back() {
    for kind in [READ, IoKind::Write] {
        let rig = Rig::new(4, 4);
        let io = rig.disk.pause(Ios::of(kind));
        let user = rig.spawn(|pool| put(pool, page(3), 50).and_then(|()| pool.flush()).unwrap());
        io.wait();
        let cut = rig.spawn(|pool| pool.truncate(FILE, 2).unwrap());
        cut.assert_waiting();
        io.resume();
        user.join();
        cut.join();
        assert_eq!(rig.disk.contents(PATH).unwrap().len(), 2 * PAGE_BYTES);
        rig.extend(FILE, 4).unwrap();
        assert_eq!(rig.get(3), 0);
    }
}

#[test]
fn a_page_that_is_cut_while_its_miss_seeks_a_frame_is_not_loaded() {
    let rig = Rig::new(1, 4);
    rig.put(0, 50);
    let write = rig.disk.pause(Ios::of(IoKind::Write));
    let miss = rig.spawn(|pool| pool.overwrite(page(3)).map(drop));
    write.wait();
    rig.truncate(FILE, 2).unwrap();
    write.resume();
    assert!(matches!(miss.join(), Err(Error::OutOfRange { .. })));
    assert_eq!(rig.get(0), 50);
}
