//! A quick share of the random queries.

/// These fail without the fix for a lost order, for narrow dictionaries, and for a sort's filter
/// that goes to the wrong column.
const TELLING_SEEDS: [u64; 3] = [91, 98, 8747];

#[test]
fn random_joins_give_the_stock_rows_in_the_promised_order() -> anyhow::Result<()> {
    let seeds: Vec<_> = (0..17).chain(TELLING_SEEDS).collect();
    let queries = seeds.len() * ::differential::QUERIES_PER_SEED;
    let tally = ::differential::run(seeds)?;
    assert!(tally.faults.is_empty(), "{}", tally.faults.join("\n\n"));
    assert!(tally.wrong_in_stock_too.is_empty(), "{tally:#?}");
    assert!(tally.with_rows > queries / 2 && tally.spilled > queries / 20, "{tally:#?}");
    Ok(())
}
