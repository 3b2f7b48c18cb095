//! Pages with a valid checksum and impossible contents, and pages with a wrong checksum.

use fastrand::Rng;
use hashidx::{Batch, Error, HashIndex};
use pagecache::fs::SimDisk;
use pagecache::{BODY_BYTES, PageNo};
use wal::Tally;

use crate::pages::{BITMAP, DIRECTORY, META, read, write};
use crate::support::{DIR, FAT, ONE_BUCKET, Setup, fill, key, value, within_time};
use crate::workload::Call;

const NEXT: usize = 4;
const PRIMARY: u8 = 2;
const OVERFLOW: u8 = 3;
const VALUES: u8 = 5;
const PART: u8 = 6;
const BRANCH: u8 = 8;
const LEAF: u8 = 9;

/// Two long chains, a tree of several leaves, records of each form, and free pages.
fn specimen() -> (Setup, SimDisk) {
    let (setup, disk) = (Setup::tuned().hash_mask(ONE_BUCKET | 1), SimDisk::new(1));
    let index = setup.open(&disk);
    fill(&index, 0..700, FAT);
    for hot in [b"hot", b"old"] {
        let size = |number| if number % 10 == 0 { 300 } else { 200 };
        (0..150).for_each(|number| _ = index.insert(hot, &value(number, size(number))).unwrap());
    }
    for (key, bytes) in
        [(b"narrow", 500), (b"wide 1", 5000), (b"wide 2", 5000), (b"larger", 20_000)]
    {
        index.insert(key, &value(1, bytes)).unwrap();
    }
    index.remove(b"old").unwrap();
    index.close().unwrap();
    (setup, disk)
}

fn next(index: &HashIndex, page: u32) -> u32 {
    u32::from_le_bytes(*read(index, page)[NEXT..].first_chunk().unwrap())
}

/// The pages of a kind that are in use.
fn of_kind(index: &HashIndex, kind: u8) -> Vec<u32> {
    let file = index.store().file("index").unwrap();
    let is_such = |&page: &u32| file.is_in_use(PageNo::new(page)) && read(index, page)[0] == kind;
    (3..file.page_count()).filter(is_such).collect()
}

/// Those that have a successor.
fn linked(index: &HashIndex, kind: u8) -> Vec<u32> {
    of_kind(index, kind).into_iter().filter(|&page| next(index, page) != 0).collect()
}

fn link(index: &HashIndex, page: u32, to: u32) -> u32 {
    write(index, page, NEXT, &to.to_le_bytes());
    page
}

fn free(index: &HashIndex, page: u32) -> u32 {
    let (file, mut change) = (index.store().file("index").unwrap(), index.store().change());
    change.free(&file, PageNo::new(page));
    change.commit().map(|_| page).unwrap()
}

fn bump(index: &HashIndex, page: u32, offset: usize) -> u32 {
    write(index, page, offset, &[read(index, page)[offset].wrapping_add(1)]);
    page
}

/// Damages the specimen, and expects `check` to name the page that `damage` returns.
#[track_caller]
fn damaged(finding: &str, damage: impl FnOnce(&HashIndex) -> u32) -> HashIndex {
    let (setup, disk) = specimen();
    let index = setup.open(&disk);
    let page = damage(&index);
    index.close().unwrap();
    let index = setup.open(&disk);
    let report = index.check().unwrap();
    let is_found =
        report.problems.iter().any(|it| it.page.get() == page && it.description.contains(finding));
    assert!(is_found, "expected {finding:?} in page {page}: {report:?}");
    index
}

#[track_caller]
fn assert_corrupt<T>(outcomes: impl IntoIterator<Item = Result<T, Error>>) {
    assert!(outcomes.into_iter().any(|outcome| matches!(outcome, Err(Error::Corrupt { .. }))));
}

#[test]
fn a_chain_that_loops_or_leaves_the_file_is_an_error() {
    within_time(|| {
        let first_overflow = |index: &HashIndex| next(index, linked(index, PRIMARY)[0]);
        for index in [
            damaged("circle", |index| {
                link(index, first_overflow(index), linked(index, PRIMARY)[0])
            }),
            damaged("two links", |index| {
                link(index, next(index, first_overflow(index)), first_overflow(index));
                first_overflow(index)
            }),
            damaged("out of the file", |index| link(index, first_overflow(index), u32::MAX)),
            damaged("no overflow page", |index| {
                link(index, first_overflow(index), BITMAP);
                BITMAP
            }),
        ] {
            assert_corrupt((1000..1010).map(|number| index.get(&key(number))));
            assert_corrupt((1000..1010).map(|number| index.insert(&key(number), b"")));
            assert_corrupt(index.scan());
            assert_corrupt([index.vacuum()]);
        }
    });
}

#[test]
fn a_missing_page_counts_as_damage_only_once_the_directory_insists_on_it() {
    within_time(|| {
        let index = damaged("no page of the index for bucket 0", |index| {
            write(index, DIRECTORY, 8, &60_000u32.to_le_bytes());
            DIRECTORY
        });
        assert_corrupt((0..10).map(|number| index.get(&key(number))));
        assert_corrupt((0..10).map(|number| index.insert(&key(number), b"")));
        assert_corrupt([index.compact()]);
        let mut batch = Batch::new();
        (0..10).for_each(|number| _ = batch.insert(&key(number), b""));
        let Err(Error::Corrupt { page, .. }) = index.commit(&batch) else { panic!("no damage") };
        assert_eq!(page.page().get(), 60_000);
    });
}

#[test]
fn a_tree_that_loops_is_an_error() {
    within_time(|| {
        let index = damaged("two links", |index| {
            let root = of_kind(index, BRANCH)[0];
            (0..2).for_each(|child| write(index, root, 20 + 12 * child, &root.to_le_bytes()));
            root
        });
        assert_corrupt([index.values(b"hot").map(drop)]);
        assert_corrupt((0..150).map(|number| index.remove_value(b"hot", &value(number, 200))));
        assert_corrupt([index.vacuum()]);
    });
}

#[test]
fn a_part_of_another_value_or_place_gives_an_error_and_not_its_bytes() {
    for offset in [4, 8] {
        let index =
            damaged("not that record's page", |index| bump(index, of_kind(index, PART)[0], offset));
        assert_corrupt([index.get(b"larger")]);
        assert_corrupt(index.scan());
    }
}

#[test]
fn check_names_the_page_of_each_broken_invariant() {
    let overflow = |index: &HashIndex| linked(index, OVERFLOW)[0];
    damaged("two links", |index| {
        let primaries = linked(index, PRIMARY);
        link(index, primaries[1], next(index, primaries[0]));
        next(index, primaries[0])
    });
    damaged("neither free nor part", |index| {
        let lost = next(index, overflow(index));
        link(index, overflow(index), 0);
        lost
    });
    damaged("the index counts 855 entries", |index| bump(index, META, 40));
    damaged("header disagrees", |index| bump(index, overflow(index), 2));
    damaged("should be the primary page", |index| bump(index, linked(index, PRIMARY)[0], 1));
    damaged("does not exist", |index| bump(index, DIRECTORY, 8 + 4 * 1000));
    damaged("marked free, but is in use", |index| free(index, overflow(index)));
    damaged("marked free, but is in use", |index| free(index, of_kind(index, VALUES)[0]));
    damaged("out of order", |index| bump(index, of_kind(index, BRANCH)[0], 12));
    damaged("no leaf of that tree", |index| bump(index, of_kind(index, LEAF)[1], 8));
    damaged("to no record", |index| {
        write(index, of_kind(index, VALUES)[0], 6, &[1, 0]);
        of_kind(index, VALUES)[0]
    });
    damaged("dead bytes", |index| {
        let (file, mut change) = (index.store().file("index").unwrap(), index.store().change());
        change.tally(&file, wal::Tally::new(3), 1);
        change.commit().map(|_| META).unwrap()
    });
    damaged("another bucket", |index| {
        let primaries = linked(index, PRIMARY);
        let [first, second] = [next(index, primaries[0]), next(index, primaries[1])];
        link(index, primaries[0], second);
        link(index, primaries[1], first);
        first
    });
    damaged("a lookup would not find", |index| {
        let (page, tags) = (overflow(index), (40..1832).step_by(64));
        bump(index, page, tags.into_iter().find(|&tag| read(index, page)[tag + 1] != 0).unwrap())
    });
}

#[test]
fn check_names_a_page_whose_checksum_is_wrong_and_goes_on() {
    let (setup, disk) = specimen();
    let pages = linked(&setup.open(&disk), PRIMARY);
    let path = disk
        .files()
        .into_iter()
        .find(|path| path.extension().is_some_and(|it| it == "pages"))
        .unwrap();
    pages.iter().for_each(|&page| disk.flip_byte(&path, u64::from(page) * 8192 + 5000).unwrap());
    let report = setup.open(&disk).check().unwrap();
    let found: Vec<_> = report.problems.iter().map(ToString::to_string).collect();
    assert_eq!(
        found,
        pages.iter().map(|page| format!("page {page}: its checksum is wrong")).collect::<Vec<_>>()
    );
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let (setup, disk) = specimen();
    bump(&setup.open(&disk), META, 8);
    assert!(matches!(
        setup.try_open(&disk),
        Err(Error::NewerFormat { version: 3, version_max: 2, .. })
    ));
}

#[test]
fn random_bytes_in_a_page_give_answers_or_errors() {
    let (setup, disk) = specimen();
    within_time(move || {
        let mut noticed = 0;
        for seed in 0..150 {
            let (mut rng, disk) = (Rng::with_seed(seed), disk.fork(seed));
            let index = setup.open(&disk);
            let page = rng.u32(..index.stats().unwrap().pages as u32);
            for _ in 0..rng.u8(1..4) {
                let reach = rng.choice([16, 56, 2000, BODY_BYTES]).unwrap();
                let offset = rng.usize(..reach);
                write(&index, page, offset, &[if rng.bool() { rng.u8(..) } else { rng.u8(..20) }]);
            }
            index.close().unwrap();
            let store = setup.store_options(&disk).open(DIR).unwrap();
            let Ok(index) = setup.open_in(&store, "index") else { continue };
            noticed += u32::from(!index.check().unwrap().problems.is_empty());
            let _ = (index.stats(), index.scan().count(), index.get(b"hot"), index.get(b"larger"));
            (0..20).for_each(|_| Call::random(&mut rng, 8).attempt(&index));
            let _ = (index.remove(b"hot"), index.retain(|key, _| key.len() != 8), index.compact());
        }
        assert!(noticed > 40, "{noticed}");
    });
}

#[test]
fn a_page_with_two_owners_fails_a_batch_without_a_panic() {
    let index = damaged("two links", |index| {
        let primaries = linked(index, PRIMARY);
        link(index, primaries[1], next(index, primaries[0]));
        next(index, primaries[0])
    });
    assert_corrupt((0..700).map(|number| {
        let mut batch = hashidx::Batch::new();
        (1_000..1_008).for_each(|absent| _ = batch.remove(&key(absent)));
        index.commit(batch.remove(&key(number)))
    }));
}

#[test]
fn an_impossible_load_does_not_make_the_index_split_without_end() {
    within_time(|| {
        let index = damaged("the index counts", |index| bump(index, META, 54));
        fill(&index, 1_000..1_001, 8);
        let stats = index.stats().unwrap();
        // Once in the open, and once after the insert.
        assert!(stats.failed_upkeep == 2 && stats.buckets < 30, "{stats:?}");
    });
}

#[test]
fn a_false_count_does_not_keep_the_janitor_at_work() {
    for tally in (0..4).map(Tally::new) {
        for error in [1 << 40, -1 << 40] {
            within_time(move || {
                let (setup, disk) = specimen();
                let store = setup.store_options(&disk).open(DIR).unwrap();
                let (file, mut change) = (store.file("index").unwrap(), store.change());
                change.tally(&file, tally, error);
                change.commit().unwrap();
                // Without threads, the open does all the work that seems due.
                let index = setup.open_in(&store, "index").unwrap();
                assert_eq!(index.get(b"narrow").unwrap(), Some(value(1, 500)));
                assert_ne!(index.check().unwrap().problems, []);
            });
        }
    }
}
