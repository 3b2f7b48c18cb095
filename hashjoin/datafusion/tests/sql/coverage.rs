//! Which joins are ours, and what `EXPLAIN` says of the others.

use std::fs;

use anyhow::Result;
use datafusion::physical_plan::joins::HashJoinExec;

use crate::support::*;

/// The query must spill in a pool where the stock operator fails, and give the stock rows.
async fn check_spills(sql: &str) -> Result<Vec<String>> {
    let config = || config().with_target_partitions(1).with_batch_size(1000);
    let (roomy, tight) = (stock(config(), unlimited()), stock(config(), pool(MIB)));
    let expected = sorted(rows(&roomy, &plan(&roomy, sql).await?).await?);
    assert!(rows(&tight, &plan(&tight, sql).await?).await.is_err(), "{sql}");
    let session = ours(config(), pool(MIB));
    let plan = plan(&session, sql).await?;
    assert!(sorted(rows(&session, &plan).await?) == expected, "{sql}");
    assert!(spilled_bytes(&plan) > 0 && find::<HashJoinExec>(&plan).is_empty(), "{sql}");
    Ok(expected)
}

#[tokio::test]
async fn float_struct_and_list_keys_spill_and_match_as_in_the_stock_operator() -> Result<()> {
    let float = "case value when 1 then -0e0 when 2 then 'nan'::double when 3 then -('nan'::double) \
                 when 4 then null else value::double end";
    for key in [
        "{}",
        "{}::float",
        "arrow_cast({}, 'Dictionary(Int32, Float64)')",
        "[{}]",
        "named_struct('x', {})",
    ] {
        let side = |rows| {
            format!(
                "(select value id, {} k from range({rows}))",
                key.replace("{}", &format!("({float})"))
            )
        };
        let (large, small) = (side(50_000), side(60_000));
        let sql = format!("select a.id, b.id from {large} a join {small} b on a.k = b.k");
        assert!(check_spills(&sql).await?.len() >= 49_999);
    }
    Ok(())
}

#[tokio::test]
async fn a_correlated_not_in_spills_and_treats_nulls_as_the_stock_operator_does() -> Result<()> {
    let table = |null| format!("(select nullif(value, {null}) x, value % 3 y from range(60000))");
    // The filter would reject the NULL of the list, but DataFusion does not ask it.
    for (null_in_list, rows) in [(-1, 19_999), (0, 0)] {
        let (outer, list) = (table(3), table(null_in_list));
        let sql = format!(
            "select * from {outer} a where x not in (select x from {list} b where b.y + a.y > 0)"
        );
        assert_eq!(check_spills(&sql).await?.len(), rows);
    }
    Ok(())
}

#[tokio::test]
async fn inputs_that_are_sorted_on_any_column_spill() -> Result<()> {
    let side = "(select value id, value * 7 % 60000 k from range(60000))";
    for sql in [
        format!("select a.id, b.id from {side} a join {side} b using (k)"),
        "select count(*) from range(200000) a join range(200000) b using (value)".to_owned(),
    ] {
        check_spills(&sql).await?;
    }
    Ok(())
}

#[tokio::test]
async fn explain_says_why_a_join_was_left_alone() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let path = dir.path().join("events.csv");
    fs::write(&path, "1\n")?;
    let session = ours(config(), unlimited());
    let create = "create unbounded external table events (k bigint) stored as csv location";
    session.sql(&format!("{create} '{}'", path.display())).await?;
    let sql = "select * from range(5) join events on value = k";
    for format in ["indent", "tree"] {
        let explain = plan(&session, &format!("explain format {format} {sql}")).await?;
        let text = rows(&session, &explain).await?.concat();
        assert!(text.contains("not_spilling") && text.contains("unbounded"), "{text}");
    }
    assert_eq!(find::<HashJoinExec>(&plan(&session, sql).await?).len(), 1);
    Ok(())
}
