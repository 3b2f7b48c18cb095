//! Typed calls, directly and in transactions and snapshots.

use std::collections::BTreeMap;

use hashidx::{Error, OnExisting, TypedIndex};

use crate::support::*;

type Key = (String, u8);

#[test]
fn the_index_a_transaction_and_a_snapshot_all_answer_as_a_model_does() {
    let (index, mut rng) = (create::<Key, i16>(), fastrand::Rng::with_seed(19));
    let mut model = BTreeMap::<Key, Vec<i16>>::new();
    for _ in 0..2_000 {
        let (name, number, value) =
            (["", "a", "東京"][rng.usize(..3)], rng.u8(..3), rng.i16(-2..2));
        let (key, edit, txn) = ((name, number), rng.u8(..7), index.begin());
        let values = model.entry((name.into(), number)).or_default();
        let in_txn = index.in_transaction(&txn).unwrap();
        // The handles share no trait.
        macro_rules! edit {
            ($handle:expr) => {
                match edit {
                    0 => $handle.put(key, value).map(|_| *values = vec![value]).unwrap(),
                    1 => $handle.remove(key).map(|_| values.clear()).unwrap(),
                    2 => {
                        $handle.remove_value(key, value).unwrap();
                        values.iter().position(|it| *it == value).map(|at| values.remove(at));
                    }
                    3 => match $handle.insert_unique(key, value) {
                        Ok(_) => values.push(value),
                        Err(error) => assert!(!values.is_empty(), "{error}"),
                    },
                    _ => $handle.insert(key, value).map(|_| values.push(value)).unwrap(),
                }
            };
        }
        if rng.bool() {
            edit!(index)
        } else {
            edit!(in_txn)
        }
        values.sort_unstable();
        let values = values.clone();
        let entries: Vec<_> = model
            .iter()
            .flat_map(|(key, values)| values.iter().map(|&it| (key.clone(), it)))
            .collect();
        macro_rules! assert_answers {
            ($handle:expr, $scan:expr) => {
                assert_eq!(sorted($handle.values(key).unwrap()), values);
                assert_eq!($handle.count(key).unwrap(), values.len() as u64);
                assert_eq!($handle.contains(key).unwrap(), !values.is_empty());
                assert_eq!($handle.contains_value(key, 1).unwrap(), values.contains(&1));
                assert!(
                    $handle.get(key).unwrap().map_or(values.is_empty(), |it| values.contains(&it))
                );
                assert_eq!($handle.len().unwrap(), entries.len() as u64);
                assert_eq!($handle.is_empty().unwrap(), entries.is_empty());
                assert_eq!(sorted($scan), entries);
            };
        }
        assert_answers!(in_txn, in_txn.scan().unwrap());
        txn.commit().unwrap();
        assert_answers!(index, index.scan());
        let snapshot = index.snapshot();
        index.insert(key, 9).unwrap();
        assert_answers!(snapshot, snapshot.scan());
        index.remove_value(key, 9).unwrap();
    }
}

#[test]
fn a_transaction_and_a_snapshot_span_indexes_of_different_types() {
    let names = create::<u64, String>();
    let ids = TypedIndex::<String, u64>::open_in(names.store(), "ids").unwrap();
    let register = |id, name| {
        names.transact(|txn| {
            txn.put(id, name)?;
            txn.on(&ids)?.insert_unique(name, id)
        })
    };
    register(1, "ada").unwrap();
    assert!(matches!(register(2, "ada"), Err(Error::KeyExists { .. })));
    let snapshot = names.snapshot();
    register(3, "alan").unwrap();

    assert_eq!(snapshot.get_many([1, 2, 3]).unwrap(), [Some("ada".into()), None, None]);
    assert_eq!(sorted(snapshot.of(&ids).unwrap().scan()), [("ada".into(), 1)]);
    assert_eq!(ids.get_many(["alan", "bob", "ada"]).unwrap(), [Some(3), None, Some(1)]);
}

#[test]
fn a_swap_happens_only_from_the_expected_value() {
    let owners = create::<u8, String>();
    let swap = |expected, new| owners.compare_and_swap(1, expected, new).unwrap().is_some();
    assert!(swap(None, Some("a")) && !swap(Some("b"), Some("c")) && swap(Some("a"), Some("b")));
    assert_eq!(owners.get(1).unwrap().unwrap(), "b");
}

#[test]
fn a_bulk_load_and_a_long_change_take_typed_entries() {
    let squares = create::<u32, u64>();
    let long = squares.store().long_change().unwrap();
    let mut load = squares.within(&long).unwrap().bulk_load(0).on_existing(OnExisting::Replace);
    (0..1_000).for_each(|it| load.push(it % 100, u64::from(it % 100).pow(2)).unwrap());
    load.finish().unwrap();
    assert!(squares.is_empty().unwrap());
    long.commit().unwrap();
    assert_eq!((squares.len().unwrap(), squares.get(12).unwrap()), (100, Some(144)));
}

#[test]
fn an_entry_that_does_not_decode_is_an_error_and_is_never_removed() {
    let index = create::<u8, u16>();
    (0..4).for_each(|it| _ = index.put(it, it.into()).unwrap());
    index.raw().put(&[9], b"abc").unwrap();

    let error = index.get(9).unwrap_err();
    assert_eq!(error.to_string(), "cannot decode a stored u16: it has 3 bytes, not 2");
    assert!(!error.is_damage() && index.get_many([1, 9]).is_err());
    assert_eq!(index.scan().filter(Result::is_ok).count(), 4);

    let error = index.retain(|key, _| key == 0).unwrap_err().to_string();
    assert!(error.starts_with("cannot decode a stored u16 at the key \"\\t\": "), "{error}");
    assert_eq!((index.len().unwrap(), index.contains(9).unwrap()), (2, true));
    index.remove(9).unwrap();
    assert_eq!(index.retain(|_, value| value > 0).unwrap(), 1);
}
