//! Dictionaries of dictionaries, which Arrow's IPC format cannot describe, through a spill.

use std::sync::Arc;

use hashjoin::arrow::JoinSpec;
use hashjoin::arrow::arrow_array::cast::AsArray;
use hashjoin::arrow::arrow_array::types::UInt64Type;
use hashjoin::arrow::arrow_array::*;
use hashjoin::arrow::arrow_buffer::OffsetBuffer;
use hashjoin::arrow::arrow_schema::{DataType, Field};
use hashjoin::{Error, JoinKind, JoinOptions};

use crate::arrow_model::numbered;
use crate::arrow_payload::{field_of, integers, runs_of, shown, some, structure, union_of, views};

const ROWS: i32 = 3000;

/// The values in reverse, with some NULL keys.
fn dictionary(values: ArrayRef) -> ArrayRef {
    let keys = (0..values.len() as i32).rev().map(|row| some(row + 1).map(|_| row as i16));
    Arc::new(DictionaryArray::new(keys.collect::<Int16Array>(), values))
}

fn lists<O: OffsetSizeTrait>(items: ArrayRef) -> GenericListArray<O> {
    let offsets = OffsetBuffer::from_repeated_length(1, items.len());
    GenericListArray::new(field_of(&items), offsets, items, None)
}

fn map(values: ArrayRef) -> ArrayRef {
    let offsets = OffsetBuffer::from_repeated_length(1, values.len());
    let entries = StructArray::from(vec![
        (Arc::new(Field::new("key", DataType::Int32, false)), integers(values.len() as i32)),
        (field_of(&values), values),
    ]);
    let entry = Arc::new(Field::new("entries", entries.data_type().clone(), false));
    Arc::new(MapArray::new(entry, offsets, entries, None, false))
}

/// Every type that holds another. Each keeps the number of rows.
pub const CONTAINERS: &[fn(ArrayRef) -> ArrayRef] = &[
    dictionary,
    structure,
    |items| Arc::new(lists::<i32>(items)),
    |items| Arc::new(lists::<i64>(items)),
    |items| Arc::new(ListViewArray::from(lists::<i32>(items))),
    |items| Arc::new(LargeListViewArray::from(lists::<i64>(items))),
    |items| Arc::new(FixedSizeListArray::new(field_of(&items), 1, items, None)),
    map,
    |child| union_of(child, false),
    |child| union_of(child, true),
    runs_of,
];

/// Joins rows that have `payload` with some of themselves, on column `key`, in the least budget.
/// Returns the number of rows.
fn spill(payload: ArrayRef, key: usize) -> usize {
    let case = payload.data_type().to_string();
    let all = numbered(vec![integers(ROWS), payload.clone()]);
    let spec = JoinSpec::new(all.schema(), all.schema()).on(key, key);
    let options = JoinOptions::new().kind(JoinKind::Full).seed(1);
    let Err(Error::BudgetTooSmall { needed_bytes, .. }) =
        spec.plan(options.clone().budget_bytes(0))
    else {
        panic!("{case} needs no memory");
    };
    let join = spec.plan(options.budget_bytes(needed_bytes)).unwrap();
    let (left, right) = (all.slice(100, ROWS as usize - 100), all.slice(0, 300));
    let stats = join.run::<Error>([Ok(left)], [Ok(right)], |batch| {
        for side in batch.columns().chunks(3) {
            assert_eq!(side[1].data_type(), payload.data_type());
            side[1].to_data().validate_full().expect(&case);
            for (row, number) in side[2].as_primitive::<UInt64Type>().iter().enumerate() {
                let due = number.map(|number| shown(&payload, number as usize));
                assert!(due.is_none_or(|due| due == shown(&side[1], row)), "{case}");
            }
        }
        Ok(())
    });
    let stats = stats.expect(&case);
    assert!(stats.spilled_bytes > 0, "{case}");
    stats.output_rows as usize
}

#[test]
fn a_dictionary_of_dictionaries_spills_within_any_type() {
    for container in CONTAINERS {
        assert_eq!(spill(container(dictionary(dictionary(views(ROWS)))), 0), ROWS as usize);
    }
}

#[test]
fn a_dictionary_of_dictionaries_spills_with_any_type_within() {
    for container in CONTAINERS {
        assert_eq!(spill(dictionary(dictionary(container(views(ROWS)))), 0), ROWS as usize);
    }
}

#[test]
fn a_dictionary_of_dictionaries_spills_as_a_key() {
    let keys = dictionary(dictionary(integers(ROWS)));
    let unmatched = keys.slice(100, 200).logical_null_count();
    assert_eq!(spill(keys, 1), ROWS as usize + unmatched);
}

#[test]
fn a_dictionary_of_dictionaries_spills_without_any_values() {
    let data_type = dictionary(dictionary(views(1))).data_type().clone();
    assert_eq!(spill(new_null_array(&data_type, ROWS as usize), 0), ROWS as usize);
}
