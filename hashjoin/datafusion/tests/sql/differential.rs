//! A quick share of the random queries.

#[test]
fn random_joins_give_the_stock_rows_in_the_promised_order() -> anyhow::Result<()> {
    let (seeds, queries) = (80..100, 20 * ::differential::QUERIES_PER_SEED);
    let tally = ::differential::run(seeds)?;
    assert!(tally.faults.is_empty(), "{}", tally.faults.join("\n\n"));
    assert!(tally.with_rows > queries / 2 && tally.spilled > queries / 20, "{tally:#?}");
    Ok(())
}
