//! `dbparts-differential FIRST_SEED END_SEED` checks the queries of a range of seeds.

use anyhow::{Result, bail, ensure};

fn main() -> Result<()> {
    let args = std::env::args().skip(1).map(|arg| arg.parse()).collect::<Result<Vec<u64>, _>>()?;
    let [first, end] = args[..] else { bail!("give the first seed, and the one after the last") };
    let mut tally = differential::run(first..end)?;
    let faults = std::mem::take(&mut tally.faults);
    faults.iter().for_each(|fault| println!("{fault}\n"));
    println!("{tally:#?}");
    ensure!(faults.is_empty(), "{} queries went wrong", faults.len());
    Ok(())
}
