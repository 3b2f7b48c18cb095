//! Indexes that share a store with each other and with the user's pages.

use hashidx::{Batch, Durability, Error, IndexOptions, commit_together, index_names};
use pagecache::PageNo;
use pagecache::fs::{Fault, Ios, SimDisk, Survivors};
use wal::{FileKind, Logging, Store};

use crate::support::{DIR, Model, Setup, assert_sound, fill, key, number};

on_every_arm!(a_row_and_its_index_entries_commit_together_or_not_at_all);
when_all_keys_collide!(a_row_and_its_index_entries_commit_together_or_not_at_all);

/// Counts a row in the user's page, and enters it in two indexes.
fn add_rows(setup: Setup, store: &Store, rows: u64) -> Result<(), Error> {
    let [first, second] = ["first", "second"].map(|name| setup.open_in(store, name));
    let (first, second, table) = (first?, second?, store.file("table").unwrap());
    for row in 0..rows {
        let mut batch = Batch::new();
        batch.insert_unique(&key(row), &[1; 700]);
        let mut change = store.change();
        let page = change.latch(&table, PageNo::new(0))?;
        commit_together(change, &[(&second, &batch), (&first, &batch)], |change| {
            change.write(page, 0, &key(row + 1));
        })?;
    }
    Ok(())
}

fn a_row_and_its_index_entries_commit_together_or_not_at_all(setup: Setup) {
    let setup = setup.cache_pages(20);
    for io in (0..).step_by(3) {
        let disk = SimDisk::new(io);
        let store = setup.store_options(&disk).durability(Durability::Written).open(DIR).unwrap();
        store.create_file("table", FileKind::PLAIN, Logging::Logged).unwrap().grow_to(1).unwrap();
        store.checkpoint().unwrap();
        disk.inject(Ios::changes().nth(io), Fault::PowerCut(Survivors::random()));
        let finished = add_rows(setup, &store, 70).is_ok() && !disk.has_crashed();
        disk.cut_power(Survivors::random());

        let store = setup.store_options(&disk.restart()).open(DIR).unwrap();
        let rows = number(&store.file("table").unwrap().read(PageNo::new(0)).unwrap()[..]);
        let model: Model = (0..rows).map(|row| (key(row), vec![1; 700])).collect();
        for name in ["first", "second"] {
            setup.assert_holds(&setup.open_in(&store, name).unwrap(), &model);
        }
        if finished {
            return assert!(io > 70);
        }
    }
}

#[test]
fn a_joint_commit_refuses_what_it_could_not_keep_atomic() {
    let setup = Setup::tuned();
    let (index, foreign) = (setup.create(), setup.create());
    let store = index.store();
    let other = IndexOptions::new().open_in(store, "other").unwrap();
    let table = store.create_file("table", FileKind::PLAIN, Logging::Logged).unwrap();
    let (page, mut batch) = (table.allocate(1).unwrap(), Batch::new());
    batch.insert_unique(b"k", b"v");
    other.commit(&batch).unwrap();

    for (second, staged_early) in
        [(&other, false), (&index, false), (&foreign, false), (&other, true)]
    {
        let mut change = store.change();
        let held = change.latch(&table, page).unwrap();
        if staged_early {
            change.write(held, 0, b"early");
        }
        let refusal = commit_together(change, &[(&index, &batch), (second, &batch)], |it| {
            it.write(held, 0, b"row")
        });
        let is_duplicate = std::ptr::eq(second, &other) && !staged_early;
        assert!(matches!(
            (refusal, is_duplicate),
            (Err(Error::KeyExists { .. }), true) | (Err(Error::Invalid(_)), false)
        ));
    }
    assert!(index.is_empty().unwrap() && table.read(page).unwrap()[0] == 0);
}

#[test]
fn indexes_come_and_go_while_another_is_written() {
    let (setup, disk) = (Setup::tuned().cache_pages(64), SimDisk::new(1));
    let index = setup.open(&disk);
    let store = index.store().clone();
    std::thread::scope(|scope| {
        scope.spawn(|| fill(&index, 0..10_000, 50));
        for _ in 0..20 {
            let passing = IndexOptions::new().open_in(&store, "passing").unwrap();
            assert!(passing.is_empty().unwrap());
            fill(&passing, 0..300, 50);
            passing.clone().destroy().unwrap();
            assert!(passing.get(&key(0)).is_err() && passing.insert(b"k", b"v").is_err());
        }
    });
    store.create_file("table", FileKind::PLAIN, Logging::Logged).unwrap();
    assert!(matches!(IndexOptions::new().open_in(&store, "table"), Err(Error::NotAnIndex { .. })));
    assert!(matches!(
        IndexOptions::new().create(false).open_in(&store, "passing"),
        Err(Error::NotFound { .. })
    ));
    store.wait(store.position(), Durability::Written).unwrap();
    disk.kill();
    let index = setup.open(&disk.restart());
    assert_eq!(index_names(index.store()), ["index"]);
    setup.assert_holds(&index, &Model::numbered(0..10_000, 50));
}

#[test]
fn an_unlogged_index_survives_a_close_and_is_empty_after_a_crash() {
    let (setup, disk) = (Setup::tuned().cache_pages(16), SimDisk::new(1));
    let open = |disk: &SimDisk| {
        let store = setup.store_options(disk).open(DIR).unwrap();
        setup
            .open_with(setup.index_options().logging(Logging::Unlogged), &store, "scratch")
            .unwrap()
    };
    let index = open(&disk);
    let position = index.store().position();
    fill(&index, 0..3_000, 50);
    assert_eq!(index.store().position(), position);
    index.close().unwrap();

    let index = open(&disk);
    setup.assert_holds(&index, &Model::numbered(0..3_000, 50));
    fill(&index, 3_000..4_000, 50);
    disk.cut_power(Survivors::random());
    setup.assert_holds(&open(&disk.restart()), &Model::default());
}

#[test]
fn a_backup_taken_beside_a_writer_holds_a_prefix_of_its_commits() {
    let (setup, disk) = (Setup::tuned().cache_pages(32), SimDisk::new(1));
    let index = setup.open(&disk);
    fill(&index, 0..2_000, 50);
    std::thread::scope(|scope| {
        scope.spawn(|| fill(&index, 2_000..10_000, 50));
        index.store().backup("/copy").unwrap();
    });
    let store = setup.store_options(&disk).open("/copy").unwrap();
    let copy = setup.open_in(&store, "index").unwrap();
    setup.assert_holds(&copy, &Model::numbered(0..copy.len().unwrap().max(2_000), 50));
}

#[test]
fn a_closed_store_opens_for_reading_only() {
    let (setup, disk) = (Setup::tuned(), SimDisk::new(1));
    fill(&setup.open(&disk), 0..1_000, 8);
    let store = setup.store_options(&disk).read_only(true).open(DIR).unwrap();
    let index = IndexOptions::new().open_in(&store, "index").unwrap();
    assert!(index.insert(b"k", b"v").is_err() && index.compact().is_err());
    assert!(matches!(IndexOptions::new().open_in(&store, "new"), Err(Error::NotFound { .. })));
    assert_sound(&index);
    assert_eq!(index.len().unwrap(), 1_000);
}

#[test]
fn a_renamed_index_keeps_its_entries_and_its_handles_through_a_power_cut() {
    let (setup, disk) = (Setup::tuned(), SimDisk::new(1));
    let store = setup.store_options(&disk).durability(Durability::Sync).open(DIR).unwrap();
    let [index, _other] = ["old", "other"].map(|name| setup.open_in(&store, name).unwrap());
    fill(&index, 0..10, 300);
    assert!(index.rename("other").is_err());
    index.rename("new").unwrap();
    fill(&index, 10..20, 300);

    disk.cut_power(Survivors::random());
    let store = setup.store_options(&disk.restart()).open(DIR).unwrap();
    assert!(store.file("old").is_none());
    setup.assert_holds(&setup.open_in(&store, "new").unwrap(), &Model::numbered(0..20, 300));
}

#[test]
fn no_empty_index_is_made_in_the_place_of_one_that_was_renamed() {
    let dir = tempfile::tempdir().unwrap();
    hashidx::HashIndex::open(&dir).unwrap().rename("films").unwrap();
    let refusal = hashidx::HashIndex::open(&dir).unwrap_err();
    assert!(matches!(refusal, Error::OnlyNamedIndexes { names, .. } if names == ["films"]));
}
