//! Rules that run after ours.

use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::compute::SortOptions;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::ensure_requirements::EnsureRequirements;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_plan::displayable;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::prelude::JoinType;

use crate::support::*;

/// Kinds and projections.
const JOINS: [(JoinType, &[usize]); 4] = [
    (JoinType::Inner, &[0, 1, 2, 3, 4]),
    (JoinType::Inner, &[0, 1, 2, 4, 3, 5]),
    (JoinType::Inner, &[3, 4, 5, 0]),
    (JoinType::RightSemi, &[0, 0, 0, 1]),
];

fn descending(input: &Plan, column: usize) -> LexOrdering {
    let column = Arc::new(Column::new(input.schema().field(column).name(), column));
    [PhysicalSortExpr::new(column, SortOptions::default().desc())].into()
}

fn sort(input: Plan, column: usize, fetch: Option<usize>) -> Plan {
    Arc::new(SortExec::new(descending(&input, column), input).with_fetch(fetch))
}

fn limit(input: Plan, rows: usize) -> Plan {
    Arc::new(GlobalLimitExec::new(input, 0, Some(rows)))
}

fn probe_side() -> Plan {
    scan(&batches(2, 400, 200, 4, false), 1)
}

fn joined(right: Plan, join_type: JoinType, columns: &[usize]) -> Result<Plan> {
    let join = join(scan(&batches(1, 20, 200, 4, false), 1), right, join_type);
    Ok(swapped(&join.with_projection(Some(columns.into())).build()?))
}

/// Has the sorts placed anew, which must not change the values in a column or their order.
async fn check(plan: Plan, column: usize) -> Result<()> {
    let session = stock(config().with_target_partitions(1), unlimited());
    let values = async |plan| {
        let rows = rows(&session, &reset_plan_states(plan)?).await?;
        anyhow::Ok(Vec::from_iter(
            rows.iter().map(|row| row.split('|').nth(column).map(String::from)),
        ))
    };
    let rules: [&dyn PhysicalOptimizerRule; 3] = [
        &OutputRequirements::new_add_mode(),
        &EnsureRequirements::new(),
        &OutputRequirements::new_remove_mode(),
    ];
    let state = session.state();
    let replan =
        |plan, rule: &dyn PhysicalOptimizerRule| rule.optimize(plan, state.config_options());
    let replanned = rules.into_iter().try_fold(Arc::clone(&plan), replan)?;
    let text = [&plan, &replanned].map(|it| displayable(it.as_ref()).indent(false).to_string());
    let expected = values(plan).await?;
    assert!(expected.len() >= 3 && values(replanned).await? == expected, "{}", text.join("\n"));
    Ok(())
}

#[tokio::test]
async fn a_sort_above_the_join_is_not_moved_to_another_column() -> Result<()> {
    for (join_type, columns) in JOINS {
        let by_text = |fetch| sort(probe_side(), 2, fetch);
        for right in [probe_side(), by_text(None), by_text(Some(300)), limit(by_text(None), 300)] {
            for column in 0..columns.len() {
                let join = joined(Arc::clone(&right), join_type, columns)?;
                check(sort(join, column, None), column).await?;
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_sort_below_the_join_is_not_dropped_and_gets_no_limit_from_above() -> Result<()> {
    for (join_type, columns) in JOINS {
        let id = if join_type == JoinType::Inner { 3 } else { 0 };
        let id = columns.iter().position(|&column| column == id).unwrap();
        let join = joined(sort(probe_side(), 0, None), join_type, columns)?;
        let merge = SortPreservingMergeExec::new(descending(&join, id), Arc::clone(&join));
        check(Arc::new(merge.with_fetch(Some(3))), id).await?;
        check(sort(Arc::clone(&join), id, Some(3)), id).await?;
        check(limit(Arc::clone(&join), 3), id).await?;
        check(join, id).await?;
    }
    Ok(())
}
