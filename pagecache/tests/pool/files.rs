//! Opening, growing, cutting and dropping files.

use std::io::ErrorKind;

use pagecache::fs::{
    Access, Caching, FileSystem, IoKind, Ios, OsFileSystem, ReadAt, SimDisk, Survivors,
};
use pagecache::{Error, FileId, PAGE_BYTES, PageId, PageNo, PoolOptions};

use crate::support::*;

#[test]
fn many_files_share_a_small_pool() {
    let pool = options(&SimDisk::new(0), 4).build().unwrap();
    let pages: Vec<_> =
        (0..90).map(|n| PageId::new(FileId::new(n / 3), PageNo::new(n % 3))).collect();
    for file in (0..30).map(FileId::new) {
        pool.open_file(file, format!("/{file}"), Access::CreateNew).unwrap();
        pool.extend(file, 3).unwrap();
    }
    pages.iter().zip(1..).for_each(|(&page, n)| put(&pool, page, n).unwrap());
    pages.iter().zip(1..).for_each(|(&page, n)| assert_eq!(get(&pool, page).unwrap(), n));
}

#[test]
fn wrong_ids_and_paths_are_typed_errors_that_evict_nothing() {
    let rig = Rig::new(1, 4);
    rig.get(0);
    let other = FileId::new(1);
    assert!(matches!(rig.read(page(4)), Err(Error::OutOfRange { page_count: 4, .. })));
    assert!(matches!(rig.overwrite(page(u32::MAX)), Err(Error::OutOfRange { .. })));
    assert!(matches!(rig.read(PageId::new(other, PageNo::new(0))), Err(Error::UnknownFile(_))));
    assert!(matches!(rig.open_file(FILE, "/b", Access::Create), Err(Error::FileIdTaken(FILE))));
    let Err(Error::Io { source, .. }) = rig.open_file(other, "/b", Access::Write) else { panic!() };
    assert_eq!(source.kind(), ErrorKind::NotFound);
    assert_eq!(rig.misses_in([0]), 0);
}

#[test]
fn a_read_only_file_refuses_every_change() {
    let rig = Rig::new(4, 4);
    rig.drop_file(FILE).unwrap();
    rig.open_file(FILE, PATH, Access::Read).unwrap();
    assert_eq!(rig.get(1), 1);
    let refusals = [
        rig.write(page(1)).map(drop),
        rig.try_write(page(1)).map(drop),
        rig.overwrite(page(2)).map(drop),
        rig.extend(FILE, 9),
        rig.truncate(FILE, 0),
    ];
    assert!(refusals.iter().all(|refusal| matches!(refusal, Err(Error::ReadOnly(FILE)))));
    rig.flush().unwrap();
}

#[test]
fn pages_that_were_cut_off_come_back_as_zeros() {
    let rig = Rig::new(8, 4);
    (0..4).for_each(|n| rig.put(n, 50));
    rig.truncate(FILE, 2).unwrap();
    assert!(matches!(rig.read(page(2)), Err(Error::OutOfRange { page_count: 2, .. })));
    rig.extend(FILE, 4).unwrap();
    rig.flush().unwrap();
    assert_eq!([0, 1, 2, 3].map(|n| (rig.get(n), rig.on_disk(n))), [50, 50, 0, 0].map(|v| (v, v)));
}

#[test]
fn a_full_disk_fails_the_extension_and_never_a_write() {
    let rig = Rig::new(2, 0);
    rig.disk.set_capacity(8 * PAGE_BYTES as u64);
    rig.extend(FILE, 8).unwrap();
    let Err(Error::Io { source, .. }) = rig.extend(FILE, 9) else { panic!() };
    assert_eq!((source.kind(), rig.page_count(FILE).unwrap()), (ErrorKind::StorageFull, 8));
    (0..8).for_each(|n| rig.put(n, 5));
    rig.flush().unwrap();
}

#[test]
fn a_failed_extension_gives_back_the_space_that_it_took() {
    let rig = Rig::new(2, 3);
    rig.disk.set_capacity(8 * PAGE_BYTES as u64);
    rig.extend(FILE, 100).unwrap_err();
    assert_eq!(rig.disk.used_bytes(), 3 * PAGE_BYTES as u64);
    assert_eq!(rig.on_disk(2), 2);
}

#[test]
fn a_flush_makes_a_new_length_durable() {
    for pages in [2, 9] {
        let rig = Rig::new(4, 4);
        rig.flush().unwrap();
        rig.extend(FILE, pages).unwrap();
        if pages < 4 {
            rig.truncate(FILE, pages).unwrap();
        }
        rig.flush().unwrap();
        rig.disk.cut_power(Survivors::none());
        assert_eq!(rig.disk.contents(PATH).unwrap().len(), pages as usize * PAGE_BYTES);
    }
}

#[test]
fn a_partly_extended_file_opens_and_can_be_completed() {
    let rig = Rig::new(4, 2);
    rig.drop_file(FILE).unwrap();
    let file = rig.disk.open(PATH.as_ref(), Access::Write, Caching::Cached).unwrap();
    file.set_size(2 * PAGE_BYTES as u64 + 512).unwrap();
    rig.open_file(FILE, PATH, Access::Write).unwrap();
    assert_eq!(rig.page_count(FILE).unwrap(), 2);
    rig.extend(FILE, 3).unwrap();
    assert_eq!(rig.get(2), 0);
}

#[test]
fn dropping_a_file_frees_its_frames_and_its_id() {
    let rig = Rig::new(4, 4);
    (0..4).for_each(|n| rig.put(n, 50));
    rig.drop_file(FILE).unwrap();
    assert!(matches!(rig.drop_file(FILE), Err(Error::UnknownFile(FILE))));
    assert_eq!((rig.stats().cached_pages, rig.table.mappings()), (0, 0));
    rig.open_file(FILE, PATH, Access::Write).unwrap();
    assert_eq!(rig.misses_in(0..4), 4);
    assert_eq!((rig.stats().evictions, rig.stats().writes), (0, 0));
}

#[test]
fn real_files_keep_their_pages_with_and_without_direct_io() {
    for direct in [false, true] {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let open = |access| {
            let pool = PoolOptions::new().memory_bytes(32 * PAGE_BYTES).direct_io(direct).build();
            let pool = pool.unwrap();
            pool.open_file(FILE, dir.path().join("data"), access).unwrap();
            pool
        };
        let pool = open(Access::CreateNew);
        pool.extend(FILE, 100).unwrap();
        (0..100).for_each(|n| put(&pool, page(n), n.into()).unwrap());
        // A pool without a log flushes when it is dropped.
        drop(pool);

        let pool = open(Access::Read);
        assert!(pool.scan(FILE, range(0..100)).map(|page| value(&page.unwrap())).eq(0..100));
    }
}

#[test]
fn a_file_has_one_writer_at_a_time() {
    let rig = Rig::new(4, 2);
    let [second, reader] = [(); 2].map(|()| options(&rig.disk, 4).build().unwrap());
    assert!(matches!(second.open_file(FILE, PATH, Access::Write), Err(Error::Locked { .. })));
    reader.open_file(FILE, PATH, Access::Read).unwrap();

    rig.close();
    assert!(matches!(rig.read(page(0)), Err(Error::Poisoned)));
    second.open_file(FILE, PATH, Access::Write).unwrap();
}

#[test]
fn a_write_that_finds_the_disk_full_leaves_its_page_dirty() {
    let rig = Rig::new(4, 2);
    rig.put(1, 7);
    let full = pagecache::fs::Fault::FailWith(std::io::ErrorKind::StorageFull);
    rig.disk.inject(pagecache::fs::Ios::changes().nth(0), full);
    assert!(rig.flush().unwrap_err().is_disk_full());
    assert_eq!(rig.get(1), 7);
    rig.flush().unwrap();
    assert_eq!(rig.on_disk(1), 7);
}

#[test]
fn many_reads_of_a_real_file_fill_their_buffers_or_fail_at_its_end() {
    #[derive(Clone)]
    #[repr(align(4096))]
    struct Block([u8; 4096]);

    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (path, mut bytes) = (dir.path().join("blocks"), vec![0; 400 * 4096]);
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    std::fs::write(&path, &bytes).unwrap();
    for caching in [Caching::Cached, Caching::Direct] {
        let file = OsFileSystem.open(&path, Access::Read, caching).unwrap();
        let read = |numbers: &[usize]| {
            let mut blocks = vec![Block([0; 4096]); numbers.len()];
            let reads = blocks.iter_mut().zip(numbers);
            let reads =
                reads.map(|(block, &number)| ReadAt::new(&mut block.0, number as u64 * 4096));
            file.read_many(&mut Vec::from_iter(reads)).map(|()| blocks)
        };
        for count in [0, 1, 2, 9, 128, 300] {
            let mut numbers: Vec<_> = (0..count).map(|at| at * 37 % 400).collect();
            let blocks = read(&numbers).unwrap();
            assert!(blocks.iter().zip(&numbers).all(|(it, at)| it.0 == bytes[at * 4096..][..4096]));
            numbers.insert(count / 2, 400);
            assert_eq!(read(&numbers).err().unwrap().kind(), std::io::ErrorKind::UnexpectedEof);
        }
    }
}

#[test]
fn read_ahead_takes_scattered_pages_and_passes_over_those_that_do_not_exist() {
    let rig = Rig::new(256, 100);
    let pages = [70, 3, 500, 41, 40, 42, 43, 3, 99, 4];
    rig.read_ahead_each(FILE, pages.map(PageNo::new)).unwrap();
    assert_eq!((rig.disk.count(Ios::of(IoKind::Read)), rig.stats().read_ahead), (5, 8));
    assert!(pages.iter().filter(|&&it| it < 100).all(|&it| rig.get(it) == it.into()));
    assert_eq!(rig.stats().misses, 0);
}
