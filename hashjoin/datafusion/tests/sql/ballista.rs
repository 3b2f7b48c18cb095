//! The example's cluster.

use std::collections::BTreeMap;
use std::env;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use ballista::prelude::SessionConfigExt;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::prelude::{JoinType, SessionConfig};
use hashjoin_datafusion::{SpillingHashJoinExec, SpillingJoinRule};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn executors_run_every_join_as_ours_and_give_the_single_machine_answer() -> Result<()> {
    let session = stock(config(), unlimited());
    ::tpch::Database::new(0.02, 2)?.register(&session)?;
    let expected = rows(&session, &plan(&session, &::tpch::query(3)).await?).await?;
    assert_eq!(expected.len(), 10);

    let example = env::current_exe()?.parent().unwrap().with_file_name("examples/ballista");
    for planner in ["adaptive", "static"] {
        let output = Command::new(&example).arg(planner).output();
        let output = output.context("build the example first, as a plain `cargo test` does")?;
        let (answer, log) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        assert!(output.status.success(), "{planner}: {log}");
        assert_eq!(answer.lines().collect::<Vec<_>>(), expected, "{planner}");
        // Which of the executors get the tasks depends on when they ask for work.
        let tasks = log.lines().filter_map(|line| line.split_once(" runs stage "));
        let stages: BTreeMap<_, _> = tasks.filter_map(|(_, task)| task.split_once(": ")).collect();
        let joins: Vec<_> = stages.values().flat_map(|joins| joins.split(' ')).collect();
        assert_eq!(joins, ["SpillingHashJoinExec"; 2], "{planner}: {log}");
    }
    Ok(())
}

/// Ballista would give each task the whole left side, and each would return its unmatched rows.
#[test]
fn a_scheduler_leaves_shared_tables_for_ballista_to_distribute() -> Result<()> {
    let side = |partitions| scan(&batches(1, 400, 10, 4, true), partitions);
    let plan = join(side(1), side(2), JoinType::Left).build_exec()?;
    let is_swapped = |config: SessionConfig| {
        let plan = SpillingJoinRule::new().optimize(Arc::clone(&plan), config.options());
        plan.unwrap().is::<SpillingHashJoinExec>()
    };
    assert!(is_swapped(config()));
    assert!(!is_swapped(SessionConfig::new_with_ballista()));
    Ok(())
}
