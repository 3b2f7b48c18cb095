//! An index remembers its types, and refuses others.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use hashidx::{Codec, CodecError, Error, IndexOptions, Keys, TypedIndex};
use pagecache::fs::{SimDisk, Survivors};
use pagecache::{PAGE_BYTES, PageNo};
use wal::Store;

use crate::support::*;

#[track_caller]
fn assert_is_of_u64_and_string(store: &Store) {
    assert_eq!(open::<u64, String>(store).unwrap().get(1).unwrap().unwrap(), "one");
    let error = open::<i64, String>(store).unwrap_err().to_string();
    assert!(error.starts_with("index \"rows\" has the types <u64, String>, not <i64, String>"));
    assert!(matches!(open::<u64, Vec<u8>>(store), Err(Error::WrongTypes { .. })));
}

fn filled(disk: &SimDisk) -> TypedIndex<u64, String> {
    let index = open::<u64, String>(&options(disk).open(DIR).unwrap()).unwrap();
    index.put(1, "one").unwrap();
    index
}

#[test]
fn types_outlast_a_crash_a_compaction_a_backup_and_a_salvage() {
    let disk = SimDisk::new(1);
    let _crashed = filled(&disk);
    disk.cut_power(Survivors::random());
    let disk = disk.restart();
    assert_is_of_u64_and_string(&options(&disk).read_only(true).open(DIR).unwrap());

    let store = options(&disk).open(DIR).unwrap();
    raw(&store).reserve(10_000, 16).unwrap();
    raw(&store).compact().unwrap();
    store.backup("/copy").unwrap();
    store.close().unwrap();
    hashidx::salvage_on(disk.file_system(), DIR.as_ref(), "/saved".as_ref()).unwrap();
    for dir in [DIR, "/copy", "/saved"] {
        assert_is_of_u64_and_string(&options(&disk).open(dir).unwrap());
    }
}

#[test]
fn an_empty_index_has_its_types_durably_once_it_is_open() {
    for seed in 0..20 {
        let disk = SimDisk::new(seed);
        let _crashed = open::<u8, u8>(&options(&disk).open(DIR).unwrap()).unwrap();
        disk.cut_power(Survivors::random());
        let disk = disk.restart();
        let store = options(&disk).open(DIR).unwrap();
        assert!(matches!(open::<u8, i8>(&store), Err(Error::WrongTypes { .. })));
    }
}

#[test]
fn a_standby_gets_the_types_from_its_primary() {
    let disk = SimDisk::new(1);
    let primary = options(&disk).open(DIR).unwrap();
    raw(&primary);
    primary.keep_log("standby", primary.position()).unwrap();
    primary.backup("/standby").unwrap();
    let standby = options(&disk).open_standby("/standby").unwrap();
    assert!(matches!(open::<u8, u8>(standby.store()), Err(Error::Untyped { .. })));

    open::<u64, String>(&primary).unwrap().put(1, "one").unwrap();
    standby.apply(primary.ship(standby.position().unwrap()).unwrap()).unwrap();
    assert_is_of_u64_and_string(standby.store());
}

#[test]
fn of_racing_openers_only_those_of_one_type_succeed() {
    for _ in 0..50 {
        let (store, start) = (store(), Barrier::new(4));
        let race = |is_signed: bool| {
            start.wait();
            let put = match is_signed {
                true => open::<i8, ()>(&store).and_then(|index| index.put(1, ())),
                false => open::<u8, ()>(&store).and_then(|index| index.put(1, ())),
            };
            assert!(matches!(put, Ok(_) | Err(Error::WrongTypes { .. })), "{put:?}");
            put.is_ok()
        };
        let won = thread::scope(|scope| {
            [true, true, false, false]
                .map(|it| scope.spawn(move || race(it)))
                .map(|it| it.join().unwrap())
        });
        assert_eq!(won, [won[0], won[0], !won[0], !won[0]]);
    }
}

#[test]
fn entries_of_bytes_get_types_only_on_request_and_only_if_they_decode() {
    let store = store();
    raw(&store).put(&1u64.to_le_bytes(), b"one").unwrap();
    assert!(matches!(open::<u64, String>(&store), Err(Error::Untyped { .. })));
    assert!(matches!(TypedIndex::<u32, String>::retype(raw(&store)), Err(Error::Decode { .. })));
    assert_eq!(raw(&store).types().unwrap(), None);

    TypedIndex::<(u32, u32), Vec<u8>>::retype(raw(&store)).unwrap();
    TypedIndex::<u64, String>::retype(raw(&store)).unwrap();
    assert_is_of_u64_and_string(&store);
}

#[test]
fn bytes_that_a_long_change_has_yet_to_commit_get_no_types_either() {
    let store = store();
    let (index, long) = (raw(&store), store.long_change().unwrap());
    index.within(&long).unwrap().put(b"key", b"value").unwrap();
    thread::scope(|scope| {
        let opening = scope.spawn(|| open::<u8, u8>(&store));
        // Either order must give the same answer, and this one is the harder.
        thread::sleep(Duration::from_millis(50));
        long.commit().unwrap();
        assert!(matches!(opening.join().unwrap(), Err(Error::Untyped { .. })));
    });
}

#[test]
fn a_stray_key_or_a_damaged_page_does_not_keep_an_index_from_opening() {
    let disk = SimDisk::new(1);
    let index = filled(&disk);
    index.raw().put(b"stray", b"").unwrap();
    assert_is_of_u64_and_string(index.store());
    index.close().unwrap();

    disk.flip_byte("/db/1.pages", 3 * PAGE_BYTES as u64 + 100).unwrap();
    let index = open::<u64, String>(&options(&disk).open(DIR).unwrap()).unwrap();
    assert!(index.get(1).unwrap_err().is_damage());
}

#[test]
fn the_debug_form_does_not_give_the_seed_away() {
    let index = IndexOptions::new().seed(123_456_789).open_in(&store(), "rows").unwrap();
    assert!(!format!("{index:?} {:?}", index.snapshot()).contains("123456789"));
    let typed = TypedIndex::<u8, ()>::new(index).unwrap();
    assert_eq!(format!("{typed:?}"), "TypedIndex<u8, ()>(\"rows\")");
}

#[test]
fn a_hash_only_index_is_refused_as_its_answers_are_only_candidates() {
    let index = IndexOptions::new().keys(Keys::HashOnly).open_in(&store(), "rows").unwrap();
    assert!(matches!(TypedIndex::<u8, u8>::new(index), Err(Error::Invalid(_))));
}

struct NamedIn<const BYTES: usize>;

impl<const BYTES: usize> Codec for NamedIn<BYTES> {
    type Input<'a> = ();
    type Output = ();

    fn name() -> String {
        "n".repeat(BYTES)
    }

    fn encode((): Self::Input<'_>) -> Result<impl AsRef<[u8]>, CodecError> {
        Err::<[u8; 0], _>("never".into())
    }

    fn decode(_: &[u8]) -> Result<(), CodecError> {
        Ok(())
    }
}

#[test]
fn a_name_has_1_to_1000_bytes() {
    let store = store();
    assert!(matches!(open::<u8, NamedIn<0>>(&store), Err(Error::Invalid(_))));
    assert!(matches!(open::<u8, NamedIn<1001>>(&store), Err(Error::Invalid(_))));
    open::<u8, NamedIn<1000>>(&store).unwrap();
    assert_eq!(raw(&store).types().unwrap().unwrap().value.len(), 1000);
}

#[test]
fn a_value_that_its_codec_refuses_changes_nothing() {
    let index = create::<u8, NamedIn<1>>();
    assert_eq!(index.put(1, ()).unwrap_err().to_string(), "cannot encode a n: never");
    assert!(index.is_empty().unwrap());
}

#[test]
fn the_names_lie_in_the_metapage_and_impossible_ones_are_damage() {
    let index = filled(&SimDisk::new(1));
    let (store, metapage) = (index.store(), PageNo::new(0));
    let file = store.file("rows").unwrap();
    assert_eq!(file.read(metapage).unwrap()[64..77], *b"\x03\0u64\x06\0String");

    for bytes in [&b"\xff\xff"[..], b"\x01\0\xff\x01\0a", b"\0\0\x01\0a"] {
        let mut change = store.change();
        let held = change.latch(&file, metapage).unwrap();
        change.write(held, 64, bytes);
        change.commit().unwrap();
        assert!(open::<u64, String>(store).unwrap_err().is_damage());
        assert_eq!(index.raw().check().unwrap().problems.len(), 1);
    }
}
