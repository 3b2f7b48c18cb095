//! Copying and storing rows outside a join.

use hashjoin::arrow::arrow_array::types::Int8Type;
use hashjoin::arrow::arrow_array::{ArrayRef, RecordBatch};
use hashjoin::arrow::batches::{compact, copy_rows, decode, encode, unpin};

use crate::arrow_dictionaries::dictionary;
use crate::arrow_model::numbered;
use crate::arrow_nesting::CONTAINERS;
use crate::arrow_payload::{integers, shown, views};

fn contents(batches: &[RecordBatch]) -> Vec<Vec<Option<i32>>> {
    let rows = batches.iter().flat_map(|it| (0..it.num_rows()).map(move |row| (it, row)));
    rows.map(|(batch, row)| shown(batch.column(0), row)).collect()
}

#[test]
fn rows_whose_values_outgrow_the_keys_are_copied_into_several_batches() {
    let batch =
        |at: usize| numbered(vec![dictionary::<Int8Type>(integers(300).slice(at * 100, 100))]);
    let places: Vec<_> = (0..300).map(|row| (row % 3, row / 3)).collect();
    let copies = copy_rows(&[0, 1, 2].map(batch), &places).unwrap();
    let due = places.iter().map(|&(at, row)| vec![Some((at * 100 + row) as i32)]);
    assert!(copies.len() > 1 && contents(&copies).into_iter().eq(due));
}

#[test]
fn batches_of_other_fields_are_not_mixed() {
    let batches = [numbered(vec![integers(1)]), numbered(vec![views(1)])];
    assert!(copy_rows(&batches, &[(0, 0), (1, 0)]).is_err());
}

#[test]
fn a_compact_copy_holds_only_its_own_values() {
    let all = numbered(vec![dictionary::<Int8Type>(views(100))]);
    let copy = compact(&all.slice(5, 2)).unwrap();
    assert!(copy.get_array_memory_size() < all.get_array_memory_size() / 4);
    assert_eq!(contents(&[copy]), contents(&[all.slice(5, 2)]));
}

#[test]
fn unpinning_copies_a_few_views_of_many_and_leaves_dictionaries_shared() {
    let all = numbered(vec![views(100), dictionary::<Int8Type>(views(100))]);
    let (few, is_same) =
        (all.slice(5, 2), |a: &ArrayRef, b: &ArrayRef| a.to_data().ptr_eq(&b.to_data()));
    let copy = unpin(&few).unwrap();
    assert!(copy.column(0).get_buffer_memory_size() < few.column(0).get_buffer_memory_size() / 10);
    assert!(is_same(copy.column(1), few.column(1)));
    assert_eq!(copy, few);
}

#[test]
fn an_encoded_batch_comes_back_whole_or_not_at_all() {
    for container in CONTAINERS {
        let batch = numbered(vec![container(dictionary::<Int8Type>(views(100)))]).slice(10, 50);
        let mut bytes = Vec::new();
        encode(&batch, &mut bytes).unwrap();
        let decoded = decode(&batch.schema(), bytes.clone()).unwrap();
        bytes[100] ^= 1;
        assert!(decode(&batch.schema(), bytes).is_err());
        assert_eq!(contents(&[decoded]), contents(&[batch]));
    }
}
