//! Dictionary columns, whose keys may be too narrow for the values of several batches.

use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::*;
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::datasource::MemTable;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{collect, displayable};
use datafusion::prelude::{JoinType, SessionContext};

use crate::support::*;

const VALUES: i64 = 100;

/// Makes a column of dictionaries within some other type, with as many rows.
type Wrap = fn(ArrayRef) -> ArrayRef;

const PLAIN: Wrap = |column| column;

const NESTED: [Wrap; 4] = [
    structure,
    list,
    |column| list(structure(column)),
    |column| {
        let keys = Int32Array::from_iter_values(0..column.len() as i32);
        Arc::new(DictionaryArray::new(keys, structure(column)))
    },
];

fn structure(inner: ArrayRef) -> ArrayRef {
    let field = Arc::new(Field::new("inner", inner.data_type().clone(), true));
    Arc::new(StructArray::from(vec![(field, inner)]))
}

fn list(items: ArrayRef) -> ArrayRef {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Arc::new(ListArray::new(field, OffsetBuffer::from_repeated_length(1, items.len()), items, None))
}

/// The dictionaries of a side's batches.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sharing {
    Shared,
    /// The same values, in an order of its own for each.
    Alike,
    /// Too many values for a narrow key, all together.
    Distinct,
}

#[derive(Clone, Debug)]
struct Column {
    keys: DataType,
    values: DataType,
    wrap: Wrap,
    sharing: Sharing,
}

impl Column {
    fn new(keys: DataType, values: DataType, sharing: Sharing) -> Self {
        Self { keys, values, wrap: PLAIN, sharing }
    }

    /// Batches of an ascending `key` and a `word`.
    fn batches(&self, count: i64, rows: i64) -> Result<Vec<RecordBatch>> {
        let values = |batch: i64| {
            let first = if self.sharing == Sharing::Distinct { batch * VALUES } else { 0 };
            let numbers = (0..VALUES).map(|at| (1 << 50) + first + (at + batch) % VALUES);
            let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(numbers));
            match &self.values {
                DataType::List(_) => Ok(list(numbers)),
                other => cast(&cast(&numbers, &DataType::Utf8)?, other),
            }
        };
        let shared = values(0)?;
        let batch = |batch: i64| {
            let values =
                if self.sharing == Sharing::Shared { shared.clone() } else { values(batch)? };
            let ids = batch * rows..(batch + 1) * rows;
            let keys = ids.clone().map(|id| (id % 101 != 100).then_some(id / 3 % VALUES + id % 3));
            let keys: Int64Array = keys.map(|key| key.map(|key| key % VALUES)).collect();
            let of =
                DataType::Dictionary(Box::new(self.keys.clone()), Box::new(self.values.clone()));
            let words = cast(&keys, &self.keys)?.to_data().into_builder().data_type(of);
            let words = make_array(words.add_child_data(values.to_data()).build()?);
            let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(ids));
            let columns = [("key", ids, true), ("word", (self.wrap)(words), true)];
            Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
        };
        (0..count).map(batch).collect()
    }
}

fn keys(keys: impl Iterator<Item = i64>) -> RecordBatch {
    let keys: ArrayRef = Arc::new(Int64Array::from_iter_values(keys));
    RecordBatch::try_from_iter([("key", keys)]).unwrap()
}

/// The same rows with plain strings, on which the stock operator cannot fail.
fn spelled_out(batches: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
    let spell = |batch: &RecordBatch| {
        let words = ::tpch::lines(&[batch.project(&[1])?])?;
        let words: ArrayRef = Arc::new(StringArray::from(words));
        let columns = [("key", batch.column(0).clone(), true), ("word", words, true)];
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    };
    batches.iter().map(spell).collect()
}

/// Joins with the column on either side, in memory and through a spill.
async fn check(column: Column) -> Result<()> {
    const ROWS: i64 = 12_000;
    let words = column.batches(ROWS / 500, 500)?;
    let (few, many): (Vec<_>, Vec<_>) = (
        (0..12).map(|batch| keys((0..VALUES).map(|row| row * 131 + batch))).collect(),
        (0..12).map(|batch| keys((0..1000).map(|row| (row * 12 + batch) * 7))).collect(),
    );
    for (builds, join_type) in [(true, JoinType::Right), (false, JoinType::Inner)] {
        let join = |words: &[RecordBatch]| -> Result<HashJoinExec> {
            let (left, right) = if builds { (words, &*few) } else { (&*many, words) };
            Ok(join(scan(left, 1), scan(right, 1), join_type).build()?)
        };
        let plain: Plan = Arc::new(join(&spelled_out(&words)?)?);
        let expected = sorted(rows(&stock(config(), unlimited()), &plain).await?);
        for spills in [false, true] {
            let case = format!(
                "{} {:?}, builds: {builds}, spills: {spills}",
                words[0].schema().field(1).data_type(),
                column.sharing
            );
            let config = config().with_batch_size(400);
            let session = stock(config, if spills { pool(MIB) } else { unlimited() });
            let plan = swapped(&join(&words)?);
            let batches = collect(Arc::clone(&plan), session.task_ctx()).await.expect(&case);
            assert!(sorted(::tpch::lines(&batches)?) == expected, "{case}");
            assert_eq!(spilled_bytes(&plan) > 0, spills, "{case}");
            assert_eq!(session.runtime_env().memory_pool.reserved(), 0);
            // As an operator further up would.
            if column.sharing == Sharing::Shared || column.sharing == Sharing::Alike && builds {
                concat_batches(&plan.schema(), &batches).expect(&case);
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_narrow_dictionary_that_each_probe_batch_hits_in_full_gives_the_stock_rows() -> Result<()>
{
    let session = stock(config(), unlimited());
    for values in [DataType::Utf8, DataType::Utf8View] {
        let words = Column::new(DataType::Int8, values, Sharing::Shared).batches(1, VALUES)?;
        let probe = vec![keys(0..8192); 20];
        let join = join(scan(&words, 1), scan(&probe, 1), JoinType::Inner).build()?;
        let ours = rows(&session, &swapped(&join)).await?;
        assert_eq!(ours, rows(&session, &(Arc::new(join) as Plan)).await?);
    }
    Ok(())
}

#[tokio::test]
async fn dictionaries_of_every_key_type_come_through() -> Result<()> {
    use DataType::*;
    for keys in [Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64] {
        check(Column::new(keys, Utf8View, Sharing::Alike)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn narrow_dictionaries_of_any_values_come_through_whether_shared_or_not() -> Result<()> {
    use DataType::*;
    for values in [Utf8, Utf8View, LargeBinary, Int64, DataType::new_list(Int64, true)] {
        for sharing in [Sharing::Shared, Sharing::Alike, Sharing::Distinct] {
            check(Column::new(Int8, values.clone(), sharing)).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn narrow_dictionaries_come_through_within_other_types() -> Result<()> {
    for wrap in NESTED {
        for sharing in [Sharing::Shared, Sharing::Distinct] {
            check(Column { wrap, ..Column::new(DataType::Int8, DataType::Utf8View, sharing) })
                .await?;
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn operators_above_the_join_take_its_dictionaries_as_they_do_the_stock_ones() -> Result<()> {
    let words =
        Column::new(DataType::Int8, DataType::Utf8View, Sharing::Shared).batches(100, 1000)?;
    let sql = "select word, key from t join range(200000) b on key = value * 13 order by 1, 2";
    let run = async |session: SessionContext| {
        let table = MemTable::try_new(words[0].schema(), vec![words.clone()])?;
        session.register_table("t", Arc::new(table))?;
        let plan = plan(&session, sql).await?;
        anyhow::Ok((rows(&session, &plan).await?, spilled_bytes(&plan) > 0))
    };
    let config = || config().with_batch_size(1000).with_sort_spill_reservation_bytes(MIB / 8);
    let (expected, _) = run(stock(config(), unlimited())).await?;
    assert!(run(ours(config(), unlimited())).await? == (expected.clone(), false));
    assert!(run(ours(config(), pool(6 * MIB))).await? == (expected, true));
    Ok(())
}

#[tokio::test]
async fn keys_from_separate_narrow_dictionaries_reach_a_scan_as_a_list() -> Result<()> {
    let session = ours(config().with_target_partitions(1), unlimited());
    let words = Column::new(DataType::Int8, DataType::Utf8View, Sharing::Alike).batches(2, 50)?;
    session.register_table("t", Arc::new(MemTable::try_new(words[0].schema(), vec![words])?))?;
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("facts.parquet").display().to_string();
    let facts = format!("select cast({} + value % 100 as varchar) s from range(1000)", 1i64 << 50);
    session.sql(&format!("copy ({facts}) to '{path}'")).await?.collect().await?;
    session.register_parquet("facts", &path, Default::default()).await?;

    let sql = "select key from t join facts on word = arrow_cast(s, 'Dictionary(Int8, Utf8View)')";
    let plan = plan(&session, sql).await?;
    assert_eq!(rows(&session, &plan).await?.len(), 1000);
    let text = displayable(plan.as_ref()).indent(false).to_string();
    assert!(text.contains("IN (SET)"), "{text}");
    Ok(())
}
