//! DataFusion's own join tests, read from the `datafusion-sqllogictest` package.
//!
//! Each record runs on a stock session too. That tells which of them need data files that the
//! package does not ship.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{fs, mem};

use anyhow::{Context, Result, ensure};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion_sqllogictest::{
    DFColumnType, DataFusion, TestContext, df_value_validator, value_normalizer,
};
use hashjoin_datafusion::{SessionStateBuilderExt, SpillingHashJoinExec};
use sqllogictest::{MakeConnection, QueryExpect, Runner, strict_column_validator};

use crate::support::{Plan, find};

type Record = sqllogictest::Record<DFColumnType>;

#[derive(Debug, Default)]
struct Tally {
    /// Queries whose rows or errors were checked.
    queries: usize,
    with_our_join: usize,
    with_stock_join: usize,
    /// Of the queries, those without `ORDER BY` that gave the expected rows in another order.
    reordered: usize,
    /// `EXPLAIN`s, which must only succeed.
    plans: usize,
    /// Queries of a missing data file, which fail without the rule too.
    lacking_data: usize,
    failures: Vec<String>,
}

#[tokio::test(flavor = "multi_thread")]
async fn the_join_files_pass_with_the_rule_on() -> Result<()> {
    let (files, mut tally) = (join_files()?, Tally::default());
    for file in &files {
        run_file(file, &mut tally).await.with_context(|| file.display().to_string())?;
    }
    let failures = mem::take(&mut tally.failures);
    // Past the test runner's capture, so that every run reports it.
    writeln!(io::stderr(), "{} sqllogictest files: {tally:?}", files.len())?;
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(tally.with_our_join >= 450);
    assert_eq!(tally.with_stock_join, 0);
    Ok(())
}

fn join_files() -> Result<Vec<PathBuf>> {
    let args = "metadata --locked --format-version 1 --filter-platform host-tuple";
    let output = Command::new(env!("CARGO")).args(args.split(' ')).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let package = packages.find(|package| package["name"] == "datafusion-sqllogictest");
    let manifest = package.and_then(|package| package["manifest_path"].as_str());
    let dir = Path::new(manifest.context("the package is missing")?).with_file_name("test_files");

    let mut files = Vec::new();
    for entry in fs::read_dir(&dir)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        // Subqueries are where semi, anti and mark joins come from.
        if name.ends_with(".slt") && (name.contains("join") || name == "subquery.slt") {
            files.push(dir.join(name));
        }
    }
    files.sort();
    Ok(files)
}

async fn run_file(file: &Path, tally: &mut Tally) -> Result<()> {
    let name = Path::new(file.file_name().unwrap());
    let context = async || TestContext::try_new_for_test_file(name).await.context("no context");
    let (stock_context, our_context, spy) = (context().await?, context().await?, Arc::default());
    add_rules(&our_context, &spy);
    let (mut stock, mut ours) = (runner(&stock_context, name), runner(&our_context, name));
    let (scratch, mut missing) = (tempfile::tempdir()?, Vec::new());

    for record in sqllogictest::parse_file::<DFColumnType>(file)? {
        let on_stock = stock.run_async(relocated(&record, &scratch.path().join("stock"))).await;
        let record = relocated(&record, &scratch.path().join("ours"));
        let Record::Query { sql, expected, .. } = &record else {
            missing.extend(missing_table(&record));
            let outcome = ours.run_async(record).await;
            tally
                .failures
                .extend(outcome.err().filter(|_| on_stock.is_ok()).map(|e| e.to_string()));
            continue;
        };
        let sql = sql.trim_start().to_lowercase();
        if on_stock.is_err() && missing.iter().any(|table| sql.contains(table)) {
            tally.lacking_data += 1;
            continue;
        }
        let is_plan = sql.starts_with("explain") && matches!(expected, QueryExpect::Results { .. });
        ours.with_validator(if is_plan { |_, _, _| true } else { df_value_validator });
        spy.take();
        let mut outcome = ours.run_async(record.clone()).await;
        if outcome.is_err() && !sql.contains("order by") {
            ours.with_validator(same_rows_in_any_order);
            outcome = ours.run_async(record).await;
            tally.reordered += usize::from(outcome.is_ok());
        }
        tally.failures.extend(outcome.err().map(|error| error.to_string()));
        if is_plan {
            tally.plans += 1;
        } else {
            let (has_ours, has_stock) = spy.take();
            tally.queries += 1;
            tally.with_our_join += usize::from(has_ours);
            tally.with_stock_join += usize::from(has_stock);
        }
    }
    Ok(())
}

/// The table that the record declares, if its data lies outside the package.
fn missing_table(record: &Record) -> Option<String> {
    let Record::Statement { sql, .. } = record else { return None };
    let sql = sql.to_lowercase().replace("if not exists ", "");
    let (_, rest) = sql.split_once("external table ").filter(|_| sql.contains("location '../"))?;
    rest.split([' ', '(', '\n']).next().map(str::to_owned)
}

fn add_rules(context: &TestContext, spy: &Arc<Spy>) {
    let state = context.session_ctx().state_ref();
    let builder = SessionStateBuilder::new_from_existing(state.read().clone());
    *state.write() =
        builder.with_spilling_hash_join().with_physical_optimizer_rule(spy.clone()).build();
}

fn runner(
    context: &TestContext,
    name: &Path,
) -> Runner<DataFusion, impl MakeConnection<Conn = DataFusion>> {
    let mut runner = Runner::new(|| async {
        let (session, progress) = (context.session_ctx().clone(), indicatif::ProgressBar::hidden());
        Ok(DataFusion::new(session, name.into(), progress))
    });
    runner.add_label("Datafusion");
    runner.with_column_validator(strict_column_validator);
    runner.with_normalizer(value_normalizer);
    runner.with_validator(df_value_validator);
    runner
}

/// The files write below the working directory; this sends them to `scratch`.
fn relocated(record: &Record, scratch: &Path) -> Record {
    let mut record = record.clone();
    if let Record::Statement { sql, .. } | Record::Query { sql, .. } = &mut record {
        *sql = sql.replace("test_files/scratch", &scratch.to_string_lossy());
    }
    record
}

fn same_rows_in_any_order(
    normalizer: sqllogictest::Normalizer,
    actual: &[Vec<String>],
    expected: &[String],
) -> bool {
    let (mut actual, mut expected) = (actual.to_vec(), expected.to_vec());
    actual.sort_by_key(|row| row.join(" "));
    expected.sort();
    df_value_validator(normalizer, &actual, &expected)
}

/// Notes which joins the final plans have.
#[derive(Debug, Default)]
struct Spy {
    ours: AtomicBool,
    stock: AtomicBool,
}

impl Spy {
    fn take(&self) -> (bool, bool) {
        (self.ours.swap(false, SeqCst), self.stock.swap(false, SeqCst))
    }
}

impl PhysicalOptimizerRule for Spy {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> datafusion::error::Result<Plan> {
        self.ours.fetch_or(!find::<SpillingHashJoinExec>(&plan).is_empty(), SeqCst);
        self.stock.fetch_or(!find::<HashJoinExec>(&plan).is_empty(), SeqCst);
        Ok(plan)
    }

    fn name(&self) -> &str {
        "Spy"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
