//! Dictionary columns, whose keys may be too narrow for the values of several batches.

use std::sync::Arc;

use hashjoin::arrow::JoinSpec;
use hashjoin::arrow::arrow_array::cast::AsArray;
use hashjoin::arrow::arrow_array::types::*;
use hashjoin::arrow::arrow_array::*;
use hashjoin::arrow::arrow_buffer::ArrowNativeType;
use hashjoin::{Error, JoinKind, JoinOptions, Side};

use crate::arrow_model::numbered;
use crate::arrow_nesting::CONTAINERS;
use crate::arrow_payload::{integers, shown, structure, views};
use crate::model::TINY_BUDGET;

const VALUES: i32 = 100;
const BATCHES: i32 = 60;

type Encode = fn(ArrayRef) -> ArrayRef;

/// Uses each of the values once.
pub fn dictionary<K: ArrowDictionaryKeyType>(values: ArrayRef) -> ArrayRef {
    let keys = (0..values.len()).map(K::Native::usize_as);
    Arc::new(DictionaryArray::new(PrimitiveArray::<K>::from_iter_values(keys), values))
}

fn ids(batch: i32) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(batch * VALUES..(batch + 1) * VALUES))
}

/// Joins batches that have `column` with rows that match all of them, scattered, and some that match
/// none. Checks the column, and returns it. The column's side is the left.
fn join(column: impl Fn(i32) -> ArrayRef, options: JoinOptions) -> (Vec<ArrayRef>, u64) {
    let left: Vec<_> = (0..BATCHES).map(|at| numbered(vec![ids(at), column(at)])).collect();
    let rows = BATCHES * VALUES + 7;
    let right = Int32Array::from_iter_values((0..rows).map(|row| row * 101 % rows));
    let right = numbered(vec![Arc::new(right)]);
    let case = format!("{} with {options:?}", left[0].column(1).data_type());
    let spec = JoinSpec::new(left[0].schema(), right.schema()).on(0, 0);
    let join = spec.plan(options.kind(JoinKind::Right).seed(1)).unwrap();
    let columns = std::sync::Mutex::new(Vec::new());
    let stats = join.run::<Error>(left.clone().into_iter().map(Ok), [Ok(right)], |batch| {
        batch.column(1).to_data().validate_full().expect(&case);
        let ids = batch.column(0).as_primitive::<Int32Type>().iter().enumerate();
        for (row, id) in ids.filter_map(|(row, id)| Some((row, id?))).step_by(13) {
            let due = shown(left[(id / VALUES) as usize].column(1), (id % VALUES) as usize);
            assert_eq!(shown(batch.column(1), row), due, "{case}");
        }
        columns.lock().unwrap().push(batch.column(1).clone());
        Ok(())
    });
    let stats = stats.expect(&case);
    assert_eq!(stats.output_rows, rows as u64, "{case}");
    (columns.into_inner().unwrap(), stats.spilled_bytes)
}

/// With one dictionary, equal ones and different ones, on either side, spilled or not.
fn check(encode: impl Fn(ArrayRef) -> ArrayRef) {
    let shared = encode(views(VALUES));
    let columns: [&dyn Fn(i32) -> ArrayRef; 3] =
        [&|_| shared.clone(), &|_| encode(views(VALUES)), &|batch| encode(ids(batch))];
    for column in columns {
        for side in [Side::Left, Side::Right] {
            let options = JoinOptions::new().build_side(side);
            join(column, options.clone());
            assert!(join(column, options.budget_bytes(TINY_BUDGET * 3 / 2)).1 > 0);
        }
    }
}

#[test]
fn dictionaries_of_every_key_type_come_through() {
    let encodings: [Encode; 8] = [
        dictionary::<Int8Type>,
        dictionary::<UInt8Type>,
        dictionary::<Int16Type>,
        dictionary::<UInt16Type>,
        dictionary::<Int32Type>,
        dictionary::<UInt32Type>,
        dictionary::<Int64Type>,
        dictionary::<UInt64Type>,
    ];
    encodings.into_iter().for_each(check);
}

#[test]
fn narrow_dictionaries_come_through_within_any_type_and_with_any_within() {
    for container in CONTAINERS {
        check(|values| container(dictionary::<Int8Type>(values)));
        check(|values| dictionary::<Int8Type>(container(values)));
    }
}

#[test]
fn output_shares_the_dictionary_of_a_table_in_memory() {
    let words = dictionary::<Int8Type>(views(VALUES));
    let wraps: [Encode; 2] = [|column| column, structure];
    for wrap in wraps {
        let (columns, _) = join(|_| wrap(words.clone()), JoinOptions::new().batch_rows(1000));
        let columns: Vec<_> = columns.iter().map(AsRef::as_ref).collect();
        // Arrow would panic on separate dictionaries.
        assert!(columns.len() > 1 && arrow_select::concat::concat(&columns).is_ok());
    }
}

#[test]
fn separate_dictionaries_of_equal_values_make_full_batches() {
    for values in [views, integers] {
        let (columns, _) = join(|_| dictionary::<Int8Type>(values(VALUES)), JoinOptions::new());
        assert!(columns.len() <= 2, "{}", columns.len());
    }
}
