//! Tests of the words and values that a random seed all but rules out. They need the seed, and so
//! cannot go through the public API.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, RecordBatch, StringArray, UInt64Array};

use crate::arrow::JoinSpec;
use crate::{Error, Join, JoinKind, JoinOptions, Layout, Side};

#[test]
fn the_word_that_hashes_to_zero_is_a_key_like_any_other() {
    let join = Join::plain::<i64>(JoinOptions::new().seed(1)).unwrap();
    let mixer = join.plan.policy.mixer;
    let special = mixer.seed() as i64;
    assert_eq!(mixer.mix(special as u64), 0);
    for (copies, layout) in [(0, Layout::Unique), (1, Layout::Unique), (2, Layout::Unchained)] {
        let mut builder = join.builder();
        let keys = (1..8).map(|key| key << 20).chain(std::iter::repeat_n(special, copies));
        builder.push(keys.clone().map(|key| (key, key as u64 / 2)).collect()).unwrap();
        let table = builder.finish().unwrap();
        assert_eq!(table.stats().layout, Some(layout));
        assert_eq!(table.get(&special).unwrap().count(), copies);
        assert!(
            keys.into_iter().all(|key| table.get(&key).unwrap().any(|it| it == key as u64 / 2))
        );
        let mut prober = table.prober();
        prober.push_slice(&[special], &[0]).unwrap();
        assert_eq!(prober.next_batch().unwrap().map_or(0, |matches| matches.len()), copies);
    }
}

#[test]
fn the_value_that_would_look_like_an_empty_cell_is_kept() {
    let join = Join::plain::<i64>(JoinOptions::new().seed(1)).unwrap();
    let (mut builder, salt) = (join.builder(), join.plan.policy.mixer.seed());
    builder.insert(&5, salt).unwrap();
    assert!(builder.finish().unwrap().get(&5).unwrap().eq([salt]));
}

#[test]
fn keys_whose_words_collide_are_told_apart() {
    let batch = |names: &[&str], numbers: Vec<u64>| {
        let names: ArrayRef = Arc::new(StringArray::from(names.to_vec()));
        let rows = Arc::new(UInt64Array::from_iter_values(0..numbers.len() as u64));
        let numbers = Arc::new(UInt64Array::from(numbers));
        RecordBatch::try_from_iter([("name", names), ("number", numbers), ("row", rows)]).unwrap()
    };
    let schema = batch(&[], vec![]).schema();
    let spec = JoinSpec::new(schema.clone(), schema).on(0, 0).on(1, 1);
    let (left, right) = (Side::Left, Side::Right);
    for (kind, expected) in [
        (JoinKind::Inner, vec![1, 3, 1, 3]),
        (JoinKind::Semi(left), vec![1, 3]),
        (JoinKind::Anti(left), vec![0, 2]),
        (JoinKind::Semi(right), vec![1, 2]),
    ] {
        let join = spec.plan(JoinOptions::new().kind(kind).seed(1)).unwrap();
        let words = |batch: &RecordBatch| {
            join.plan.format.coder.encode(batch.columns()[..2].iter()).words.to_vec()
        };
        // The last column is added to the word, so it can cancel the first.
        let colliding = |names: &[&str]| {
            let words = words(&batch(names, vec![0; names.len()]));
            batch(names, words.iter().map(|word| word.wrapping_neg()).collect())
        };
        let (build, probe) = (colliding(&["a", "b", "c", "b"]), colliding(&["x", "b", "b"]));
        assert_eq!(words(&build), [0; 4]);
        let output = join.stream::<Error>([Ok(build)], [Ok(probe)]).map(Result::unwrap);
        let rows =
            |batch: RecordBatch| batch.column(2).as_primitive::<UInt64Type>().values().to_vec();
        assert_eq!(output.flat_map(rows).collect::<Vec<_>>(), expected, "{kind:?}");
    }
}
