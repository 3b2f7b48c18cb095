//! Joins two Parquet files on one column each, within a budget, and writes a third.
//!
//! ```text
//! cargo run --release -p dbparts-hashjoin --example join_parquet -- \
//!     orders.parquet o_orderkey lineitem.parquet l_orderkey joined.parquet 64
//! ```
//!
//! The last argument is the join's budget in MiB; reading and writing Parquet take memory of their
//! own. The file with fewer rows is the build side, and spill files go beside the output.

use std::fs::File;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use hashjoin::arrow::JoinSpec;
use hashjoin::{JoinOptions, Side, Stats};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [left, left_key, right, right_key, output, budget] = &args[..] else {
        bail!("usage: join_parquet LEFT LEFT_KEY RIGHT RIGHT_KEY OUTPUT BUDGET_MIB");
    };
    let budget: usize = budget.parse().context("the budget must be a whole number of MiB")?;
    let (left, right) = (Input::open(left, left_key)?, Input::open(right, right_key)?);
    println!("{:#?}", join(left, right, output.as_ref(), budget.saturating_mul(1 << 20))?);
    Ok(())
}

struct Input {
    reader: ParquetRecordBatchReaderBuilder<File>,
    key: usize,
}

impl Input {
    fn open(path: impl AsRef<Path>, key: &str) -> Result<Self> {
        let about = || format!("cannot read {}", path.as_ref().display());
        let file = File::open(&path).with_context(about)?;
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).with_context(about)?;
        let key = reader.schema().index_of(key).with_context(about)?;
        Ok(Self { reader: reader.with_batch_size(8192), key })
    }

    fn rows(&self) -> i64 {
        self.reader.metadata().file_metadata().num_rows()
    }
}

fn join(left: Input, right: Input, output: &Path, budget_bytes: usize) -> Result<Stats> {
    let threads = std::thread::available_parallelism()?.get().min(budget_bytes >> 22).max(1);
    let dir = std::path::absolute(output)?.with_file_name("");
    let options = JoinOptions::new()
        .build_side(if left.rows() <= right.rows() { Side::Left } else { Side::Right })
        .threads(threads)
        .budget_bytes(budget_bytes)
        .spill_dir(&dir);
    let spec = JoinSpec::new(left.reader.schema().clone(), right.reader.schema().clone());
    let join = spec.on(left.key, right.key).plan(options)?;

    // The output gets its name only once it is whole, and never in place of another file.
    let file = tempfile::NamedTempFile::new_in(&dir)?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let writer = Mutex::new(ArrowWriter::try_new(file, join.schema(), Some(properties))?);
    let batches = |input: Input| anyhow::Ok(input.reader.build()?.map(|batch| Ok(batch?)));
    let stats = join.run(batches(left)?, batches(right)?, |batch| {
        anyhow::Ok(writer.lock().expect("no holder panics").write(&batch)?)
    })?;
    let file = writer.into_inner().expect("no holder panics").into_inner()?;
    file.persist_noclobber(output)
        .with_context(|| format!("cannot create {}", output.display()))?;
    Ok(stats)
}

#[test]
fn two_files_are_joined_within_a_small_budget() -> Result<()> {
    use std::sync::Arc;

    use hashjoin::arrow::arrow_array::{ArrayRef, RecordBatch, StringArray};

    let dir = tempfile::tempdir()?;
    let input = |name: &str, step: usize| {
        let keys =
            StringArray::from_iter_values((0..60_000).step_by(step).map(|key| key.to_string()));
        let batch = RecordBatch::try_from_iter([(name, Arc::new(keys) as ArrayRef)])?;
        let mut writer =
            ArrowWriter::try_new(File::create(dir.path().join(name))?, batch.schema(), None)?;
        writer.write(&batch)?;
        writer.close()?;
        Input::open(dir.path().join(name), name)
    };
    let output = dir.path().join("joined");
    assert!(join(input("even", 2)?, input("third", 3)?, &output, 1 << 20)?.spilled_bytes > 0);

    let joined = Input::open(&output, "third")?;
    assert_eq!(joined.rows(), 10_000);
    for batch in joined.reader.build()? {
        let batch = batch?;
        assert_eq!(batch.column(0), batch.column(1));
    }
    assert_eq!(dir.path().read_dir()?.count(), 3);
    Ok(())
}
